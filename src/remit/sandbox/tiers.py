"""The tiers by name, Symbiont's names included."""

import os
import sys
from collections.abc import Mapping
from importlib import import_module

from remit.core.errors import UsageError
from remit.sandbox.plan import Limits
from remit.sandbox.tier import Job, Process, SandboxError, Tier

TIERS = {
    "bubblewrap": "bubblewrap:Bubblewrap",
    "seatbelt": "seatbelt:Seatbelt",
    "docker": "containers:Docker",
    "gvisor": "gvisor:Gvisor",
    "firecracker": "firecracker:Firecracker",
    "openshell": "openshell.tier:OpenShell",
}
DEFAULT = "seatbelt" if sys.platform == "darwin" else "bubblewrap"
_ALSO = {"tier0": "none", "tier1": "docker", "tier2": "gvisor", "tier3": "firecracker", "podman": "docker"}
_ALSO |= {"landlock": DEFAULT, "bwrap": "bubblewrap"}


def tier_named(name: str | None = None, options: Mapping[str, str] = {}) -> Tier:
    given = (name or DEFAULT).lower()
    name = _ALSO.get(given, given)
    if name == _Unisolated.name:
        return _Unisolated(options)
    if name not in TIERS:
        raise UsageError(f"There is no tier {given!r}", f"Use one of: {', '.join(TIERS)}.")
    module, _, kind = TIERS[name].partition(":")
    tier: Tier = getattr(import_module(f"remit.sandbox.{module}"), kind)(
        {"engine": given, **options} if given == "podman" else options
    )
    return tier


class _Unisolated(Tier):
    """Symbiont's tier 0, which contains nothing and must be asked for twice."""

    name = "none"
    inside = ""
    shares_loopback = True

    def launch(self, job: Job) -> Process:
        is_allowed = "1" in (os.environ.get("REMIT_ALLOW_UNISOLATED"), os.environ.get("SYMBIONT_ALLOW_UNISOLATED"))
        if not is_allowed or "production" in (os.environ.get("REMIT_ENV"), os.environ.get("SYMBIONT_ENV")):
            raise SandboxError(
                "The tier `none` contains nothing", "Outside production, REMIT_ALLOW_UNISOLATED=1 allows it."
            )
        return job.spawn(job.argv, job.environment, cwd=job.cwd)

    def unenforced(self, limits: Limits) -> list[str]:
        return ["files", "network"]

    def undoing(self, job: Job) -> list[str]:
        return job.killing
