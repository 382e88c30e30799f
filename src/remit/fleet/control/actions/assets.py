"""The inventory: confirming, dismissing and quarantining assets, and binding them to runtimes."""

from typing import Annotated, Literal

from pydantic import Field

from remit.agents import SYMBI_PREFIX
from remit.automation.store import ConflictError
from remit.core.errors import UsageError
from remit.discovery.assets import AssetKind
from remit.fleet.control import alerts, rollout
from remit.fleet.control.fields import Because, Expiry, Given, Name, Paging, named, page, with_device_names
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import assets, bindings, changes, devices, findings, policies, targets
from remit.service.http.replies import ForbiddenError

Category = Literal["coding-agent", "assistant", "automation", "tool", "skill", "model", "not-an-agent"]

# The gate can tell the calls of these from any others.
_STOPPED = ("host", "skill", "mcp-server")
_PRIVATE = ("original",)


class AssetQuery(Paging):
    """`q` is part of a name."""

    environment: Name | None = None
    device: Name | None = None
    state: Literal["candidate", "needs_review", "confirmed", "managed", "dismissed"] | None = None
    kind: AssetKind | None = None
    owner: Name | None = None
    is_quarantined: bool | None = None
    q: Name | None = None


class Confirmation(Given):
    """With no `owner`, it is whoever confirms it."""

    owner: Name | None = None
    category: Category | None = None


class Dismissal(Because):
    until: Expiry


class NewBinding(Given):
    """To its own device, as `agent`, which for a host is its name. Or to a `sandbox` of an OpenShell `gateway`."""

    agent: Name | None = None
    gateway: Name | None = None
    sandbox: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,252}$")] | None = None


class BindingQuery(Paging):
    environment: Name | None = None
    backend: Literal["devices", "openshell"] | None = None
    state: Literal["active", "retired"] | None = None


@action("GET", "/assets", "read")
def list_assets(act: Act, query: AssetQuery) -> Row:
    return with_device_names(act, page(act, assets, query, *named(assets, query.q), without=("details", "facts")))


@action("GET", "/assets/{asset}", "read")
def get_asset(act: Act, asset: Row) -> Row:
    """Its `effective` facts come from read-backs, and from nowhere else."""
    bound, device = act.every(bindings, asset=asset["id"], state="active"), act.get(devices, asset["device"])
    agents = {each["agent"] for each in bound if each["agent"]} | (
        {asset["name"]} if asset["kind"] == "host" else set()
    )
    own = (targets.c.device == device["id"]) | targets.c.binding.in_([each["id"] for each in bound])
    guarded = {each["name"] for each in device["hosts"] if each["is_guarded"]}
    is_seen = not device["is_silent"] and (asset["kind"] != "host" or asset["name"] in guarded)
    facts = []
    for target in act.every(targets, own, is_current=True, withdraws=False, state="effective"):
        change = act.get(changes, target["change"])
        covers = target["binding"] or (is_seen and agents and (not target["agents"] or agents & set(target["agents"])))
        if covers and change["content"]["mode"] == "block":
            evidence = (
                f"{target['detail']} at {target['confirmed_at']:%Y-%m-%d %H:%M} UTC, for the change {change['id']}"
            )
            facts.append(
                {"state": "effective", "permission": f"what the policy {change['name']} allows", "evidence": evidence}
            )
    more = {"bindings": list(map(_shown, bound)), "findings": act.every(findings, alerts.UNRESOLVED, asset=asset["id"])}
    return asset | more | {"facts": facts + asset["facts"], "device_name": device["name"]}


@action("POST", "/assets/{asset}/confirm", "confirm")
def confirm_asset(act: Act, asset: Row, body: Confirmation) -> Row:
    state = "managed" if act.first(bindings, asset=_own(act, asset)["id"], state="active") else "confirmed"
    owner, category = body.owner or asset["owner"] or act.who.subject, body.category or asset["category"]
    act.record("asset.confirmed", asset["id"], name=asset["name"], owner=owner, category=category)
    return act.set(assets, asset, state=state, owner=owner, category=category, reason=None, dismissed_until=None)


@action("POST", "/assets/{asset}/dismiss", "confirm")
def dismiss_asset(act: Act, asset: Row, body: Dismissal) -> Row:
    """It is a candidate again after `until`."""
    if act.first(bindings, asset=_own(act, asset)["id"], state="active"):
        raise ConflictError(f"{asset['name']} is bound to a runtime", "Retire its binding first.")
    act.record("asset.dismissed", asset["id"], name=asset["name"], reason=body.reason, until=body.until)
    return act.set(assets, asset, state="dismissed", reason=body.reason, dismissed_until=body.until)


@action("POST", "/assets/{asset}/classify", "confirm")
def classify_asset(act: Act, asset: Row) -> Row:
    """Have the worker ask a model. Its answer becomes the asset's `suggestion`, and changes nothing else."""
    if not (act.plane.settings.model and act.plane.settings.model_url):
        raise ConflictError("No model has been set up", "The operator can set REMIT_FLEET_MODEL and its URL.")
    act.record("asset.classification-asked", asset["id"])
    return act.set(assets, asset, suggestion={"state": "asked"})


@action("POST", "/assets/{asset}/quarantine", "findings")
def quarantine_asset(act: Act, asset: Row, body: Because) -> Row:
    """Nothing is deployed to it. If it is a host, a Skill or an MCP server, its device denies its calls."""
    return _quarantine(act, asset, "asset.quarantined", body.reason, is_in=True)


@action("POST", "/assets/{asset}/release", "release")
def release_asset(act: Act, asset: Row, body: Because) -> Row:
    return _quarantine(act, asset, "asset.released", body.reason, is_in=False)


@action("POST", "/assets/{asset}/bindings", "confirm")
def bind_asset(act: Act, asset: Row, body: NewBinding) -> Row:
    if _own(act, asset)["state"] not in ("confirmed", "managed"):
        raise ConflictError(f"{asset['name']} has not been confirmed as it stands")
    where: Row
    if body.gateway or body.sandbox:
        if (act.who.tenant, body.gateway) not in act.plane.settings.gateways or not body.sandbox:
            raise UsageError("Name a sandbox, and a gateway that the operator has listed for this tenant")
        where = {"backend": "openshell", "gateway": body.gateway, "sandbox": body.sandbox}
    elif act.get(devices, asset["device"])["state"] != "active":
        raise ConflictError("Its device is no longer in the fleet")
    elif agent := asset["name"] if asset["kind"] == "host" else body.agent:
        where = {"backend": "devices", "device": asset["device"], "agent": agent}
    else:
        raise UsageError("Say which `agent` its calls come as", f"That is a host's name, or like {SYMBI_PREFIX}NAME.")
    if act.first(bindings, state="active", **where):
        raise ConflictError("That runtime is bound already")
    made = act.add(bindings, environment=asset["environment"], asset=asset["id"], state="active", **where)
    act.set(assets, asset, state="managed")
    act.record("binding.created", made["id"], asset=asset["id"], **where)
    return _shown(made)


@action("GET", "/bindings", "read")
def list_bindings(act: Act, query: BindingQuery) -> Row:
    return with_device_names(act, page(act, bindings, query, without=_PRIVATE))


@action("POST", "/bindings/{binding}/retire", "confirm")
def retire_binding(act: Act, binding: Row) -> Row:
    asset = _own(act, act.get(assets, binding["asset"]))
    for policy in act.every(policies, policies.c.latest.is_not(None), environment=binding["environment"]):
        for change in act.every(changes, changes.c.id.in_([policy["live"], policy["latest"]])):
            if change["content"] and binding["id"] in change["content"]["bindings"]:
                raise ConflictError(
                    f"The policy {policy['name']} is deployed to it", "Take it out of that policy first."
                )
    act.set(bindings, binding, state="retired")
    if asset["state"] == "managed" and not act.first(bindings, asset=asset["id"], state="active"):
        act.set(assets, asset, state="confirmed")
    act.record("binding.retired", binding["id"])
    return _shown(binding)


def _own(act: Act, asset: Row) -> Row:
    if asset["owner"] not in (None, act.who.subject) and not act.who.may("findings"):
        raise ForbiddenError(f"{asset['name']} has another owner")
    return asset


def _quarantine(act: Act, asset: Row, name: str, reason: str, *, is_in: bool) -> Row:
    if asset["is_quarantined"] != is_in:
        act.set(assets, asset, is_quarantined=is_in)
        rollout.renew_bundles(act, devices.c.id == asset["device"])
        act.record(name, asset["id"], name=asset["name"], reason=reason)
    return asset | {"stops_calls": is_in and asset["kind"] in _STOPPED}


def _shown(binding: Row) -> Row:
    return {name: value for name, value in binding.items() if name not in _PRIVATE}
