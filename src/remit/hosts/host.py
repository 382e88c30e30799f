"""What remit needs from each host."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from remit.core.data import shipped_text
from remit.effects.contracts import Contract, parse_contracts
from remit.gate.requests import Answer, Caller, Proposal, Report


@dataclass(frozen=True, slots=True)
class Started:
    """A session that was resumed or forked `has_history`."""

    caller: Caller
    has_history: bool


@dataclass(frozen=True, slots=True)
class Prompted:
    caller: Caller
    prompt: str


# None is an event that remit has no use for.
Event = Started | Prompted | Proposal | Report | None


class Host(Protocol):
    name: str
    title: str
    # The event before a tool runs, those after it, and the others that remit listens to.
    gating_event: str
    result_events: tuple[str, ...]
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

    def hook_entry(self, event: str, command: str, seconds: int) -> dict[str, Any]:
        """`seconds` is the longest that the command takes."""

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        """Say what in the user's or the project's settings stops the host from running hooks."""


def load_contracts(host: str) -> dict[str, Contract]:
    return parse_contracts(shipped_text("remit.hosts", f"{host}.toml"), f"{host}.toml")
