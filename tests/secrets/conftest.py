import os

import pytest

from remit.gate.requests import Caller
from remit.secrets.dispatch import hand_over


@pytest.fixture(autouse=True)
def _no_real_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("VAULT_", "BAO_", "AWS_", "SYMBIONT_", "REMIT_MASTER", "TOOLCLAD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def take(bench):
    def taken(name, agent="sandbox"):
        caller = Caller(agent, "s1", str(bench.project))
        return hand_over(bench.gate, caller, [name], tool="deploy", decision=1).values[name]

    return taken
