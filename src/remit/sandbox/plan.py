"""What a sandbox may touch. Whatever a plan does not list is not there."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from remit.core import limits
from remit.effects.scene import is_within

# `temporary` is an empty folder that can be written, and is thrown away. A `hidden` file or folder is there, and empty.
Access = Literal["read", "write", "temporary", "hidden"]


Reason = Literal["time", "memory", "processes", "output", "cancelled"]


class Mount(NamedTuple):
    """`path` is where it is seen inside. `source` is where it really is, if that differs."""

    path: str
    access: Access
    source: str = ""

    @property
    def origin(self) -> str:
        return self.source or self.path


@dataclass(frozen=True, slots=True)
class Limits:
    """None is no limit. Output is standard output and standard error together."""

    seconds: float | None = limits.SANDBOX_SECONDS
    memory_bytes: int | None = limits.SANDBOX_MEMORY_BYTES
    processes: int | None = limits.SANDBOX_PROCESSES
    output_bytes: int | None = limits.SANDBOX_OUTPUT_BYTES


@dataclass(frozen=True, slots=True)
class Network:
    """`refusal` is asked about each connection to a host and port, and returns why not, or None."""

    refusal: Callable[[str, int], str | None]
    # Ports of this machine's loopback that are also there inside, and ports inside that are also there outside.
    forwarded: tuple[int, ...] = ()
    published: tuple[int, ...] = ()
    # For a tier that cannot ask: the hosts that were granted, and the terms of each Grant that must allow them.
    hosts: tuple[str, ...] = ()
    grants: Callable[[], list[str]] | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    cwd: str
    mounts: tuple[Mount, ...]
    environment: Mapping[str, str]
    limits: Limits = Limits()
    network: Network | None = None
    # Folders that are searched afterwards for code that was planted to run outside.
    swept: tuple[str, ...] = ()
    # Small files of remit's own, by name. `{remit}` in the value of a variable stands for their folder.
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Outcome:
    """`stopped` names the limit at which remit ended the run. `notes` are for the person."""

    status: int
    stdout: bytes = b""
    stderr: bytes = b""
    stopped: Reason | None = None
    unenforced: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def arranged(mounts: Iterable[Mount]) -> list[Mount]:
    """Return the mounts from the outside in. Of two at one path, the later counts.

    A folder with a mount below it can be renamed, and another put in its place. So each one between a writable mount
    and what is kept from writing becomes a mount too.
    """
    by_path = {mount.path: mount for mount in mounts}
    for mount in [each for each in by_path.values() if each.access in ("read", "hidden")]:
        between, folder = [], os.path.dirname(mount.path)
        while folder not in by_path and folder != "/":
            between.append(folder)
            folder = os.path.dirname(folder)
        if (outer := by_path.get(folder)) and outer.access in ("write", "temporary"):
            by_path |= {
                path: Mount(path, outer.access, outer.source and outer.source + path[len(folder) :]) for path in between
            }
    return sorted(by_path.values(), key=lambda mount: mount.path.split("/"))


def access_to(path: str, mounts: Iterable[Mount]) -> Access | None:
    covering = [mount for mount in mounts if path.startswith(mount.path) and is_within(path, mount.path)]
    return max(reversed(covering), key=lambda mount: len(mount.path)).access if covering else None
