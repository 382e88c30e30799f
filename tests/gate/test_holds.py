import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from remit.authority.terms import profile_text
from remit.core.errors import RemitError
from remit.gate.changes import Approve, Refuse, Revoke, Settle
from tests.support.bench import Bench

HARM = "rm -r ../other"


def propose(bench, command=HARM, **more):
    return bench.bash(command, approvals="inbox", **more)


def approved(bench, **scope):
    held = propose(bench).receipt
    bench.change(Approve(held.id, held.digest, **scope))
    return held.id


def test_an_approval_covers_one_digest_once(bench):
    number = approved(bench)
    assert propose(bench, HARM + "2").verdict == "hold"
    assert propose(bench, session="s2").verdict == "hold"
    reservation = propose(bench).receipt
    assert (reservation.verdict, reservation.hold) == ("allow", number)
    assert propose(bench).decision.rule == "hold.uncertain"
    bench.report("Bash", {"command": HARM})
    assert bench.gate.hold_state(number) == "completed"
    assert propose(bench, resumes=number).decision.rule == "hold.spent"
    assert propose(bench).receipt.hold > number


def test_proposing_again_does_not_fill_the_inbox(bench):
    assert propose(bench).receipt.hold == propose(bench).receipt.hold


def test_another_digest_approves_nothing(bench):
    held, other = propose(bench).receipt, propose(bench, HARM + "2").receipt
    with pytest.raises(RemitError, match="not the digest"):
        bench.change(Approve(held.id, other.digest))
    assert propose(bench).verdict == "hold"


def test_changed_arguments_do_not_resume(bench):
    assert propose(bench, HARM + "2", resumes=approved(bench)).decision.rule == "hold.mismatch"


def test_a_revoked_grant_ends_an_approval_for_good(bench):
    approved(bench)
    bench.change(Revoke(bench.grant.id))
    assert propose(bench).decision.rule == "hold.authority-changed"
    bench.issue(profile_text("coding"))
    assert propose(bench).verdict == "hold"


def test_the_same_call_with_other_effects_is_held_anew(bench):
    approved(bench)
    assert propose(bench, cwd=bench.home / "deeper/still").verdict == "hold"


@pytest.mark.parametrize("happened", [True, False])
def test_a_restart_leaves_a_reservation_uncertain_until_a_person_settles_it(bench, clock, happened):
    number = approved(bench)
    propose(bench)
    bench.restart()
    clock(hours=5)
    assert (bench.gate.hold_state(number), propose(bench).verdict) == ("uncertain", "deny")
    bench.change(Settle(number, happened))
    assert propose(bench).verdict == "hold"


def test_an_approval_expires(bench, clock):
    number = approved(bench)
    clock(minutes=11)
    assert propose(bench, resumes=number).decision.rule == "hold.expired"
    assert propose(bench).verdict == "hold"


def test_a_denied_call_stays_denied_and_the_answer_cannot_be_turned(bench):
    held = propose(bench).receipt
    bench.change(Refuse(held.id))
    bench.change(Refuse(held.id))
    with pytest.raises(RemitError, match="was denied"):
        bench.change(Approve(held.id, held.digest))
    assert propose(bench).decision.rule == "hold.denied"


def test_an_addition_to_the_grant_is_narrow_and_expires(bench, clock):
    approved(bench, scope="session")
    assert bench.run("Bash", {"command": HARM}, approvals="inbox").verdict == "allow"
    verdicts = [bench.verdict(HARM), bench.verdict(HARM + "2"), bench.verdict(HARM, session="s2")]
    assert verdicts == ["allow", "hold", "hold"]
    clock(hours=25)
    assert bench.verdict(HARM) == "hold"


def test_a_hold_in_the_hosts_prompt_cannot_be_approved_here(bench):
    held = bench.bash(HARM).receipt
    with pytest.raises(RemitError, match="host's own prompt"):
        bench.change(Approve(held.id, held.digest))


class Approvals(RuleBasedStateMachine):
    """In whatever order things happen, a call runs only on an approval of its own, and never while it is uncertain."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.bench = Bench(Path(self.folder.name))
        self.holds, self.approved, self.running = [], {}, {}

    def teardown(self):
        self.bench.gate.close()
        self.folder.cleanup()

    @rule(command=st.sampled_from([HARM, HARM + "2"]), resumes=st.booleans())
    def propose(self, command, resumes):
        receipt = propose(self.bench, command, resumes=self.holds[-1].hold if resumes and self.holds else None).receipt
        if receipt.verdict == "hold":
            self.holds.append(receipt)
        elif receipt.verdict == "allow":
            assert self.approved.pop(receipt.hold) == (receipt.digest, self.bench.grant.id)
            assert command not in self.running
            self.running[command] = receipt.hold

    @precondition(lambda self: self.holds)
    @rule(back=st.integers(1, 2), answer=st.sampled_from(["approve", "approve", "refuse", "settle"]))
    def answer(self, back, answer):
        held = self.holds[-min(back, len(self.holds))]
        changes = {
            "approve": Approve(held.hold, held.digest),
            "refuse": Refuse(held.hold),
            "settle": Settle(held.hold, False),
        }
        try:
            self.bench.change(changes[answer])
        except RemitError:
            return
        self.approved.pop(held.hold, None)
        if answer == "approve":
            self.approved[held.hold] = held.digest, held.grant
        self.running = {command: hold for command, hold in self.running.items() if hold != held.hold}

    @rule(command=st.sampled_from([HARM, HARM + "2"]))
    def report(self, command):
        self.bench.report("Bash", {"command": command})
        self.running.pop(command, None)

    @rule(replaces_grant=st.booleans())
    def restart(self, replaces_grant):
        self.bench.restart()
        if replaces_grant:
            self.bench.grant = self.bench.issue(profile_text("coding"))

    @invariant()
    def whatever_is_running_is_uncertain(self):
        assert {self.bench.gate.hold_state(number) for number in self.running.values()} <= {"uncertain"}


TestApprovals = Approvals.TestCase
TestApprovals.settings = settings(max_examples=40, stateful_step_count=30)
