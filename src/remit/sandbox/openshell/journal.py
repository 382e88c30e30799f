"""A note of each run, on disk before anything is made for it, so that what a killed remit leaves can be found.

Whoever works on a run holds a lock on its note. A command is only ever cleared away from here, and never run again.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Literal

import msgspec
from msgspec import Struct

from remit.core import times
from remit.core.errors import RemitError
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.gate.upkeep import record_notice
from remit.sandbox.openshell.registry import Registered


class Note(Struct, kw_only=True):
    """`sandbox_id` is that of a sandbox that was there before. Without it, the sandbox is the run's own."""

    format: Literal["remit-openshell-run/1"] = "remit-openshell-run/1"
    run: str
    gateway: Registered
    workspace: str
    sandbox: str
    sandbox_id: str = ""
    program: str
    began: str = msgspec.field(default_factory=lambda: times.local(times.now()))
    # From before the command is sent until its exit status has come.
    is_uncertain: bool = False
    is_recorded: bool = False
    is_told: bool = False
    # Why the sandbox may still hold something of the run.
    left: str = "It has not been tried."

    @property
    def doubt(self) -> str:
        return (
            f"`{self.program}`, begun in OpenShell at {self.began}, was cut short. What it did there is uncertain, "
            "none of its changes were copied back, and it is not run again."
        )


class Entry:
    def __init__(self, file: IO[bytes], note: Note) -> None:
        self._file, self.note = file, note

    def save(self, **changes: object) -> None:
        """Each state is a new line, so that a crash leaves the last one whole."""
        self.note = msgspec.structs.replace(self.note, **changes)
        self._file.write(b"\n" + msgspec.json.encode(self.note))
        self._file.flush()
        os.fsync(self._file.fileno())


def path_of(home: Home, run: str) -> Path:
    return home.openshell / "runs" / f"{run}.jsonl"


@contextlib.contextmanager
def opened(home: Home, note: Note) -> Iterator[Entry]:
    path = path_of(home, note.run)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # It gets its name once it is locked, or it could be taken for one that was cut short.
    with path.with_suffix(".new").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        (entry := Entry(file, note)).save()
        path.with_suffix(".new").rename(path)
        yield entry


def abandoned(home: Home, awaited: str = "", tell: Callable[[str], object] = len) -> Iterator[Entry]:
    """Yield each note that nobody holds, or else only that of the run `awaited`, once it is free.

    One from a newer remit is left as it is, and `tell` hears of it.
    """
    for path in [path_of(home, awaited)] if awaited else sorted(path_of(home, "").parent.glob("*.jsonl")):
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("r+b"))
                fcntl.flock(file, fcntl.LOCK_EX | (0 if awaited else fcntl.LOCK_NB))
                note = _last(file.read(), path)
            except (FileNotFoundError, BlockingIOError):
                continue
            except RemitError as error:
                tell(f"A command may still be running in OpenShell. {error}")
                continue
            if note and path.exists():
                yield Entry(file, note)


def clear(home: Home, entry: Entry) -> None:
    """Leave a receipt if the run is uncertain, and remove what is left of it."""
    note = entry.note
    if note.is_uncertain and not note.is_recorded:
        # A ledger that cannot be written must not leave the command running.
        with contextlib.suppress(RemitError, OSError):
            record_notice(home, "uncertain", note.sandbox, note.doubt, "openshell")
            entry.save(is_recorded=True)
    if note.left:
        try:
            from remit.sandbox.openshell import remote  # Reading the notes needs no gRPC.
            from remit.sandbox.openshell.backend import Gateway

            with Gateway(note.gateway, workspace=note.workspace) as gateway:
                remote.clear(gateway, note.sandbox, note.run, note.sandbox_id)
        except (RemitError, OSError) as error:
            entry.save(left=f"{getattr(error, 'problem', error)}.")
        else:
            entry.save(left="")


def collect(home: Home) -> list[str]:
    """Say what the person has not yet heard, and drop each note that is finished with."""
    remarks: list[str] = []
    for entry in abandoned(home, tell=remarks.append):
        note = entry.note
        if note.is_uncertain and not note.is_told:
            remarks.append(note.doubt)
            entry.save(is_told=True)
        if note.left:
            remarks.append(
                f"`{note.program}` may still be running, with its files, in the OpenShell sandbox {note.sandbox}. "
                f"{note.left} The next run there tries again, and so does `remit doctor --repair`. "
                f"If the gateway is gone for good, delete {path_of(home, note.run)}."
            )
        else:
            path_of(home, note.run).unlink()
    return remarks


def recover(home: Home) -> list[str]:
    cleared = []
    for entry in abandoned(home):
        was_left = entry.note.left
        clear(home, entry)
        if was_left and not entry.note.left:
            cleared.append(f"Cleared what a run had left in the OpenShell sandbox {entry.note.sandbox}.")
    return cleared + collect(home)


def _last(data: bytes, path: Path) -> Note | None:
    for line in reversed(data.splitlines()):
        refuse_newer(line, path)
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(line, type=Note)
    return None
