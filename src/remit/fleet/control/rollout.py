"""Takes an approved change to its targets, a stage at a time.

waiting ─ sent ─ effective ─ drifted        A target is a device or an OpenShell sandbox. It is `effective` only
            ├─── failed                     once the policy has been read back from it, and on a device, probed.
            └─── applying ─ uncertain       For a sandbox: the reply was lost, and reading back did not settle it.
"""

import math
from collections import defaultdict

import sqlalchemy as sa

from remit.authority.bundles import Bundle, Quarantined
from remit.automation.store import ConflictError
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.fleet.control.contents import team_policy
from remit.fleet.control.plane import Act, Row
from remit.fleet.control.tables import assets, bindings, changes, devices, environments, policies, targets

# A target that has left the fleet holds nothing up.
_DONE = ("effective", "gone")
_MANY_TARGETS = 500
_IN_FORCE = (
    sa.select(targets.c.policy, targets.c.change, targets.c.agents, changes.c.name, changes.c.content)
    .join(changes, changes.c.id == targets.c.change)
    .where(targets.c.tenant == sa.bindparam("tenant"), targets.c.device == sa.bindparam("device"))
    .where(targets.c.is_current, ~targets.c.withdraws)
)


def planned(act: Act, change: Row) -> list[Row]:
    """Return its targets as things stand, each with its stage. Those that fall out of scope have it withdrawn."""
    policy, content = act.get(policies, change["policy"]), change["content"]
    bound = act.every(bindings, bindings.c.id.in_(content["bindings"] if content else ()), state="active")
    if policy["backend"] == "openshell":
        column, scope = "binding", {each["id"]: list[str]() for each in bound}
        names = {
            each["id"]: each["sandbox"]
            for each in act.every(bindings, environment=policy["environment"], backend="openshell")
        }
    else:
        own = act.select(devices, environment=policy["environment"], state="active")
        names = {each["id"]: each["name"] for each in act.rows(own.with_only_columns(devices.c.id, devices.c.name))}
        column, scope = "device", defaultdict(list, {each: [] for each in names if content and not content["bindings"]})
        for each in (each for each in bound if each["device"] in names):
            scope[each["device"]].append(each["agent"])
    having = {each[column] for each in act.every(targets, policy=policy["id"], is_current=True, withdraws=False)}
    # The same devices go first every time, so that a team can know which they are.
    order = sorted((scope.keys() | having) & names.keys(), key=digest_of)
    ends = [math.ceil(len(order) * percent / 100) for percent in change["stages"]]
    return [
        {column: name, "name": names[name], "agents": sorted(scope.get(name, ())), "withdraws": name not in scope}
        | {"stage": sum(position >= end for end in ends)}
        for position, name in enumerate(order)
    ]


def obstacles(act: Act, change: Row) -> list[str]:
    """Return why it could not be deployed now, approval aside."""
    policy, content, found = act.get(policies, change["policy"]), change["content"], list[str]()
    if policy["latest"] not in (change["follows"], change["id"]):
        found.append("The policy has been changed since this was proposed. Propose it again.")
    if content is None:
        return found
    if content["mode"] != "audit_only" and act.get(environments, policy["environment"])["mode"] != "enforce":
        found.append("Its environment only observes. Set it to enforce, or use audit_only.")
    others = act.count(
        policies,
        policies.c.id != policy["id"],
        policies.c.latest.in_(_saying(act)),
        environment=policy["environment"],
        backend="devices",
    )
    if policy["backend"] == "devices" and others >= limits.FLEET_POLICIES:
        found.append(f"Its environment has {limits.FLEET_POLICIES} policies deployed already.")
    for binding in act.every(bindings, bindings.c.id.in_(content["bindings"])):
        asset = act.get(assets, binding["asset"])
        if binding["state"] != "active":
            found.append(f"The binding of {asset['name']} has been retired.")
        if asset["is_quarantined"]:
            found.append(f"{asset['name']} is in quarantine.")
        if (
            binding["backend"] == "openshell"
            and (act.who.tenant, binding["gateway"]) not in act.plane.settings.gateways
        ):
            found.append(f"The operator no longer lists the gateway {binding['gateway']}.")
        if act.first(
            targets, targets.c.policy != policy["id"], binding=binding["id"], is_current=True, withdraws=False
        ):
            found.append(f"The sandbox {binding['sandbox']} is under another policy.")
    return found


def begin(act: Act, change: Row) -> None:
    if found := obstacles(act, change):
        raise ConflictError(" ".join(found).removesuffix("."))
    act.update(
        changes, {"state": "superseded"}, changes.c.state.in_(("deploying", "effective")), policy=change["policy"]
    )
    if change["kind"] == "rollback":
        act.update(changes, {"state": "rolled_back"}, id=change["follows"])
    act.update(policies, {"latest": change["id"]}, id=change["policy"])
    act.set(changes, change, state="deploying", stage=-1, deployed_at=times.now())
    _add_targets(act, change, planned(act, change))
    act.record("change.deployed", change["id"], digest=change["digest"])
    advance(act, change)
    settle(act, change)


def advance(act: Act, change: Row) -> None:
    """Let the next stage have it."""
    act.set(changes, change, stage=change["stage"] + 1)
    if change["stage"] == len(change["stages"]) - 1:
        act.update(policies, {"live": change["id"]}, id=change["policy"])
        # Devices may have joined since it began.
        known = {(each["device"], each["binding"]) for each in act.every(targets, change=change["id"])}
        late = [each for each in planned(act, change) if (each.get("device"), each.get("binding")) not in known]
        _add_targets(act, change, [each | {"stage": change["stage"]} for each in late])
    due = act.select(targets, change=change["id"], stage=change["stage"], state="waiting")
    for column in ("device", "binding"):
        theirs = targets.c[column].in_(due.with_only_columns(targets.c[column]))
        act.update(targets, {"is_current": False}, theirs, policy=change["policy"], is_current=True)
    renew_bundles(act, devices.c.id.in_(due.with_only_columns(targets.c.device)))
    for each in act.rows(due.where(targets.c.binding.is_not(None))):
        act.record("target.sent", each["id"], change=change["id"], sandbox=each["name"])
    count = act.update(
        targets, {"state": "sent", "is_current": True}, change=change["id"], stage=change["stage"], state="waiting"
    )
    act.record("change.staged", change["id"], stage=change["stage"] + 1, targets=count)


def settle(act: Act, change: Row) -> None:
    """Go on for as long as every target that has had its turn has confirmed."""
    while change["state"] == "deploying" and not act.first(
        targets, targets.c.state.not_in(("waiting", *_DONE)), change=change["id"]
    ):
        if change["stage"] < len(change["stages"]) - 1:
            advance(act, change)
        # With no target, nothing has shown that it works.
        elif change["content"] is None or act.first(targets, change=change["id"], state="effective"):
            act.set(changes, change, state="effective")
            act.record("change.effective", change["id"], digest=change["digest"])
        else:
            return


def welcome(act: Act, device: Row) -> None:
    """Give a device that has just joined the policies that are for all of its environment."""
    live = act.select(policies, environment=device["environment"], backend="devices").with_only_columns(policies.c.live)
    for change in act.every(changes, changes.c.id.in_(live)):
        if change["content"] and not change["content"]["bindings"]:
            own = {"device": device["id"], "name": device["name"], "agents": [], "withdraws": False}
            _add_targets(act, change, [own | {"stage": change["stage"], "state": "sent", "is_current": True}])
            act.set(devices, device, serial=1, bundle=None)


def renew_bundles(act: Act, which: sa.ColumnElement[bool]) -> None:
    act.update(devices, {"serial": devices.c.serial + 1, "bundle": None}, which)


def bundle_of(act: Act, device: Row) -> Bundle:
    own = act.rows(_IN_FORCE, {"tenant": act.who.tenant, "device": device["id"]})
    team = (
        team_policy(each["policy"], each["name"], each["change"], each["content"], tuple(each["agents"]))
        for each in sorted(own, key=lambda each: each["policy"])
    )
    kept = (
        Quarantined(each["kind"], each["name"], each["path"])
        for each in act.every(assets, device=device["id"], is_quarantined=True)
    )
    return Bundle(device=device["id"], serial=device["serial"], policies=tuple(team), quarantined=tuple(kept))


def _add_targets(act: Act, change: Row, plan: list[Row]) -> None:
    common = {"change": change["id"], "policy": change["policy"], "state": "waiting", "is_current": False}
    act.add_all(targets, [common | each for each in plan])
    if len(plan) >= _MANY_TARGETS and act.plane.database.is_shared:
        # Until PostgreSQL knows of them, it reads through all of a tenant's targets at each heartbeat.
        act.tx.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {targets.name}")


def _saying(act: Act) -> sa.Select[tuple[str]]:
    return act.select(changes, changes.c.content.is_not(None)).with_only_columns(changes.c.id)
