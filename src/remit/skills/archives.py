"""Unpacks one Skill from a ZIP, within limits, and with no path outside its folder."""

import stat
import unicodedata
import zipfile
import zlib
from pathlib import Path

from remit.core import limits
from remit.core.errors import RemitError
from remit.skills import finding

_DROPPED = frozenset({".git", "__pycache__", "__macosx", ".ds_store"})
_NAME_BYTES = 255
_PATH_BYTES = 512
_ASK = "Nothing was installed. Ask its author to correct it."


class Names:
    """Refuses a name that leads elsewhere, or that some file system would take for another."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._spelled: dict[str, str] = {}

    def add(self, name: str) -> None:
        parts = name.split("/")
        if not _is_contained(name) or not name.isprintable():
            raise RemitError(f"{self._source} has a file called {name!r}, which is not a safe name", _ASK)
        is_long = len(name.encode()) > _PATH_BYTES or any(len(part.encode()) > _NAME_BYTES for part in parts)
        if is_long or len(parts) > limits.SKILL_DEPTH:
            raise RemitError(f"{self._source} has a path that is too long or too deep: {name[:80]}", _ASK)
        for path in ("/".join(parts[: end + 1]) for end in range(len(parts))):
            other = self._spelled.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
            if other != path:
                raise RemitError(
                    f"{self._source} has both {other} and {path}, which some disks cannot tell apart", _ASK
                )
        if len(self._spelled) > limits.SKILL_FILES:
            raise RemitError(f"{self._source} has more than {limits.SKILL_FILES:,} files and folders")


def _is_contained(name: str) -> bool:
    return not any(part in ("", ".", "..") for part in name.split("/")) and "\\" not in name and name[1:3] != ":/"


def check_size(name: str, size: int, total: int) -> None:
    if size > limits.SKILL_FILE_BYTES:
        raise RemitError(f"{name} is larger than {limits.SKILL_FILE_BYTES // limits.MIB} MiB")
    if total > limits.SKILL_BYTES:
        raise RemitError(f"With {name}, the Skill is larger than {limits.SKILL_BYTES // limits.MIB} MiB")


def unpack(archive: Path, target: Path, wanted: str | None, source: str) -> None:
    if not archive.is_file() or archive.stat().st_size > limits.ARCHIVE_BYTES:
        raise RemitError(f"{source} is not a file of at most {limits.ARCHIVE_BYTES // limits.MIB} MiB")
    try:
        with zipfile.ZipFile(archive) as opened:
            _extract(opened, _members(opened, wanted, source), target, source)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise RemitError(f"{source} is not a whole ZIP file ({error})", "Fetch it again.") from None
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise RemitError(f"{source} has {Path(error.filename).name} twice", _ASK) from None


def _members(opened: zipfile.ZipFile, wanted: str | None, source: str) -> list[tuple[str, zipfile.ZipInfo]]:
    if len(opened.infolist()) > limits.ARCHIVE_ENTRIES:
        raise RemitError(f"{source} has more than {limits.ARCHIVE_ENTRIES:,} entries")
    # Windows' own tools write backslashes.
    named = [(each.filename.replace("\\", "/").removeprefix("./").rstrip("/"), each) for each in opened.infolist()]
    if stray := next((name for name, _ in named if name and not _is_contained(name)), None):
        raise RemitError(f"{source} has a path that leads outside it: {stray!r}", _ASK)
    kept = [(name, each) for name, each in named if name and _DROPPED.isdisjoint(name.lower().split("/"))]
    skills = finding.holding_skills([name for name, _ in kept])
    outermost = [each for each in skills if not any(each.startswith(f"{other}/") for other in skills[:100])]
    inside = finding.choose(skills if wanted else outermost, wanted, source)
    prefix = "" if inside == "." else f"{inside}/"
    return [(name.removeprefix(prefix), each) for name, each in kept if name.startswith(prefix)]


def _extract(opened: zipfile.ZipFile, members: list[tuple[str, zipfile.ZipInfo]], target: Path, source: str) -> None:
    names, total = Names(source), 0
    for name, member in members:
        names.add(name)
        mode, total = member.external_attr >> 16, total + member.file_size
        if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise RemitError(f"{name}, in {source}, is a link or a special file", _ASK)
        if member.header_offset < 0:
            raise zipfile.BadZipFile("its start is missing")
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RemitError(f"{name}, in {source}, is encrypted or packed in an unusual way", _ASK)
        check_size(name, member.file_size, total)
        if member.filename.endswith(("/", "\\")):
            (target / name).mkdir(parents=True, exist_ok=True)
            continue
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        # No more is unpacked than the entry claims, and its checksum then fails if it lied.
        with opened.open(member) as packed, (target / name).open("xb") as file:
            file.write(packed.read(member.file_size + 1))
        (target / name).chmod(0o755 if mode & 0o100 else 0o644)
