"""The team's inbox."""

import msgspec

from remit.automation.holds import ExpiredError
from remit.automation.store import ConflictError
from remit.core import times
from remit.fleet.control import inbox
from remit.fleet.control.fields import Given, Name, Paging, page, with_device_names
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import devices, holds


class HoldApproval(Given):
    digest: Name


@action("GET", "/holds", "approve")
def list_holds(act: Act, query: Paging) -> Row:
    found = page(act, holds, query, holds.c.state == "pending", holds.c.expires_at > times.now(), without=("sealed",))
    return with_device_names(act, found)


@action("GET", "/holds/{hold}", "approve")
def get_hold(act: Act, hold: Row) -> Row:
    """The whole call. `arguments` is JSON text."""
    return msgspec.structs.asdict(inbox.opened(act, hold)) | _shown(act, hold)


@action("POST", "/holds/{hold}/approve", "approve")
def approve_hold(act: Act, hold: Row, body: HoldApproval) -> Row:
    if body.digest != hold["digest"]:
        raise ConflictError("That is not the digest of this call", "Read it again.")
    if act.get(devices, hold["device"])["owner"] == act.who.subject:
        raise ConflictError("That is your own device, so someone else must approve its calls")
    if not inbox.opened(act, hold).is_whole:
        raise ConflictError("That call could not be shown whole, so it can only be denied")
    return _answer(act, hold, "approved")


@action("POST", "/holds/{hold}/deny", "approve")
def deny_hold(act: Act, hold: Row) -> Row:
    return _answer(act, hold, "denied")


def _answer(act: Act, hold: Row, state: str) -> Row:
    if hold["state"] != "pending":
        raise ConflictError(f"That hold has been {hold['state']} already")
    if hold["expires_at"] <= times.now():
        raise ExpiredError("That hold has expired")
    act.record(f"hold.{state}", hold["id"], device=hold["device"], digest=hold["digest"], tool=hold["tool"])
    return _shown(act, act.set(holds, hold, state=state))


def _shown(act: Act, hold: Row) -> Row:
    shown = {name: value for name, value in hold.items() if name != "sealed"}
    return shown | {"device_name": act.get(devices, hold["device"])["name"]}
