"""Backs up the state folder as a ZIP file, and restores one. docs/upkeep.md says what is in it."""

import contextlib
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO, Literal

import msgspec
from msgspec import Struct

import remit
from remit.authority.records import Record
from remit.core import limits, times
from remit.core.errors import UPGRADE, RemitError
from remit.core.files import sync_folder
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.lifecycle import units

_SUFFIX = ".remit-backup"

_MANIFEST = "backup.json"
_NAME_BYTES = 255
_PATH_BYTES = 512
_LEDGER = ("ledger", "checkpoint")
# Sessions and holds are left out: an approval that came back could be spent a second time.
_COPIED = (
    "keys/signing", "keys/secrets", "authority", "policies", "secrets", "secrets.toml", "firecracker.toml",
    "mcp/seen", "inventory.json", "keys/agentpin",
)  # fmt: skip


class Manifest(Struct):
    format: Literal["remit-backup/1"]
    version: str
    time: datetime
    receipts: int


@dataclass(frozen=True, slots=True)
class Unpacked:
    """A backup that has been checked. `revived` is in force in it, and has been revoked or replaced since."""

    home: Home
    manifest: Manifest
    revived: list[Record]


def default_path(home: Home) -> Path:
    home.require_set_up()
    home.backups.mkdir(mode=0o700, exist_ok=True)
    return home.backups / _new_name()


def path_for(given: str) -> Path:
    """The gate knows a backup by its suffix, so every one has it. A closing slash means a folder, there or not."""
    path = Path(os.path.abspath(given))
    if path.is_dir() or os.path.basename(given) in ("", ".", ".."):
        return path / _new_name()
    return path if path.name.endswith(_SUFFIX) else path.with_name(path.name + _SUFFIX)


def save(home: Home, path: Path) -> Manifest:
    """The file appears whole or not at all, and never in place of another."""
    if os.path.lexists(path):
        raise RemitError(f"{path} is there already", "Choose another name.")
    if not path.parent.is_dir():
        raise RemitError(f"There is no folder {path.parent}", "Make it first.")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", suffix=_SUFFIX) as file:
        manifest = write(home, file)
        file.flush()
        os.fsync(file.fileno())
        os.link(file.name, path)
    sync_folder(path.parent)
    return manifest


def write(home: Home, file: IO[bytes]) -> Manifest:
    with upkeep.open_ledger(home) as ledger, _scratch(home) as copy:
        upkeep.require_writable(home)
        # The ledger is copied last, so that each record in the backup has its receipt there too.
        with contextlib.closing(Gate(home)) as gate, gate.vault.transaction():
            for name in _COPIED:
                _copy(home.root / name, copy.root / name)
        copy.ledger.mkdir()
        ledger.copy_to(copy.ledger, copy.checkpoint)
        manifest = Manifest("remit-backup/1", remit.__version__, times.now(), _checked(copy))
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
            for path in sorted(filter(Path.is_file, copy.root.rglob("*"))):
                archive.write(path, path.relative_to(copy.root))
    return manifest


@contextlib.contextmanager
def unpacked(home: Home, file: IO[bytes], title: str) -> Iterator[Unpacked]:
    with _scratch(home) as copy:
        try:
            with zipfile.ZipFile(file) as archive:
                if not all(map(_is_ordinary, archive.infolist())):
                    raise zipfile.BadZipFile("a file in it is cut off, or is named or packed as remit never does")
                manifest = _manifest(archive, title)
                _unpack(archive, copy.root, title)
            _checked(copy)
        except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError, NotImplementedError, RuntimeError) as error:
            raise RemitError(f"{title} is not a whole backup: {error}", "Nothing was changed.") from None
        except (FileExistsError, NotADirectoryError) as error:
            raise RemitError(f"{title} has {Path(error.filename).name} twice", "Nothing was changed.") from None
        except RemitError as error:
            remedy = "Nothing was changed." + f" {UPGRADE}" * (error.remedy == UPGRADE)
            raise RemitError(error.problem.replace(str(copy.root), title), remedy) from None
        yield Unpacked(copy, manifest, _revived(home, copy))


def restore(home: Home, backup: Unpacked) -> Path | None:
    """Put the backup in place, and return where the state that it replaced was set aside."""
    aside = home.new_aside()
    with units.standstill(home) as was_running:
        for name in (*_COPIED, *_LEDGER):
            _move(home.root / name, aside / name)
            _move(backup.home.root / name, home.root / name)
        shutil.rmtree(home.index.parent, ignore_errors=True)
        upkeep.set_up(home)
        with contextlib.closing(Gate(home)) as gate:
            gate.raw.erase()
            gate.raw.tidy(gate.authority.current())
            # A hold is named by a receipt of the ledger that has gone. What sessions have read still stands.
            try:
                with gate.vault.transaction():
                    for state in State:
                        gate.vault.clear_shelf(state)
            except RemitError:
                upkeep.repair_state(home)
        reason = f"Restored a backup from {backup.manifest.time:%Y-%m-%d %H:%M:%S} UTC"
        upkeep.record_notice(home, "restore", "state", reason)
    if was_running:
        units.start(home)
    return aside if aside.exists() else None


@contextlib.contextmanager
def _scratch(home: Home) -> Iterator[Home]:
    """It is in the state folder, which no agent may read, and from which a rename is one step."""
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with home.locked("backup"):
        folder = home.root / "backup-scratch"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        try:
            yield Home(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _new_name() -> str:
    return f"{times.now():%Y%m%dT%H%M%S.%fZ}{_SUFFIX}"


def _checked(copy: Home) -> int:
    """Return how many receipts it has, if its ledger is whole and each of its records is signed."""
    if not (copy.signing_key.is_file() and copy.checkpoint.is_file()):
        raise RemitError(f"{copy.root} has no signing key or no checkpoint")
    copy.authority.mkdir(mode=0o700, exist_ok=True)
    upkeep.read_authority(copy)
    with upkeep.open_ledger(copy) as ledger:
        whole = ledger.verify()
    return whole.receipts - whole.pruned


def _is_ordinary(member: zipfile.ZipInfo) -> bool:
    name = member.filename.encode()
    is_named = 0 < len(name) <= _PATH_BYTES and max(map(len, name.split(b"/"))) <= _NAME_BYTES
    # The other methods unpack a piece whole, however large it grows.
    return is_named and member.header_offset >= 0 and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _manifest(archive: zipfile.ZipFile, title: str) -> Manifest:
    try:
        with archive.open(_MANIFEST) as file:
            refuse_newer(data := file.read(limits.KIB), title)
        return msgspec.json.decode(data, type=Manifest)
    except (KeyError, ValueError):
        raise RemitError(f"{title} is not a backup that this remit can read") from None


def _unpack(archive: zipfile.ZipFile, root: Path, title: str) -> None:
    members = [each for each in archive.infolist() if each.filename != _MANIFEST and not each.is_dir()]
    if len(members) > limits.BACKUP_FILES:
        raise RemitError(f"{title} has more than {limits.BACKUP_FILES:,} files")
    if (size := sum(each.file_size for each in members)) > shutil.disk_usage(root).free:
        raise RemitError(f"{title} unpacks to {size:,} bytes, and the disk has no room for that")
    for member in members:
        name = PurePosixPath(member.filename)
        if ".." in name.parts or not any(name.is_relative_to(each) for each in (*_COPIED, *_LEDGER)):
            raise RemitError(f"{title} holds {member.filename}, which is no part of a backup")
        for folder in reversed(name.parents):
            (root / folder).mkdir(mode=0o700, exist_ok=True)
        with archive.open(member) as packed, open(root / name, "xb", opener=_private) as file:
            shutil.copyfileobj(packed, file, limits.MIB)
            file.flush()
            os.fsync(file.fileno())


def _revived(home: Home, copy: Home) -> list[Record]:
    try:
        current, earlier, now = upkeep.read_authority(home), upkeep.read_authority(copy), times.now()
    except RemitError:
        return []
    active = (each for each in earlier.records if earlier.state(each, now) == "active")
    return [each for each in active if current.state(each, now) != "active"]


def _copy(source: Path, target: Path) -> None:
    """A policy that is a link is saved as the file that it leads to."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore_dangling_symlinks=True, ignore=shutil.ignore_patterns(".*"))
    elif source.exists():
        shutil.copy2(source, target)


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        source.rename(target)
        sync_folder(target.parent)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, stat.S_IRUSR | stat.S_IWUSR)
