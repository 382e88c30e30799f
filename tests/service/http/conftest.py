"""A server takes seconds to start, so the tests of one file share it. Each brings its own agent or its own task."""

import shutil
import sys

import pytest

from tests.support.model_server import ModelServer
from tests.support.studio import Studio
from tests.support.user import User


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    if sys.platform == "linux" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    with User(tmp_path_factory.mktemp("served")) as user, ModelServer() as model:
        studio = Studio(user, model)
        studio.serve_scripts()
        yield studio
