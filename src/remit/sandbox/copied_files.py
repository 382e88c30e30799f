"""Lists what a job's mounts show, for a tier that takes copies. No link below a mount is ever followed."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from remit.core import limits
from remit.sandbox.data import guest_wire as wire
from remit.sandbox.plan import Mount
from remit.sandbox.tier import SandboxError

_PAGE = 4096
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Listed(NamedTuple):
    """`path` is inside. It is `below` the real path `root` here. With no `root`, it is empty."""

    path: str
    kind: str
    root: str = ""
    below: str = ""
    stamp: Sequence[int] = ()


def stamp_of(found: os.stat_result) -> tuple[int, ...]:
    """Not the time of its last change of status, which deleting another link to the file would move."""
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns


@contextlib.contextmanager
def parent_of(root: str, below: str) -> Iterator[tuple[int, str]]:
    """Yield the open folder that holds a path, and its name there."""
    *steps, name = [os.path.basename(root), *filter(None, below.split("/"))]
    folder = os.open(os.path.dirname(root), os.O_PATH | os.O_DIRECTORY)
    try:
        for step in steps:
            outer, folder = folder, os.open(step, _FOLDER, dir_fd=folder)
            os.close(outer)
        yield folder, name
    finally:
        os.close(folder)


def listing(mounts: Sequence[Mount], most_bytes: int) -> list[Listed]:
    """A folder comes before what is in it."""
    listed, size, taken = list[Listed](), 0, {mount.path for mount in mounts}
    for mount in mounts:
        if "/" in (mount.path, os.path.realpath(mount.origin)):
            raise SandboxError("A microVM cannot be given the whole of /", "Name the folders that it needs.")
        if mount.access in ("temporary", "hidden"):
            is_folder = mount.access == "temporary" or os.path.isdir(mount.origin)
            listed.append(Listed(mount.path, "folder" if is_folder else "file"))
            continue
        for each, length in _walk(mount, taken):
            listed.append(each)
            size += length + _PAGE
            if len(listed) > limits.MICROVM_FILES:
                raise SandboxError(
                    f"With {mount.path}, there are over {limits.MICROVM_FILES:,} files to copy into the microVM",
                    "Use another tier, or a smaller folder.",
                )
            if size > most_bytes:
                raise SandboxError(
                    f"With {mount.path}, the files to copy take over {most_bytes // limits.MIB} MiB of the microVM",
                    "Give it more memory with the option mem_mib.",
                )
    if sum(each.kind == "socket" for each in listed) > limits.MICROVM_SOCKETS:
        raise SandboxError(f"The mounts hold more than {limits.MICROVM_SOCKETS} sockets", "Remove the stale ones.")
    return listed


def _walk(mount: Mount, taken: set[str]) -> Iterator[tuple[Listed, int]]:
    root, pending = os.path.realpath(mount.origin), [""]
    while pending:
        below, names = pending.pop(), []
        try:
            with parent_of(root, below) as (folder, name):
                found = os.lstat(name, dir_fd=folder)
                if (kind := wire.kind_of(found)) == "folder":
                    with contextlib.suppress(PermissionError), _opened(name, folder) as inner:
                        names = os.listdir(inner)
        except (FileNotFoundError, PermissionError):
            if below:
                continue
            raise SandboxError(f"{mount.origin} cannot be read") from None
        if kind == "other" and not below:
            raise SandboxError(f"{mount.origin} is a device or a pipe, which a microVM cannot be given")
        if kind != "other":
            yield Listed(mount.path + below, kind, root, below, stamp_of(found)), found.st_size * (kind == "file")
        pending += [f"{below}/{name}" for name in names if f"{mount.path}{below}/{name}" not in taken]


@contextlib.contextmanager
def _opened(name: str, folder: int) -> Iterator[int]:
    descriptor = os.open(name, _FOLDER, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def send(channel: wire.Channel, listed: Sequence[Listed], ports: dict[str, int]) -> None:
    for each in listed:
        if each.kind == "socket" or not each.root:
            mode = 0o755 if each.kind == "folder" else 0o644
            entry = {"path": each.path, "kind": each.kind, "mode": mode, "time": 0, "port": ports.get(each.path)}
            channel.send_json(wire.ENTRY, entry)
            if each.kind == "file":
                channel.send(wire.DATA)
            continue
        # What has gone since it was listed, or cannot be read, is not there inside.
        with contextlib.suppress(FileNotFoundError, PermissionError), parent_of(each.root, each.below) as (at, name):
            channel.send_entry(each.path, name, at)
