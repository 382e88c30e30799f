"""Each run has a folder, which it holds a lock on. One whose lock is free was cut short, and is cleaned up after."""

import contextlib
import fcntl
import math
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from remit.core.errors import RemitError
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.sandbox import planting

_SECONDS_TO_DIE = 5


class _Heading(Struct):
    format: str


class _Record(Struct):
    format: Literal["remit-sandbox-run/1"]
    # For each folder to sweep, what in it could run outside and was there before.
    before: dict[str, planting.Found]


class Run:
    def __init__(self, home: Home, folder: Path, record: _Record) -> None:
        self.folder, self.name = folder, f"remit-{folder.name}"
        self.notes: list[str] = []
        self._home, self._record = home, record

    def sweep(self, *, quickly: bool = False, until: float = math.inf) -> None:
        aside = self._home.root / "set-aside" / self.name
        for root, before in self._record.before.items():
            self.notes += planting.sweep(root, before, aside, quickly=quickly, until=until)

    def note_alive(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.folder / "record")


@contextlib.contextmanager
def open_run(home: Home, swept: Sequence[str]) -> Iterator[Run]:
    record = _Record("remit-sandbox-run/1", {root: planting.look(root) for root in swept})
    # It gets its name once it is locked, or another process could take it for one that was cut short.
    folder = home.runs / secrets.token_hex(8)
    folder.with_suffix(".new").mkdir(mode=0o700, parents=True)
    with (folder.with_suffix(".new") / "record").open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(msgspec.msgpack.encode(record))
        file.flush()
        folder.with_suffix(".new").rename(folder)
        run = Run(home, folder, record)
        try:
            yield run
        finally:
            run.sweep()
            _remove(folder)


def clean_up(home: Home) -> list[str]:
    """Finish the sweep of each run that was cut short, remove its folder, and say what was found.

    Call this before making a plan, which would take what was planted for the user's own.
    """
    notes = []
    for name in os.listdir(home.runs) if home.runs.is_dir() else ():
        with contextlib.suppress(OSError), (home.runs / name / "record").open("rb") as file:
            if not name.endswith(".new"):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                notes += _finish(home, home.runs / name, file.read(), os.fstat(file.fileno()).st_mtime)
    return notes


def _finish(home: Home, folder: Path, data: bytes, last_alive: float) -> list[str]:
    try:
        refuse_newer(msgspec.msgpack.decode(data, type=_Heading).format.encode(), folder)
        run = Run(home, folder, msgspec.msgpack.decode(data, type=_Record))
    except RemitError as error:
        return [f"A run that was cut short has not been searched for planted code. {error}"]
    except (msgspec.DecodeError, UnicodeDecodeError):
        _remove(folder)
        return []
    run.sweep(until=last_alive + _SECONDS_TO_DIE)
    _remove(folder)
    return run.notes


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # The command may have left folders that cannot be written, as Go does.
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
