"""Finds the Skills in a tree of folders."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from remit.core import limits
from remit.core.errors import RemitError

_PASSED_OVER = frozenset({".git", "node_modules", "__pycache__", ".venv", "venv", ".Trash", ".cache"})
_NAMES_SHOWN = 30


def _raise(error: OSError) -> None:
    raise error


def walk(root: Path, on_error: Callable[[OSError], None] = _raise) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder with its files. A Skill's own folders are not entered, and a link only if it is to a Skill."""
    due, count = [(str(root), 0)], 0
    while due:
        folder, depth = due.pop()
        if (count := count + 1) > limits.DISCOVERY_FOLDERS:
            raise RemitError(f"{root} has more than {limits.DISCOVERY_FOLDERS:,} folders", "Give a narrower one.")
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
            files = [entry.name for entry in entries if not entry.is_dir()]
        except OSError as error:
            on_error(error)
            continue
        yield folder, files
        if depth < limits.DISCOVERY_DEPTH and not main_file(files):
            inner = (entry for entry in entries if entry.is_dir() and entry.name not in _PASSED_OVER)
            due += [
                (each.path, depth + 1)
                for each in inner
                if not each.is_symlink() or os.path.isfile(f"{each.path}/SKILL.md")
            ]


def main_file(files: Sequence[str]) -> str | None:
    return "SKILL.md" if "SKILL.md" in files else next((name for name in files if name.lower() == "skill.md"), None)


def skills_in(root: Path) -> list[Path]:
    return [Path(folder) for folder, files in walk(root) if main_file(files)]


def choose(folders: Sequence[str], wanted: str | None, source: str) -> str:
    """Pick one Skill from the relative paths of several. `wanted` is the end of its path."""
    if not folders:
        raise RemitError(f"There is no SKILL.md in {source}", "Check the address, and the branch.")
    end = os.path.normpath(wanted).lower() if wanted else "."
    exact = [each for each in folders if each.lower() == end]
    fitting = exact or [each for each in folders if wanted is None or each.lower().endswith(f"/{end}")]
    if len(fitting) == 1:
        return fitting[0]
    names = ", ".join(sorted(fitting or folders)[:_NAMES_SHOWN]) + ", ..." * (len(fitting or folders) > _NAMES_SHOWN)
    problem = f"{source} has {len(fitting)} Skills" if fitting else f"{source} has no Skill called {wanted}"
    raise RemitError(problem, f"Pick one with --skill: {names}.")


def holding_skills(paths: Sequence[str]) -> list[str]:
    """Return the folders that are Skills, given the path of each file."""
    return sorted({os.path.dirname(path) or "." for path in paths if os.path.basename(path).lower() == "skill.md"})
