"""The OpenShell back end: applies a target's policy, reads it back, and looks for drift."""

from typing import TYPE_CHECKING

from remit.core import extras, times
from remit.core.errors import CutShortError, RemitError
from remit.fleet.control import alerts
from remit.fleet.control.contents import compiled
from remit.fleet.control.plane import Act, Plane, Row, itself
from remit.fleet.control.tables import bindings, changes, targets

if TYPE_CHECKING:
    from remit.sandbox.openshell.backend import Gateway, Reading

_UNSETTLED = ("applying", "uncertain")


def apply(plane: Plane, tenant: str, name: str) -> None:
    """It is marked before anything is sent. So if this runs again, it only looks."""
    with plane.acting(itself(tenant)) as act:
        [target] = act.every(targets, id=name)
        binding, change = act.get(bindings, target["binding"]), act.get(changes, target["change"])
        is_due = target["state"] == "sent" and target["is_current"]
        if is_due:
            act.set(targets, target, state="applying")
    if not is_due:
        check(plane, tenant, binding["id"], has_stalled=target["state"] == "applying")
        return
    is_stored = False
    try:
        with _gateway(plane, binding) as gateway:
            reading = _write(plane, gateway, binding, change, withdraws=target["withdraws"])
        state, detail = "effective", f"Read back as revision {reading.revision}"
    except (RemitError, OSError) as error:
        reading, state, detail = None, "uncertain" if isinstance(error, CutShortError) else "failed", str(error)
        is_stored = hasattr(error, "reading")  # It was stored, and did not load.
    with plane.acting(itself(tenant)) as act:
        _conclude(act, target, binding, state, detail, reading, is_stored=is_stored)


def check(plane: Plane, tenant: str, name: str, *, has_stalled: bool = False) -> None:
    """Read a sandbox. A read that fails opens a finding, and closes none."""
    with plane.acting(itself(tenant), writes=False) as act:
        binding, before = act.get(bindings, name), act.first(targets, binding=name, is_current=True)
    try:
        with _gateway(plane, binding) as gateway:
            reading, problem = gateway.read(binding["sandbox"]), None
    except (RemitError, OSError) as error:
        reading, problem = None, str(error)
    with plane.acting(itself(tenant)) as act:
        binding, target = act.get(bindings, name), act.first(targets, binding=name, is_current=True)
        # A change was under way meanwhile, so the reading may be from before it.
        if target != before or (target and target["state"] == "applying" and not has_stalled):
            return
        act.set(bindings, binding, problem=problem, read_at=times.now())
        if target and target["state"] in _UNSETTLED:
            _look_up(act, target, binding, reading)
        if reading is None:
            title = f"The sandbox {binding['sandbox']} cannot be read, so nobody knows whether it has drifted"
            alerts.flag(act, "backend-unreadable", name, "medium", title, problem or "", asset=binding["asset"])
            return
        alerts.clear(act, "backend-unreadable", name)
        act.set(bindings, binding, rules=list(reading.rules), sandbox_id=binding["sandbox_id"] or reading.sandbox_id)
        if target and target["state"] == "effective" and not target["withdraws"]:
            _compare(act, target, binding, reading)


def _gateway(plane: Plane, binding: Row) -> "Gateway":
    if (binding["tenant"], binding["gateway"]) not in plane.settings.gateways:
        raise RemitError(f"The operator does not list the gateway {binding['gateway']} for this tenant")
    extras.require("openshell", "openshell")
    from remit.sandbox.openshell.backend import Gateway

    return Gateway(binding["gateway"])


def _write(plane: Plane, gateway: "Gateway", binding: Row, change: Row, *, withdraws: bool) -> "Reading":
    now, expected = gateway.read(binding["sandbox"]), binding["expected"]
    if binding["sandbox_id"] not in (None, now.sandbox_id):
        raise RemitError(f"{binding['sandbox']} has been replaced by another sandbox of that name", "Bind that one.")
    if change["kind"] == "rollback" and expected and expected["digest"] != now.digest:
        raise RemitError("Its policy has drifted, so a rollback would undo someone else's change", "Propose a change.")
    with plane.acting(itself(binding["tenant"])) as act:
        act.set(bindings, binding, sandbox_id=now.sandbox_id, original=binding["original"] or now.snapshot)
    if withdraws:
        return gateway.restore(binding["sandbox"], binding["original"], expected=now)
    return gateway.apply(binding["sandbox"], compiled(change["content"]), expected=now)


def _look_up(act: Act, target: Row, binding: Row, reading: "Reading | None") -> None:
    is_there = bool(reading and reading.is_loaded and reading.sandbox_id == binding["sandbox_id"])
    if reading and is_there and target["withdraws"]:
        is_there = reading.snapshot == binding["original"]
    elif reading and is_there:
        is_there = reading.digest == compiled(act.get(changes, target["change"])["content"]).digest
    if reading and is_there:
        _conclude(
            act, target, binding, "effective", f"Looked up, and read back as revision {reading.revision}", reading
        )
    elif target["state"] == "applying":
        _conclude(act, target, binding, "uncertain", "Its worker stopped, and the policy was not found there", None)


def _conclude(
    act: Act, target: Row, binding: Row, state: str, detail: str, reading: "Reading | None", *, is_stored: bool = False
) -> None:
    act.set(targets, target, state=state, detail=detail, confirmed_at=times.now())
    act.record(f"target.{state}", target["id"], change=target["change"], detail=detail)
    if reading is None:
        title = f"A change is {state} on the sandbox {binding['sandbox']}"
        alerts.flag(act, "not-applied", binding["id"], "high", title, detail, asset=binding["asset"])
        # A revision may have been stored, so what is there is no longer known, and a rollback must not wait for it.
        if state == "uncertain" or is_stored:
            act.set(bindings, binding, expected=None)
        return
    alerts.clear(act, "not-applied", binding["id"])
    expected = {"digest": reading.digest, "revision": reading.revision, "rules": list(reading.rules)}
    gone = {"expected": None, "original": None} if target["withdraws"] else {"expected": expected}
    act.set(bindings, binding, rules=list(reading.rules), read_at=times.now(), problem=None, **gone)


def _compare(act: Act, target: Row, binding: Row, reading: "Reading") -> None:
    expected = binding["expected"]
    missing, extra = set(expected["rules"]) - set(reading.rules), set(reading.rules) - set(expected["rules"])
    found = [*(f"Missing: {each}." for each in sorted(missing)), *(f"Extra: {each}." for each in sorted(extra))]
    found += ["The sandbox has been replaced."] * (reading.sandbox_id != binding["sandbox_id"])
    found += ["Its policy is not loaded."] * (not reading.is_loaded)
    if (reading.revision, reading.digest) != (expected["revision"], expected["digest"]):
        found.append(f"It is at revision {reading.revision}, and {expected['revision']} was deployed.")
    if found:
        act.set(targets, target, state="drifted", detail=" ".join(found))
        title = f"The sandbox {binding['sandbox']} does not have the policy that was deployed"
        alerts.flag(act, "drift", binding["id"], "high", title, " ".join(found), asset=binding["asset"])
