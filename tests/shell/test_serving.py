import os

import pytest
from textual import events

from remit.core.errors import RemitError
from remit.shell.link import address_of
from remit.shell.remote import Remote
from tests.deploy.stand_ins import Recorder
from tests.support.chat_servers import SlackServer
from tests.support.model_server import call
from tests.support.up import TOKEN, Up


async def tell_secret(seat, question, value):
    await seat.until(question)
    seat.window.post_message(events.Paste(value))
    await seat.press("enter")


async def connect_slack(seat, slack):
    seat.enter(f"/connect slack --agent assistant --api-url {slack.config['api_url']}")
    await tell_secret(seat, "The token", slack.config["token"])
    await tell_secret(seat, "The signing_secret", slack.config["signing_secret"])
    return await seat.done()


async def test_attached_to_a_real_server(shell, studio, user, monkeypatch):
    monkeypatch.setattr(Remote, "poll_seconds", 0.1)
    studio.tool("ping", "true", "human_approval = true")
    studio.permit_all()
    studio.model.plays(lambda heard: "Pinged \x1b[2J." if heard.results else call("ping"))
    with Up(user) as up, SlackServer() as slack:
        async with shell() as seat:
            seat.enter(f"/attach {up.url}")
            await tell_secret(seat, "API key for", "wrong")
            assert "no valid key" in await seat.done()
            os.environ["KEY"] = TOKEN
            assert "which has 1 agent" in await seat.say(f"/attach {up.url}/api/v1 --token env:KEY")
            assert "assistant  ready" in await seat.say("/agents")

            seat.enter("/ask assistant Ping.")
            await seat.open_hold()
            [hold] = up.get("/approvals")
            assert hold["digest"] in await seat.decide("a")
            assert r"│ Pinged \x1b[2J." in await seat.done()

            seat.enter("/run assistant Ping.")
            await seat.until("held: Ctrl+G")
            await seat.press("escape")
            await seat.done()
            assert [each["state"] for each in up.get("/jobs")] == ["cancelled", "succeeded"]

            up.post("/agents", {"name": "extra"})
            seat.enter("/destroy extra")
            await seat.decide("y")
            assert "Deleted extra" in await seat.done()
            assert "Connected slack" in await connect_slack(seat, slack)
            for typed, expected in {
                "/logs assistant": "succeeded  assistant, by api",
                "/debug assistant": "execution mode",
                "/stop assistant": "is not running assistant",
                "/cron add --name daily --agent assistant --cron '0 9 * * *'": "0 9 * * * UTC",
                "/cron pause daily": "Paused daily",
                "/cron status daily": "Paused",
                "/cron history daily": "It has not run",
                "/cron remove daily": "Removed daily",
                "/cron add --name x": "says: body.agent_name",
                "/channels": "slack  slack",
                "/disconnect slack": "Disconnected",
                "/chain a,b Go.": "has no way to",
            }.items():
                assert expected in await seat.say(typed)
            assert (up.get("/schedules"), up.get("/channels")) == ([], [])

            seat.enter("/send assistant Ping.")
            await seat.until("held: Ctrl+G")
            kept = seat.shown + "".join(seat.work.saved.history())
        assert up.get("/jobs")[0]["state"] in ("running", "parked")
    assert not [each for each in (TOKEN, slack.config["token"]) if each in kept]


async def test_a_server_that_is_not_remit_or_not_there(shell, studio):
    os.environ["REMIT_API_TOKEN"] = TOKEN
    async with shell() as seat:
        assert "not as remit does" in await seat.say(f"/attach {studio.model.url}")
        studio.model.__exit__()
        assert "cannot be reached" in await seat.say(f"/attach {studio.model.url}")
        assert "not attached" in await seat.say("/detach")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("local", "http://127.0.0.1:8080"),
        ("localhost:9000", "http://localhost:9000"),
        ("http://[::1]:80/", "http://[::1]"),
        ("agents.example.org/a/api/v1/", "https://agents.example.org/a"),
    ],
)
def test_an_address(text, expected):
    assert str(address_of(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://example.org",
        "http://127.0.0.1.example.org",
        "http://localhost@example.org",
        "ftp://localhost",
        "http://",
        "a:b",
        "localhost:99999",
    ],
)
def test_an_address_that_is_refused(text):
    with pytest.raises(RemitError, match=r"Plain http|not an address"):
        address_of(text)


async def test_schedules_and_channels_of_this_project(shell, studio):
    with SlackServer() as slack:
        async with shell() as seat:
            assert "Added daily" in await seat.say("/cron add --name daily --agent assistant --cron '0 9 * * *'")
            assert "Connected as" in await connect_slack(seat, slack)
            assert "assistant" in await seat.say("/channels")


async def test_deploying_shows_the_plan_and_keeps_to_it(shell, studio, user):
    studio.write("remit.toml", '[tools]\nbuiltin = []\n[models.default]\nprovider = "anthropic"\n')
    docker = Recorder(user, "docker")
    os.environ |= {"PATH": user.environment["PATH"], "ANTHROPIC_API_KEY": "made-up", "REMIT_API_TOKEN": TOKEN}
    async with shell() as seat:
        seat.enter("/deploy @assistant local --yes")
        assert "docker build" in await seat.read()
        studio.write("agents/assistant.md", "Be brief.")
        await seat.press("y")
        assert "The plan has changed" in await seat.done()
        assert not docker.calls
        seat.enter("/deploy local")
        await seat.decide("y")
        assert "assistant is at http://127.0.0.1:8080" in await seat.done()
    assert docker.calls[0]["argv"][0] == "build"
