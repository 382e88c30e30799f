"""Discovery for the team, and the queue in which its results wait for a connection."""

import os
import secrets
import time
from collections.abc import Iterator
from datetime import timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

import msgspec

from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.core.redaction import redact
from remit.discovery import inventory
from remit.discovery.assets import Asset, Scope, Search
from remit.fleet.device.link import RefusedError
from remit.fleet.device.member import Member
from remit.fleet.wire import Schedule, Upload

_TASKS_REMEMBERED = 200
_NEVER_TAKEN = (HTTPStatus.CONFLICT, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


class _Queued(msgspec.Struct):
    format: Literal["remit-upload/1"]
    upload: Upload


def queued(home: Home) -> list[Path]:
    return sorted(home.fleet.glob("outbox/*.json"))


def due(member: Member) -> Iterator[Schedule]:
    now, confirmed = times.now(), member.progress.confirmed
    for each in (each for each in member.progress.schedules if each.digest in confirmed):
        apart = timedelta(seconds=min(max(each.every_seconds, limits.SCHEDULE_SHORTEST_SECONDS), 10**9))
        if (last := confirmed[each.digest]) is None or not last <= now < last + apart:
            yield each


def discover(member: Member) -> int:
    """Run each task and each confirmed schedule that is due, and return how many that was. This needs no connection."""
    progress = member.progress
    tasks = [each for each in progress.tasks if each.id not in progress.done and times.now() < each.expires_at]
    schedules, found = list(due(member)), _found(member, ()) if tasks else ()
    for task in tasks:
        progress.done = (*progress.done, task.id)[-_TASKS_REMEMBERED:]
        _queue(member, task.id, found)
    for schedule in schedules:
        progress.confirmed[schedule.digest] = times.now()
        _queue(member, schedule.id, _found(member, schedule.folders))
    return len(tasks) + len(schedules)


def send(member: Member) -> int:
    """Send what is queued, oldest first, and return how many were taken."""
    taken = 0
    for path in queued(member.home):
        data = b""
        try:
            upload = msgspec.json.decode(data := read_bytes(path, limits.QUEUED_UPLOAD_BYTES), type=_Queued).upload
        except (RemitError, ValueError):
            refuse_newer(data, path)
            member.record("fleet-dropped", "An upload in the queue was damaged")
        else:
            try:
                member.say(upload)
                taken += 1
            except RefusedError as error:
                if error.status not in _NEVER_TAKEN:
                    raise
                member.record("fleet-dropped", error.problem)
        path.unlink()
    return taken


def _found(member: Member, folders: tuple[str, ...]) -> tuple[Asset, ...]:
    scope = Scope(folders=tuple(os.path.abspath(os.path.join("/", os.path.expanduser(each))) for each in folders))
    assets = inventory.take(member.home, Search(scope, member.environment), scans=True, is_kept=False).assets
    return msgspec.convert(_redacted(msgspec.to_builtins(assets)), tuple[Asset, ...])


def _redacted(value: Any) -> Any:
    """The connectors keep no secret that they know of. This is for one in a path or a list."""
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def _queue(member: Member, cause: str, assets: tuple[Asset, ...]) -> None:
    """Each upload is a whole inventory, so when the queue is full it is the oldest that goes."""
    upload = Upload(id=f"u-{secrets.token_hex(12)}", cause=cause, taken_at=times.now(), assets=assets)
    if len(data := msgspec.json.encode(_Queued("remit-upload/1", upload))) > limits.QUEUED_UPLOAD_BYTES:
        member.record("fleet-dropped", f"An inventory was larger than {limits.QUEUED_UPLOAD_BYTES // limits.MIB} MiB")
        return
    (folder := member.home.fleet / "outbox").mkdir(mode=0o700, exist_ok=True)
    write_atomically(folder / f"{time.time_ns():020}.json", data)
    for path in queued(member.home)[: -limits.QUEUED_UPLOADS]:
        path.unlink()
