from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.automation.cron import Cron, moment_of, zone_of
from remit.core.errors import UsageError


def ticks(text, zone, start, count):
    cron, moment, found = Cron(text, zone_of(zone)), datetime.fromisoformat(start), []
    while len(found) < count and (moment := cron.after(moment)):
        found.append(f"{moment.astimezone(zone_of(zone)):%Y-%m-%d %H:%M:%S %Z}")
    return found


@pytest.mark.parametrize(("text", "expected"), [
    ("0 9 * * MON-FRI", ["2030-01-04 09:00:00", "2030-01-07 09:00:00"]),
    ("  0  9 * * mon-fri\r\n", ["2030-01-04 09:00:00", "2030-01-07 09:00:00"]),
    ("15 0 9 ? * 1", ["2030-01-07 09:00:15", "2030-01-14 09:00:15"]),
    ("0 0 * * 0", ["2030-01-06 00:00:00", "2030-01-13 00:00:00"]),
    ("0 0 0 1 1 * 2032,2190", ["2032-01-01 00:00:00", "2190-01-01 00:00:00"]),
    ("0 0 0 29 2 * 2030-2035", ["2032-02-29 00:00:00"]),
    ("0 0 0 1 1 * 2020", []),
    ("@Daily", ["2030-01-05 00:00:00", "2030-01-06 00:00:00"]),
])  # fmt: skip
def test_five_six_and_seven_fields(text, expected):
    assert ticks(text, "utc", "2030-01-04T00:00:00Z", 2) == [f"{each} UTC" for each in expected]


@pytest.mark.parametrize(("text", "start", "expected"), [
    ("30 2 * * *", "2030-03-10T00:00-05:00", ["03-10 03:00:00 EDT", "03-11 02:30:00 EDT"]),
    ("0 0,30 2 * * *", "2030-03-10T00:00-05:00", ["03-10 03:00:00 EDT", "03-11 02:00:00 EDT"]),
    ("0 30 1 * * *", "2030-11-03T00:00-04:00", ["11-03 01:30:00 EDT", "11-04 01:30:00 EST"]),
    ("0 30 1 * * *", "2030-11-03T01:10-05:00", ["11-04 01:30:00 EST", "11-05 01:30:00 EST"]),
    ("30 * * * *", "2030-11-03T01:00-04:00", ["11-03 01:30:00 EDT", "11-03 01:30:00 EST"]),
])  # fmt: skip
def test_clock_changes(text, start, expected):
    assert ticks(text, "America/New_York", start, 2) == [f"2030-{each}" for each in expected]


@given(
    st.sampled_from(["Europe/London", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]),
    st.integers(0, 23),
    st.integers(0, 59),
    st.sampled_from([87, 94, 247, 276, 297]),
)
def test_a_daily_job_runs_once_a_day_whatever_the_clocks_do(zone, hour, minute, day):
    start = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=day)
    days = [datetime.fromisoformat(each[:10]) for each in ticks(f"{minute} {hour} * * *", zone, start.isoformat(), 7)]
    assert days == [days[0] + timedelta(days=each) for each in range(7)]


@given(
    st.lists(
        st.text("0123456789*/,-L#?W", min_size=1, max_size=4) | st.sampled_from(["*", "1", "*/5", "MON", "2031"]),
        min_size=4,
        max_size=8,
    )
)
def test_any_text_is_refused_or_ticks_forwards(fields):
    start = datetime(2030, 6, 1, tzinfo=UTC)
    try:
        cron = Cron(" ".join(fields), zone_of("Europe/Paris"))
    except UsageError:
        return
    assert (cron.after(start) or datetime.max.replace(tzinfo=UTC)) > start


@pytest.mark.parametrize(
    "text", ["", "* * * *", "60 * * * *", "0 0 30 2 *", "* * * * * * 99", "*/0 * * * *", "\u0661 * * * *", "* " * 500]
)
def test_a_bad_expression_says_how_to_write_one(text):
    with pytest.raises(UsageError, match="Write it like"):
        Cron(text, zone_of("UTC"))


def test_zones_and_moments():
    assert moment_of("2030-07-01t09:00", zone_of("europe/paris")) == datetime(2030, 7, 1, 7, tzinfo=UTC)
    for wrong in (lambda: zone_of("../../etc/passwd"), lambda: moment_of("9999-12-31T23:59-12:00", zone_of("UTC"))):
        with pytest.raises(UsageError):
            wrong()
