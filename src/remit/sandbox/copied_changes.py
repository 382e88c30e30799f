"""Copies a guest's changes back. The guest may say anything, so all of it is checked before any is applied."""

import contextlib
import errno
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.text import visible
from remit.sandbox.copied_files import Listed, parent_of, stamp_of
from remit.sandbox.data import guest_wire as wire
from remit.sandbox.plan import Mount
from remit.sandbox.tier import SandboxError

_KEPT_AS = ".from-sandbox"


class _Change(Struct, frozen=True):
    path: str
    kind: Literal["file", "folder", "link", "deleted"]
    mode: int = 0
    time: int = 0
    target: str = ""


class _ConflictError(Exception):
    pass


def apply(spool: Path, mounts: Sequence[Mount], listed: Sequence[Listed]) -> list[str]:
    """Return a sentence for each change that could not be made. Raise `SandboxError` if none may be."""
    copier, problems = _Copier(mounts, listed), []
    try:
        changes = [change for change, _ in _read(spool)]
        for change in changes:
            copier.check(change)
    except (ValueError, EOFError, RecursionError) as error:
        reason = visible(str(error)[:300])
        raise SandboxError(f"None of the microVM's changes were copied back: {reason}", "Check its image.") from None
    for change in (each for each in changes if each.kind == "deleted"):
        copier.unlock(change.path)
    for change, data in _read(spool):
        try:
            copier.make(change, data)
        except (OSError, _ConflictError) as error:
            problems.append(visible(f"{change.path}: {getattr(error, 'strerror', error)}"))
    # Last, since a folder that cannot be written could not have been filled.
    for change in (each for each in reversed(changes) if each.kind == "folder"):
        copier.set_mode(change.path, change.mode)
    return problems


def _read(spool: Path) -> Iterator[tuple[_Change, Iterator[bytes]]]:
    with spool.open("rb") as file:
        channel = wire.Channel(file, len)
        while file.peek(1):
            kind, text = channel.receive()
            if kind != wire.ENTRY:
                raise ValueError("there is data for no file")
            change = msgspec.convert(json.loads(text), _Change)
            data = channel.data() if change.kind == "file" else iter(())
            yield change, data
            for _ in data:
                pass


class _Copier:
    def __init__(self, mounts: Sequence[Mount], listed: Sequence[Listed]) -> None:
        self._mounts = {mount.path: mount for mount in mounts}
        self._before = {each.path: each for each in listed if each.root}
        # Only these may be written in. Another spelling could be a read-only folder, where letter case is folded.
        self._folders = {each.path for each in listed if each.root and each.kind == "folder"}

    def check(self, change: _Change) -> None:
        path = change.path
        if b"\0" in os.fsencode(path + change.target) or len(path) > limits.PATH_CHARS or not abs(change.time) < 2**63:
            raise ValueError("a name or a time is not possible")
        if not path.startswith("/") or {"", ".", ".."} & set(path.split("/")[1:]):
            raise ValueError(f"{path} is not a plain path")
        mount = self._mount_of(path)
        if mount is None or mount.access != "write":
            raise ValueError(f"{path} may not be written")
        if path == mount.path and change.kind != self._before[path].kind:
            raise ValueError(f"{path} may not be replaced")

    def make(self, change: _Change, data: Iterator[bytes]) -> None:
        path, before = change.path, self._before.get(change.path)
        if path not in self._mounts and os.path.dirname(path) not in self._folders:
            raise _ConflictError("its folder was not copied")
        with self._parent(path) as (folder, name):
            try:
                found = os.lstat(name, dir_fd=folder)
            except FileNotFoundError:
                found = None
            is_folder = found is not None and wire.kind_of(found) == "folder"
            is_untouched = (found and stamp_of(found)) == (before and tuple(before.stamp))
            if change.kind == "deleted":
                if found and not (before and (is_untouched or (is_folder and before.kind == "folder"))):
                    raise _ConflictError("it was changed outside meanwhile, and so was not deleted")
                if found:
                    (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)
                self._before.pop(path, None)
                self._folders.discard(path)
            elif change.kind == "folder":
                if not (is_folder and (before or name in os.listdir(folder))):
                    os.mkdir(name, 0o700, dir_fd=folder)
                self._folders.add(path)
                self.unlock(path)
            elif path in self._mounts:
                # The folder around a file that is mounted alone is not the guest's to write in.
                if not is_untouched:
                    raise _ConflictError("it was changed outside meanwhile")
                _write(folder, name, change, data, os.O_TRUNC)
            elif is_untouched:
                _replace(folder, name, change, data)
            else:
                kept = f"{name[:50]}{_KEPT_AS}-{secrets.token_hex(2)}"
                _replace(folder, kept, change, data)
                raise _ConflictError(f"it was changed outside meanwhile, so the sandbox's is beside it, as {kept}")

    def unlock(self, path: str) -> None:
        if (before := self._before.get(path)) and before.kind == "folder" and ~before.stamp[1] & 0o700:
            self.set_mode(path, before.stamp[1] | 0o700)

    def set_mode(self, path: str, mode: int) -> None:
        if path in self._folders:
            with contextlib.suppress(OSError), self._parent(path) as (folder, name):
                descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                try:
                    os.fchmod(descriptor, os.fstat(descriptor).st_mode & 0o7000 | mode & 0o777)
                finally:
                    os.close(descriptor)

    def _mount_of(self, path: str) -> Mount | None:
        while path and path not in self._mounts:
            path = path.rpartition("/")[0]
        return self._mounts.get(path)

    def _parent(self, path: str) -> contextlib.AbstractContextManager[tuple[int, str]]:
        mount = self._mount_of(path)
        if mount is None:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return parent_of(self._before[mount.path].root, path[len(mount.path) :])


def _replace(folder: int, name: str, change: _Change, data: Iterator[bytes]) -> None:
    """By renaming, so that nothing is written through a link, hard or symbolic, and no file is left half there."""
    temporary = f".remit-{secrets.token_hex(8)}"
    try:
        if change.kind == "link":
            os.symlink(change.target, temporary, dir_fd=folder)
        else:
            _write(folder, temporary, change, data, os.O_CREAT | os.O_EXCL)
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)


def _write(folder: int, name: str, change: _Change, data: Iterator[bytes], flags: int) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW | flags, 0o600, dir_fd=folder), "wb") as file:
        file.writelines(data)
        file.flush()
        os.fchmod(file.fileno(), change.mode & 0o777)
        os.utime(file.fileno(), ns=(change.time, change.time))
