"""What the gate remembers about each session."""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from remit.authority.budgets import Spent
from remit.authority.records import Source
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.files import stamp
from remit.core.home import Home
from remit.effects.repository import find_project
from remit.gate.requests import Caller
from remit.gate.vault import DAY, MONTH, Vault
from remit.ledger.receipts import Attribution
from remit.provenance import prompts
from remit.provenance.memory import Labelled, Note

SHELF = "session"
_MOST_PROMPTS = 50
# State folders in which a result was lost while nothing could be written.
_unnoted: set[Path] = set()


class Session(Struct, frozen=True, omit_defaults=True):
    agent: str
    name: str
    project: str
    began: float
    renewed: float
    downloads: tuple[str, ...] = ()
    new_remotes: tuple[str, ...] = ()
    approved_tools: tuple[str, ...] = ()
    typed: dict[str, str] = {}
    # What first gave it an outsider's text, and when. This is never cleared.
    outsider: str | None = None
    outsider_since: float = 0
    # An input of its Intent that was found to have changed.
    changed_input: str | None = None
    spent: dict[str, float] = {}
    notes: int = 0
    # The folder of each Skill that it has loaded.
    skills: dict[str, Attribution] = {}


def note_lost_result(home: Home) -> None:
    """Nobody knows what that result said or whose it was, so every session that has begun counts as having read it."""
    _unnoted.add(home.root)
    with contextlib.suppress(OSError):
        home.lost_result.touch()
        _unnoted.remove(home.root)


def latest(known: Iterable[Any], more: Iterable[Any], limit: int = limits.SESSION_NOTES) -> tuple[Any, ...]:
    return tuple(dict.fromkeys((*known, *more)))[-limit:]


class Memory:
    """One session, and all that is kept beside it. Use it inside a transaction of the vault.

    The project is fixed by the folder in which the session is first seen.
    """

    def __init__(self, vault: Vault, home: Home, caller: Caller, project: str | None = None) -> None:
        self._vault, self._home = vault, home
        self._name = ("session", caller.agent, caller.session)
        found, now = vault.get(self._name, Session), time.time()
        self.is_new = found is None
        self.session = found or Session(
            caller.agent, caller.session, project or find_project(os.path.realpath(caller.cwd)), now, 0
        )
        if now - self.session.renewed > DAY:
            self.update(renewed=now)

    def update(self, **changes: Any) -> None:
        if (changed := replace(self.session, **changes)) != self.session:
            self.session = changed
            self._vault.put(self._name, changed, MONTH, SHELF)

    @property
    def outsider(self) -> str | None:
        if self._home.root in _unnoted:
            note_lost_result(self._home)
        # If the clock has been set back since the session began, no loss can be shown to be older.
        began = self.session.began if self.session.began <= time.time() + 60 else 0
        if self.session.outsider is None and (stamp(self._home.lost_result) or (0, 0))[1] / 1e9 > began:
            self.meet_outsider("a result that remit could not read", since=self.session.began)
        return self.session.outsider

    @property
    def outsider_since(self) -> float:
        return self.session.outsider_since

    def meet_outsider(self, where: str, since: float | None = None) -> None:
        if self.session.outsider is None:
            self.update(outsider=where, outsider_since=since or time.time())

    def bind(self, skills: dict[str, Attribution]) -> None:
        if skills:
            self.update(skills=self.session.skills | skills)

    def has(self, note: Note) -> bool:
        return self._vault.has_note(self._name, note)

    def add(self, notes: Iterable[Note]) -> None:
        """Past the limit nothing more can vouch, which only makes the gate stricter."""
        is_full = self.session.notes >= limits.SESSION_VOUCHERS
        kept = (note for note in notes if not (is_full and note.fact in ("result", "link", "written")))
        self.update(notes=self.session.notes + self._vault.add_notes(self._name, kept))

    @property
    def prompts(self) -> Sequence[str]:
        return self._vault.get(("prompts", *self._name), tuple[str, ...]) or ()

    def hear(self, prompt: str) -> None:
        """Take in the user's words, unless they are words that the agent left for itself."""
        if self.has(own_prompt_note(prompt)):
            return
        prompt = prompt.encode(errors="replace").decode()
        shaped = prompts.shaped_values(prompt[: limits.RESULT_CHARS])
        self.add(Note("prompt", kind, value) for kind, value in islice(shaped, limits.RESULT_VOUCHERS))
        # Of a long paste, the user's own words are at the two ends.
        half = limits.PROMPT_CHARS // 2
        kept = [*self.prompts, prompt if len(prompt) <= 2 * half else f"{prompt[: half - 1]}\0{prompt[-half:]}"]
        while sum(map(len, kept)) > limits.PROMPT_CHARS or len(kept) > _MOST_PROMPTS:
            del kept[0]
        self._vault.put(("prompts", *self._name), tuple(kept), MONTH)

    @property
    def labelled(self) -> Sequence[Labelled]:
        return (*self._labelled("own"), *self._labelled("outside"))

    def label(self, found: Sequence[Labelled], *, is_outsiders: bool) -> None:
        """Labels belong to the project, so that a forked session has them.

        Those from an outsider's text are kept apart, or a page of made-up secrets could push out the real ones.
        """
        origin = "outside" if is_outsiders else "own"
        clean = (each._replace(value=each.value.encode(errors="replace").decode()) for each in found)
        if found and (kept := latest(self._labelled(origin), clean, limits.LABELLED_VALUES)) != self._labelled(origin):
            self._vault.put(("labelled", self.session.agent, self.session.project, origin), kept, MONTH)

    def _labelled(self, origin: str) -> tuple[Labelled, ...]:
        name = "labelled", self.session.agent, self.session.project, origin
        return self._vault.get(name, tuple[Labelled, ...]) or ()

    def spent(self, budget: str) -> Spent:
        return Spent(self.session.spent.get(budget, 0), self._vault.get(self._today(budget), float) or 0)

    def spend(self, budget: str, amount: float) -> None:
        spent = self.spent(budget)
        self.update(spent=self.session.spent | {budget: spent.session + amount})
        self._vault.put(self._today(budget), spent.day + amount, 2 * DAY)

    def _today(self, budget: str) -> tuple[str, ...]:
        return "spent", self.session.agent, budget, f"{times.now():%F}"

    def note_rewritten(self, digest: str, original: str) -> None:
        """A host that gives calls no id reports a redacted one under its new arguments."""
        self._vault.put(("rewritten", *self._name, digest), original, DAY)

    def original_of(self, digest: str) -> str | None:
        return self._vault.get(("rewritten", *self._name, digest), str)

    def reported(self, name: str) -> Source | None:
        return self._vault.get(("source", name), Source)

    def report(self, source: Source) -> None:
        self._vault.put(("source", source.id), source, DAY)


def own_prompt_note(text: str) -> Note:
    return Note("written", "prompt", digest_of(text.strip()))
