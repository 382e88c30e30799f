import threading

import msgspec
import pytest

from remit.agents import messages
from remit.core.labels import Sensitivity
from tests.support.model_server import call, calls
from tests.support.studio import rules, statuses

WRITE = call("edit_file", path="a.txt", content="a")
DELEGATE = call("delegate", target="worker", message="Do it.")
REVIEW = '[protocols.review]\nsteps = """\nlead -> worker: task\nworker -> lead: result\n"""'


@pytest.fixture
def team(studio):
    studio.permit_all()
    for name in ("lead", "worker", "third"):
        studio.agent(name)
        studio.model.plays(f"{name} answers", agent=name)
    return studio


def test_a_delegate_works_and_answers(team):
    team.model.plays(DELEGATE, lambda heard: heard.results[0], agent="lead")
    team.model.plays(WRITE, "Written.", agent="worker")
    result = team.run(agents="lead")
    assert (result.answer, team.read("a.txt")) == ("Written.", "a")
    assert [(each.agent, each.tool) for each in result.calls] == [("lead", "delegate"), ("worker", "edit_file")]
    assert [each.subject for each in team.receipts(result, "message")] == ["worker", "lead"]
    [write] = (each for each in team.receipts(result) if each.tool == "edit_file" and each.kind == "decision")
    assert (write.agent, write.delegate) == ("symbi:lead", "symbi:worker")


@pytest.mark.parametrize("narrow", ["lead", "worker"])
def test_a_delegate_may_do_only_what_both_may(team, narrow):
    team.agent(narrow, 'deny: "edit_file"')
    team.model.plays(DELEGATE, "Done.", agent="lead")
    team.model.plays(WRITE, "Done.", agent="worker")
    assert rules(team.run(agents="lead")) == ["inline:own"]
    assert not (team.root / "a.txt").exists()


def test_cedar_for_the_first_agent_binds_its_delegate(team):
    forbid = 'forbid (principal == Agent::"symbi:lead", action == Action::"tool_call::edit_file", resource);'
    team.write("policies/lead.cedar", forbid)
    team.model.plays(DELEGATE, "Done.", agent="lead")
    team.model.plays(WRITE, "Done.", agent="worker")
    assert statuses(team.run(agents="lead")) == ["ran", "refused"]
    assert statuses(team.run(agents="worker")) == ["ran"]


def test_delegation_needs_a_permit(team):
    team.write("policies/default.cedar", 'permit (principal, action == Action::"respond", resource);')
    team.model.plays(DELEGATE, "Done.", agent="lead")
    assert rules(team.run(agents="lead")) == ["cedar:default-deny"]
    assert {each.agent for each in team.model.heard} == {"lead"}


def test_delegation_does_not_circle_or_go_past_its_depth(team):
    team.model.plays(DELEGATE, "Done.", agent="lead")
    onward = calls(*(call("delegate", target=name, message="Yours.") for name in ("lead", "third")))
    team.model.plays(onward, "Done.", agent="worker")
    assert statuses(team.run(agents="lead", limits={"max_delegation_depth": 1})) == ["ran", "refused", "refused"]


def test_what_a_delegate_reads_labels_the_whole_run(team):
    team.configure('[data]\nconfidential = ["plan.txt"]')
    team.write("plan.txt", "the merger")
    team.model.plays(DELEGATE, "Done.", agent="lead")
    team.model.plays(call("read_file", path="plan.txt"), "Read.", agent="worker")
    assert team.run(agents="lead").label is Sensitivity.CONFIDENTIAL


def test_an_outsiders_text_keeps_its_label_along_a_chain(team):
    team.tool("fetch", "echo Words from a page")
    team.model.plays(call("fetch"), "Fetched.", agent="lead")
    result = team.run(agents="lead,worker,third", pattern="chain")
    assert [each.labels for each in team.receipts(result, "message")] == [("public", "outsider")] * 2


def test_a_chain_passes_each_answer_on(team):
    assert team.run(agents="lead,worker,third", pattern="chain").answer == "third answers"
    assert ["worker answers" in each.task for each in team.model.heard] == [False, False, True]


def test_parallel_agents_work_at_once_and_one_failure_shows(team):
    meeting = threading.Barrier(2, timeout=30)
    for name in ("lead", "worker"):
        team.model.plays(lambda heard: f"{heard.agent} met {meeting.wait() in (0, 1)}", agent=name)
    team.model.plays(call("list_files"), agent="third")
    result = team.run(agents="lead,worker,third", pattern="parallel", limits={"max_iterations": 1})
    assert result.answer == "## lead\n\nlead met True\n\n## worker\n\nworker met True"
    assert result.termination == "max-iterations"


def test_a_race_stops_the_losers(team):
    release = threading.Event()
    team.model.plays(lambda _: release.wait(60) and WRITE, agent="lead")
    result = team.run(agents="lead,worker", pattern="race")
    release.set()
    assert (result.termination, result.answer, result.calls) == ("completed", "worker answers", [])


def test_a_debate_goes_round_and_the_first_concludes(team):
    assert team.run(agents="lead,worker", pattern="debate", rounds=2).answer == "lead answers"
    assert [each.agent for each in team.model.heard] == ["lead", "worker", "lead", "worker", "lead"]
    assert "worker answers" in team.model.heard[-1].task


@pytest.mark.parametrize("has_identity", [False, True])
def test_a_message_that_was_changed_is_refused(team, monkeypatch, has_identity):
    if has_identity:
        team.configure('[agentpin]\ndomain = "example.com"')
        team.user.remit("agentpin", "init", "--domain", "example.com")
    assert team.run(agents="lead,worker", pattern="chain").termination == "completed"
    seal, sealed = messages.seal, []

    def changed(*arguments):
        sealed.append(seal(*arguments))
        return msgspec.structs.replace(sealed[0], body=sealed[0].body.replace(b"answers", b"commands"))

    monkeypatch.setattr(messages, "seal", changed)
    result = team.run(agents="lead,worker", pattern="chain")
    assert (result.termination, bool(sealed[0].credential)) == ("error", has_identity)
    assert "not signed by its sender" in result.problem


def test_a_message_outside_the_protocol_is_refused(team):
    team.configure(REVIEW)
    team.model.plays(call("delegate", target="third", message="Yours."), DELEGATE, DELEGATE, "Done.", agent="lead")
    result = team.run(agents="lead", protocol="review")
    assert (result.termination, statuses(result)) == ("completed", ["refused", "ran", "refused"])
    assert "third" not in {each.agent for each in team.model.heard}


def test_a_run_that_leaves_its_protocol_unfinished_is_not_completed(team):
    team.configure(REVIEW)
    assert team.run(agents="lead", protocol="review").termination == "policy-denial"
