import pytest

from tests.support.fleet import DevFleet
from tests.support.user import User


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    # With so long between heartbeats, the background does nothing that a test has not asked for.
    with User(tmp_path_factory.mktemp("fleet")) as operator, DevFleet(operator, heartbeat_seconds=600) as running:
        yield running


@pytest.fixture
def team(fleet):
    return fleet.team()


@pytest.fixture
def laptop(user, tmp_path):
    """It has Claude Code's folder. Its PATH has no container engine for discovery to ask."""
    user.environment["PATH"] = str(tmp_path / "no-programs")
    user.write_settings("{}\n")
    return user
