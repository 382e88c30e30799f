"""Sets up the state folder of a user whose host has called a managed hook, and who has never run remit."""

import contextlib

from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.gate import Gate
from remit.hosts import launcher
from remit.hosts.registry import HOSTS
from remit.lifecycle.protecting import ensure_grant


def prepare(home: Home) -> None:
    with upkeep.first_use_lock(home):
        if not upkeep.has_granted(home):
            with contextlib.closing(Gate(home)) as gate:
                ensure_grant(home, Admin(gate, "managed-hook").apply)
        home.create()
        launcher.install_files(home, HOSTS.values())


if __name__ == "__main__":
    prepare(Home.locate())
