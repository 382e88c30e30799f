"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None

_KINDS = {
    "text": sa.Text,
    "count": sa.BigInteger,
    "flag": sa.Boolean,
    "json": sa.JSON,
    "time": sa.DateTime,
    "bytes": sa.LargeBinary,
}


def upgrade() -> None:
    _create("environments", [], text="name mode")
    _create("codes", ["digest"], text="environment digest owner device", time="expires_at")
    _create(
        "devices",
        ["environment state", "key"],
        text="environment name system version owner state key fleet_key report problem bundle chain head task upload",
        flag="must_rotate is_silent",
        count="sent offers serial confirmed_serial receipts unproven",
        time="seen_at task_expires_at scanned_at",
        json="hosts",
    )
    _create("schedules", ["device"], text="device digest state", count="every_seconds", json="folders")
    _create(
        "assets",
        ["device local_id", "environment id", "tenant kind id", "tenant state id"],
        text="environment device local_id kind name path state content owner category reason",
        flag="guarded is_present is_quarantined",
        json="details facts suggestion",
        time="seen_at dismissed_until",
    )
    _create(
        "bindings",
        ["asset"],
        text="environment asset backend state device agent gateway sandbox sandbox_id original problem",
        json="expected rules",
        time="read_at",
    )
    _create(
        "findings",
        ["asset", "device", "tenant key", "tenant state id"],
        text="key rule severity state title detail device asset owner reason",
        time="updated_at accepted_until",
    )
    _create(
        "policies", ["environment"], text="environment name backend state live latest", json="content problems authors"
    )
    _create(
        "changes",
        ["policy id", "state", "tenant request"],
        text="policy name kind state base follows digest reason request proposer approver reviewer",
        json="content stages authors",
        count="stage",
        flag="is_high_risk is_break_glass",
        time="deployed_at review_due_at",
    )
    _create(
        "targets",
        ["binding is_current", "change state", "device is_current"],
        text="change policy device binding name state detail",
        json="agents",
        flag="withdraws is_current",
        count="stage",
        time="confirmed_at",
    )
    _create(
        "holds",
        ["device", "tenant state id"],
        count="number",
        text="device digest agent tool state",
        time="expires_at",
        bytes="sealed",
    )
    _create("users", ["tenant subject"], text="subject", json="roles")
    _create(
        "audit",
        ["tenant action id", "tenant actor id", "tenant created_at", "tenant subject id"],
        text="actor actor_name action kind subject",
        json="details",
    )
    _create("outbox", ["due_at"], json="event", count="tries", time="due_at")


def _create(name: str, indexes: list[str], **columns: str) -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite") if name in ("audit", "outbox") else sa.Text()
    op.create_table(
        f"fleet_{name}",
        sa.Column("id", key, primary_key=True),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        *(sa.Column(each, _KINDS[kind]) for kind, names in columns.items() for each in names.split()),
    )
    for each in ("tenant id", *indexes):
        op.create_index(f"fleet_{name}_{each.replace(' ', '_')}", f"fleet_{name}", each.split())
