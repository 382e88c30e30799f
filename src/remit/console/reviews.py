"""Skills that have been fetched and scanned, and wait for a person to read about them."""

import contextlib
import secrets
import threading
from dataclasses import dataclass

from remit.authority.records import SkillSource
from remit.authority.store import Authority
from remit.core import limits
from remit.core.errors import RemitError
from remit.skills import installing
from remit.skills.installing import Staged


@dataclass(frozen=True, slots=True)
class Review:
    """It is for these `hosts`, or else it updates the copies in these `folders`."""

    staged: Staged
    hosts: tuple[str, ...]
    folders: tuple[str, ...]
    _cleanup: contextlib.ExitStack


class Reviews:
    def __init__(self) -> None:
        self._open: dict[str, Review] = {}
        self._lock = threading.Lock()

    def open(
        self, source: SkillSource, authority: Authority, key: str | None, hosts: list[str], folders: list[str]
    ) -> str:
        cleanup, name = contextlib.ExitStack(), secrets.token_hex(8)
        staged = cleanup.enter_context(installing.stage(source, authority, key))
        with self._lock:
            self._open[name] = Review(staged, tuple(hosts), tuple(folders), cleanup)
            oldest = list(self._open)[: -limits.CONSOLE_STAGED_SKILLS]
        for each in oldest:
            self.end(each)
        return name

    def get(self, name: str) -> Review:
        if review := self._open.get(name):
            return review
        raise RemitError("That review has ended", "Import or update the Skill again.")

    def end(self, name: str) -> None:
        with self._lock:
            review = self._open.pop(name, None)
        if review:
            review._cleanup.close()

    def close(self) -> None:
        for name in list(self._open):
            self.end(name)
