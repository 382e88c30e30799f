import re

import pytest

from remit.agents.project import AgentProject
from remit.core import limits
from remit.core.data import shipped_text
from remit.core.errors import RemitError
from remit.gate import upkeep
from remit.shell import saving
from remit.shell.checking import problems_of
from remit.shell.constraints import Constraints
from remit.shell.saving import Edit
from tests.shell.drafts import AGENT, POLICY, TOOL, draft
from tests.support.model_server import call, calls

PATH = "agents/greeter.symbi"


def unsigned(studio):
    return AgentProject(studio.root).untrusted(upkeep.read_authority(studio.user.state))


def constrain(root, text):
    (root / ".symbi").mkdir()
    (root / ".symbi/constraints.toml").write_text(f"[constraints]\n{text}\n")


async def test_a_draft_that_keeps_breaking_a_constraint_ends_the_run(shell, studio):
    constrain(studio.root, 'forbidden_capabilities = ["greet"]')
    studio.model.plays(draft(PATH, AGENT))
    async with shell() as seat:
        assert "4 drafts did not pass" in await seat.say("/spawn a greeter")
        assert "No draft is waiting" in await seat.say("/draft")
    assert len(studio.model.heard) == limits.DRAFT_FAILURES + 1
    assert "forbidden_capabilities" in studio.model.results[0]
    assert not (studio.root / PATH).exists()


async def test_a_draft_waits_for_its_key_and_is_remembered(shell, studio):
    studio.model.plays(lambda heard: "Here." if heard.results else draft(PATH, AGENT))
    async with shell() as seat:
        seat.enter("/spawn a greeter")
        await seat.read()
        await seat.press("y", "s", "a", "enter", "escape")
        assert "Not saved" in await seat.done()
        assert not (studio.root / PATH).exists()
        assert AGENT in seat.work.conversation.turns[0].answer
        seat.enter("/draft")
        await seat.decide("ctrl+s")
        await seat.done()
    assert (studio.read(PATH), unsigned(studio)) == (AGENT, [])


async def test_the_model_cannot_save_sign_or_loosen_by_its_tools(shell, studio):
    constrain(studio.root, "max_cpu = 1.0")
    studio.write("notes.txt", "plain notes")
    attempts = calls(
        call("edit_file", path=PATH, content=AGENT),
        call("edit_file", path=".symbi/constraints.toml", content=""),
        call("shell", command="echo > .symbi/constraints.toml"),
        call("shell", command="mv .symbi gone"),
        call("shell", command="remit trust --yes"),
        draft(".symbi/constraints.toml", "[constraints]"),
        draft("agents/../remit.toml", "format = 1"),
        call("read_file", path="notes.txt"),
    )
    studio.model.plays(attempts, "I tried.")
    async with shell() as seat:
        assert "3 refused" in await seat.say("Do it.")
    assert studio.model.results[-1] == "plain notes"
    assert studio.read(".symbi/constraints.toml") == "[constraints]\nmax_cpu = 1.0\n"
    assert not (studio.root / PATH).exists()


async def test_its_tools_follow_the_policies_of_the_shell_surface(shell, studio):
    studio.write("policies/default.cedar", 'permit (principal, action == Action::"respond", resource);')
    studio.write("policies/run/more.cedar", 'permit (principal, action == Action::"tool_call::shell", resource);')
    studio.write(
        "policies/shell/more.cedar", 'permit (principal, action == Action::"tool_call::list_files", resource);'
    )
    studio.write("notes.txt", "plain notes")
    reads = (call("read_file", path=each) for each in ("policies/default.cedar", "notes.txt"))
    studio.model.plays(calls(*reads, call("list_files"), call("shell", command="true")), "Done.")
    async with shell() as seat:
        await seat.say("Look around.")
    assert sorted(studio.model.heard[0].tools) == ["draft", "list_files", "read_file"]
    assert [each.startswith("remit refused") for each in studio.model.results] == [False, True, False, True]


@pytest.mark.parametrize("other", ["edited", "deleted", "program"])
def test_saving_never_signs_what_was_not_shown(studio, other):
    studio.write("policies/guard.cedar", 'forbid (principal, action == Action::"tool_call::shell", resource);')
    edit = Edit(PATH, None, AGENT)
    if other == "edited":
        studio.write(expected := "policies/guard.cedar", POLICY, is_trusted=False)
    elif other == "deleted":
        (studio.root / (expected := "policies/guard.cedar")).unlink()
    else:
        studio.write(expected := "greet.sh", "echo unread", is_trusted=False)
        edit = Edit("tools/greet.clad.toml", None, TOOL.replace("echo", "./greet.sh"))
    before = len(upkeep.read_authority(studio.user.state).records)
    assert saving.save(studio.user.state, studio.root, [edit]) == [expected]
    assert studio.read(edit.path) == edit.after
    assert len(upkeep.read_authority(studio.user.state).records) == before


def test_a_file_that_changed_or_became_a_link_is_not_written(studio, tmp_path):
    studio.write(PATH, "agent greeter { }")
    with pytest.raises(RemitError, match="has changed since this was shown"):
        saving.save(studio.user.state, studio.root, [Edit(PATH, None, AGENT)])
    (studio.root / "tools").symlink_to(tmp_path)
    with pytest.raises(RemitError, match="through a link"):
        saving.save(studio.user.state, studio.root, [Edit("tools/greet.clad.toml", None, TOOL)])
    assert not (tmp_path / "greet.clad.toml").exists()


def test_a_change_is_shown_with_the_whole_file():
    before = "".join(f"line {at}\r\n" for at in range(20))
    shown = [each.text for each in saving.diff_of([Edit("a", before, before.replace("line 19", "last\x0cpage"))])]
    assert shown == ["changed a", *(f" │ line {at}" for at in range(19)), "-│ line 19", r"+│ last\x0cpage"]


async def test_nothing_runs_until_changes_are_read_and_signed(shell, studio):
    studio.write(PATH, AGENT, is_trusted=False)
    studio.model.plays("Hello.")
    async with shell() as seat:
        for typed in ("hello", "/run greeter"):
            assert f"read and signed {PATH}" in await seat.say(typed)
        assert not studio.model.heard
        seat.enter("/trust")
        assert "agent greeter {" in await seat.decide("ctrl+s")
        await seat.done()
        assert "│ Hello." in await seat.say("/run greeter")
        seat.enter("/destroy greeter")
        assert f"removed {PATH}" in await seat.decide("y")
        await seat.done()
    assert not (studio.root / PATH).exists()
    assert unsigned(studio) == []


async def test_a_folders_own_model_address_is_shown_before_it_is_used(shell, user, model, monkeypatch):
    # The scripted model stands in for one elsewhere.
    monkeypatch.setattr("remit.gate.projects.model_addresses", lambda variables: f"{variables['OPENAI_BASE_URL']}\n")
    (user.project / ".env").write_text(f"OPENAI_BASE_URL={model.url}/v1\n")
    model.plays("Hello.")
    async with shell() as seat:
        seat.enter("hello")
        assert model.url in await seat.decide("escape")
        assert "Nothing was sent" in await seat.done()
        assert not model.heard
        seat.enter("hello")
        await seat.decide("y")
        assert "│ Hello." in await seat.done()


def test_the_examples_that_the_model_is_given_run(studio):
    examples = re.findall(r"```\n(.*?)```", shipped_text("remit.shell", "guide.md"), re.DOTALL)
    paths = ("agents/scribe.symbi", "tools/word_count.clad.toml", "policies/default.cedar")
    for path, text in zip(paths, examples, strict=True):
        assert problems_of(path, text, AgentProject(studio.root), Constraints()) == []
        studio.write(path, text)
    studio.write("CHANGELOG.md", "one two three\n")
    steps = call("word_count", file="CHANGELOG.md"), call("edit_file", path="CHANGELOG.md", content=""), "Done."
    assert studio.run(*steps, agents="scribe").answer == "Done."
    assert "3 CHANGELOG.md" in studio.model.results[0]
    assert "An edit needs a person" in studio.model.results[1]
