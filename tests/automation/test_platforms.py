import asyncio
import contextlib
import json

import httpx2
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from slack_sdk import WebClient

from remit.automation.chat.platform import Place, Received
from remit.automation.chat.platforms import KEYS, SECRET_KEYS, open_platform
from remit.automation.chat.slack import post_to_webhook
from remit.automation.sending import NotNowError
from remit.core.errors import CutShortError, ForgedError, RemitError
from tests.support.chat_servers import HANG_UP, JSON, SERVERS, MattermostServer, Post

every = pytest.mark.parametrize("chat", SERVERS, indirect=True)
slack, teams, mattermost = (pytest.mark.parametrize("chat", [name], indirect=True) for name in SERVERS)


class Chat:
    def __init__(self, name, server, run):
        self.name, self.server, self.run = name, server, run
        self.client = httpx2.AsyncClient(verify=False, trust_env=False)
        self.open()

    def open(self, **changes):
        self.platform = open_platform(self.name, self.server.config | changes, self.client)

    def receive(self, request):
        return self.run(self.platform.receive(*request))

    def hear(self, said="hello", **options):
        return self.receive(self.server.message("u1", said, **options)).heard

    def post(self, text="hello", place=None):
        self.run(self.platform.post(place or Place(self.server.CHANNEL), text))


@pytest.fixture
def chat(request):
    with SERVERS[request.param]() as server, asyncio.Runner() as runner:
        made = Chat(request.param, server, runner.run)
        yield made
        runner.run(made.client.aclose())


@contextlib.contextmanager
def exactly(error, match=None):
    with pytest.raises(error, match=match) as caught:
        yield caught
    assert caught.type is error


@every
def test_a_conversation_stays_in_its_thread(chat):
    request = chat.server.message("u1", "is 1 < 2 & é?")
    first = chat.receive(request).heard
    assert (first.user, first.text, first.channels[0]) == ("u1", "is 1 < 2 & é?", chat.server.CHANNEL)
    assert chat.receive(request).heard == first
    second = chat.hear(thread=first.place.thread)
    assert (second.place, second.id != first.id) == (first.place, True)
    chat.post("yes: 1 < 2 &amp; \ud800", second.place)
    assert chat.server.posts == [Post(*chat.server.place, "yes: 1 < 2 &amp; ?")]
    assert chat.platform.address(second.place) == chat.server.url + chat.server.paths[-1]


@every
def test_the_longest_text_arrives_whole(chat):
    texts = [each * chat.platform.most_chars for each in "&`😀"]
    for text in texts:
        chat.post(text)
    for text in (texts[0] + "!", " "):
        with exactly(RemitError, "characters"):
            chat.post(text)
    assert [each.text for each in chat.server.posts] == texts


@every
def test_an_error_says_whether_it_may_have_been_posted(chat):
    chat.server.faults += [429, 403, 500, HANG_UP]
    with exactly(NotNowError) as caught:
        chat.post()
    assert caught.value.wait == 1
    for error in (RemitError, CutShortError, CutShortError):
        with exactly(error):
            chat.post()
    assert len(chat.server.posts) == 1


@every
def test_bad_settings_are_named_and_never_quoted(chat):
    assert chat.run(chat.platform.check())
    chat.open(**dict.fromkeys(SECRET_KEYS, "wrong-value"))
    with exactly(RemitError, r"invalid_auth|invalid_client|session_expired") as caught:
        chat.run(chat.platform.check())
    assert "wrong-value" not in str(caught.value)
    for key in KEYS[chat.name]:
        for value in ("", "a\nb"):
            with exactly(RemitError, key):
                chat.open(**{key: value})
    for key in (each for each in chat.server.config if each.endswith("_url")):
        for url in ("http://example.com", "https://u:p@example.com", "https://", "https://[", "http://localhost:x"):
            with exactly(RemitError, "not a safe address"):
                chat.open(**{key: url})


@every
@settings(max_examples=50)
@given(
    st.dictionaries(st.sampled_from(["authorization", "content-type", "x-slack-signature"]), st.text() | st.just(JSON)),
    st.binary(),
)
def test_garbage_is_forged(chat, headers, body):
    with exactly(ForgedError):
        chat.receive((headers, body))


@slack
def test_slack_answers_a_signed_challenge(chat):
    challenge = {"type": "url_verification", "challenge": "abc"}
    assert chat.receive(chat.server.signed(challenge)) == Received(None, {"challenge": "abc"})
    with exactly(ForgedError):
        chat.receive(chat.server.signed(challenge, age=400))


@slack
def test_slack_hears_only_people_who_address_the_bot(chat):
    for change in (
        {"bot_id": "B1"},
        {"edited": {"ts": "1.1"}},
        {"subtype": "message_changed"},
        {"type": "message", "channel_type": "channel"},
    ):
        assert chat.hear(**change) is None
    assert chat.receive(chat.server.message(chat.server.BOT, "hello", chat.server.DIRECT)).heard is None
    assert chat.receive(chat.server.event({"type": "channel_created", "channel": {"id": "C1"}})).heard is None
    assert chat.hear(channel=chat.server.DIRECT).channels == (chat.server.DIRECT, "@direct")


@slack
def test_slack_markup_is_read_as_it_was_typed(chat):
    text = "<@U0REMITBOT> ask <@U2> in <#C1|ops> <!here> <mailto:a@example.com|a@example.com> <https://example.com/?a&amp;b|this> &amp;lt;"
    assert chat.hear(markup=text).text == "ask @U2 in #ops @here a@example.com this (https://example.com/?a&b) &lt;"


@slack
def test_slack_names_are_cached_and_can_be_done_without(chat, clock):
    chat.server.lookup_faults += [429, 500]
    assert (chat.hear().channels, chat.hear().workspaces) == ((chat.server.CHANNEL,), (chat.server.TEAM,))
    clock(seconds=11)
    assert (chat.hear().channels[1:], chat.hear().workspaces[1:]) == (("ops-agents",), ("Acme Corp", "acme-corp"))
    assert len(chat.server.paths) == 4


@slack
def test_slack_mentions_and_unfurls_nothing(chat):
    chat.post("<!channel> <@U1>")
    chat.run(post_to_webhook(chat.client, chat.server.webhook_url, "#general", "<!channel> <@U1>"))
    assert [each.channel for each in chat.server.posts] == [chat.server.CHANNEL, "C0GENERAL1"]
    for body in chat.server.bodies:
        assert (body["text"], body["unfurl_links"], body["unfurl_media"]) == (
            "&lt;!channel&gt; &lt;@U1&gt;",
            False,
            False,
        )
    with exactly(RemitError, "no_service") as caught:
        chat.run(post_to_webhook(chat.client, chat.server.webhook_url + "-gone", "", "hello"))
    assert "for-tests" not in str(caught.value)


@slack
def test_slack_reports_errors_with_status_200(chat):
    for code, error in (("ratelimited", NotNowError), ("fatal_error", CutShortError), ("not_in_channel", RemitError)):
        chat.server.faults.append((200, {"ok": False, "error": code}))
        with exactly(error, code):
            chat.post()


@slack
def test_slacks_own_client_can_use_the_stand_in(chat):
    client = WebClient(chat.server.config["token"], chat.server.config["api_url"] + "/")
    client.chat_postMessage(channel="#ops-agents", text="hello", thread_ts="1.2")
    assert chat.server.posts == [Post(chat.server.CHANNEL, "1.2", "hello")]


@teams
def test_teams_checks_every_claim_and_the_tenant(chat):
    chat.server.keys["other"] = ["webchat"]
    claims = [{"iss": "https://example.com"}, {"aud": "other"}, {"exp": 1}, {"serviceurl": None}]
    tenants = [{"channelData": {"tenant": {"id": "other"}}}, {"channelData": {}, "conversation": {"id": "a:1"}}]
    others = [{"key": "other"}, {"serviceUrl": f"{chat.server.url}/other/"}, {"channelId": "webchat"}]
    for change in [*({"claims": each} for each in claims), *tenants, *others]:
        with exactly(ForgedError):
            chat.hear(**change)
    (good, body), (other, _) = chat.server.message("u1", "hello"), chat.server.message("u1", "hello", key="other")
    spliced = good["authorization"].rpartition(".")[0] + "." + other["authorization"].rpartition(".")[2]
    with exactly(ForgedError, "Signature"):
        chat.receive(({"authorization": spliced}, body))


@teams
def test_teams_keys_rotate_and_are_fetched_seldom(chat, clock):
    chat.server.lookup_faults.append(500)
    for _ in range(2):
        with exactly(NotNowError):
            chat.hear()
    clock(seconds=11)
    assert chat.hear()
    chat.server.keys = {"other": ["msteams"]}
    with exactly(ForgedError):
        chat.hear(key="other")
    clock(minutes=6)
    assert chat.hear(key="other")
    with exactly(ForgedError):
        chat.hear()
    assert chat.server.paths.count("/openid") == 3
    chat.server.lookup_faults += [500, 500]
    clock(days=2)
    assert chat.hear(key="other")
    clock(days=4)
    with exactly(NotNowError):
        chat.hear(key="other")


@teams
def test_teams_hears_only_people_who_address_the_bot(chat):
    for change in (
        {"type": "messageUpdate"},
        {"entities": []},
        {"from": {"id": "28:x", "aadObjectId": "u1"}},
        {"from": {"id": "29:x"}},
    ):
        assert chat.hear(**change) is None
    direct = chat.hear("ask <at>ops</at>", channel=chat.server.DIRECT)
    assert (direct.text, direct.place.thread, direct.channels[1]) == ("ask @ops", "", "@direct")


@teams
def test_teams_keeps_its_token_until_it_ends(chat, clock):
    chat.server.lookup_faults.append(HANG_UP)
    with exactly(NotNowError):
        chat.post()
    chat.server.tokens.clear()
    for minutes in (0, 50, 6):
        clock(minutes=minutes)
        chat.post()
    assert len(chat.server.tokens) == 2
    chat.server.tokens.clear()
    chat.server.faults.append(412)
    for status in ("412", "401"):
        with exactly(NotNowError, status):
            chat.post()
    chat.post()
    assert chat.server.bodies == [{"type": "message", "textFormat": "plain", "text": "hello"}] * 4


@mattermost
def test_mattermost_believes_only_a_post_that_its_server_has(chat):
    headers, body = chat.server.message("u1", "hello", kind=JSON)
    heard = chat.receive((headers, body)).heard
    assert (heard.workspaces[1], heard.channels[1]) == ("acme-corp", "ops-agents")
    for change in (
        {"token": ""},
        {"user_id": "u2"},
        {"text": "approve"},
        {"post_id": "a" * 26},
        {"post_id": "../users/me"},
    ):
        with exactly(ForgedError):
            chat.receive((headers, json.dumps(json.loads(body) | change).encode()))
    with exactly(ForgedError, "not a new one"):
        chat.hear(create_at=1)


@mattermost
def test_mattermost_hears_only_what_a_person_typed(chat):
    for change in (
        {"props": {"from_webhook": "true"}},
        {"props": {"from_bot": "true"}},
        {"type": "system_join_channel"},
    ):
        assert chat.hear(**change) is None
    assert chat.receive(chat.server.message(MattermostServer.BOT, "hello")).heard is None


@mattermost
@settings(max_examples=40)
@given(st.lists(st.sampled_from(["`", "```", "~~~", "\n", "\r", " ", "@all", "![](https://example.com)"])).map("".join))
@example("\n```\n@all")
def test_no_text_gets_out_of_mattermosts_code_block(chat, text):
    chat.post(text + ".")
    assert [each.type for each in MarkdownIt().parse(chat.server.bodies[-1]["message"])] == ["fence"]
