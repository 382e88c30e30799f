"""Per-call file grants: a call works in a folder of its own, with copies of its inputs, and may hand back one file."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.sandbox.plan import Mount
from remit.tools.arguments import RefusedValueError
from remit.tools.manifest import Filesystem
from remit.tools.templates import PLACEHOLDER

OUTPUT_FILE = ".remit-output"
EVIDENCE_FOLDER = ".remit-evidence"


@dataclass(frozen=True)
class FileGrant:
    """Paths are from `root`."""

    root: Path
    read: tuple[str, ...]
    create: str | None
    most_bytes: int


def granted(root: Path, table: Filesystem, values: Mapping[str, str]) -> FileGrant:
    """Only names and sizes are looked at, since the gate has yet to allow the call."""

    def paths(entries: tuple[str, ...]) -> list[str]:
        texts = (values[found[1]] if (found := PLACEHOLDER.fullmatch(each)) else each for each in entries)
        return list(dict.fromkeys(_inside(root, text) for text in texts if text))

    grant = FileGrant(root, tuple(paths(table.read)), next(iter(paths(table.create)), None), table.max_file_bytes)
    for name in grant.read:
        if not os.path.isfile(root / name):
            raise RefusedValueError(f"the input {name} is not a regular file of the project")
        if (root / name).stat().st_size > grant.most_bytes:
            raise RefusedValueError(f"the input {name} is larger than {grant.most_bytes:,} bytes")
    if grant.create and os.path.lexists(root / grant.create):
        raise RefusedValueError(f"{grant.create} is there already, and a tool can only create a new file")
    return grant


def _inside(root: Path, text: str) -> str:
    name = os.path.normpath(text)
    is_plain = (
        text.isprintable() and len(os.fsencode(text)) < 1024 and max(map(len, os.fsencode(name).split(b"/"))) < 256
    )
    if not is_plain or name.startswith(("/", "~", ".remit-")) or ".." in text.split("/") or name == ".":
        raise RefusedValueError("a file is named by a path inside the project, from its root")
    if os.path.realpath(root / name) != str(root / name):
        raise RefusedValueError(f"{name} goes through a link")
    return name


class Workspace:
    """`folder` is the call's working folder. `programs` are the project's trusted files that it runs."""

    def __init__(self, folder: Path, grant: FileGrant, programs: Mapping[str, bytes]) -> None:
        self.folder, self._grant = folder, grant
        given = {name: _read(grant.root, name, grant.most_bytes) for name in grant.read} | dict(programs)
        for name in (*given, *filter(None, [grant.create])):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / EVIDENCE_FOLDER).mkdir()
        for name, data in given.items():
            (folder / name).write_bytes(data)
            (folder / name).chmod(0o500 if name in programs else 0o400)
        self.mounts = [Mount(str(folder), "write"), *(Mount(str(folder / name), "read") for name in given)]
        self._room = limits.TOOL_SCRATCH_BYTES + sum(map(len, given.values()))

    def excess(self) -> str | None:
        """Say which limit the call's files have passed, if any."""
        count, size, closed = 0, 0, list[OSError]()
        for parent, folders, names in os.walk(self.folder, onerror=closed.append):
            if (count := count + len(folders) + len(names)) > limits.TOOL_SCRATCH_FILES:
                return f"It made more than {limits.TOOL_SCRATCH_FILES:,} files"
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    size += (own := path.lstat().st_size)
                    if own > self._grant.most_bytes and path == self.folder / (self._grant.create or OUTPUT_FILE):
                        return f"Its output file is larger than {self._grant.most_bytes:,} bytes"
        if any(not isinstance(error, FileNotFoundError) for error in closed):
            return "It made a folder that cannot be measured"
        return f"It wrote more than {limits.TOOL_SCRATCH_BYTES // limits.MIB} MiB" if size > self._room else None

    def written(self, name: str) -> bytes | None:
        """Call this only once the sandbox has ended."""
        return _read(self.folder, name, self._grant.most_bytes) if os.path.lexists(self.folder / name) else None

    def evidence(self) -> dict[str, bytes]:
        folder = self.folder / EVIDENCE_FOLDER
        names = os.listdir(folder) if folder.is_dir() and not folder.is_symlink() else ()
        plain = (name for name in names if stat.S_ISREG((folder / name).lstat().st_mode))
        return {name: _read(folder, name, limits.TOOL_SCRATCH_BYTES) for name in plain}

    def publish(self, data: bytes | None) -> list[dict[str, Any]]:
        """Create the declared file in the project. One that has appeared there meanwhile is left as it is."""
        if (name := self._grant.create) is None:
            return []
        if data is None:
            raise RemitError(f"It did not create {name}")
        try:
            with _parent(self._grant.root, name, create=True) as folder:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                descriptor = os.open(os.path.basename(name), flags, 0o666, dir_fd=folder)
                try:
                    with open(descriptor, "wb") as file:
                        file.write(data)
                except OSError:
                    os.unlink(os.path.basename(name), dir_fd=folder)
                    raise
        except OSError as error:
            raise RemitError(f"{name} could not be created: {error.strerror}") from None
        return [{"path": name, "bytes": len(data), "sha256": digest_of(data).removeprefix("sha256:")}]

    def created(self) -> bytes | None:
        return self.written(self._grant.create) if self._grant.create else None


@contextlib.contextmanager
def workspace(grant: FileGrant, programs: Mapping[str, bytes]) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="remit-tool-", ignore_cleanup_errors=True) as outer:
        # The outer folder stays private, whatever the call does to the mode of its own.
        (folder := Path(os.path.realpath(outer), "work")).mkdir()
        yield Workspace(folder, grant, programs)


@contextlib.contextmanager
def _parent(root: Path, name: str, *, create: bool = False) -> Iterator[int]:
    """Open a file's folder one step at a time, so that a link put there since the decision leads nowhere."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(root, os.O_RDONLY | os.O_DIRECTORY))
        for step in name.split("/")[:-1]:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(step, dir_fd=folder)
            folder = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder


def _read(root: Path, name: str, most: int) -> bytes:
    try:
        with _parent(root, name) as folder:
            descriptor = os.open(os.path.basename(name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError as error:
        raise RemitError(f"{name} cannot be read as a regular file: {error.strerror}") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise RemitError(f"{name} is not a regular file")
    with open(descriptor, "rb") as file:
        if len(data := file.read(most + 1)) > most:
            raise RemitError(f"{name} is larger than {most:,} bytes")
    return data
