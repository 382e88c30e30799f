"""Saved conversations, and the history of what was typed.

They are rows of the session store: outside the project, encrypted and expiring. So a repository cannot bring one.
"""

import contextlib
import re
import uuid
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from remit.agents.models.conversation import Said
from remit.agents.models.trimming import BYTES_A_TOKEN
from remit.agents.results import RunResult
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.labels import Label
from remit.gate import upkeep
from remit.gate.vault import MONTH, Vault
from remit.shell.lines import Line

_NAME = re.compile(r"\w[\w.-]{0,63}")
_SNAPSHOT_SECONDS = 12 * MONTH


class Turn(Struct, frozen=True):
    """`label` is that of everything the agent had read by the end of it."""

    agent: str
    task: str
    answer: str
    label: Label

    @property
    def tokens(self) -> int:
        return int(len((self.task + self.answer).encode()) / BYTES_A_TOKEN)


class Spent(Struct):
    runs: int = 0
    input: int = 0
    output: int = 0
    cost: float = 0
    unpriced: int = 0

    def add(self, result: RunResult) -> None:
        self.runs, self.unpriced = self.runs + 1, self.unpriced + (result.cost is None)
        self.input, self.output = self.input + result.input_tokens, self.output + result.output_tokens
        self.cost += result.cost or 0


class Summary(Struct, kw_only=True):
    """One with a `name` is a snapshot."""

    format: Literal["remit-conversation/1"] = "remit-conversation/1"
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    name: str = ""
    title: str = ""
    saved_at: datetime = field(default_factory=times.now)


class Conversation(Summary, kw_only=True):
    """`focus` is the agent that plain text goes to, if it is not the shell's assistant."""

    focus: str = ""
    turns: list[Turn] = []
    shown: list[Line] = []
    spent: Spent = field(default_factory=Spent)

    def remember(self, turn: Turn) -> None:
        self.turns.append(turn)
        self.compact(int(limits.WORKSPACE_CHARS / BYTES_A_TOKEN))

    def compact(self, tokens: int) -> int:
        """Forget the oldest turns, and return how many. A later turn's label covers those that it had seen."""
        before, excess = len(self.turns), sum(each.tokens for each in self.turns) - tokens
        while self.turns and excess > 0:
            excess -= self.turns.pop(0).tokens
        return before - len(self.turns)

    def earlier(self, agent: str) -> tuple[tuple[Said, ...], Label]:
        own, label = [each for each in self.turns if each.agent == agent], Label()
        for each in own:
            label |= each.label
        return tuple(Said(each.task, each.answer) for each in own), label


class _History(Struct):
    format: Literal["remit-history/1"] = "remit-history/1"
    typed: list[str] = []


class Conversations:
    """Those of one project."""

    def __init__(self, home: Home, root: Path) -> None:
        self._home, self._project = home, digest_of(ascii(str(root)))
        self._shelf = f"conversations {self._project}"

    def listed(self) -> list[Summary]:
        """The latest comes first."""
        if not self._home.is_set_up:
            return []
        with self._vault() as vault:
            return self._on_shelf(vault)

    def find(self, wanted: str) -> Conversation:
        """`wanted` is a snapshot's name, or the start of an id. A snapshot stays as it is: what goes on is a copy."""
        every, wanted = self.listed(), wanted.strip().lower()
        fitting = [each for each in every if wanted and each.name.lower() == wanted]
        fitting = fitting or [each for each in every if wanted and each.id.startswith(wanted)]
        if len(fitting) == 1:
            with self._vault() as vault:
                if found := vault.get(("conversation", fitting[0].id), Conversation):
                    found.id, found.name = Summary().id if found.name else found.id, ""
                    return found
        count = "More than one" if fitting[1:] else "No"
        raise RemitError(
            f"{count} saved conversation of this project fits {wanted!r}", "See `remit shell --list-sessions`."
        )

    def save(self, conversation: Conversation) -> None:
        """A snapshot takes the place of another of its name. Past the limit, the oldest unnamed one goes."""
        name, conversation.saved_at = conversation.name, times.now()
        if name and not _NAME.fullmatch(name):
            raise RemitError("That cannot name a snapshot", "Use up to 64 letters, digits, `_`, `.` and `-`.")
        summary = Summary(**{key: getattr(conversation, key) for key in Summary.__struct_fields__})
        seconds = _SNAPSHOT_SECONDS if name else MONTH
        with self._vault() as vault:
            others = [each for each in self._on_shelf(vault) if each.id != summary.id and bool(each.name) == bool(name)]
            gone = [each for each in others if name and each.name.lower() == name.lower()]
            if name and len(others) - len(gone) >= limits.WORKSPACE_CONVERSATIONS:
                raise RemitError(f"There are {len(others)} snapshots already", "Use the name of one, to replace it.")
            for each in gone if name else others[limits.WORKSPACE_CONVERSATIONS - 1 :]:
                vault.put(("conversation", each.id), None, 0)
                vault.put(("conversation summary", each.id), None, 0)
            vault.put(("conversation", summary.id), conversation, seconds)
            vault.put(("conversation summary", summary.id), summary, seconds, self._shelf)

    def history(self, added: str = "") -> list[str]:
        """Return what has been typed, oldest first, after noting `added`. Another shell may be adding to it too."""
        if not (added or self._home.is_set_up):
            return []
        with self._vault() as vault:
            typed = (vault.get(("history", self._project), _History) or _History()).typed
            if added:
                typed = [*(each for each in typed if each != added), added][-limits.WORKSPACE_HISTORY :]
                while sum(map(len, typed)) > limits.WORKSPACE_CHARS:
                    del typed[0]
                vault.put(("history", self._project), _History(typed=typed), MONTH)
        return typed

    def _on_shelf(self, vault: Vault) -> list[Summary]:
        return sorted(vault.on_shelf(self._shelf, Summary), key=lambda each: each.saved_at, reverse=True)

    @contextlib.contextmanager
    def _vault(self) -> Iterator[Vault]:
        with upkeep.first_use_lock(self._home):
            vault = Vault.of_sessions(self._home)
        with contextlib.closing(vault), vault.transaction():
            yield vault
