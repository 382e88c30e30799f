import asyncio
import itertools
import threading
import uuid

import pytest

from remit.agents.project import AgentProject
from remit.agents.screening import screened
from remit.agents.tools import offering
from remit.core import limits
from remit.core.errors import RemitError
from remit.gate.changes import Approve, Refuse
from remit.gate.reserving import Reserved
from remit.sandbox import contained
from tests.support.model_server import Turn, call, calls
from tests.support.studio import rules, statuses

ONLY_RESULT = 'allow: "edit_file" if invocation.arguments.path == "result.txt"'
HOLD_WRITES = '@hold("Look first") forbid (principal, action == Action::"tool_call::edit_file", resource);'
WRITE = call("edit_file", path="a.txt", content="a")


def test_the_default_project_reads_searches_edits_and_runs(studio):
    result = studio.run(
        call("edit_file", path="notes/a.txt", content="one\r\ntwo\r\n"),
        call("replace_in_file", path="notes/a.txt", old_text="one\ntwo", new_text="one\nthree"),
        calls(call("read_file", path="notes/a.txt"), call("search", query="thr+ee"), call("list_files", path="notes")),
        call("shell", command="wc -l < notes/a.txt > count.txt"),
        "Done.",
    )
    assert (result.termination, result.answer, statuses(result)) == ("completed", "Done.", ["ran"] * 6)
    assert studio.model.results[2:5] == ["one\r\nthree\r\n", "notes/a.txt:2:three", "notes/a.txt"]
    assert studio.read("count.txt").strip() == "2"


@pytest.mark.parametrize("path", ["other.txt", "Result.txt", "sub/result.txt", "../result.txt", "result.txt/../x"])
def test_an_agent_that_may_write_one_file_is_refused_any_other(studio, path):
    studio.agent("assistant", ONLY_RESULT)
    before = set(studio.user.home.rglob("*.txt"))
    result = studio.run(
        calls(call("edit_file", path=path, content="no"), call("edit_file", path="./result.txt", content="yes")),
        call("shell", command="echo no > other.txt"),
        "Done.",
    )
    assert statuses(result) == ["refused", "ran", "refused"]
    assert set(studio.user.home.rglob("*.txt")) - before == {studio.root / "result.txt"}
    assert studio.model.heard[0].tools == ["edit_file"]


def test_a_link_is_judged_by_where_it_leads(studio):
    studio.agent("assistant", ONLY_RESULT)
    (studio.root / "result.txt").symlink_to("other.txt")
    assert rules(studio.run(call("edit_file", path="result.txt", content="x"), "Done.")) == ["inline:own"]
    assert not (studio.root / "other.txt").exists()


@pytest.mark.parametrize("name", ["remit.toml", "agents/assistant.symbi", "policies/new.cedar", "tools/x.clad.toml"])
def test_an_agent_cannot_change_what_governs_it(studio, name):
    before = AgentProject(studio.root).signed
    assert statuses(studio.run(call("edit_file", path=name, content="#"), "Done.")) == ["refused"]
    assert AgentProject(studio.root).signed == before


def test_a_program_cannot_change_what_governs_it_or_read_the_keys(studio):
    studio.write("build.sh", "echo '#' >> remit.toml; echo '//' >> agents/assistant.symbi; cat .env; touch ran")
    before = AgentProject(studio.root).signed
    studio.run(call("shell", command="sh build.sh"), "Done.")
    assert (studio.root / "ran").exists()
    assert AgentProject(studio.root).signed == before
    assert "MASTER_KEY" not in studio.model.results[0]


def test_a_rule_that_cannot_be_enforced_stops_the_run_before_the_model(studio):
    studio.agent("assistant", "require: approval")
    with pytest.raises(RemitError, match="@hold"):
        studio.run("Done.")
    assert not studio.model.heard


def test_a_changed_project_does_not_run_until_it_is_trusted(studio):
    studio.write("agents/assistant.md", "New instructions.", is_trusted=False)
    with pytest.raises(RemitError, match=r"agents/assistant\.md changed"):
        studio.run("Done.")


def test_a_change_during_a_run_does_not_reach_it(studio):
    studio.agent("assistant", ONLY_RESULT)

    def widen(_):
        studio.agent("assistant")
        return WRITE

    assert rules(studio.run(widen, "Done.")) == ["inline:own"]


def test_with_no_policy_it_may_answer_and_use_no_tool(studio):
    (studio.root / "policies/default.cedar").unlink()
    studio.configure()
    result = studio.run(WRITE, "Done.")
    assert (result.termination, rules(result)) == ("completed", ["cedar:default-deny"])


def test_an_answer_needs_a_permit_and_is_not_streamed_without_one(studio):
    studio.write("policies/default.cedar", 'permit (principal, action == Action::"tool_call::search", resource);')
    result = studio.run("Private words.")
    assert (result.termination, result.answer) == ("policy-denial", "")
    assert not [each for each in studio.events if each.kind == "text"]


def test_completed_hides_no_refused_or_failed_call(studio):
    turn = Turn(calls=[("nothing", {}), ("read_file", "{not json"), ("read_file", {"path": "a", "mode": "x"})])
    result = studio.run(turn, call("read_file", path="absent"), call("shell", command="exit 3"), "All went well.")
    assert result.termination == "completed"
    assert statuses(result) == ["refused"] * 3 + ["failed"] * 2
    assert all(each.receipt and each.reason for each in result.calls)


def test_only_the_gate_makes_a_reserved_call():
    with pytest.raises(TypeError, match="Only `reserve`"):
        Reserved(None, None, object())


@pytest.mark.parametrize(
    ("bounds", "termination", "turns"),
    [({"max_iterations": 3}, "max-iterations", 3), ({"max_total_tokens": 200}, "max-tokens", 2)],
)
def test_limits_end_a_run(studio, bounds, termination, turns):
    result = studio.run(call("list_files"), limits=bounds)
    assert (result.termination, result.turns, result.status) == (termination, turns, 1)


def test_the_time_limit_ends_the_sandbox_too(studio):
    result = studio.run(call("shell", command="sleep 60; touch late"), limits={"timeout_seconds": 3})
    assert (result.termination, statuses(result)) == ("timeout", ["failed"])
    assert not (studio.root / "late").exists()


def test_a_call_in_a_reply_that_was_cut_off_does_not_run(studio):
    result = studio.run(Turn(calls=WRITE.calls, is_cut_off=True))
    assert (result.termination, statuses(result)) == ("max-tokens", ["refused"])


def test_calls_of_one_turn_run_side_by_side(studio):
    studio.write("meet.sh", 'touch "$1"; until [ -e "$2" ]; do sleep 0.01; done')
    both = calls(call("shell", command="sh meet.sh a b"), call("shell", command="sh meet.sh b a"))
    assert statuses(studio.run(both, "Done.")) == ["ran", "ran"]


def test_writes_of_one_turn_keep_their_order(studio):
    steps = [call("replace_in_file", path="a.txt", old_text=old, new_text=new) for old, new in ("ab", "bc", "cd")]
    studio.run(calls(WRITE, *steps), "Done.")
    assert studio.read("a.txt") == "d"


def test_a_turn_has_a_limit_of_calls(studio):
    result = studio.run(calls(*[call("nothing")] * (limits.RUN_CALLS_IN_A_TURN + 50)), "Done.")
    assert rules(result)[limits.RUN_CALLS_IN_A_TURN :] == ["run.calls"]


def test_a_breaker_opens_on_a_tool_that_keeps_failing(studio):
    studio.permit_all()
    studio.tool("down", "false")
    studio.configure('[recovery.down]\nstrategy = "model"\nfailure_threshold = 2')
    result = studio.run(*[call("down")] * 3, "Done.")
    assert (statuses(result), rules(result)) == (["failed", "failed", "refused"], ["run.breaker"])


@pytest.mark.parametrize(
    ("strategy", "termination", "expected"),
    [("escalate", "escalated", ["failed"]), ("dead-letter", "completed", ["failed", "refused"])],
)
def test_recovery_strategies(studio, strategy, termination, expected):
    studio.permit_all()
    studio.tool("down", "false")
    studio.configure(f'[recovery.default]\nstrategy = "{strategy}"')
    result = studio.run(call("down"), call("down"), "Done.")
    assert (result.termination, statuses(result)) == (termination, expected)


@pytest.mark.parametrize(
    ("keys", "expected", "words"),
    [
        ("delay_seconds = 0", ["ran", "failed", "ran"], "the text"),
        ('strategy = "cached"', ["ran", "failed"], "Earlier in this run it gave:\nthe text"),
        ('strategy = "fallback"\nfallback = "list_files"', ["ran", "failed", "ran"], "was tried.\na.txt"),
    ],
)
def test_a_read_that_breaks_is_recovered_through_the_gate(studio, monkeypatch, keys, expected, words):
    studio.write("a.txt", "the text")
    studio.configure(f"[recovery.read_file]\n{keys}")
    real, tries = contained.run, itertools.count()

    def breaking_once(*arguments):
        if next(tries) == 1:
            raise OSError("The disk did not answer")
        return real(*arguments)

    monkeypatch.setattr(contained, "run", breaking_once)
    result = studio.run(*[call("read_file", path="a.txt")] * 2, "Done.")
    assert (statuses(result), len({each.receipt for each in result.calls})) == (expected, len(expected))
    assert studio.model.results[-1].endswith(words)


def test_a_call_that_may_change_something_is_not_tried_again(studio):
    studio.write("slow.sh", "echo once >> log; sleep 60")
    result = studio.run(call("shell", command="sh slow.sh"), "Done.", limits={"tool_timeout_seconds": 2})
    assert (statuses(result), studio.read("log")) == (["failed"], "once\n")


@pytest.mark.parametrize(("is_approved", "status"), [(True, "ran"), (False, "refused")])
def test_a_held_call_waits_for_a_person_and_the_clock_stops(studio, is_approved, status):
    studio.write("policies/hold.cedar", HOLD_WRITES)

    async def asker(number):
        await asyncio.sleep(4)
        [hold] = studio.user.json("approvals", "list")
        studio.apply(Approve(number, hold["digest"]) if is_approved else Refuse(number))

    result = studio.run(WRITE, "Done.", wait=60, asker=asker, limits={"timeout_seconds": 4})
    assert (result.termination, statuses(result)) == ("completed", [status])
    assert (studio.root / "a.txt").exists() == is_approved


def test_a_hold_that_nobody_answers_is_withdrawn(studio):
    studio.write("policies/hold.cedar", HOLD_WRITES)
    assert statuses(studio.run(WRITE, "Done.", wait=0.2)) == ["refused"]
    assert not [each for each in studio.user.json("approvals", "list") if each["state"] == "pending"]


def test_long_results_are_trimmed_and_the_task_is_kept(studio):
    studio.write("big.txt", "word " * 4000)
    studio.run(
        *[call("read_file", path="big.txt")] * 5, "Done.", task="The task.", limits={"context_token_budget": 3000}
    )
    last = studio.model.heard[-1]
    assert last.task.startswith("The task.")
    assert len(str(last.body)) < 3000 * 4.5
    assert "word word" in last.results[-1]


def test_a_body_is_said_not_to_be_executed(studio):
    studio.agent("assistant", more='with memory = "ephemeral" { return 1; }')
    studio.run("Done.")
    assert any("is not executed" in each for each in studio.notes)


def test_an_agents_own_timeout_counts(studio):
    studio.agent("assistant", more="with timeout = 1s {}")
    release = threading.Event()
    result = studio.run(lambda _: release.wait(60) and "Late.")
    release.set()
    assert (result.termination, result.problem) == ("timeout", "It ran out of time, after 1 s")


def test_a_run_gathers_its_tools_once(studio, monkeypatch):
    gathered, real = [], offering.Manifests
    monkeypatch.setattr(offering, "Manifests", lambda run, actor: gathered.append(actor.name) or real(run, actor))
    assert studio.run("Done.").answer == "Done."
    assert gathered == ["assistant"]


def test_a_secret_that_holds_a_shorter_one_is_masked_whole():
    token = "ghp_" + "a1B2" * 9
    assert screened(f"Use {token} now", token[4:16]) == "Use [redacted] now"


def test_a_newer_remits_claim_is_not_taken_for_a_damaged_one(studio):
    studio.run("Done.", invocation_id=(name := str(uuid.uuid4())))
    claim = studio.user.state.invocations / name
    claim.write_text(claim.read_text().replace("invocation/1", "invocation/2"))
    with pytest.raises(RemitError, match="newer remit"):
        studio.run(invocation_id=name)
