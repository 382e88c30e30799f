"""What a person's answer records, how long it stands, and what it lets run."""

from datetime import timedelta

import pytest

from remit.authority.terms import profile_text
from remit.core import limits, times
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.gate.changes import Approve, Refuse, Settle, Suspend
from remit.gate.holds import State
from remit.gate.requests import CHECK_SESSION
from remit.gate.reserving import Reserved, reserve
from tests.support.bundles import forbidding, give, policy

HARM = "rm -r ../other"
PAY = '[pay]\neffects = ["money.spend"]\nspends = { amount = "sum" }'


def propose(bench, command=HARM, **more):
    return bench.bash(command, approvals="inbox", **more)


def approve(bench, answer, **more):
    bench.change(Approve(answer.receipt.hold, answer.receipt.digest, **more))
    return answer.receipt.hold


def listed(bench, *states):
    with bench.gate.vault.reading():
        return [hold.id for hold in bench.gate.holds.in_states(states)]


@pytest.mark.parametrize("event", ["approved", "denied", "completed", "cancelled"])
def test_each_answer_has_a_receipt_that_names_its_call_and_channel(bench, event):
    intent, answer = bench.bind(""), propose(bench)
    held, _ = answer.receipt, approve(bench, answer)
    if event == "denied":
        bench.change(Refuse(held.id))
    elif event != "approved":
        propose(bench)
        bench.change(Settle(held.id, happened=event == "completed"))
    last = next(bench.gate.ledger.newest_first())
    assert (last.kind, last.event, last.channel, last.hold, last.task) == (
        "approval",
        event,
        "test",
        held.id,
        intent.id,
    )
    for name in ("agent", "session", "project", "tool", "digest"):
        assert getattr(last, name) == getattr(held, name) is not None
    assert listed(bench, State(event)) == [held.id]


def test_the_person_is_shown_the_very_call(bench):
    number = propose(bench).receipt.hold
    with bench.gate.vault.reading():
        request = bench.gate.holds.request(bench.gate.holds.require(number))
    assert (request.arguments, request.cwd) == ({"command": HARM}, str(bench.project))
    with pytest.raises(RemitError, match="There is no hold"):
        bench.change(Refuse(number + 1))


def test_a_pending_hold_ends_when_the_call_would_do_something_else(bench):
    first = propose(bench)
    second = propose(bench, cwd=bench.home / "deeper/still")
    assert second.receipt.hold != first.receipt.hold
    with pytest.raises(RemitError, match="no longer stands"):
        approve(bench, first)


def test_a_pending_hold_ends_once_the_call_has_run_without_it(bench):
    first = propose(bench)
    bench.change(Suspend(timedelta(minutes=1)))
    assert propose(bench).verdict == "allow"
    assert bench.gate.hold_state(first.receipt.hold) == "void"


@pytest.mark.parametrize("resumes", [True, False])
def test_an_approval_that_stopped_fitting_does_not_fit_again(bench, resumes):
    number = approve(bench, propose(bench))
    answer = propose(bench, cwd=bench.home / "deeper/still", resumes=number if resumes else None)
    assert (answer.verdict, answer.receipt.verdict) == (("deny", "deny") if resumes else ("hold", "hold"))
    assert propose(bench, resumes=number).verdict == "hold"


@pytest.mark.parametrize("other", [{"session": "s2"}, {"command": HARM + "2"}])
def test_an_approval_cannot_be_resumed_by_another_call(bench, other):
    answer = propose(bench, resumes=approve(bench, propose(bench)), **other)
    assert (answer.verdict, answer.decision.rule, answer.decision.firm) == ("deny", "hold.mismatch", True)


@pytest.mark.parametrize(("wait", "seconds"), [(0, 600), (900, 960)])
def test_a_hold_lasts_ten_minutes_or_as_long_as_its_hook_waits(bench, clock, wait, seconds):
    clock()
    number = propose(bench, wait=wait).receipt.hold
    assert listed(bench, State.PENDING) == [number]
    clock(seconds=seconds - 1)
    assert listed(bench, State.PENDING) == [number]
    clock(seconds=1)
    assert (listed(bench, State.PENDING), listed(bench, State.EXPIRED)) == ([], [number])


def test_a_reservation_outlasts_the_day_for_which_a_hold_is_kept(bench, monkeypatch):
    approve(bench, propose(bench))
    propose(bench)
    later = times.now().timestamp() + 3 * 86_400
    monkeypatch.setattr("time.time", lambda: later)
    assert propose(bench).decision.rule == "hold.uncertain"


def test_a_full_inbox_denies_until_its_holds_expire(bench, clock, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_HOLDS", 2)
    answers = [propose(bench, f"{HARM}{number}") for number in range(3)]
    assert [each.verdict for each in answers] == ["hold", "hold", "deny"]
    assert (answers[2].decision.rule, answers[2].receipt.rule) == ("hold.inbox-full",) * 2
    assert listed(bench, State.PENDING) == [each.receipt.hold for each in answers[:2]]
    assert bench.verdict(HARM) == "hold", "the host's own prompt needs no room"
    clock(minutes=11)
    assert propose(bench).verdict == "hold"


def test_nobody_is_asked_about_remits_own_test(bench):
    answer = propose(bench, session=CHECK_SESSION)
    assert (answer.verdict, answer.decision.verdict, listed(bench, State.PENDING)) == ("deny", "deny", [])


@pytest.mark.parametrize("approvals", ["inbox", "host"])
def test_an_approved_payment_draws_on_the_budget_once(bench, approvals):
    bench.accept(PAY)
    bench.issue(
        'default = "allow"\nbudgets.default.day = 10\n[[rule]]\nid = "a"\nverdict = "hold"\neffects = ["money.spend"]'
    )
    answer = bench.call("pay", {"sum": 6}, approvals=approvals)
    if approvals == "inbox":
        approve(bench, answer)
        assert bench.verdict("ls") == bench.call("pay", {"sum": 6}, approvals=approvals).verdict == "allow"
    bench.report("pay", {"sum": 6})
    rules = [[each.rule for each in bench.call("pay", {"sum": more}).receipt.refusals] for more in (4, 5)]
    assert ["budget" in each for each in rules] == [False, True]


def test_a_teams_hold_is_not_approved_along_with_an_exception_that_cannot_be_made(bench):
    give(bench.state, policy(cedar=forbidding("ls", "@hold")))
    answer, before = propose(bench, "ls"), bench.gate.ledger.head()
    with pytest.raises(RemitError, match="no exception here"):
        approve(bench, answer, scope="always")
    assert (bench.gate.ledger.head(), bench.gate.hold_state(answer.receipt.hold)) == (before, "pending")


def test_an_approval_ends_with_any_change_of_the_grant(bench):
    number = approve(bench, propose(bench))
    bench.issue(profile_text("coding"))
    receipt = propose(bench, resumes=number).receipt
    assert (receipt.verdict, receipt.rule, receipt.hold) == ("deny", "hold.authority-changed", number)


def test_a_reservation_is_for_one_call_once(bench):
    proposal = bench.proposal("Bash", {"command": "ls"})
    reserved = reserve(bench.gate, proposal)
    with pytest.raises(RemitError, match="another call"):
        reserved.spend(freeze("Bash", {"command": HARM}))
    assert reserved.spend(proposal.call) is proposal
    with pytest.raises(RemitError, match="has been used"):
        reserved.spend(proposal.call)
    report = reserved.report("out", failed=True)
    assert (report.proposal, report.result, report.failed) == (proposal, "out", True)
    assert bench.gate.ledger.get(report.decision).digest == proposal.call.digest


@pytest.mark.parametrize("command", [HARM, "remit pause 1h"])
def test_a_refusal_gives_no_reservation(bench, command):
    proposal = bench.proposal("Bash", {"command": command})
    answer = reserve(bench.gate, proposal)
    assert not answer.verdict.lets_it_run
    with pytest.raises(TypeError):
        Reserved(proposal, answer, object())
