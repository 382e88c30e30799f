"""Answers a device. Its tenant comes from its own row or its code, and never from what it says."""

import time
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from remit.automation.databases import Tx
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import ForgedError
from remit.core.signing import Domain, Signer, is_signed
from remit.fleet import wire
from remit.fleet.control import alerts, rollout, tables, uploads
from remit.fleet.control.heartbeats import Beat
from remit.fleet.control.plane import Act, Plane, Row, lock_of
from remit.fleet.control.roles import Principal
from remit.fleet.control.tables import codes, devices, environments

TASK_LIFE = timedelta(days=7)

_OWN = sa.select(devices, environments.c.name.label("environment_name")).join(
    environments, environments.c.id == devices.c.environment
)
_BY_ID = _OWN.where(devices.c.id == sa.bindparam("device")).with_for_update(of=devices)
_SHARE = sa.select(sa.func.pg_advisory_xact_lock_shared(lock_of(devices.c.tenant))).where(
    devices.c.id == sa.bindparam("device")
)


def answer(plane: Plane, body: bytes) -> wire.Signed:
    try:
        signed = msgspec.json.decode(body, type=wire.Signed)
    except (ValueError, RecursionError):
        raise ForgedError("The request is not a signed message") from None
    request = signed.opened(wire.Request, Domain.DEVICE)
    if abs(request.sent - time.time() * 1000 if abs(request.sent) < 2**62 else 2**62) > limits.REPLAY_SECONDS * 1000:
        raise ForgedError("The request is not recent", "Check this machine's clock.")
    wanted = request.fleet_key if len(request.fleet_key) >= wire.KEY_IN_CODE else "?"
    if (signer := next((each for each in plane.signers if each.public_key.startswith(wanted)), None)) is None:
        raise ForgedError("This control plane does not have the key that the device knows", "Join again.")
    if isinstance(request.says, wire.Join):
        fields = _join(plane, signed.key, request.sent, request.says)
    else:
        with plane.database.writing() as tx:
            fields = _hear(plane, tx, signed.key, request, signer)
    own: dict[str, Any] = {"to": signed.signature, "fleet_key": plane.signers[0].public_key}
    return wire.Signed.of(
        wire.Reply(heartbeat_seconds=plane.settings.heartbeat_seconds, **own, **fields), signer, Domain.FLEET
    )


def end(act: Act, device: Row, state: str) -> None:
    """It is refused from now on, and holds up no change."""
    act.set(devices, device, state=state, is_silent=False)
    act.update(
        tables.targets,
        {"state": "gone", "is_current": False},
        tables.targets.c.is_current | (tables.targets.c.state == "waiting"),
        device=device["id"],
    )
    act.update(tables.bindings, {"state": "retired"}, device=device["id"])
    act.update(tables.schedules, {"state": "retired"}, device=device["id"])
    act.delete(tables.holds, device=device["id"])
    alerts.clear(act, "device-silent", device["id"])


def _hear(plane: Plane, tx: Tx, key: str, request: wire.Request, signer: Signer) -> dict[str, Any]:
    name = {"device": request.device if request.device.isascii() and request.device.isalnum() else ""}
    if plane.database.is_shared:
        tx.execute(_SHARE, name)
    found = tx.execute(_BY_ID, name).mappings().first()
    if found is None or found["key"] != key:
        raise ForgedError("This device or its key is not known")
    if found["state"] != "active":
        raise ForgedError(f"This device has {'been revoked' if found['state'] == 'revoked' else 'left'}")
    if request.sent <= found["sent"]:
        raise ForgedError("The request is no later than an earlier one", "Check this machine's clock.")
    device, act = dict(found), Act(plane, tx, _as(found["tenant"], found["id"], found["name"]))
    fields, noted = dict[str, Any](), {"sent": request.sent, "fleet_key": signer.public_key}
    match request.says:
        case wire.Heartbeat():
            beat = Beat(act, device, request.says)
            fields = beat.take(signer)
            noted |= beat.noted
        case wire.Upload():
            uploads.take(act, device, request.says)
        case wire.Rotate(new, proof):
            if new != new.lower() or not is_signed(new, Domain.DEVICE_KEY, device["id"].encode(), proof):
                raise ForgedError("The new key has not signed the device's id")
            noted |= {"key": new, "must_rotate": False}
            act.record("device.rotated", device["id"], key=new)
        case _:
            end(act, device, "left")
            act.record("device.left", device["id"])
            alerts.flag(
                act, "device-left", device["id"], "high", f"{device['name']} has left the fleet", device=device["id"]
            )
    act.set(devices, device, **noted)
    return fields | {"device": device["id"], "tenant": device["tenant"], "environment": device["environment_name"]}


def _join(plane: Plane, key: str, sent: int, join: wire.Join) -> dict[str, Any]:
    refusal = ForgedError("That code is not known, has been used or has expired", "Ask for another.")
    with plane.database.reading() as tx:
        if (
            found := tx.execute(sa.select(codes).where(codes.c.digest == digest_of(join.code.strip()))).first()
        ) is None:
            raise refusal
    name = uploads.plain(join.name) or "unnamed"
    with plane.acting(_as(found.tenant, found.id, name)) as act:
        code, environment = act.every(codes, id=found.id)[0], act.get(environments, found.environment)
        device = act.first(devices, id=code["device"], key=key, state="active") if code["device"] else None
        if device is None and (code["device"] or code["expires_at"] <= times.now()):
            raise refusal
        if device is None and not join.is_preview:
            about = {"name": name, "system": uploads.plain(join.system), "version": uploads.plain(join.version)}
            own = {
                "environment": environment["id"],
                "owner": code["owner"],
                "key": key,
                "sent": sent,
                "seen_at": times.now(),
            }
            task = {"task": tables.new_id(), "task_expires_at": times.now() + TASK_LIFE}
            counts = dict.fromkeys(("serial", "confirmed_serial", "receipts", "unproven", "offers"), 0)
            flags = {"state": "active", "is_silent": False, "must_rotate": False, "hosts": [], "bundle": ""}
            device = act.add(devices, **about, **own, **task, **counts, **flags)
            act.set(codes, code, device=device["id"])
            act.who = _as(found.tenant, device["id"], name)
            act.record("device.joined", device["id"], environment=environment["id"], code=code["id"], key=key)
            rollout.welcome(act, device)
    return {"device": device["id"] if device else "", "tenant": found.tenant, "environment": environment["name"]}


def _as(tenant: str, device: str, name: str) -> Principal:
    return Principal(tenant, f"device:{device}", name)
