"""An invocation id is used once. Its claim is on disk before anything runs, and is never given up."""

import contextlib
import fcntl
import os
import uuid
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from remit.agents.results import RunResult
from remit.core.errors import RemitError, UsageError
from remit.core.files import write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.gate.gate import Gate
from remit.gate.vault import MONTH


class _Claim(Struct):
    """`request` is a digest of the project, the agents and the input."""

    format: Literal["remit-invocation/1"]
    request: str
    reconciled: bool = False


class RepeatError(RemitError):
    """The id has been used, and there is no result to give again. `status` is Symbiont's exit status."""

    def __init__(self, state: str, problem: str, remedy: str, status: int) -> None:
        super().__init__(problem, remedy)
        self.state, self.status = state, status


def checked_id(text: str) -> str:
    try:
        return str(uuid.UUID(text.strip()))
    except ValueError:
        raise UsageError(f"{text!r} is not a UUID", "Make one with `uuidgen`.") from None


@contextlib.contextmanager
def claimed(gate: Gate, name: str, request: str) -> Iterator[RunResult | None]:
    """Yield the saved result of a repeat, or else None, and then the run is this process's alone."""
    path = gate.home.invocations / name
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:
        # Whoever finds the claim must also find its lock, if its run is still going.
        with gate.home.locked("invocations"):
            if is_repeat := path.exists():
                saved = _repeat(gate, name, request)
            else:
                write_atomically(path, msgspec.json.encode(_Claim("remit-invocation/1", request)), replace=False)
                fcntl.flock(stack.enter_context(path.open("rb")), fcntl.LOCK_EX)
        yield saved if is_repeat else None


@contextlib.contextmanager
def marked_running(home: Home, name: str) -> Iterator[None]:
    """For a run whose caller sees to it that the id is used once."""
    home.invocations.mkdir(mode=0o700, exist_ok=True)
    with (home.invocations / f"{name}.running").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            os.unlink(file.name)


def save(gate: Gate, result: RunResult) -> None:
    with gate.vault.transaction():
        gate.vault.put(("invocation", result.invocation_id), result, MONTH)


def is_running(home: Home, name: str) -> bool:
    for path in (home.invocations / name, home.invocations / f"{name}.running"):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


def mark_reconciled(home: Home, name: str) -> None:
    with home.locked("invocations"):
        if os.path.exists(home.invocations / name):
            claim = _Claim("remit-invocation/1", _read(home, name).request, reconciled=True)
            write_atomically(home.invocations / name, msgspec.json.encode(claim))


def _repeat(gate: Gate, name: str, request: str) -> RunResult:
    claim, inspect = _read(gate.home, name), f"See what it did with `remit audit inspect {name}`."
    if claim.request != request:
        raise RemitError(f"The invocation {name} was for another agent, input or project", "Use a new id.")
    if is_running(gate.home, name):
        raise RepeatError("running", f"The invocation {name} is still running", "Ask again when it has ended.", 2)
    if claim.reconciled:
        raise RepeatError("reconciled", f"The invocation {name} was reconciled by a person", "Use a new id.", 3)
    with gate.vault.reading():
        if saved := gate.vault.get(("invocation", name), RunResult):
            return saved
    problem = f"The invocation {name} has no saved result, and will not run again"
    raise RepeatError("unresolved", problem, f"It was cut short, or its result is no longer kept. {inspect}", 2)


def _read(home: Home, name: str) -> _Claim:
    refuse_newer(data := (home.invocations / name).read_bytes(), f"The claim on the invocation {name}")
    try:
        return msgspec.json.decode(data, type=_Claim)
    except ValueError:
        raise RepeatError("unresolved", f"The claim on the invocation {name} is damaged", "Use a new id.", 2) from None
