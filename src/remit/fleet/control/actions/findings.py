"""Findings, and accepting a risk."""

from typing import Any, Literal

from remit.automation.store import ConflictError
from remit.core import times
from remit.discovery.assets import Severity
from remit.fleet.control.fields import Because, Expiry, Name, Paging, page
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import findings


class FindingQuery(Paging):
    state: Literal["open", "acknowledged", "risk_accepted", "resolved"] | None = None
    severity: Severity | None = None
    rule: Name | None = None
    device: Name | None = None
    asset: Name | None = None


class Acceptance(Because):
    owner: Name
    until: Expiry


@action("GET", "/findings", "read")
def list_findings(act: Act, query: FindingQuery) -> Row:
    return page(act, findings, query)


@action("GET", "/findings/{finding}", "read")
def get_finding(act: Act, finding: Row) -> Row:
    return finding


@action("POST", "/findings/{finding}/acknowledge", "findings")
def acknowledge_finding(act: Act, finding: Row) -> Row:
    return _move(act, finding, "acknowledged", owner=act.who.subject)


@action("POST", "/findings/{finding}/accept", "findings")
def accept_finding(act: Act, finding: Row, body: Acceptance) -> Row:
    """It opens again after `until`."""
    return _move(act, finding, "risk_accepted", owner=body.owner, reason=body.reason, accepted_until=body.until)


@action("POST", "/findings/{finding}/resolve", "findings")
def resolve_finding(act: Act, finding: Row, body: Because) -> Row:
    """If it is seen again, another opens."""
    return _move(act, finding, "resolved", reason=body.reason)


def _move(act: Act, finding: Row, state: str, **more: Any) -> Row:
    if finding["state"] == "resolved":
        raise ConflictError("That finding has been resolved")
    act.record(f"finding.{state}", finding["id"], rule=finding["rule"], **more)
    return act.set(findings, finding, **{"accepted_until": None} | more, state=state, updated_at=times.now())
