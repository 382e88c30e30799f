"""Chooses a run's sandbox from what the project, its agents and the user ask for."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict

from remit.agents.settings import SandboxSettings
from remit.core.errors import RemitError
from remit.sandbox.tier import Tier
from remit.sandbox.tiers import DEFAULT, tier_named

_STRENGTH = {"none": 0, "tier0": 0, "gvisor": 2, "tier2": 2, "firecracker": 3, "tier3": 3, "e2b": 4}
_TABLES = {"tier1": "docker", "podman": "docker", "tier2": "gvisor", "tier3": "firecracker"}
# Symbiont's keys for a container that remit has a use for. The Grant decides mounts and network.
_DOCKER_KEYS = ("image", "engine", "runtime", "cgroup_manager")


def strength(tier: str) -> int:
    """Symbiont's number for a tier. The default sandbox is 1."""
    return _STRENGTH.get(tier.lower(), 1)


def tier_for(settings: SandboxSettings, asked: Sequence[str | None], given: str | None, root: Path) -> tuple[Tier, str]:
    """Return the strongest that is asked for, unless the user has `given` one, and anything to say about that."""
    wanted = [each.lower() for each in (settings.tier, *asked) if each] or [DEFAULT]
    name, note = (given or max(wanted, key=strength)).lower(), ""
    if name == "e2b":
        raise RemitError("remit has no e2b sandbox, which runs on someone else's machine", "Choose one with --tier.")
    kind = _TABLES.get(name, name)
    tables = {key: each for key, each in asdict(settings).items() if key != "tier"}
    options = {key.lower(): value for key, value in tables.get(kind, {}).items()}
    if kind == "docker" and not given and not options.get("image"):
        # Tier 1 is a kind of isolation, and not a product. With no image, a container would add nothing to it.
        has_engine = name != "tier1" and (shutil.which("docker") or shutil.which("podman"))
        if not has_engine:
            note = f"There is no container engine here, so {DEFAULT} contains the tools." * (name != "tier1")
            return tier_named(DEFAULT), note
    if kind == "docker":
        note = "[sandbox.docker] volumes is not used: a manifest names its own files." * bool(options.get("volumes"))
        options = {key: value for key, value in options.items() if key in _DOCKER_KEYS}
    elif kind == "gvisor":
        options = {}
    texts = {key: str(root / value) if key.endswith("_path") else _as_text(value) for key, value in options.items()}
    return tier_named(name, texts), note


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
