import pytest

from remit.core.errors import UsageError
from remit.core.times import parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("15M", 900), ("1h 30m", 5400), ("2w", 1_209_600)])
def test_durations(text, seconds):
    assert parse_duration(text).total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "15", "0m", "-1h", "1.5h", "soon", "999999999w"])
def test_what_is_not_a_duration_says_how_to_write_one(text):
    with pytest.raises(UsageError, match="15m"):
        parse_duration(text)
