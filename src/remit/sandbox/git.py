"""What git needs inside a sandbox, and which of its files would make it run something outside."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from remit.core import limits
from remit.core.addresses import with_port
from remit.core.errors import RemitError
from remit.core.files import read_bytes, stamp
from remit.effects import repository
from remit.effects.network import endpoint
from remit.sandbox.known import known
from remit.sandbox.plan import Mount
from remit.sandbox.surroundings import hosts_in

# Each names a program, or leads git to a folder that could.
_STEERING = ("config", "config.worktree", "hooks", "commondir", "gitdir")


def steering_files(dot_git: str) -> Iterator[str]:
    """Yield those of a repository, its worktrees and its submodules."""
    if os.path.islink(dot_git) or not os.path.isdir(dot_git):
        yield dot_git
        return
    folders = [dot_git]
    for folder in folders:
        with contextlib.suppress(OSError):
            names = set(os.listdir(folder))
            is_repository = folder == dot_git or "HEAD" in names
            yield from (f"{folder}/{name}" for name in _STEERING if name in names and is_repository)
            # A submodule's name may have slashes in it.
            for inner in (
                f"{folder}/{name}" for name in (names & {"modules", "worktrees"} if is_repository else names)
            ):
                if os.path.islink(inner):
                    yield inner
                elif len(folders) < limits.SANDBOX_FOLDERS and os.path.isdir(inner):
                    folders.append(inner)


def is_harmless(path: str) -> bool:
    """Whether a new one of those is as `git init`, `git clone` or `git worktree add` would have made it."""
    name = os.path.basename(path)
    with contextlib.suppress(OSError, RemitError):
        if os.path.islink(path):
            return False
        if name == "hooks":
            return all(each.endswith(".sample") for each in os.listdir(path))
        text = os.fsdecode(read_bytes(Path(path), limits.MIB))
        if name == "config":
            return not any(setting for _, setting in config_lines(text))
        if name == "commondir":
            return text in ("../..\n", "") and os.path.basename(os.path.dirname(os.path.dirname(path))) == "worktrees"
        # A worktree's `.git` file leads into a folder whose own files are checked.
        target = os.path.realpath(os.path.join(os.path.dirname(path), text.removeprefix("gitdir:").strip()))
        is_checked = (
            re.search(r"/\.git/(?:worktrees/[^/]+|modules/.+)$", target)
            and not set(target.split("/")) & known().unsearched
        )
        return name == "gitdir" or (name == ".git" and bool(is_checked or not text))
    return False


def config_lines(config: str) -> list[tuple[str, str]]:
    """Pair each line with the setting that it makes, unless that is plainly one that runs no program."""
    section, lines = "", []
    for line in config.split("\n"):
        header, key = (
            re.fullmatch(r'\[(\w+)(?: "[^"\\]*")?\]', line.strip()),
            re.fullmatch(r"([\w-]+) = [^\\]*", line.strip()),
        )
        section = header[1] if header else "?" if line.strip().startswith("[") else section
        is_plain = header or not line.strip() or (key and f"{section}.{key[1]}".lower() in known().git_keys)
        lines.append((line, "" if is_plain and "ext::" not in line else f"{section} {line.strip()}"))
    return lines


def shared_folder(project: str) -> str | None:
    """Return the git folder outside a linked worktree or a submodule. One that does not point back is not shown."""
    own, common = repository.git_folders(project)
    if os.path.isdir(f"{project}/.git") or not os.path.isfile(f"{common}/HEAD"):
        return None
    is_worktree = project in map(os.path.realpath, repository.worktrees(project))
    outer, modules, _ = own.partition("/.git/modules/")
    return common if is_worktree or (modules and project.startswith(f"{outer}/")) else None


def other_worktrees(project: str) -> list[Mount]:
    """Their folders are not there inside, so git would take them for gone and prune them."""
    own, common = repository.git_folders(project)
    names = os.listdir(f"{common}/worktrees") if os.path.isdir(f"{common}/worktrees") else []
    return [Mount(path, "read") for name in names if (path := f"{common}/worktrees/{name}") != own]


def hooks_folders(project: str) -> list[str]:
    config = _text(f"{repository.git_folders(project)[1]}/config")
    return [
        os.path.normpath(os.path.join(project, path))
        for path in re.findall(r'(?im)^\s*hookspath\s*=\s*"?([^"\n]*[^"\s])', config)
    ]


def committed(project: str, paths: list[str]) -> set[str]:
    """Return those that are in the index. Each name there comes after its length, and ends in a NUL."""
    try:
        index = read_bytes(Path(repository.git_folders(project)[0], "index"), limits.HASHED_BYTES) if paths else b""
    except (OSError, RemitError):
        return set()
    names = {path: os.fsencode(os.path.relpath(path, project)) for path in paths}
    return {path for path, name in names.items() if bytes([len(name) % 256]) + name + b"\0" in index}


def remote_hosts(project: str) -> list[str]:
    hosts = []
    for url in (url for urls in repository.remote_urls(project).values() for url in urls):
        if url.startswith(("http://", "https://")):
            hosts += hosts_in(url)
        elif url.startswith("ssh://") or re.match(r"[^/:]+:(?!//)", url):
            where = endpoint(url if "://" in url else url.partition(":")[0])
            hosts.append(with_port(where.host, where.port or 22))
    return hosts


def settings(project: str, home: str, hidden: list[str]) -> dict[str, str]:
    """Return git's files: the user's name, and settings with which it need not write the repository's config."""
    config = _identity(home, tuple(stamp(f"{home}/{name}") for name in (".gitconfig", ".config/git/config")))
    config += "[core]\nexcludesFile = {remit}/gitignore\n[safe]\ndirectory = *\n[branch]\nautoSetupMerge = false\n"
    # A hidden file looks empty, and must not be committed so.
    names = (re.sub(r"([\\*?\[ ])", r"\\\1", path[len(project) :]) for path in hidden if "\n" not in path)
    ignored = _text(f"{home}/.config/git/ignore") + "\n" + "".join(f"{name}\n" for name in names)
    return {"gitconfig": config + "[push]\ndefault = current\n", "gitignore": ignored}


@lru_cache(maxsize=4)
def _identity(home: str, stamps: tuple[object, ...]) -> str:
    argv = ["git", "config", "--global", "--includes", "--get-regexp", r"^(user\.(name|email)|init\.defaultbranch)$"]
    try:
        variables = {"HOME": home, "PATH": os.environ.get("PATH", os.defpath)}
        output = subprocess.run(argv, capture_output=True, cwd="/", env=variables).stdout if any(stamps) else b""
    except OSError:
        return ""
    found = re.findall(r"(?m)^(\w+)\.(\w+) (.*)", re.sub(r'(["\\])', r"\\\1", os.fsdecode(output)))
    return "".join(f'[{section}]\n{key} = "{value}"\n' for section, key, value in found)


def _text(path: str) -> str:
    try:
        return os.fsdecode(read_bytes(Path(path), limits.MIB))
    except (OSError, RemitError):
        return ""
