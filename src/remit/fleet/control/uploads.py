"""Takes a device's discovery into the inventory. What is new is only a candidate."""

from datetime import UTC, timedelta

import msgspec

from remit.automation.store import ConflictError
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.text import visible
from remit.discovery.assets import Asset
from remit.fleet import wire
from remit.fleet.control import alerts
from remit.fleet.control.plane import Act, Row
from remit.fleet.control.tables import assets, devices, findings, schedules

_DISCOVERED = "discovered"
_MOST_OF_EACH = 200
_DETAIL_BYTES = 16 * limits.KIB


def plain(text: str, most: int = limits.NAME_CHARS * 2) -> str:
    return visible(text[:most])


def take(act: Act, device: Row, upload: wire.Upload) -> None:
    if plain(upload.id) == device["upload"]:
        return
    is_asked = upload.cause == device["task"] and device["task_expires_at"] > times.now()
    if not (is_asked or act.first(schedules, id=plain(upload.cause), device=device["id"], state="confirmed")):
        raise ConflictError("No open task or confirmed schedule asks for that upload")
    taken, now = upload.taken_at.replace(tzinfo=upload.taken_at.tzinfo or UTC), times.now()
    if (
        not (device["scanned_at"] or now - timedelta(days=30))
        <= taken
        <= now + timedelta(seconds=limits.REPLAY_SECONDS)
    ):
        raise ConflictError("That upload is older than one already taken, or is from the future")
    if len(upload.assets) > limits.DISCOVERY_ASSETS + 1000:
        raise ConflictError(f"An upload has {limits.DISCOVERY_ASSETS:,} assets at most")
    found = {plain(each.id): each for each in upload.assets}
    ids = _merge(act, device, {name: _fields(each) | {"seen_at": taken} for name, each in found.items()})
    _merge_findings(act, device, {ids[name]: each for name, each in found.items()})
    act.set(devices, device, upload=plain(upload.id), scanned_at=taken, **({"task": None} if is_asked else {}))
    act.record("device.scanned", device["id"], assets=len(found), cause=plain(upload.cause))


def _fields(asset: Asset) -> Row:
    """Only a read-back can make a permission `effective`, so a device's own word for it counts as declared."""
    facts = [
        {"state": "declared" if each.state == "effective" else each.state}
        | {"permission": plain(each.permission), "evidence": plain(each.evidence)}
        for each in asset.facts[:_MOST_OF_EACH]
    ]
    details = asset.details if len(msgspec.json.encode(asset.details)) <= _DETAIL_BYTES else {}
    declared = (
        sorted(each.permission for each in asset.facts if each.state == "declared") if asset.kind != "host" else []
    )
    content = digest_of(
        msgspec.json.encode([declared, details.get("digest"), details.get("command"), details.get("url")])
    )
    # A quarantine names it by its path, which must still be the device's own.
    about = {"kind": asset.kind, "name": plain(asset.name), "path": asset.path[: limits.PATH_CHARS].replace("\0", "")}
    return about | {
        "guarded": asset.guarded,
        "details": details,
        "facts": facts,
        "content": content,
        "is_present": True,
    }


def _merge(act: Act, device: Row, found: dict[str, Row]) -> dict[str, str]:
    """Return the inventory's id for each of the device's."""
    known = {each["local_id"]: each for each in act.every(assets, device=device["id"])}
    for name, row in known.items():
        if fields := found.get(name):
            has_changed = row["state"] in ("confirmed", "managed") and row["content"] != fields["content"]
            act.set(assets, row, **fields, **({"state": "needs_review"} if has_changed else {}))
            if has_changed:
                act.record("asset.changed", row["id"], name=row["name"])
        elif row["state"] == "candidate" and not row["is_quarantined"]:
            act.delete(assets, id=row["id"])
        else:
            act.set(assets, row, is_present=False)
    own = {"environment": device["environment"], "device": device["id"], "state": "candidate", "is_quarantined": False}
    new = act.add_all(assets, [own | each | {"local_id": name} for name, each in found.items() if name not in known])
    return {each["local_id"]: each["id"] for each in (*known.values(), *new)}


def _merge_findings(act: Act, device: Row, found: dict[str, Asset]) -> None:
    """What a person has accepted on the device is not thereby accepted by the team."""
    own, keys = (findings.c.device == device["id"], findings.c.rule.startswith(_DISCOVERED)), set[str]()
    open_now = {each["key"] for each in act.every(findings, alerts.UNRESOLVED, *own)}
    for name, asset in found.items():
        for each in asset.findings[:_MOST_OF_EACH]:
            rule, about = f"{_DISCOVERED}.{plain(each.rule, 64)}", f"{name} {plain(each.id, 64)}"
            keys.add(key := f"{rule} {about}")
            if key not in open_now:
                title, detail = f"{plain(asset.name)}: {plain(each.reason)}", plain(each.remedy)
                alerts.flag(act, rule, about, each.severity, title, detail, device=device["id"], asset=name)
    for key in open_now - keys:
        alerts.clear_all(act, findings.c.key == key)
