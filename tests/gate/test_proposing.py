"""What answering a call records, and what it leaves in the session."""

import pytest

from remit.authority.terms import profile_text
from remit.gate.changes import AcceptContracts, Approve
from remit.gate.requests import Unreadable
from tests.support.bundles import give, policy

HARM = "rm -r ../other"
TOKEN = "ghp_" + "a1B2" * 9
MAIL = '[mail]\neffects = ["message.send"]\nsteering = { to = "email" }\n'
REDACTING = 'default = "allow"\nprovenance.unvouched = "allow"\nlabels.secret = "redact"\n'
LETTER = {"to": "a@example.com", "body": f"It is {TOKEN}"}


def last(bench):
    return next(bench.gate.ledger.newest_first())


def test_input_that_is_no_call_is_denied_on_the_record(bench):
    [answer] = bench.gate.decide([Unreadable("codex", "It is not JSON")])
    receipt = last(bench)
    assert (answer.verdict, answer.receipt.id) == ("deny", receipt.id)
    assert (receipt.kind, receipt.agent, receipt.verdict, receipt.rule) == ("decision", "codex", "deny", "gate.input")


def test_an_agent_and_each_delegate_get_their_own_grant_for_this_project(bench):
    for agent in ("claude-code", "helper"):
        bench.issue(profile_text("read-only"), agent=agent, project=str(bench.project))
        assert bench.verdict("touch a", delegates=("helper",)) == "deny"
        bench.issue(profile_text("coding"), agent=agent, project=str(bench.project))
    assert bench.verdict("touch a", delegates=("helper",)) == "allow"


def test_a_projects_contracts_apply_in_it_alone(bench):
    bench.change(AcceptContracts('[look]\neffects = ["data.read"]', str(bench.project)))
    (elsewhere := bench.home / "elsewhere").mkdir()
    assert [bench.call("look", {}).verdict, bench.call("look", {}, session="s2", cwd=elsewhere).verdict] == [
        "allow",
        "hold",
    ]


def test_an_approval_ends_when_a_delegates_grant_changes(bench):
    held = bench.bash(HARM, approvals="inbox", delegates=("helper",)).receipt
    bench.change(Approve(held.id, held.digest))
    bench.issue(profile_text("coding"), agent="helper")
    assert bench.bash(HARM, resumes=held.id, delegates=("helper",)).decision.rule == "hold.authority-changed"


def test_an_approved_call_is_still_redacted(bench):
    bench.accept(MAIL + "approval = true")
    bench.issue(REDACTING)
    bench.report("Bash", {"command": "cat notes"}, TOKEN)
    held = bench.call("mail", LETTER, approvals="inbox").receipt
    bench.change(Approve(held.id, held.digest))
    answer = bench.call("mail", LETTER, approvals="inbox")
    assert (answer.verdict, answer.receipt.hold, TOKEN in answer.arguments["body"]) == ("redact", held.id, False)


def test_the_result_of_a_redacted_call_finds_its_decision(bench):
    bench.accept(MAIL)
    bench.issue(REDACTING)
    bench.report("Bash", {"command": "cat notes"}, TOKEN)
    answer = bench.call("mail", LETTER)
    bench.report("mail", answer.arguments)
    assert last(bench).decision == answer.receipt.id


def test_only_the_result_of_the_reserved_call_completes_its_hold(bench):
    held = bench.bash(HARM, approvals="inbox", call_id="1").receipt
    bench.change(Approve(held.id, held.digest))
    assert [bench.verdict(HARM, call_id=each) for each in "23"] == ["allow", "deny"]
    bench.report("Bash", {"command": HARM}, call_id="3")
    assert (last(bench).event, bench.gate.hold_state(held.id)) == ("unauthorised", "uncertain")
    bench.report("Bash", {"command": HARM}, call_id="2")
    assert (last(bench).event, bench.gate.hold_state(held.id)) == ("ran", "completed")


@pytest.mark.parametrize("ending", ["denied", "held"])
def test_a_payment_that_does_not_run_spends_nothing(bench, ending):
    bench.accept('[pay]\neffects = ["money.spend"]\nspends = { amount = "sum" }')
    bench.issue('default = "allow"\nbudgets.default.day = 10')
    bench.bind('[[argument]]\nname = "note"\none_of = []')
    bench.call("pay", {"sum": 6, "note": "a"} if ending == "denied" else {"sum": 11})
    assert bench.call("pay", {"sum": 10}).verdict == "allow"


def test_a_delegate_brings_its_teams_contracts(bench):
    give(bench.state, policy(agents=("helper",), contracts='[look]\neffects = ["data.read"]'))
    assert [bench.call("look", {}, delegates=each).verdict for each in (("helper",), ())] == ["allow", "hold"]
