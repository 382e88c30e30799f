"""The control plane's tables. Every row has its tenant, and ids sort by time. Change them only with a migration."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


class _Moment(sa.TypeDecorator[datetime]):
    """Kept in UTC with no zone, as SQLite would keep it anyway."""

    impl, cache_ok = sa.DateTime, True

    def process_bind_param(self, value: datetime | None, dialect: object) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: object) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def new_id() -> str:
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def _table(name: str, /, *indexes: str, is_numbered: bool = False, **columns: Any) -> sa.Table:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite") if is_numbered else sa.Text()
    return sa.Table(
        f"fleet_{name}",
        metadata,
        sa.Column("id", key, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("created_at", _Moment, nullable=False),
        *(sa.Column(column, kind) for column, kind in columns.items()),
        *(sa.Index(f"fleet_{name}_{each.replace(' ', '_')}", *each.split()) for each in ("tenant id", *indexes)),
    )


_TEXT, _COUNT, _FLAG, _JSON = sa.Text, sa.BigInteger, sa.Boolean, sa.JSON(none_as_null=True)

# fmt: off
environments = _table("environments", name=_TEXT, mode=_TEXT)
codes = _table("codes", "digest", environment=_TEXT, digest=_TEXT, owner=_TEXT, expires_at=_Moment, device=_TEXT)
devices = _table(
    "devices", "environment state", "key",
    environment=_TEXT, name=_TEXT, system=_TEXT, version=_TEXT, owner=_TEXT, state=_TEXT,
    key=_TEXT, fleet_key=_TEXT, must_rotate=_FLAG, sent=_COUNT, seen_at=_Moment, is_silent=_FLAG,
    # What it last said, as a digest, so that a heartbeat that says the same costs one write.
    report=_TEXT, hosts=_JSON, problem=_TEXT, offers=_COUNT,
    # The bundle that it should have, whose digest is worked out when it is first asked for, and the last that it had.
    serial=_COUNT, bundle=_TEXT, confirmed_serial=_COUNT,
    chain=_TEXT, receipts=_COUNT, head=_TEXT, unproven=_COUNT,
    task=_TEXT, task_expires_at=_Moment, upload=_TEXT, scanned_at=_Moment,
)
schedules = _table("schedules", "device", device=_TEXT, every_seconds=_COUNT, folders=_JSON, digest=_TEXT, state=_TEXT)
assets = _table(
    "assets", "device local_id", "tenant state id", "tenant kind id", "environment id",
    environment=_TEXT, device=_TEXT, local_id=_TEXT, kind=_TEXT, name=_TEXT, path=_TEXT, state=_TEXT,
    guarded=_FLAG, is_present=_FLAG, is_quarantined=_FLAG, details=_JSON, facts=_JSON, content=_TEXT, seen_at=_Moment,
    owner=_TEXT, category=_TEXT, suggestion=_JSON, reason=_TEXT, dismissed_until=_Moment,
)
bindings = _table(
    "bindings", "asset",
    environment=_TEXT, asset=_TEXT, backend=_TEXT, state=_TEXT, device=_TEXT, agent=_TEXT,
    # For OpenShell: the sandbox as it was first seen, what its policy was then and should be now, and the last read.
    gateway=_TEXT, sandbox=_TEXT, sandbox_id=_TEXT, original=_TEXT, expected=_JSON, rules=_JSON, read_at=_Moment,
    problem=_TEXT,
)
findings = _table(
    "findings", "tenant key", "tenant state id", "device", "asset",
    key=_TEXT, rule=_TEXT, severity=_TEXT, state=_TEXT, title=_TEXT, detail=_TEXT, device=_TEXT, asset=_TEXT,
    updated_at=_Moment, owner=_TEXT, reason=_TEXT, accepted_until=_Moment,
)
policies = _table(
    "policies", "environment",
    environment=_TEXT, name=_TEXT, backend=_TEXT, state=_TEXT, content=_JSON, problems=_JSON, authors=_JSON,
    # The last change that reached all its targets' turn, and the last that was deployed at all.
    live=_TEXT, latest=_TEXT,
)
changes = _table(
    "changes", "policy id", "state", "tenant request",
    policy=_TEXT, name=_TEXT, kind=_TEXT, state=_TEXT, content=_JSON, base=_TEXT, follows=_TEXT, digest=_TEXT,
    reason=_TEXT, stages=_JSON, stage=_COUNT, is_high_risk=_FLAG, is_break_glass=_FLAG, request=_TEXT,
    proposer=_TEXT, authors=_JSON, approver=_TEXT, deployed_at=_Moment, review_due_at=_Moment, reviewer=_TEXT,
)
targets = _table(
    "targets", "change state", "device is_current", "binding is_current",
    change=_TEXT, policy=_TEXT, device=_TEXT, binding=_TEXT, name=_TEXT, agents=_JSON, withdraws=_FLAG, stage=_COUNT,
    state=_TEXT, is_current=_FLAG, detail=_TEXT, confirmed_at=_Moment,
)
holds = _table(
    "holds", "device", "tenant state id",
    device=_TEXT, number=_COUNT, digest=_TEXT, agent=_TEXT, tool=_TEXT, state=_TEXT, expires_at=_Moment,
    sealed=sa.LargeBinary,
)
users = _table("users", "tenant subject", subject=_TEXT, roles=_JSON)
audit = _table(
    "audit", "tenant actor id", "tenant action id", "tenant subject id", "tenant created_at", is_numbered=True,
    actor=_TEXT, actor_name=_TEXT, action=_TEXT, kind=_TEXT, subject=_TEXT, details=_JSON,
)
# An event is removed once it has been seen to.
outbox = _table("outbox", "due_at", is_numbered=True, event=_JSON, tries=_COUNT, due_at=_Moment)
# fmt: on
