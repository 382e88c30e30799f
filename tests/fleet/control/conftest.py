import pytest

from tests.support.fleet import DevFleet
from tests.support.user import User


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Each test is a tenant of its own."""
    with User(tmp_path_factory.mktemp("fleet")) as user, DevFleet(user, heartbeat_seconds=0.5) as server:
        yield server


@pytest.fixture
def team(fleet):
    return fleet.team()
