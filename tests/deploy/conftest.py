import os
import shutil
import sys
from pathlib import Path

import pytest

from remit.deploy.deployment import prepare
from remit.deploy.options import Options
from tests.support.model_server import ModelServer
from tests.support.studio import Studio

CACHE = Path(__file__).parents[2] / ".cache"
TICKETS = """
[tool]
name = "tickets"
version = "1"
description = "Lists tickets"
[http]
method = "GET"
url = "https://tickets.example.org/open"
headers = { Authorization = "Bearer {_secret:tickets}" }
[output]
format = "text"
"""


class Shop(Studio):
    def hosted(self, more="", builtin='["read_file"]', model='provider = "anthropic"'):
        self.write("remit.toml", f"[tools]\nbuiltin = {builtin}\n[models.default]\n{model}\n{more}\n")

    def only_http(self, more=""):
        self.hosted(more, builtin="[]")
        self.write("tools/tickets.clad.toml", TICKETS)

    def prepare(self, target="local", agent=None, **options):
        return prepare(self.user.state, self.root, target, agent, Options(**options))


@pytest.fixture
def shop(user, monkeypatch):
    for name in [
        name
        for name in os.environ
        if name.endswith(("_API_KEY", "_BASE_URL", "_MODEL")) or name.startswith("REMIT_DEPLOY")
    ]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(user.project)
    with ModelServer() as model:
        made = Shop(user, model)
        made.hosted()
        yield made


@pytest.fixture
def contained():
    if sys.platform == "linux" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")


@pytest.fixture
def real(contained):
    """Finds a cloud's own program, where .ci/run puts it."""

    def find(name, folder="clouds"):
        if sys.platform != "linux" or not (path := CACHE / folder / "bin" / name).exists():
            pytest.skip(f"needs {name} in .cache/{folder}, as .ci/run installs it")
        return path

    return find
