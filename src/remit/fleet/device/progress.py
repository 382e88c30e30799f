"""What the last syncs learned and did. Losing it loses only confirmations, so nothing in it can loosen the gate."""

import contextlib
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.fleet.wire import Probe, Schedule, Task

_FILE = "progress.json"


class Progress(Struct, kw_only=True):
    format: Literal["remit-sync/1"] = "remit-sync/1"
    sent: int = 0
    answered_at: datetime | None = None
    # Why the last sync failed, if it did.
    problem: str = ""
    heartbeat_seconds: float = 30
    witnessed: int = 0
    tasks: tuple[Task, ...] = ()
    done: tuple[str, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    # The digest of each schedule that a person confirmed, and when it last ran.
    confirmed: dict[str, datetime | None] = {}
    probes: tuple[Probe, ...] = ()
    # The bundle and the guarded hosts that `probes` are about.
    probed: tuple[str, ...] = ()
    probed_at: datetime | None = None

    @classmethod
    def load(cls, home: Home) -> "Progress":
        """A damaged one is begun afresh. One from a newer remit is refused, so that it is not written over."""
        path, data = home.fleet / _FILE, b""
        with contextlib.suppress(OSError, RemitError, ValueError):
            return msgspec.json.decode(data := read_bytes(path, limits.FLEET_REPLY_BYTES), type=cls)
        refuse_newer(data, path)
        return cls()

    def save(self, home: Home) -> None:
        write_atomically(home.fleet / _FILE, msgspec.json.encode(self))
