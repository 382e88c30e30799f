import pytest

from tests.support.openshell_gateway import OpenShellGateway


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    """No test sees a gateway that this machine has registered."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("OPENSHELL_SYSTEM_GATEWAY_DIR", str(tmp_path / "system"))
    monkeypatch.delenv("OPENSHELL_GATEWAY", raising=False)
    return tmp_path / "config"


@pytest.fixture
def server():
    with OpenShellGateway() as server:
        yield server
