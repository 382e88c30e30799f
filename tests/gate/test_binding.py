"""The records that narrow one session: what they can be made from, when they end, and their receipts."""

from datetime import timedelta

import pytest

from remit.authority.records import ANY_AGENT, Origin
from remit.authority.terms import profile_text
from remit.core import times
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError
from remit.gate.changes import Bind, IssueIntent, Revoke, RunAsSkill, SignContext, SignSource

AGENT = "claude-code"


@pytest.fixture
def skill(bench):
    folder = bench.write("skill/SKILL.md", "Look around").parent
    return bench.issue(profile_text("read-only"), skill=str(folder), expires_at=times.after("9d"))


def test_only_a_record_of_the_right_kind_that_is_in_force_can_be_used(bench, skill, clock):
    lasting, revoked, expired = (
        bench.bind("", name, expires) for name, expires in zip("abc", ("9d", "9d", "1m"), strict=True)
    )
    old = bench.issue(profile_text("coding"), agent="codex", expires_at=times.after("1m"))
    bench.change(Revoke(revoked.id))
    clock(minutes=2)
    refused = {
        "is revoked": Bind(AGENT, "s1", revoked.id),
        "is expired": Bind(AGENT, "s1", expired.id),
        f"{old.id} is expired": Bind(AGENT, "s1", lasting.id, old.id),
        "not the id of an Intent": Bind(AGENT, "s1", skill.id),
        "not a Skill's Grant": RunAsSkill(AGENT, "s1", bench.grant.id, times.after("1h")),
    }
    for message, change in refused.items():
        with pytest.raises(RemitError, match=message):
            bench.change(change)


@pytest.mark.parametrize(("asked", "intent", "hours"), [("2h", None, 2), ("5d", None, 24), ("5d", "3h", 3)])
def test_a_skill_context_ends_within_a_day_and_with_its_intent(bench, skill, clock, asked, intent, hours):
    clock()
    if intent:
        bench.bind("", expires=intent)
    [context] = bench.change(RunAsSkill(AGENT, "s1", skill.id, times.after(asked)))
    assert context.expires_at == times.now() + timedelta(hours=hours)
    assert bench.bash("ls").receipt.skill == context.id
    clock(hours=hours)
    assert bench.bash("ls").decision.rule == ("intent.expired" if intent else "skill.expired")


def test_a_source_counts_only_for_its_own_agent_session_and_task(bench):
    own, other = bench.bind('sources = "required"'), bench.bind("", "s2")

    def cited(agent=AGENT, session="s1", intent=None):
        [source] = bench.change(
            SignSource(agent, session, Origin.USER, digest_of_value("a"), times.after("5m"), intent)
        )
        return bench.call("Write", {"file_path": "a"}, citations={"/file_path": (source.id,)}).verdict

    assert [cited(), cited(agent=ANY_AGENT), cited(intent=own.id)] == ["allow"] * 3
    assert [cited(agent="codex"), cited(session="s2"), cited(intent=other.id)] == ["deny"] * 3
    assert bench.call("Write", {"file_path": "a"}, citations={"/file_path": (own.id,)}).verdict == "deny"


def test_each_record_has_a_receipt_and_each_call_names_what_was_in_force(bench, skill):
    until, project = times.after("1h"), str(bench.project)
    [intent] = bench.change(IssueIntent('purpose = "Tidy up"\nreference = "T-1"', project, until))
    changes = [
        Bind(AGENT, "s1", intent.id),
        SignContext(AGENT, "s1", project, until),
        RunAsSkill(AGENT, "s1", skill.id, until),
        SignSource(AGENT, "s1", Origin.USER, digest_of_value("a"), until),
    ]
    records = [bench.change(each)[0] for each in changes]
    issued, *receipts = list(bench.gate.ledger.newest_first())[4::-1]
    assert (issued.event, issued.reason, issued.reference, issued.task) == ("intent", "Tidy up", "T-1", intent.id)
    assert [each.event for each in receipts] == ["bind", "context", "skill", "source"]
    assert [(each.subject, each.channel, each.session) for each in receipts] == [
        (each.id, "test", "s1") for each in records
    ]
    assert {each.expires_at for each in records} == {until}
    call = bench.bash("ls").receipt
    assert (call.task, call.context, call.skill) == (intent.id, records[1].id, records[2].id)


def test_a_delegate_needs_a_grant_of_its_own_that_allows_the_call(bench, clock):
    bench.issue(profile_text("read-only"), agent="helper", expires_at=times.after("1h"))
    assert [bench.verdict(each, delegates=("helper",)) for each in ("ls", "touch a")] == ["allow", "deny"]
    clock(hours=1)
    answer = bench.bash("ls", delegates=("helper",))
    assert (answer.verdict, answer.decision.rule, answer.receipt.delegate) == ("deny", "gate.grant", "helper")
