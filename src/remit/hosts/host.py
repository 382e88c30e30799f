"""What remit needs from each host."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from remit.core.data import shipped_table
from remit.effects.tools import Contract
from remit.gate.requests import Answer, Caller, Proposal


@dataclass(frozen=True, slots=True)
class Started:
    caller: Caller


@dataclass(frozen=True, slots=True)
class Finished:
    proposal: Proposal
    failed: bool


# None is an event that remit has no use for.
Event = Started | Proposal | Finished | None


class Host(Protocol):
    name: str
    title: str
    # The event before a tool runs, and the others that remit listens to.
    gating_event: str
    other_events: tuple[str, ...]

    @property
    def contracts(self) -> Mapping[str, Contract]: ...

    def parse(self, payload: bytes, environment: Mapping[str, str | None]) -> Event:
        """Raise `RemitError` if the payload makes no sense."""

    def render(self, answer: Answer) -> bytes: ...

    def denial(self, reason: str) -> bytes: ...

    def denial_reason(self, output: bytes) -> str | None:
        """Read a hook's output as the host would."""

    def sample_call(self, session: str, cwd: str, command: str) -> bytes: ...

    def is_found(self, environment: Mapping[str, str]) -> bool: ...

    def settings_path(self, environment: Mapping[str, str]) -> Path: ...

    def hook_entry(self, event: str, command: str) -> dict[str, Any]: ...

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        """Say what in the user's or the project's settings stops the host from running hooks."""


def load_contracts(host: str) -> dict[str, Contract]:
    tables = shipped_table("remit.hosts", f"{host}.toml")
    return {name: msgspec.convert(table, Contract) for names, table in tables.items() for name in names.split()}
