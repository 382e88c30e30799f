"""Opens and closes findings. A `key` names one state of affairs, which has one finding at a time."""

from typing import Any

from remit.core import times
from remit.discovery.assets import Severity
from remit.fleet.control.plane import Act
from remit.fleet.control.tables import findings

UNRESOLVED = findings.c.state != "resolved"


def flag(
    act: Act, rule: str, about: str, severity: Severity, title: str, detail: str = "", **links: str | None
) -> None:
    key = f"{rule} {about}"
    if not act.first(findings, UNRESOLVED, key=key):
        values = {"key": key, "rule": rule, "severity": severity, "title": title, "detail": detail}
        made = act.add(findings, state="open", updated_at=times.now(), **values, **links)
        act.record("finding.opened", made["id"], rule=rule, severity=severity, title=title)


def clear(act: Act, rule: str, about: str) -> None:
    clear_all(act, findings.c.key == f"{rule} {about}")


def clear_all(act: Act, *conditions: Any) -> None:
    for each in act.every(findings, UNRESOLVED, *conditions):
        act.set(findings, each, state="resolved", updated_at=times.now(), reason="It is no longer so")
        act.record("finding.resolved", each["id"], rule=each["rule"])
