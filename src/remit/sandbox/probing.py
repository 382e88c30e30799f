"""Finds out which tiers work here, by running a command in each."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate.upkeep import Check, run_check
from remit.sandbox import contained
from remit.sandbox.granted import Extras, Site, bare_plan
from remit.sandbox.plan import Limits
from remit.sandbox.tier import Tier
from remit.sandbox.tiers import DEFAULT, TIERS, tier_named


def try_tiers() -> list[Check]:
    """A tier of another operating system is left out, since there is no way to get it."""
    tiers = [tier for tier in map(tier_named, TIERS) if tier.platform in ("", sys.platform)]
    with tempfile.TemporaryDirectory(prefix="remit-") as folder:
        return [run_check(tier.title, partial(_try, tier, Path(folder))) for tier in tiers]


def _try(tier: Tier, folder: Path) -> str:
    if answer := tier.handshake():
        return answer
    site = Site(str(folder), "/tmp", os.path.realpath(Path.home()), (), {"PATH": os.defpath}, tier.uses_this_system)
    plan = bare_plan(site, Extras(limits=Limits(seconds=20)))
    outcome = contained.run(Home(folder), tier, plan, ["/bin/sh", "-c", "echo contained"])
    if outcome.stdout != b"contained\n":
        cause = outcome.stopped or outcome.stderr.decode(errors="replace").strip()[-200:].rstrip(".")
        raise RemitError(f"It did not run a test command ({cause})")
    lacks = f", but cannot limit: {'; '.join(outcome.unenforced)}" if outcome.unenforced else ""
    return f"works{lacks}" + " (the default)" * (tier.name == DEFAULT)
