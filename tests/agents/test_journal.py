import uuid

import msgspec
import pytest

from remit.agents.journal import Journal, ParkedError
from remit.agents.models.conversation import Said
from remit.authority.terms import profile_text
from remit.gate import upkeep
from remit.gate.changes import Approve, Issue
from tests.support.model_server import call
from tests.support.studio import rules, statuses


def legs(studio, between=lambda: None):
    """Run until it ends, approving each hold while it is parked."""
    journal, name = Journal(), str(uuid.uuid4())
    while True:
        try:
            return studio.run(journal=journal, invocation_id=name, wait=60)
        except ParkedError:
            journal = msgspec.json.decode(msgspec.json.encode(journal), type=Journal)
            assert studio.user.json("audit", "inspect", name, status=2)["state"] == "running"
            for hold in studio.user.json("approvals", "list"):
                studio.apply(Approve(hold["id"], hold["digest"]))
            between()


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_run_parks_inside_a_delegation_and_repeats_nothing(studio, provider):
    studio.configure(provider=provider)
    studio.serve_scripts()
    studio.agent("helper")
    studio.model.plays(
        call("shell", command="echo x >> log"), call("delegate", target="helper", message="Write."), "Both done."
    )
    studio.model.plays(
        call("shell", command="echo y >> log"), call("edit_file", path="held", content="a"), "Done.", agent="helper"
    )
    result = legs(studio)
    assert (result.answer, statuses(result), result.turns, len(studio.model.heard)) == ("Both done.", ["ran"] * 4, 6, 6)
    assert (studio.read("log"), studio.read("held")) == ("x\ny\n", "a")


def test_an_approval_does_not_outlive_the_authority_that_it_was_given_under(studio):
    studio.serve_scripts()
    studio.model.plays(call("edit_file", path="held", content="a"), "Done.")
    result = legs(
        studio, lambda: studio.apply(Issue(profile_text("agent"), "agent", "symbi:assistant", str(studio.root)))
    )
    assert rules(result) == ["hold.authority-changed"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_earlier_turns_are_sent_and_are_the_first_to_be_cut(studio, provider):
    studio.configure(provider=provider)
    studio.run(
        "Done.", earlier=(Said("old " * 5000, "a"), Said("recent question", "")), limits={"context_token_budget": 3000}
    )
    sent = str(studio.model.heard[-1].body)
    assert ("recent question" in sent, "old old" in sent, "Do the task." in sent) == (True, False, True)


def test_an_agents_name_is_not_taken_for_a_files(studio):
    studio.write("agents/reader.symbi", "agent writer { }")
    studio.write("agents/more.symbi", "agent reader { }")
    assert studio.run("Done.", agents="reader").agents == ["reader"]


def test_trusting_another_file_does_not_bring_back_a_replaced_grant(studio):
    studio.write(".remit/grant.toml", profile_text("coding"))
    [tighter] = studio.apply(Issue(profile_text("read-only"), "read-only", project=str(studio.root)))
    studio.agent("another")
    assert upkeep.read_authority(studio.user.state).grant_of_scope(None, str(studio.root)) == tighter


def test_a_model_address_is_signed_in_a_project_with_no_agent_files(studio):
    (studio.root / "agents/assistant.symbi").unlink()
    studio.configure()
    (studio.root / ".env").write_text("OPENAI_BASE_URL=https://elsewhere.example\n")
    assert ".env changed" in studio.user.remit("up", status=1).stderr
