"""A change takes two people.

proposed ─ approved ─ deploying ─ effective ─ superseded, rolled_back
    └───────┴─ rejected
"""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from remit.automation.store import ConflictError
from remit.core import times
from remit.core.calls import digest_of_value
from remit.core.errors import UsageError
from remit.core.text import diff_lines
from remit.fleet.control import alerts, rollout
from remit.fleet.control.contents import STRENGTH, TEXTS, compiled
from remit.fleet.control.fields import Because, Given, Name, Paging, Reason, page
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import changes, policies, targets

# For this long after a deployment, the approval that allowed it also allows undoing it.
_UNDO = timedelta(hours=24)
_REVIEW = timedelta(hours=24)

_COVERED = (
    "policy",
    "kind",
    "content",
    "base",
    "follows",
    "reason",
    "stages",
    "is_high_risk",
    "is_break_glass",
    "proposer",
)
_PREVIEWED = 200


class Proposal(Because):
    """`stages` are rising percentages of the targets. With `withdraw`, the policy is taken out of force.

    The same `idempotency_key` gives the same change, so a lost reply can be looked up.
    """

    stages: Annotated[list[Annotated[int, Field(ge=1, le=100)]], Field(max_length=10)] = [100]
    high_risk: bool = False
    break_glass: bool = False
    withdraw: bool = False
    idempotency_key: Name | None = None


class Approval(Given):
    digest: Name
    reason: Reason | None = None


class ChangeQuery(Paging):
    """`request` is an idempotency key."""

    policy: Name | None = None
    state: Literal["proposed", "approved", "rejected", "deploying", "effective", "superseded", "rolled_back"] | None = (
        None
    )
    request: Name | None = None
    is_break_glass: bool | None = None


class TargetQuery(Paging):
    state: Name | None = None


@action("POST", "/policies/{policy}/changes", "propose")
def propose(act: Act, policy: Row, body: Proposal) -> Row:
    if body.idempotency_key and (earlier := act.first(changes, request=body.idempotency_key)):
        if (earlier["policy"], earlier["proposer"], earlier["reason"]) != (policy["id"], act.who.subject, body.reason):
            raise ConflictError("That idempotency key was used for another change")
        return earlier
    if body.break_glass:
        act.need("break-glass")
    if not body.withdraw and policy["state"] != "validated":
        raise ConflictError(f"{policy['name']} has not been validated as it stands")
    content, before = None if body.withdraw else policy["content"], _content(act, policy["live"])
    if content == before == _content(act, policy["latest"]) and not _has_drifted(act, policy):
        raise ConflictError("That is what is deployed already")
    if _strength(content) < max(map(_strength, (before, _content(act, policy["latest"])))) and not body.high_risk:
        raise ConflictError("This lowers the policy's mode, or withdraws it", "Propose it as high risk.")
    stages = [100] if body.break_glass else sorted({*body.stages, 100})
    flags = {"is_high_risk": body.high_risk, "is_break_glass": body.break_glass, "request": body.idempotency_key}
    return _open(act, policy, content, body.reason, kind="change", stages=stages, authors=policy["authors"], **flags)


@action("GET", "/changes", "read")
def list_changes(act: Act, query: ChangeQuery) -> Row:
    return page(act, changes, query, without=("content",))


@action("GET", "/changes/{change}", "read")
def get_change(act: Act, change: Row) -> Row:
    """With how it differs from what was in force, and how many targets are in each state."""
    before, after = _as_text(_content(act, change["base"])), _as_text(change["content"])
    diff = {name: diff_lines(before.get(name, ""), after.get(name, ""), name) for name in ("settings", *TEXTS)}
    progress = {
        "targets": act.counts(targets, "state", change=change["id"]),
        "diff": {name: each for name, each in diff.items() if each},
    }
    return change | progress | {"is_yours": act.who.subject in change["authors"], "can_undo": _can_undo(change)}


@action("GET", "/changes/{change}/preview", "read")
def preview(act: Act, change: Row) -> Row:
    """What deploying it now would do. It changes nothing."""
    plan, policy = rollout.planned(act, change), act.get(policies, change["policy"])
    text = compiled(change["content"]).text if policy["backend"] == "openshell" and change["content"] else None
    sizes = [sum(each["stage"] == stage for each in plan) for stage in range(len(change["stages"]))]
    return {
        "obstacles": rollout.obstacles(act, change),
        "stages": sizes,
        "targets": plan[:_PREVIEWED],
        "compiled": text,
    }


@action("GET", "/changes/{change}/targets", "read")
def list_targets(act: Act, change: Row, query: TargetQuery) -> Row:
    return page(act, targets, query, targets.c.change == change["id"])


@action("POST", "/changes/{change}/approve", "approve")
def approve(act: Act, change: Row, body: Approval) -> Row:
    """Break-glass is deployed at once, to every target, and must be reviewed within a day."""
    _require(change, "proposed")
    if act.who.subject in change["authors"]:
        raise ConflictError("You proposed or wrote this change, so someone else must approve it")
    if body.digest != change["digest"] or _digest(change) != change["digest"]:
        raise ConflictError("That is not the digest of this change", "Read it again.")
    act.set(changes, change, state="approved", approver=act.who.subject)
    act.record("change.approved", change["id"], digest=change["digest"], reason=body.reason)
    if change["is_break_glass"]:
        act.set(changes, change, review_due_at=times.now() + _REVIEW)
        _deploy(act, change)
    return change


@action("POST", "/changes/{change}/reject", "approve")
def reject(act: Act, change: Row, body: Because) -> Row:
    _require(change, "proposed", "approved")
    act.record("change.rejected", change["id"], reason=body.reason)
    return act.set(changes, change, state="rejected")


@action("POST", "/changes/{change}/deploy", "deploy")
def deploy(act: Act, change: Row) -> Row:
    """Asking again only reports it, and sends nothing twice."""
    if change["state"] not in ("deploying", "effective"):
        _deploy(act, _require(change, "approved"))
    return change


@action("POST", "/changes/{change}/advance", "deploy")
def advance(act: Act, change: Row) -> Row:
    """Go on to the next stage without waiting for targets that are away. A stage goes on by itself once all confirm."""
    if _require(change, "deploying")["stage"] == len(change["stages"]) - 1:
        raise ConflictError("Every stage has had its turn")
    if act.first(targets, targets.c.state.in_(("failed", "uncertain")), change=change["id"]):
        raise ConflictError("It has failed on a target", "Roll it back, or mend that target.")
    rollout.advance(act, change)
    return change


@action("POST", "/changes/{change}/resend", "deploy")
def resend(act: Act, change: Row) -> Row:
    """Apply it again to the sandboxes where it failed, is uncertain or has drifted. A device fetches it by itself."""
    if found := rollout.obstacles(act, _require(change, "deploying", "effective")):
        raise ConflictError(" ".join(found).removesuffix("."))
    troubled = targets.c.state.in_(("failed", "uncertain", "drifted")), targets.c.binding.is_not(None)
    for target in act.every(targets, *troubled, change=change["id"], is_current=True):
        act.set(targets, target, state="sent", detail=None)
        act.record("target.sent", target["id"], change=change["id"], sandbox=target["name"])
    return change


@action("POST", "/changes/{change}/rollback", "deploy")
def roll_back(act: Act, change: Row, body: Because) -> Row:
    """Return the change that puts back what was there. After a day, or to undo a rollback, it needs approving too."""
    if earlier := act.first(changes, changes.c.state != "rejected", kind="rollback", follows=change["id"]):
        return earlier
    policy, content = (
        act.get(policies, _require(change, "deploying", "effective")["policy"]),
        _content(act, change["base"]),
    )
    flags = {"is_high_risk": _strength(content) < _strength(change["content"]), "is_break_glass": False}
    made = _open(act, policy, content, body.reason, kind="rollback", stages=[100], authors=[], **flags)
    if _can_undo(change):
        _deploy(act, act.set(changes, made, state="approved", approver=change["approver"]))
    return made


@action("POST", "/changes/{change}/review", "approve")
def review(act: Act, change: Row, body: Because) -> Row:
    """The later review of a break-glass change, by someone who did not write it."""
    if change["review_due_at"] is None or change["reviewer"]:
        raise ConflictError("That change is not waiting for a review")
    if act.who.subject in change["authors"]:
        raise ConflictError("You proposed or wrote this change, so someone else must review it")
    alerts.clear(act, "review-overdue", change["id"])
    act.record("change.reviewed", change["id"], reason=body.reason)
    return act.set(changes, change, reviewer=act.who.subject)


def _open(act: Act, policy: Row, content: Row | None, reason: str, *, authors: list[str], **more: object) -> Row:
    own = {"policy": policy["id"], "name": policy["name"], "base": policy["live"], "follows": policy["latest"]}
    people = {"proposer": act.who.subject, "authors": sorted({*authors, act.who.subject})}
    values = {**own, **people, **more, "content": content, "reason": reason, "state": "proposed"}
    if more["kind"] == "rollback":
        values["base"] = policy["latest"]
    made = act.add(changes, digest=_digest(values), **values)
    act.record("change.proposed", made["id"], policy=policy["id"], digest=made["digest"], reason=reason, **more)
    return made


def _deploy(act: Act, change: Row) -> None:
    if _digest(change) != change["digest"]:
        raise UsageError("This change is no longer what was approved")
    rollout.begin(act, change)
    # What its authors wrote has now had a second person's consent.
    if (policy := act.get(policies, change["policy"]))["content"] == change["content"]:
        act.set(policies, policy, authors=[])


def _digest(change: Row) -> str:
    return digest_of_value({name: change[name] for name in _COVERED})


def _require(change: Row, *states: str) -> Row:
    if change["state"] not in states:
        raise ConflictError(f"That change is {change['state'].replace('_', ' ')}, and not {' or '.join(states)}")
    return change


def _can_undo(change: Row) -> bool:
    is_live = change["state"] in ("deploying", "effective") and change["kind"] == "change"
    return bool(is_live and times.now() - change["deployed_at"] < _UNDO)


def _has_drifted(act: Act, policy: Row) -> bool:
    return act.first(targets, policy=policy["id"], is_current=True, state="drifted") is not None


def _content(act: Act, change: str | None) -> Row | None:
    content: Row | None = act.get(changes, change)["content"] if change else None
    return content


def _strength(content: Row | None) -> int:
    return STRENGTH[content["mode"]] if content else -1


def _as_text(content: Row | None) -> dict[str, str]:
    if content is None:
        return {}
    settings = {name: value for name, value in content.items() if name not in TEXTS}
    settings["bindings"] = settings["bindings"] or ["every device of the environment"]
    lines = (
        f"{name}: {each}"
        for name, value in settings.items()
        for each in (value if isinstance(value, list) else [value])
        if each
    )
    return {name: content[name] for name in TEXTS} | {"settings": "\n".join(lines)}
