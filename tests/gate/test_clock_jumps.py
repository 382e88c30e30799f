"""A clock that jumps, forward or back, must widen nothing and destroy nothing."""

import time
from datetime import timedelta

import pytest

from remit.authority.terms import profile_text
from remit.core import times
from remit.gate import retention
from remit.gate.changes import Allow, Approve, Retain, Suspend
from remit.gate.sessions import note_lost_result
from remit.ledger.receipts import Receipt

HARM = "rm -r ../other"
HOUR, DAY, YEAR = timedelta(hours=1), timedelta(days=1), timedelta(days=365)


@pytest.fixture
def jump(clock, monkeypatch):
    """The vault reads the clock in its own way, so both are moved."""
    clock()
    monkeypatch.setattr(time, "time", lambda: times.now().timestamp())
    return lambda by: clock(seconds=by.total_seconds())


def use_daily(bench, jump, days):
    for _ in range(days):
        jump(DAY)
        bench.gate.ledger.append([Receipt(kind="notice")] * 3)
        retention.apply_retention(bench.gate)


def age_of_oldest(bench):
    return times.now() - bench.gate.ledger.get(bench.gate.ledger.span().pruned + 1).time


@pytest.mark.parametrize("keep", [DAY, 30 * DAY])
@pytest.mark.parametrize("by", [40 * DAY, 10 * YEAR, -10 * YEAR])
def test_retention_takes_nothing_from_a_young_ledger(bench, jump, keep, by):
    bench.change(Retain(keep))
    jump(by)
    for _ in range(2):
        retention.apply_retention(bench.gate)
        bench.bash("ls")
    jump(-by)
    retention.apply_retention(bench.gate)
    assert bench.gate.ledger.verify().pruned == 0


def test_a_jump_costs_three_days_of_receipts_at_most_and_retention_then_goes_on(bench, jump):
    bench.change(Retain(10 * DAY))
    use_daily(bench, jump, 14)
    assert age_of_oldest(bench) in (10 * DAY, 11 * DAY)
    jump(10 * YEAR)
    wrongly_dated = bench.bash(HARM, approvals="inbox").receipt
    retention.apply_retention(bench.gate)
    jump(-10 * YEAR)
    assert age_of_oldest(bench) >= 7 * DAY
    use_daily(bench, jump, 14)
    assert bench.gate.ledger.verify().pruned > wrongly_dated.id
    assert age_of_oldest(bench) in (10 * DAY, 11 * DAY)


@pytest.mark.parametrize("back", [3 * HOUR, 10 * YEAR])
def test_what_has_expired_is_not_revived_by_a_date_before_its_issue(bench, jump, back):
    bench.bind("", "task", expires="1h")
    bench.change(Allow(bench.bash(HARM).receipt, "always", times.now() + HOUR))
    bench.change(Suspend(HOUR))
    jump(2 * HOUR)
    jump(-back)
    assert bench.bash("ls", session="task").decision.rule == "intent.expired"
    assert bench.verdict(HARM) == "hold"


def test_a_grant_from_a_clock_that_was_ahead_does_not_last_for_years(bench, jump):
    jump(10 * YEAR)
    bench.issue(profile_text("coding"), expires_at=times.now() + HOUR)
    jump(timedelta(seconds=-30))
    assert bench.verdict("ls") == "allow", "a small correction ends nothing"
    jump(-10 * YEAR)
    assert bench.bash("ls").decision.rule == "gate.grant"


def test_a_grant_with_no_end_outlasts_any_jump(bench, jump):
    for by in (10 * YEAR, -20 * YEAR):
        jump(by)
        assert [bench.verdict("ls"), bench.verdict(HARM)] == ["allow", "hold"]


def test_resuming_while_the_clock_is_behind_ends_the_pause(bench, jump):
    bench.change(Suspend(HOUR))
    jump(-HOUR)
    bench.change(Suspend(None))
    jump(HOUR)
    assert bench.verdict(HARM) == "hold"


@pytest.mark.parametrize("by", [HOUR, -HOUR, 10 * YEAR, -10 * YEAR])
def test_an_approval_lapses_and_a_reserved_call_does_not_run_again(bench, jump, by):
    for command in (HARM, HARM + "2"):
        held = bench.bash(command, approvals="inbox").receipt
        bench.change(Approve(held.id, held.digest))
    assert bench.verdict(HARM, approvals="inbox") == "allow"
    jump(by)
    assert bench.verdict(HARM + "2", approvals="inbox") == "hold"
    for then in (0 * by, -by):
        jump(then)
        assert bench.verdict(HARM, approvals="inbox") != "allow"


def test_a_session_that_a_jump_expires_keeps_its_project_and_stays_wary(bench, jump):
    (other := bench.home / "other/.git").mkdir(parents=True)
    bench.read_outsider()
    jump(10 * YEAR)
    assert bench.verdict("rm a", cwd=other.parent) == "hold"
    jump(-10 * YEAR)
    assert bench.gate.outsider_of(bench.caller())
    assert bench.gate.outsider_of(bench.caller("new")) is None


def test_a_lost_result_counts_for_a_session_from_a_clock_that_was_ahead(bench, jump):
    jump(YEAR)
    bench.bash("ls")
    jump(-YEAR)
    note_lost_result(bench.state)
    assert bench.gate.outsider_of(bench.caller())
