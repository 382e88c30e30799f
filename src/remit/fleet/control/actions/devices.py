"""Devices, their scans and their discovery schedules."""

from typing import Annotated, Literal

from pydantic import Field

from remit.automation.store import ConflictError
from remit.core import times
from remit.fleet import wire
from remit.fleet.control import device_side
from remit.fleet.control.fields import Because, Given, Name, Paging, named, page
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import assets, devices, new_id, schedules, targets
from remit.service.http.replies import ForbiddenError

_SCHEDULES = 10


class DeviceQuery(Paging):
    """`q` is part of a name."""

    environment: Name | None = None
    state: Literal["active", "revoked", "left"] | None = None
    is_silent: bool | None = None
    fleet_key: Name | None = None
    q: Name | None = None


class NewSchedule(Given):
    every_seconds: Annotated[int, Field(ge=300, le=31 * 86_400)] = 86_400
    folders: Annotated[list[Annotated[Name, Field(pattern=r"^(/|~/)\P{C}+$")]], Field(max_length=20)] = []


@action("GET", "/devices", "read")
def list_devices(act: Act, query: DeviceQuery) -> Row:
    return page(act, devices, query, *named(devices, query.q))


@action("GET", "/devices/{device}", "read")
def get_device(act: Act, device: Row) -> Row:
    own = {"device": device["id"]}
    standing = act.every(schedules, schedules.c.state != "retired", **own)
    return device | {
        "schedules": standing,
        "targets": act.every(targets, is_current=True, **own),
        "assets": act.counts(assets, "state", **own),
    }


@action("POST", "/devices/{device}/revoke", "devices")
def revoke_device(act: Act, device: Row, body: Because) -> Row:
    """It is refused from its next request, and goes on enforcing the bundle that it has."""
    device_side.end(act, _active(device), "revoked")
    act.record("device.revoked", device["id"], reason=body.reason)
    return device


@action("POST", "/devices/{device}/rotate", "devices")
def rotate_device(act: Act, device: Row) -> Row:
    """Have it change its key at its next heartbeat. If the key may be known to someone else, revoke it instead."""
    act.record("device.rotation-asked", _active(device)["id"])
    return act.set(devices, device, must_rotate=True)


@action("POST", "/devices/{device}/scan", "scan")
def scan_device(act: Act, device: Row) -> Row:
    """An agent's owner can scan only a device that has an asset of theirs."""
    if not (act.who.may("findings") or act.first(assets, device=device["id"], owner=act.who.subject)):
        raise ForbiddenError("You own no asset on that device")
    act.set(
        devices, _active(device), task=device["task"] or new_id(), task_expires_at=times.now() + device_side.TASK_LIFE
    )
    act.record("device.scan-asked", device["id"], task=device["task"])
    return device


@action("POST", "/devices/{device}/schedules", "devices")
def create_schedule(act: Act, device: Row, body: NewSchedule) -> Row:
    """It runs only once someone has confirmed it on the device."""
    if _active(device)["offers"] >= _SCHEDULES:
        raise ConflictError(f"A device has {_SCHEDULES} schedules at most", "Retire one.")
    offer = wire.Schedule(new_id(), device["id"], body.every_seconds, tuple(body.folders))
    made = act.add(
        schedules, id=offer.id, device=device["id"], digest=offer.digest, state="offered", **body.model_dump()
    )
    act.set(devices, device, offers=device["offers"] + 1)
    act.record("schedule.created", offer.id, device=device["id"], digest=offer.digest, **body.model_dump())
    return made


@action("POST", "/schedules/{schedule}/retire", "devices")
def retire_schedule(act: Act, schedule: Row) -> Row:
    if schedule["state"] != "retired":
        act.update(devices, {"offers": devices.c.offers - 1}, id=schedule["device"])
        act.record("schedule.retired", schedule["id"])
    return act.set(schedules, schedule, state="retired")


def _active(device: Row) -> Row:
    if device["state"] != "active":
        raise ConflictError(f"{device['name']} is no longer in the fleet")
    return device
