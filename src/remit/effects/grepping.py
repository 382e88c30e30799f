"""Decides whether a search through a folder would print a line of a credential file.

Holding every `grep -r` in a project that has a `.env` would nag, and holding none would leak it.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.globs import match_name
from remit.effects import marks, repository, wildcards
from remit.effects.survey import Survey

_OPTIONAL = re.compile(r"\([^()]{0,200}\)(?:[?*]|\{0)|.\\?(?:[?*]|\{[\d,\\]{0,20}\})")
_SPECIAL = re.compile(r"\\x\w\w|\\[a-zA-Z<>(){}+]|\[[^\]]{0,200}\]+|\(\?\w*:?|[.^$+*?(){}]")


@dataclass(slots=True)
class Search:
    """With no patterns, every line is printed."""

    patterns: list[str]
    included: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    sees_hidden: bool = True
    sees_ignored: bool = True

    def through(self, survey: Survey, word: str, cwd: str) -> None:
        """Note a read of each credential file near the top of that folder which the search may print from."""
        folder = survey.absolute(word, cwd)
        if marks.MARK.search(folder) or not os.path.isdir(folder):
            return
        if folder not in survey.searched:
            files = list(wildcards.shallow_files(folder, survey.step))
            survey.step(len(files))
            survey.searched[folder] = [path for path in files if survey.paths.is_credential(path)]
        for path in survey.searched[folder]:
            survey.step(20 + sum(4 + len(glob) // 2 for glob in (*self.included, *self.excluded)))
            if self._covers(path, folder) and self._may_match(survey, path):
                survey.read(path, cwd)

    def _covers(self, path: str, folder: str) -> bool:
        name = os.path.basename(path)
        if self.included and not any(_glob_matches(glob, name) for glob in self.included):
            return False
        if any(_glob_matches(glob, name) for glob in self.excluded):
            return False
        is_skipped = (not self.sees_hidden and "/." in path[len(folder) :]) or (
            not self.sees_ignored and repository.is_ignored(path)
        )
        # ripgrep lets a glob override its defaults.
        return not is_skipped or bool(self.included)

    def _may_match(self, survey: Survey, path: str) -> bool:
        """The agent's regular expression is never run. It may match if the plain text in one branch is all there."""
        try:
            content = survey.scan(os.fsdecode(read_bytes(Path(path), limits.MIB))).lower()
        except (OSError, RemitError):
            return False
        branches = (branch for pattern in self.patterns or [""] for branch in re.split(r"\\?\||\n", pattern[:2000]))
        for branch in branches:
            survey.step(1 + len(branch) * (256 + len(content) // 16) // 2048)
            if all(text in content for text in _plain_text(branch)):
                return True
        return False


def _plain_text(branch: str) -> list[str]:
    text = marks.MARK.sub("\n", _SPECIAL.sub("\n", _OPTIONAL.sub("\n", branch.replace("\\.", "."))))
    return text.replace("\\", "").lower().split("\n")


def _glob_matches(glob: str, name: str) -> bool:
    glob = os.path.basename(marks.show(glob))
    found = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", glob)
    return any(
        match_name(each, name) for each in ([found[1] + x + found[3] for x in found[2].split(",")] if found else [glob])
    )
