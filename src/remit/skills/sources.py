"""Where a Skill comes from: reads what the user typed, and copies one Skill into a staging folder."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

from remit.authority.folders import skill_entries
from remit.authority.records import SkillSource
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.skills import archives, downloads, finding, repositories

_TREE = re.compile(r"(https://[^/]+/.+?)/(?:-/)?(?:tree|blob)/([^/]+)/?(.*?)(?:/?SKILL\.md)?/?", re.IGNORECASE)
_SSH = re.compile(r"(?:ssh://|\w[\w.-]*@\w[\w.-]*:)")
_FORMS = "Give a folder, a ZIP file, the HTTPS address of a ZIP, or a git URL."


def parse(text: str, *, ref: str | None = None, skill: str | None = None, is_private: bool = False) -> SkillSource:
    """`git+` or `zip+` before an address says which it is, where its end does not."""
    if not (text + (skill or "")).isprintable():
        raise UsageError(f"{text!r} has a character that cannot be stored", "Rename it.")
    forced, address = (text[:3].lower(), text[4:]) if re.match(r"(?i)(?:git|zip)\+\w+://", text) else ("", text)
    if ref is not None and not re.fullmatch(r"\w[\w./@+-]*", ref):
        raise UsageError(f"{ref!r} is not the name of a branch, tag or commit")
    if address.lower().startswith("https://"):
        where = downloads.checked(address)
        if forced == "zip" or (not forced and where.path.lower().endswith(".zip")):
            return SkillSource("zip", address, None, skill, is_private)
        if tree := _TREE.fullmatch(address):
            return SkillSource("git", tree[1], ref or unquote(tree[2]), skill or unquote(tree[3]) or None, is_private)
        return SkillSource("git", address, ref, skill, is_private)
    if _SSH.match(address) or address.startswith("file://"):
        if re.match(r"\w+://[^/@]*:[^/]*@", address):
            raise UsageError("The address has a password in it, which would be stored", "Use an SSH key.")
        return SkillSource("git", address, ref, skill)
    if "://" in address:
        raise UsageError(f"{address.partition(':')[0]} is not safe to install from", _FORMS)
    path = Path(os.path.realpath(os.path.expanduser(address)))
    if not path.exists():
        raise RemitError(f"{address} does not exist", _FORMS)
    if ref is not None or (path.suffix == ".git" and path.is_dir()):
        return SkillSource("git", path.as_uri(), ref, skill)
    if path.is_file() and path.name.lower() != "skill.md":
        return SkillSource("zip", str(path), None, skill)
    root = path.parent if path.is_file() else path
    inside = finding.choose([os.path.relpath(each, root) for each in finding.skills_in(root)], skill, address)
    if not (location := os.path.realpath(root / inside)).isprintable():
        raise UsageError(f"{location!r} has a character that cannot be stored", "Rename it.")
    return SkillSource("folder", location)


def fetch(source: SkillSource, scratch: Path) -> tuple[Path, str | None]:
    """Return the Skill's folder, which is in `scratch`, and the commit that it is from."""
    folder, archive, commit = scratch / "skill", scratch / "skill.zip", None
    if source.kind == "folder":
        copy(Path(source.location), folder)
    elif source.kind == "git":
        commit = repositories.export(source, scratch / "repository", archive)
        archives.unpack(archive, folder, ".", source.location)
    elif "://" in source.location:
        downloads.download(source.location, archive, is_private=source.is_private)
        archives.unpack(archive, folder, source.skill, source.location)
    else:
        archives.unpack(Path(source.location), folder, source.skill, source.location)
    return folder, commit


def copy(source: Path, target: Path) -> None:
    """Copy a Skill durably, under the same rules as an archive."""
    names, size = archives.Names(str(source)), 0
    target.mkdir()
    for name, entry in skill_entries(str(source)):
        names.add(name)
        if entry.is_dir(follow_symlinks=False):
            (target / name).mkdir()
            continue
        if not entry.is_file(follow_symlinks=False):
            raise RemitError(f"{entry.path} is a link or a special file", "Replace it with the file itself.")
        size += entry.stat().st_size
        archives.check_size(entry.path, entry.stat().st_size, size)
        with open(os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as old, (target / name).open("xb") as new:
            shutil.copyfileobj(old, new, limits.MIB)
            new.flush()
            os.fchmod(new.fileno(), 0o755 if entry.stat().st_mode & 0o100 else 0o644)
            os.fsync(new.fileno())


def described(source: SkillSource) -> str:
    return source.location + (f" at {source.ref}" if source.ref else "") + (f", {source.skill}" if source.skill else "")
