import contextlib
import re

import pytest

from tests.support.chat_servers import SERVERS, SlackServer, mattermost_id
from tests.support.studio import appending, script, writing
from tests.support.up import Up, eventually

USERS = {
    "slack": ("U0APPROVER", "U0SOMEONE"),
    "teams": ("11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"),
    "mattermost": (mattermost_id("approver"), mattermost_id("someone")),
}
BLOCK = """
agent deploy { }
channel ops {
    platform: "slack"
    channels: ["#ops-agents"]
    default_agent: "assistant"
    policy guard { deny: invoke("deploy") }
    data_classification { pii: redact credit_card: block }
}
"""
everywhere = pytest.mark.parametrize("platform", list(SERVERS))


@pytest.fixture(scope="module")
def servers():
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(kind()) for name, kind in SERVERS.items()}


@pytest.fixture(scope="module")
def up(place, servers):
    desks = (
        f'[[escalation.approval_channels]]\nplatform = "{name}"\nchannel_id = "{each.CHANNEL}"\napprovers = ["{USERS[name][0]}"]\n'
        for name, each in servers.items()
    )
    place.configure("".join(desks))
    place.write("agents/deploy.symbi", BLOCK)
    for name in ("slack", "teams"):
        place.user.remit(
            "chat",
            "connect",
            name,
            "--agent",
            "assistant",
            *(f"--set={key}={value}" for key, value in servers[name].config.items()),
        )
    flags = (f"--mm.{key.replace('_', '-')}={value}" for key, value in servers["mattermost"].config.items())
    with Up(place.user, *flags, "--mm.agent=assistant", "--mm.port=0") as server:
        yield server


def tell(up, servers, platform, user, text, **where):
    headers, body = servers[platform].message(user, text, **where)
    assert up.input.post(f"/chat/{platform}", content=body, headers={"authorization": ""} | headers).status_code == 200
    return servers[platform].place


def ask(up, servers, platform, user, text, **where):
    """Return the next thing that is posted in that thread."""
    before, place = len(servers[platform].posts), tell(up, servers, platform, user, text, **where)
    return eventually(lambda: [each.text for each in servers[platform].posts[before:] if each[:2] == place])[0]


@everywhere
def test_a_thread_is_one_conversation_and_a_429_is_waited_for(place, up, servers, platform):
    servers[platform].faults.append(429)
    assert "Heard: first" in ask(up, servers, platform, USERS[platform][1], "first")
    thread = servers[platform].place[1]
    assert "Heard: second" in ask(up, servers, platform, USERS[platform][1], "second", thread=thread)
    assert [each["content"] for each in place.model.heard[-1].body["messages"][1:]] == [
        "first",
        "Heard: first",
        "second",
    ]


@everywhere
def test_a_message_that_comes_twice_runs_once_and_a_forged_one_never(place, up, servers, platform):
    headers, body = servers[platform].message(
        USERS[platform][1], script(appending(f"{platform}.txt")).replace(">>", "| tee -a")
    )
    for _ in "12":
        assert (
            up.input.post(f"/chat/{platform}", content=body, headers={"authorization": ""} | headers).status_code == 200
        )
    eventually(lambda: not up.get("/metrics")["jobs"])
    assert place.read(f"{platform}.txt") == "x\n"
    assert (
        up.input.post(f"/chat/{platform}", content=b"{}", headers={"content-type": "application/json"}).status_code
        == 401
    )


@everywhere
def test_only_a_listed_approver_answers_a_hold_and_only_by_its_digest(place, up, servers, platform):
    approver, someone = USERS[platform]
    short = re.search(
        r"hold (\w{8})", ask(up, servers, platform, someone, script(writing(f"held-{platform}.txt"), "Written."))
    )[1]
    thread = servers[platform].place
    eventually(lambda: any(f"show {short}" in each.text for each in servers[platform].posts))
    shown = ask(up, servers, platform, approver, f"show {short}")
    assert f"held-{platform}.txt" in shown
    approval = re.search(r"approve \w{8} sha256:\w{64}", shown)[0]
    for user, text, words in (
        (someone, approval, "Only a listed"),
        (someone, f"show {short}", "Only a listed"),
        (approver, f"approve {short}", "needs the call's digest"),
        (approver, approval[:-8], "not the digest"),
    ):
        assert words in ask(up, servers, platform, user, text)
    assert not (place.root / f"held-{platform}.txt").exists()
    assert "Approved" in ask(up, servers, platform, approver, approval)
    eventually(lambda: any(each[:2] == thread and "Written." in each.text for each in servers[platform].posts))
    assert place.read(f"held-{platform}.txt") == "x"


def test_a_call_that_cannot_be_shown_whole_cannot_be_approved_in_chat(up, servers):
    job = up.execute(input=script(writing("held-mail.txt", "write to someone@example.org")))
    [hold] = up.job(job, "parked")["holds"]
    for text in (f"show {hold['id'][:8]}", f"approve {hold['id'][:8]} {hold['digest']}"):
        assert "cannot be shown whole" in ask(up, servers, "slack", USERS["slack"][0], text)
    assert "Only a listed" in ask(
        up, servers, "slack", USERS["slack"][0], f"deny {hold['id'][:8]}", channel="C0GENERAL1"
    )
    assert "Denied" in ask(up, servers, "slack", USERS["slack"][0], f"deny {hold['id'][:8]}")


def test_the_channel_block_applies_both_ways(place, up, servers):
    def said(text):
        return ask(up, servers, "slack", USERS["slack"][1], text)

    assert "denies" in said("deploy: to production")
    assert "may not be given" in said("pay with 4111 1111 1111 1111")
    assert "someone@example.org" not in said("mail someone@example.org") + str(place.model.heard[-1].body)
    assert "withheld" in said('script ["4111 1111 1111 111\\u0031"]')
    tell(up, servers, "slack", USERS["slack"][1], "elsewhere", channel="C0GENERAL1")
    assert [each["event_type"] for each in up.get("/channels/slack/audit", limit=5)["entries"]] == [
        "ignored",
        "message",
        "message",
        "refused",
        "refused",
    ]


def test_only_a_mapped_users_words_are_not_an_outsiders(place, up, servers):
    place.user.remit("chat", "map", "slack", "U0KNOWN", "known", "--role", "ops")
    for user, is_outsider in (("U0KNOWN", False), ("U0UNKNOWN", True)):
        ask(up, servers, "slack", user, "hello")
        job = up.get("/channels/slack/audit", limit=1)["entries"][0]["details"]["job_id"]
        assert bool(up.job(job)["result"]["outsider"]) == is_outsider


def test_a_channel_keeps_its_secrets_and_hears_nothing_while_stopped(place, up):
    with SlackServer() as slack:
        made = up.post("/channels", {"name": "second", "platform": "slack", "config": slack.config})["id"]
        headers, body = slack.message("U0SOMEONE", "hello")
        assert up.input.post("/chat/second", content=body, headers=headers).status_code == 404
        up.post(f"/channels/{made}/start")
        assert up.get(f"/channels/{made}/health")["connected"]
        assert (
            slack.config["token"]
            not in up.api.get(f"/channels/{made}").text + place.user.remit("chat", "status", "--check").stdout
        )
        assert (
            "lack"
            in up.api.put(f"/channels/{made}", json={"config": {"api_url": "http://127.0.0.1:1"}}).json()["error"]
        )
        place.user.remit("chat", "disconnect", "second")
        eventually(lambda: len(up.get("/channels")) == 3)
