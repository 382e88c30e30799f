"""The tables that the workers of one instance share. Times are seconds since 1970.

Whatever a person or a model wrote is in a sealed column. The others hold only what queries need.
"""

from typing import Any

import sqlalchemy as sa

FORMAT = "remit-jobs/1"

metadata = sa.MetaData()


def _table(name: str, *indexes: tuple[str, ...], **columns: Any) -> sa.Table:
    return sa.Table(
        f"remit_{name}",
        metadata,
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(column, kind) for column, kind in columns.items()),
        *(sa.Index(f"remit_{name}_{'_'.join(each)}", *each) for each in indexes),
    )


_TEXT, _TIME, _COUNT, _FLAG, _SEALED = sa.Text, sa.Double, sa.BigInteger, sa.Boolean, sa.LargeBinary

facts = _table("facts", value=_TEXT)
workers = _table("workers", machine=_TEXT, seen=_TIME)
jobs = _table(
    "jobs",
    ("state", "created"), ("agent", "created"), ("schedule", "created"), ("schedule", "state"), ("created",),
    agent=_TEXT, trigger=_TEXT, state=_TEXT, schedule=_TEXT, request=_TEXT,
    created=_TIME, started=_TIME, ended=_TIME, due=_TIME,
    leg=_COUNT, attempts=_COUNT, crashes=_COUNT, token=_TEXT, worker=_TEXT, machine=_TEXT, acted=_FLAG, stop=_FLAG,
    work=_SEALED, journal=_SEALED, result=_SEALED,
)  # fmt: skip
holds = _table(
    "holds",
    ("state", "created"), ("machine", "is_open"), ("job",),
    job=_TEXT, agent=_TEXT, machine=_TEXT, number=_COUNT, state=_TEXT, is_open=_FLAG, created=_TIME, expires=_TIME,
    view=_SEALED, answer=_SEALED,
)  # fmt: skip
schedules = _table(
    "schedules",
    ("due",), ("origin",),
    agent=_TEXT, origin=_TEXT, status=_TEXT, due=_TIME, next_run=_TIME, last_run=_TIME,
    runs=_COUNT, failures=_COUNT, created=_TIME, updated=_TIME, terms=_SEALED,
)  # fmt: skip
messages = _table(
    "messages",
    ("recipient", "state"), ("expires",),
    recipient=_TEXT, state=_TEXT, created=_TIME, expires=_TIME, body=_SEALED,
)  # fmt: skip
documents = _table("documents", ("shelf", "saved"), ("expires",), shelf=_TEXT, saved=_TIME, expires=_TIME, body=_SEALED)
