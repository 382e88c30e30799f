import shutil
import sys

import pytest

from tests.support.model_server import ModelServer
from tests.support.studio import Studio


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def contained():
    if sys.platform == "linux" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")


@pytest.fixture
def studio(user, model, contained, monkeypatch):
    for provider in ("OPENROUTER", "OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)
    monkeypatch.chdir(user.project)
    return Studio(user, model)
