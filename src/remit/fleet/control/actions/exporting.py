"""The export of the audit trail and the findings, for a SIEM."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
import sqlalchemy as sa
from pydantic import Field
from starlette.responses import Response

from remit.core import limits
from remit.fleet.control import ocsf
from remit.fleet.control.fields import Given, Time
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import audit, findings

NDJSON = "application/x-ndjson"
TRUNCATED, NEXT = "X-Remit-Export-Truncated", "X-Remit-Export-Next"

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class ExportQuery(Given):
    """`after` is the `X-Remit-Export-Next` of the page before."""

    kind: Annotated[Literal["api_activity", "detection_finding"], Field(alias="class")] = "api_activity"
    since: Time | None = None
    limit: Annotated[int, Field(ge=1, le=limits.FLEET_EXPORT)] = 500
    after: Annotated[str, Field(pattern=r"^[0-9]{1,17}(\.[0-9a-f]{1,32})?$")] | None = None


# With the tenant to itself, no earlier row can be committed later and so fall behind the cursor.
@action("GET", "/export/ocsf", "audit", writes=True)
def export_ocsf(act: Act, query: ExportQuery) -> Response:
    """OCSF 1.1.0, an event to a line, oldest first. `X-Remit-Export-Truncated` says whether there is more."""
    is_audit = query.kind == "api_activity"
    number, _, name = (query.after or "0").partition(".")
    found = act.rows((_audit if is_audit else _findings)(act, query.since, int(number), name).limit(query.limit + 1))
    rows, is_truncated = found[: query.limit], len(found) > query.limit
    act.record("audit.exported", query.kind, events=len(rows), since=query.since, truncated=is_truncated)
    headers = {TRUNCATED: str(is_truncated).lower(), NEXT: _cursor(rows[-1]) if rows else query.after or "0"}
    events = map(ocsf.api_activity if is_audit else ocsf.detection_finding, rows)
    return Response(msgspec.json.Encoder().encode_lines(events), headers=headers, media_type=NDJSON)


def _audit(act: Act, since: datetime | None, number: int, _: str) -> sa.Select[Any]:
    return act.select(audit, audit.c.id > number, audit.c.created_at >= (since or _EPOCH)).order_by(audit.c.id)


def _findings(act: Act, since: datetime | None, number: int, name: str) -> sa.Select[Any]:
    """By when each last changed, so that a cursor that is kept also brings updates."""
    changed, last = findings.c.updated_at, _EPOCH + number * _TICK
    later = (changed > last) | ((changed == last) & (findings.c.id > name))
    return act.select(findings, later, changed >= (since or _EPOCH)).order_by(changed, findings.c.id)


def _cursor(row: Row) -> str:
    return f"{(row['updated_at'] - _EPOCH) // _TICK}.{row['id']}" if "updated_at" in row else str(row["id"])
