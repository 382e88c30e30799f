"""What follows from time passing, for one tenant."""

from datetime import timedelta

from remit.core import times
from remit.fleet.control import alerts
from remit.fleet.control.plane import Act
from remit.fleet.control.tables import assets, changes, codes, devices, findings, holds

# So that a tenant's lock is never held for long.
_AT_ONCE = 200


def sweep(act: Act, *, hears_silence: bool) -> None:
    now = times.now()
    quiet = devices.c.seen_at < now - timedelta(seconds=act.plane.settings.silent_seconds)
    for device in act.rows(act.select(devices, quiet, state="active", is_silent=False).limit(_AT_ONCE * hears_silence)):
        act.set(devices, device, is_silent=True)
        detail = f"Its last heartbeat was at {device['seen_at']:%Y-%m-%d %H:%M:%S} UTC."
        alerts.flag(
            act,
            "device-silent",
            device["id"],
            "medium",
            f"{device['name']} has gone silent",
            detail,
            device=device["id"],
        )
    for finding in act.rows(
        act.select(findings, findings.c.accepted_until <= now, state="risk_accepted").limit(_AT_ONCE)
    ):
        act.set(findings, finding, state="open", accepted_until=None, updated_at=now)
        act.record("finding.reopened", finding["id"], rule=finding["rule"])
    for asset in act.rows(act.select(assets, assets.c.dismissed_until <= now, state="dismissed").limit(_AT_ONCE)):
        act.set(assets, asset, state="candidate", dismissed_until=None)
        act.record("asset.reopened", asset["id"], name=asset["name"])
    for change in act.every(changes, changes.c.review_due_at <= now, reviewer=None):
        alerts.flag(
            act,
            "review-overdue",
            change["id"],
            "high",
            f"A break-glass change of {change['name']} has not been reviewed",
        )
    act.delete(holds, holds.c.expires_at < now - timedelta(minutes=1))
    act.delete(codes, codes.c.expires_at < now - timedelta(days=30), device=None)
