"""Finds out which tiers work here, by running a command in each."""

import os
import tempfile
from functools import partial
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate.upkeep import Check, run_check
from remit.sandbox import contained
from remit.sandbox.granted import Extras, Site, bare_plan
from remit.sandbox.plan import Limits
from remit.sandbox.tiers import DEFAULT, TIERS, tier_named


def try_tiers() -> list[Check]:
    with tempfile.TemporaryDirectory(prefix="remit-") as folder:
        return [run_check(name, partial(_try, name, Path(folder))) for name in TIERS]


def _try(name: str, folder: Path) -> str:
    tier, user = tier_named(name), os.path.realpath(Path.home())
    if answer := tier.handshake():
        return answer
    plan = bare_plan(Site(str(folder), "/tmp", user, (), {"PATH": os.defpath}), Extras(limits=Limits(seconds=20)))
    outcome = contained.run(Home(folder), tier, plan, ["/bin/sh", "-c", "echo contained"])
    if outcome.stdout != b"contained\n":
        cause = outcome.stopped or outcome.stderr.decode(errors="replace").strip()[-200:].rstrip(".")
        raise RemitError(f"It did not run a test command ({cause})")
    lacks = f", but cannot limit: {'; '.join(outcome.unenforced)}" if outcome.unenforced else ""
    return f"works{lacks}" + " (the default)" * (name == DEFAULT)
