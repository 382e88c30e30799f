import pytest

from remit.core.home import Home


@pytest.fixture(autouse=True)
def _no_real_models(tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_MODELS", str(tmp_path / "models"))
    monkeypatch.delenv("QDRANT_API_KEY", raising=False)


@pytest.fixture
def home(tmp_path):
    made = Home(tmp_path / "state")
    made.create()
    return made


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return (tmp_path / "project").resolve()
