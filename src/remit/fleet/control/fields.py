"""What people may write in a request, and paging."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from remit.core import limits, times
from remit.fleet.control.plane import Act, Row
from remit.fleet.control.tables import devices


def _zoned(moment: datetime) -> datetime:
    if not 1970 < moment.year < 9999:
        raise ValueError("it is not from 1971 to 9998")
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _within_a_year(moment: datetime) -> datetime:
    if not times.now() < moment <= times.now() + timedelta(days=366):
        raise ValueError("it is not in the coming year")
    return moment


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.NAME_CHARS, pattern=r"^\P{C}*$")
]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]
Text = Annotated[str, StringConstraints(max_length=limits.DOCUMENT_BYTES, pattern=r"^[^\x00]*$")]
Time = Annotated[datetime, AfterValidator(_zoned)]
Expiry = Annotated[Time, AfterValidator(_within_a_year)]


class Given(BaseModel):
    """A field that is not known is refused, so nobody can think that they have named a tenant or a target."""

    model_config = ConfigDict(extra="forbid")


class Because(Given):
    reason: Reason


class Paging(Given):
    """The newest come first. `after` is the `next` of the page before. Any other field is matched exactly."""

    limit: Annotated[int, Field(ge=1, le=limits.FLEET_PAGE)] = 50
    after: Name | None = None


def page(act: Act, table: sa.Table, query: Paging, *conditions: Any, without: tuple[str, ...] = ()) -> Row:
    equal = {name: value for name, value in query if value is not None and name in table.c}
    select = act.select(table, *conditions, *[table.c.id < query.after] if query.after else (), **equal)
    select = select.with_only_columns(*(each for each in table.c if each.name not in without))
    rows = act.rows(select.order_by(table.c.id.desc()).limit(query.limit + 1))
    return {"items": rows[: query.limit], "next": rows[query.limit - 1]["id"] if rows[query.limit :] else None}


def with_device_names(act: Act, found: Row) -> Row:
    wanted = act.select(devices, devices.c.id.in_({each["device"] for each in found["items"]}))
    names = {each["id"]: each["name"] for each in act.rows(wanted.with_only_columns(devices.c.id, devices.c.name))}
    return found | {"items": [each | {"device_name": names.get(each["device"])} for each in found["items"]]}


def named(table: sa.Table, part: str | None) -> list[Any]:
    return [table.c.name.icontains(part, autoescape=True)] if part else []
