"""Counts calls by hour or by day, and lays the counts out as bars."""

import math
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

from remit.core.decisions import Verdict
from remit.gate.index import Index

_HEIGHT = 100

_MOST_DAYS = 92
# One denial among ten thousand calls must still show.
_THINNEST = 2.5


class Segment(NamedTuple):
    verdict: str
    top: float
    height: float


class Bar(NamedTuple):
    label: str
    counts: Counter[str]
    segments: list[Segment]


class Chart(NamedTuple):
    bars: list[Bar]
    totals: Counter[str]
    ceiling: int


def activity(index: Index, since: datetime, until: datetime, agent: str | None = None) -> Chart:
    """Hours and days are this machine's own."""
    is_hourly = until - since <= timedelta(days=1, hours=1)
    step, form = (timedelta(hours=1), "%H:00") if is_hourly else (timedelta(days=1), "%-d %b")

    def start_of(moment: datetime) -> datetime:
        local = moment.astimezone().replace(minute=0, second=0, microsecond=0, tzinfo=None)
        return local if is_hourly else local.replace(hour=0)

    last = start_of(until - timedelta(microseconds=1))
    first = max(start_of(since), last - (_MOST_DAYS - 1) * step)
    counts = {first + at * step: Counter[str]() for at in range((last - first) // step + 1)}
    for quarter, verdict, calls in index.activity(first.astimezone(), until, agent):
        counts.get(start_of(datetime.fromtimestamp(quarter)), Counter())[verdict] += calls
    ceiling = _round_up(max((each.total() for each in counts.values()), default=0))
    bars = [Bar(f"{start:{form}}", each, _segments(each, ceiling)) for start, each in counts.items()]
    return Chart(bars, sum(counts.values(), Counter[str]()), ceiling)


def _round_up(most: int) -> int:
    scale = 10 ** int(math.log10(max(most, 4)))
    return next(int(each * scale) for each in (1, 2, 4, 6, 8, 10) if each * scale >= max(most, 4))


def _segments(counts: Counter[str], ceiling: int) -> list[Segment]:
    heights = {str(each): max(_HEIGHT * counts[each] / ceiling, _THINNEST) for each in Verdict if counts[each]}
    shrink, top, found = min(1, _HEIGHT / (sum(heights.values()) or 1)), float(_HEIGHT), []
    for verdict, height in heights.items():
        top -= height * shrink
        found.append(Segment(verdict, round(top, 2), round(height * shrink, 2)))
    return found
