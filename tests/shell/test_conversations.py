import asyncio

import pytest
from textual import events

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.labels import Label
from remit.shell import typed
from remit.shell.conversations import Conversation, Conversations, Turn
from remit.shell.lines import line
from remit.shell.transcript import Transcript
from tests.support.model_server import call

TOKEN = "ghp_" + "a1B2" * 9


def said_to(model):
    return [each["content"] for each in model.heard[-1].body["messages"][1:]]


async def test_a_resumed_conversation_keeps_its_words_and_its_labels(shell, studio, user):
    studio.configure('[data]\nconfidential = ["pay.csv"]')
    studio.write("pay.csv", "one,two")
    studio.model.plays(lambda heard: "It has two columns." if heard.results else call("read_file", path="pay.csv"))
    async with shell() as seat:
        await seat.say("@assistant What is in pay.csv?")
        await seat.say("/snapshot Pay")
    [snapshot, _] = sorted(user.json("shell", "--list-sessions"), key=lambda each: not each["name"])
    assert (snapshot["name"], snapshot["title"]) == ("Pay", "@assistant What is in pay.csv?")
    assert not any(b"two columns" in each.read_bytes() for each in user.home.rglob("*") if each.is_file())

    studio.model.plays("Still two.")
    async with shell(resumed=Conversations(user.state, studio.root).find("pay")) as seat:
        assert "│ It has two columns." in seat.shown
        await seat.say("/ask assistant And now?")
        assert said_to(studio.model) == ["What is in pay.csv?", "It has two columns.", "And now?"]
        studio.configure(model="local = false")
        assert "The data is confidential" in await seat.say("/ask assistant Tell a remote model.")
        assert "Tell a remote model." not in said_to(studio.model)
        await seat.say("/new")
        await seat.say("/ask assistant Hello.")
        assert said_to(studio.model) == ["Hello."]


async def test_an_outsiders_mark_is_carried_into_the_next_turn(shell, studio):
    studio.model.plays("Yes.")
    earlier = Conversation(turns=[Turn("assistant", "Read it.", "Read.", Label(outsider="a web page"))])
    async with shell(resumed=earlier) as seat:
        await seat.say("/agent use assistant")
        await seat.say("Go on.")
        await seat.say("/compact 3")
        assert [(each.task, each.label.outsider) for each in seat.work.conversation.turns] == [("Go on.", "a web page")]
        assert "outsider's text from a web page" in await seat.say("/context")
        assert "100 tokens in, 10 out" in await seat.say("/cost")


def test_only_this_projects_own_conversations_are_found(user, tmp_path):
    (planted := user.project / ".symbi/sessions").mkdir(parents=True)
    (planted / "planted.json").write_text('{"format": "remit-conversation/1", "id": "planted", "turns": []}')
    Conversations(user.state, tmp_path).save(Conversation(name="planted"))
    assert user.json("shell", "--list-sessions") == []
    assert "No saved conversation" in user.remit("shell", "--resume", "planted", status=1).stderr
    assert "needs a terminal" in user.remit("shell", status=1).stderr


def test_what_is_kept_is_bounded(user, monkeypatch):
    monkeypatch.setattr(limits, "WORKSPACE_CONVERSATIONS", 2)
    saved, transcript, conversation = Conversations(user.state, user.project), Transcript(), Conversation()
    for title in "abc":
        saved.save(Conversation(title=title))
    for name in ("one", "two", "ONE"):
        saved.save(Conversation(name=name, title=name))
    assert [each.title for each in saved.listed()] == ["ONE", "two", "c", "b"]
    with pytest.raises(RemitError, match="2 snapshots already"):
        saved.save(Conversation(name="three"))
    for number in range(limits.WORKSPACE_LINES + 10):
        transcript.add(line(str(number)))
    assert [each.text for each in transcript.lines()[:2]] == ["(The start of this is left out.)", "10"]
    for task in "abc":
        conversation.remember(Turn("a", task, "x" * 400_000, Label()))
    assert [each.task for each in conversation.turns] == ["b", "c"]


@pytest.mark.parametrize(
    "text",
    [
        "/secrets set KEY hunter2",
        "/secrets set KEY=hunter2",
        "/secrets set --agent tools KEY hunter2",
        "/secrets set KEY --agent tools hunter2",
        "/secrets SET KEY\nhunter2",
        "/secret set KEY hunter2",
        "/attach local --token hunter2",
        "/attach https://me:hunter2@example.org",
        "/attach local hunter2",
        "/connect slack --token=hunter2",
        "/connect slack --signing-secret 'x hunter2'",
        f"/run assistant Use {TOKEN}",
        f"Use {TOKEN}",
    ],
)
def test_a_secret_on_the_line_is_not_kept(text):
    shown = typed.read(text, is_dsl=False).shown
    assert "hunter2" not in shown
    assert TOKEN not in shown


@pytest.mark.parametrize(
    "text",
    [
        "/secrets set KEY",
        "/secrets set KEY --agent tools",
        "/attach local --token env:KEY",
        "/deploy aws a --secret KEY",
        "/skills add x --key example.org",
    ],
)
def test_a_line_with_no_secret_is_left_alone(text):
    assert typed.read(text, is_dsl=False).shown == text


async def test_a_secret_is_asked_for_and_never_shown(shell, user):
    async with shell() as seat:
        seat.enter("/secrets set MAIL")
        await seat.until("Value of MAIL")
        seat.window.post_message(events.Paste("hunter2-hunter2"))
        await seat.until("•••")
        assert "hunter2" not in seat.screen
        await seat.press("enter")
        assert "Kept MAIL" in await seat.done()
        assert "never shows" in await seat.say("/secrets get MAIL")
        assert "hunter2" not in seat.shown + "".join(seat.work.saved.history())
    assert [each["name"] for each in user.json("secrets", "list")] == ["MAIL"]


async def test_completion_and_history(shell, studio):
    async with shell() as seat:
        prompt = seat.window.prompt
        await seat.press(*"/deb", "down", "tab", "a", "tab")
        assert prompt.text == "/debug assistant "
        await seat.press("enter")
        await seat.until("agent assistant {")
        await seat.press(*"@pol", "tab", "tab")
        assert prompt.text == "@policies/default.cedar "
        await seat.press("ctrl+c")
        await seat.say("/cost")
    async with shell() as seat:
        prompt = seat.window.prompt
        await seat.press("x", "up", "up")
        assert prompt.text == "/debug assistant"
        await seat.press("down", "down")
        assert prompt.text == "x"
        await seat.press("backspace", "ctrl+r", "b", "enter")
        assert prompt.text == "/debug assistant"
        await seat.press("ctrl+c")
        seat.window.post_message(events.Paste("one\r\n\x1b[2Jtwo"))
        await seat.until(lambda: prompt.text == "one\n\\x1b[2Jtwo")


async def test_text_is_shown_as_it_comes_and_esc_stops_the_run(shell, studio, monkeypatch):
    async def halting(self, model, prompt, on_text, on_note):
        on_text("The first half")
        await asyncio.Event().wait()

    monkeypatch.setattr("remit.agents.models.client.Client.ask", halting)
    async with shell() as seat:
        seat.enter("/ask assistant Go.")
        await seat.until("│ The first half")
        assert "still running" in await _alongside(seat, "/new")
        await seat.press("escape")
        await seat.until("Cancelled")
        seat.enter("/send assistant Go.")
        await seat.until("1 in the background")
        await seat.press("escape")
        assert "Stopping 1 run" in await seat.say("/stop assistant")
        seat.enter("/run assistant Go.")
        await seat.until(lambda: seat.shown.count("The first half") == 3)
    ends = [each["rule"] for each in studio.user.json("audit", "list") if each.get("event") == "run-ended"]
    assert ends == ["cancelled"] * 3


async def _alongside(seat, text):
    count = len(seat.work.tasks.doing)
    seat.enter(text)
    await seat.until(lambda: len(seat.work.tasks.doing) == count)
    return seat.shown
