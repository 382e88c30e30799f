"""What each page shows. A view returns the names that its template uses."""

import secrets
from collections.abc import Callable
from typing import get_args

from remit.console.rendering import as_texts
from remit.core import limits
from remit.core.calls import parse_object
from remit.core.errors import RemitError
from remit.discovery.assets import AssetKind
from remit.fleet.control.actions import assets, audit, changes, devices, environments, findings, holds, policies
from remit.fleet.control.contents import Content
from remit.fleet.control.plane import Row
from remit.fleet.control.roles import ROLES
from remit.fleet.pages.site import Visit

View = Callable[[Visit], Row]

# Each path has the template that is named as its view is.
VIEWS: dict[str, View] = {}

_ALL, _FEW = {"limit": limits.FLEET_PAGE}, {"limit": 5}


def _at(path: str) -> Callable[[View], View]:
    return lambda view: VIEWS.setdefault(path, view)


def _environments(visit: Visit) -> dict[str, str]:
    return {each["id"]: each["name"] for each in visit.ask(environments.list_environments, query=_ALL)["items"]}


def _bindings(visit: Visit, environment: str) -> list[Row]:
    query = _ALL | {"environment": environment, "state": "active"}
    return list(visit.ask(assets.list_bindings, query=query)["items"])


@_at("/")
def overview(visit: Visit) -> Row:
    return {
        "counts": visit.ask(environments.overview),
        "changes": visit.ask(changes.list_changes, query=_FEW)["items"],
        "findings": visit.ask(findings.list_findings, query=_FEW | {"state": "open"})["items"],
    }


@_at("/environments")
def environment_list(visit: Visit) -> Row:
    return {"found": visit.listed(environments.list_environments)}


@_at("/environments/{environment}")
def environment(visit: Visit) -> Row:
    return {"environment": visit.ask(environments.get_environment)}


@_at("/devices")
def device_list(visit: Visit) -> Row:
    return {"found": visit.listed(devices.list_devices), "environments": _environments(visit)}


@_at("/devices/{device}")
def device(visit: Visit) -> Row:
    found = visit.ask(devices.get_device)
    return {
        "device": found,
        "environment": visit.ask(environments.get_environment, environment=found["environment"]),
        "changes": {each["change"]: visit.ask(changes.get_change, change=each["change"]) for each in found["targets"]},
        "findings": visit.ask(findings.list_findings, query={"device": found["id"], "state": "open"})["items"],
    }


@_at("/assets")
def asset_list(visit: Visit) -> Row:
    return {
        "found": visit.listed(assets.list_assets),
        "environments": _environments(visit),
        "kinds": get_args(AssetKind),
    }


@_at("/assets/{asset}")
def asset(visit: Visit) -> Row:
    has_model = bool(visit.plane.settings.model)
    return {"asset": visit.ask(assets.get_asset), "categories": get_args(assets.Category), "has_model": has_model}


@_at("/policies")
def policy_list(visit: Visit) -> Row:
    return {"found": visit.listed(policies.list_policies), "environments": _environments(visit)}


@_at("/environments/{environment}/new-policy")
def new_policy(visit: Visit) -> Row:
    found = visit.ask(environments.get_environment)
    return {"environment": found, "content": Content().model_dump(), "bindings": _bindings(visit, found["id"])}


@_at("/policies/{policy}")
def policy(visit: Visit) -> Row:
    found = visit.ask(policies.get_policy)
    return {
        "policy": found,
        "environment": visit.ask(environments.get_environment, environment=found["environment"]),
        "bindings": [each for each in _bindings(visit, found["environment"]) if each["backend"] == found["backend"]],
        "changes": visit.ask(changes.list_changes, query=_FEW | {"policy": found["id"]})["items"],
        "once": secrets.token_hex(16),
    }


@_at("/changes")
def change_list(visit: Visit) -> Row:
    return {"found": visit.listed(changes.list_changes)}


@_at("/changes/{change}")
def change(visit: Visit) -> Row:
    found = visit.ask(changes.get_change)
    preview = visit.ask(changes.preview) if found["state"] in ("proposed", "approved") else None
    return {"change": found, "preview": preview, "found": visit.listed(changes.list_targets)}


@_at("/security")
def finding_list(visit: Visit) -> Row:
    return {"found": visit.listed(findings.list_findings, state=visit.query.get("state", "open"))}


@_at("/security/{finding}")
def finding(visit: Visit) -> Row:
    return {"finding": visit.ask(findings.get_finding)}


@_at("/inbox")
def hold_list(visit: Visit) -> Row:
    return {"found": visit.listed(holds.list_holds)}


@_at("/inbox/{hold}")
def hold(visit: Visit) -> Row:
    found = visit.ask(holds.get_hold)
    try:
        return {"hold": found, "arguments": as_texts(parse_object(found["arguments"].encode(), "The call"))}
    except RemitError:
        return {"hold": found, "arguments": [("As the device sent them", found["arguments"])]}


@_at("/audit")
def audit_list(visit: Visit) -> Row:
    return {"found": visit.listed(audit.list_audit)}


@_at("/users")
def user_list(visit: Visit) -> Row:
    return {"found": visit.listed(audit.list_users), "roles": ROLES}
