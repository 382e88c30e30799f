"""Packs what a plan shows for a sandbox on another machine, and works out from its archive what it changed.

The changes are written as a microVM's guest would send them, and are checked and applied by the same code.
"""

import contextlib
import hashlib
import os
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from remit.core import limits
from remit.core.errors import RemitError
from remit.sandbox.copied_files import Listed, parent_of
from remit.sandbox.data import guest_wire as wire
from remit.sandbox.plan import Mount, access_to


class Seen(NamedTuple):
    """`content` is a file's digest, or a link's target."""

    kind: str
    mode: int
    content: str = ""


def pack(listed: Sequence[Listed], archive: IO[bytes]) -> dict[str, Seen]:
    """Return what was packed, by path. What has gone since it was listed, or cannot be read, is left out."""
    sent = {}
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for each in (each for each in listed if each.kind != "socket"):
            with contextlib.suppress(FileNotFoundError, PermissionError):
                sent[each.path] = _add(tar, each)
    return sent


def _add(tar: tarfile.TarFile, each: Listed) -> Seen:
    member = tarfile.TarInfo(f".{each.path}")
    member.type = {"folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}.get(each.kind, tarfile.REGTYPE)
    member.mode = each.stamp[1] & 0o777 if each.root else 0o755 if each.kind == "folder" else 0o644
    member.mtime = each.stamp[3] // 10**9 if each.root else 0
    if each.kind == "folder" or not each.root:
        tar.addfile(member)
        return Seen(each.kind, member.mode, "" if each.kind == "folder" else hashlib.sha256().hexdigest())
    with parent_of(each.root, each.below) as (folder, name):
        if each.kind == "link":
            member.linkname = os.readlink(name, dir_fd=folder)
            tar.addfile(member)
            return Seen("link", 0, member.linkname)
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            member.size = file.tell()
            file.seek(0)
            tar.addfile(member, file)
    return Seen("file", member.mode, digest)


def changes(archive: IO[bytes], sent: dict[str, Seen], mounts: Sequence[Mount], spool: Path) -> list[str]:
    """Write the changes to what may be written, and return the paths of the dropped ones. Nothing is extracted."""
    with tarfile.open(fileobj=archive, mode="r:") as tar, spool.open("wb") as file:
        found, channel = _members(tar), wire.Channel(file, file.write)
        seen = {path: _seen(tar, member) for path, member in found.items()}
        differing = sorted(path for path in {*sent, *seen} if sent.get(path) != seen.get(path))
        access = {path: access_to(path, mounts) for path in differing}
        kept = [path for path in differing if access[path] == "write"]
        for path in reversed(kept):
            if path in sent and (path not in seen or seen[path].kind != sent[path].kind):
                channel.send_json(wire.ENTRY, {"path": path, "kind": "deleted"})
        for path in (path for path in kept if path in seen):
            member, (kind, mode, _) = found[path], seen[path]
            entry = {"path": path, "kind": kind, "mode": mode, "time": int(member.mtime) * 10**9}
            channel.send_json(wire.ENTRY, entry | {"target": member.linkname if kind == "link" else ""})
            if kind == "file":
                data = _opened(tar, member)
                while chunk := data.read(wire.CHUNK_BYTES):
                    channel.send(wire.DATA, chunk)
                channel.send(wire.DATA)
    return [path for path in differing if access[path] in ("read", "hidden")]


def _members(tar: tarfile.TarFile) -> dict[str, tarfile.TarInfo]:
    found: dict[str, tarfile.TarInfo] = {}
    size = 0
    for count, member in enumerate(tar):
        path = "/" + member.name.removeprefix("./")
        # A hard link comes back as a copy, and a file with holes at its full length.
        if member.islnk():
            member = found["/" + member.linkname.removeprefix("./")]
        size += member.size
        if count > 2 * limits.MICROVM_FILES or size > limits.OPENSHELL_COPY_BYTES:
            raise RemitError("There are too many files, or they are too large")
        if member.isfile() or member.isdir() or member.issym():
            found[path] = member
    return found


def _seen(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Seen:
    if member.issym():
        return Seen("link", 0, member.linkname)
    if member.isdir():
        return Seen("folder", member.mode & 0o777)
    digest, data = hashlib.sha256(), _opened(tar, member)
    while chunk := data.read(limits.MIB):
        digest.update(chunk)
    return Seen("file", member.mode & 0o777, digest.hexdigest())


def _opened(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if (data := tar.extractfile(member)) is None:
        raise tarfile.ReadError("a file has no content")
    return data
