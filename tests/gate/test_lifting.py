"""What a person's agreement lifts, and what it never does."""

from dataclasses import replace
from datetime import timedelta

import pytest

from remit.authority.records import Exemption
from remit.authority.terms import Terms, profile_text, with_mode
from remit.core import times
from remit.core.decisions import Decision, Mode, Verdict
from remit.core.effects import Effect, Kind, Risk
from remit.core.errors import RemitError
from remit.gate.changes import Allow, Approve, Revoke, Suspend
from remit.gate.deciding import Rules, combine

HARM = "git reset --hard"
PLAIN, SIGN_IN = Effect(Kind.EXEC, "t"), Effect(Kind.EXEC, "t", risk=Risk.SIGN_IN)


@pytest.mark.parametrize(
    ("verdict", "effects", "after"),
    [("hold", (PLAIN,), "allow"), ("deny", (PLAIN,), "deny"), ("hold", (SIGN_IN,), "hold"), ("hold", (), "hold")],
)
def test_an_exception_lifts_only_a_hold_on_its_effects(verdict, effects, after):
    exception = Exemption(id="x", issued_at=times.now(), held=(("rule", PLAIN), ("rule", SIGN_IN)))
    assert (
        combine([Decision(Verdict(verdict), "rule", "", "", effects)], Rules(Terms(), (), [exception]))[0].verdict
        == after
    )


def test_a_first_use_lifts_no_other_effect_of_that_name():
    hold = Decision(Verdict.HOLD, "rule", "", "", (PLAIN,))
    assert combine([hold], Rules(Terms(), (), approved_tools=["t"]))[0].verdict == "hold"


def test_approving_a_tool_that_has_a_contract_is_no_first_use(bench):
    held = bench.bash(HARM, approvals="inbox").receipt
    bench.change(Approve(held.hold, held.digest))
    assert bench.run("Bash", {"command": HARM}, approvals="inbox").verdict == "allow"
    with bench.gate.turn() as turn:
        assert turn.memory(bench.caller()).session.approved_tools == ()


def test_what_warn_mode_would_hold_can_be_allowed_and_a_denial_cannot(bench):
    with pytest.raises(RemitError, match="was denied by `tampering`"):
        bench.change(Allow(bench.bash("remit unprotect").receipt, "project"))
    bench.issue(with_mode(profile_text("coding"), Mode.WARN))
    bench.change(Allow(bench.bash(HARM).receipt, "project"))
    assert bench.bash(HARM).decision.rule == "exception"


def test_a_pause_has_a_limit_and_a_revocation_cannot_be_revoked(bench):
    with pytest.raises(RemitError, match="24 hours at most"):
        bench.change(Suspend(timedelta(hours=25)))
    [revocation] = bench.change(Revoke(bench.grant.id))
    for each in (revocation, bench.grant):
        with pytest.raises(RemitError, match="no longer in force"):
            bench.change(Revoke(each.id))


def test_withdrawing_ends_a_hold_but_not_the_doubt_about_one_that_began(bench):
    waiting, begun = (bench.bash(f"{HARM} {each}", approvals="inbox").receipt for each in "ab")
    bench.change(Approve(begun.hold, begun.digest))
    bench.bash(f"{HARM} b", approvals="inbox")
    for number in (waiting.hold, begun.hold, 999):
        bench.gate.withdraw(number)
    assert [bench.gate.hold_state(each.hold) for each in (waiting, begun)] == ["void", "uncertain"]


def test_a_grant_of_hosts_confines_a_connection(bench):
    proposal = bench.proposal("WebFetch", {"url": "https://pypi.org/", "address": "pypi.org:443"})
    answers = bench.gate.decide([replace(proposal, confined_to=each) for each in (("pypi.org",), ())])
    assert [each.verdict for each in answers] == ["allow", "deny"]
