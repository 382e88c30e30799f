import os
import shutil
import signal
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from remit.core import times
from tests.support.bench import Bench
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres, programs
from tests.support.studio import Studio
from tests.support.user import User

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("REMIT_TEST_EXAMPLES", "200")),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background job ignores these, and so would every program that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path, monkeypatch):
    """No test may see the real user's hosts or state."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("REMIT_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


@pytest.fixture
def clock(monkeypatch):
    def advance(**delta):
        moment = times.now() + timedelta(**delta)
        monkeypatch.setattr(times, "now", lambda: moment)

    return advance


@pytest.fixture
def user(tmp_path):
    with User(tmp_path) as made:
        yield made


@pytest.fixture
def protected(user):
    user.remit("protect", "claude-code", "--yes")
    return user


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


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("needs PostgreSQL's server")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the shared samples are not beside this checkout")
    return folder


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("REMIT_TEST_NO_SKIPS"):
        print("\nREMIT_TEST_NO_SKIPS is set, and tests were skipped.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
