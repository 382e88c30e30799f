import json
import os

import pytest

from remit.cli.main import run
from tests.support.openshell_gateway import OpenShellGateway
from tests.support.user import User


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


@pytest.fixture
def user(server, config, tmp_path):
    server.register(config)
    with User(tmp_path) as user:
        user.environment |= {name: os.environ[name] for name in ("XDG_CONFIG_HOME", "OPENSHELL_SYSTEM_GATEWAY_DIR")}
        yield user


@pytest.fixture
def remit(user, monkeypatch, capfd):
    """The command in this process, which spares each call the time to start."""
    for name, value in user.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(user.project)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def remit(*arguments, status=0):
        found, (out, errors) = run(list(map(str, arguments))), capfd.readouterr()
        assert found == status, out + errors
        return json.loads(out) if "--json" in arguments and out else out + errors

    return remit
