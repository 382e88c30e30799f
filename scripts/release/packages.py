"""Builds the wheel and the source archive from the last commit, and checks that each is whole."""

import sys
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from remit.core.errors import RemitError
from scripts.release.programs import run


@dataclass(frozen=True, slots=True)
class Source:
    folder: Path
    commit: str
    time: datetime


def export(repository: Path, into: Path) -> Source:
    """Only what is committed is built, so that nothing of this machine's can get in."""

    def git(*words: str | Path) -> str:
        return run(f"Reading {repository}", "git", *words, folder=repository)

    if git("status", "--porcelain", "--untracked-files=no"):
        raise RemitError(f"{repository} has changes that are not committed", "A release is built from a commit.")
    commit, seconds = git("show", "--no-patch", "--no-show-signature", "--format=%H %ct", "HEAD").split()
    git("archive", "--output", into / "source.tar", commit)
    _unpack(into / "source.tar", into / "source")
    return Source(into / "source", commit, datetime.fromtimestamp(int(seconds), UTC))


def build(source: Source, into: Path, scratch: Path) -> Path:
    """Write both, and return the wheel."""
    wheel, archive = _hatch("wheel", source.folder, into), _hatch("sdist", source.folder, into)
    code = source.folder / "src"
    with zipfile.ZipFile(wheel) as packed:
        wanted = {path.relative_to(code).as_posix() for path in code.rglob("*") if path.is_file()}
        if missing := sorted(wanted - set(packed.namelist())):
            raise RemitError(f"The wheel lacks {', '.join(missing)}", "See whether .gitignore names it.")
    _unpack(archive, scratch)
    again = _hatch("wheel", scratch / archive.name.removesuffix(".tar.gz"), scratch)
    if again.read_bytes() != wheel.read_bytes():
        raise RemitError("The source archive does not build the same wheel")
    return wheel


def _unpack(archive: Path, into: Path) -> None:
    """Python's own `tarfile` has no safe filter before 3.11.4."""
    into.mkdir(parents=True, exist_ok=True)
    run(f"Unpacking {archive.name}", "tar", "-xf", archive, "-C", into)


def _hatch(target: str, folder: Path, into: Path) -> Path:
    argv = (sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", into)
    run(f"Building the {target}", *argv, folder=folder)
    return next(into.glob("*.whl" if target == "wheel" else "*.tar.gz"))
