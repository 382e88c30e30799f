"""Moments and durations, as stored and as typed."""

import re
from datetime import UTC, datetime, timedelta

from remit.core.errors import UsageError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(?:[0-9]{1,9}[smhdw]){1,5}")
_LONGEST = timedelta(days=3650)


def now() -> datetime:
    return datetime.now(UTC)


def parse_duration(text: str) -> timedelta:
    """Parse `90s`, `15m`, `1h30m`, `7d` or `2w`."""
    compact = text.lower().replace(" ", "")
    if _DURATION.fullmatch(compact):
        seconds = sum(int(count) * _UNITS[unit] for count, unit in re.findall(r"(\d+)(\w)", compact))
        if 0 < seconds <= _LONGEST.total_seconds():
            return timedelta(seconds=seconds)
    raise UsageError(f"{text!r} is not a duration between a second and ten years", "Write it like 15m, 8h or 7d.")


def parse_seconds(text: str) -> float:
    """For a timeout, where a bare number can only mean seconds."""
    return parse_duration(text + "s" * text.isdecimal()).total_seconds()


def spell(duration: timedelta) -> str:
    """Write a duration in its largest whole unit, such as `90 minutes`."""
    seconds = int(duration.total_seconds())
    units = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
    name, count = next((name, seconds // size) for name, size in units if seconds % size == 0)
    return f"{count:,} {name}{'s' * (count != 1)}"


def after(duration: str | None) -> datetime | None:
    return None if duration is None else now() + parse_duration(duration)


def local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
