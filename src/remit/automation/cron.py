"""When a schedule runs: a cron expression in a time zone, or one moment."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from remit.core import limits
from remit.core.errors import UsageError
from remit.core.text import shorten

_YEARS = range(1970, 2200)
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FORM = 'Write it like "0 9 * * MON-FRI". A sixth field, for seconds, goes first, and a seventh, for the year, last.'


def zone_of(name: str) -> ZoneInfo:
    if (known := _zones().get(name.strip().lower())) is None:
        raise UsageError(f"{shorten(name, 80)!r} is not a time zone", "Use an IANA name, such as Europe/Paris or UTC.")
    return ZoneInfo(known)


def moment_of(text: str, zone: ZoneInfo) -> datetime:
    """A time with no offset is in `zone`."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise UsageError(f"{shorten(text, 80)!r} is not a time before 2200", "Write it like 2030-01-31T09:00:00Z.")
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)


class Cron:
    """A job at fixed times of day runs once on the days when clocks change. One that repeats follows real time."""

    def __init__(self, text: str, zone: ZoneInfo) -> None:
        fields = _SHORTHANDS.get(text.strip().lower(), text).replace("?", "*").split()
        if len(text) > limits.CRON_CHARS or not text.isascii() or not 5 <= len(fields) <= 7:
            raise UsageError(f"{shorten(text, 80)!r} is not a cron expression of five to seven fields", _FORM)
        fields = ["0"] * (len(fields) == 5) + fields
        self._text, self._zone, self._years = " ".join(fields[:6]), zone, _years((*fields, "*")[6])
        self._is_fixed = not any(each.startswith("*") for each in fields[1:3])
        try:
            CronSim(self._text, datetime.now(UTC))
        except (CronSimError, ValueError) as error:
            raise UsageError(f"{shorten(text, 80)!r} is not a cron expression: {str(error).lower()}", _FORM) from None

    def after(self, moment: datetime) -> datetime | None:
        for year in (each for each in self._years if each >= moment.astimezone(self._zone).year):
            start = datetime(year, 1, 1, tzinfo=self._zone).astimezone(UTC) - timedelta(seconds=1)
            found = next((each for each in self._ticks(max(start, moment)) if each > max(start, moment)), None)
            if found is None or found.astimezone(self._zone).year in self._years:
                return found
        return None

    def _ticks(self, start: datetime) -> Iterator[datetime]:
        local = start.astimezone(self._zone)
        if not self._is_fixed:
            return (each.astimezone(UTC) for each in CronSim(self._text, local))
        return map(self._real, CronSim(self._text, local.replace(tzinfo=None)))

    def _real(self, wall: datetime) -> datetime:
        """A time that comes twice means its first coming, and one that is skipped means the end of the gap."""
        while (real := wall.replace(tzinfo=self._zone, fold=0).astimezone(UTC)).astimezone(self._zone).replace(
            tzinfo=None
        ) != wall:
            wall = wall.replace(second=0) + timedelta(minutes=1)
        return real


def _years(field: str) -> list[int]:
    years = set[int]()
    for part in field.split(","):
        found = re.fullmatch(r"(?:\*|(\d{4})(?:-(\d{4}))?)(?:/([1-9]\d{0,2}))?", part)
        first = int(found[1] or _YEARS[0]) if found else 0
        last = int(found[2] or (first if found[1] and not found[3] else _YEARS[-1])) if found else 0
        if not (found and first in _YEARS and last in _YEARS and first <= last):
            raise UsageError(
                f"{shorten(field, 80)!r} is not a year from 1970 to 2199, or a list or range of them", _FORM
            )
        years.update(range(first, last + 1, int(found[3] or 1)))
    return sorted(years)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
