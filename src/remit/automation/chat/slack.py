"""Slack: the Events API in, and the Web API or an incoming webhook out."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import httpx2
from msgspec import Struct

from remit.automation import signatures
from remit.automation.chat.exchange import ask, checked_text, checked_url, decoded, failure, unescaped
from remit.automation.chat.platform import DIRECT, Heard, Place, Received
from remit.automation.sending import NotNowError, send
from remit.core import limits, times
from remit.core.errors import CutShortError, RemitError

_WHO = "Slack"
# Slack drops what is past this, and does not say so.
_CUT_AT = 40_000
# It wants its answer within three seconds.
_LOOKUP_SECONDS = 1.5
_NAMES_LAST, _FAILURE_LASTS = timedelta(minutes=5), timedelta(seconds=10)
_BY_PEOPLE = (None, "file_share", "thread_broadcast")
_NOT_NOW = ("ratelimited", "rate_limited", "service_unavailable", "request_timeout")
_PERHAPS_DONE = ("fatal_error", "internal_error")
_REMEDIES = {
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the channel's id, and invite the bot to it.",
    "missing_scope": "Give the app the scope `chat:write`, and install it again.",
}
_MARKUP = re.compile(r"<([^<>|]*+)(?:\|([^<>]*+))?>")
_FIRST_MENTION = re.compile(r"\s*<@(\w+)")

_Names = tuple[str, ...]


class _Event(Struct):
    type: str
    user: str
    channel: str
    ts: str
    text: str = ""
    thread_ts: str | None = None
    channel_type: str | None = None
    subtype: str | None = None
    bot_id: str | None = None
    edited: Any = None

    @property
    def is_for_the_bot(self) -> bool:
        # A mention in a channel comes as a `message` too.
        is_addressed = self.type == "app_mention" or (self.type, self.channel_type) == ("message", "im")
        return is_addressed and self.subtype in _BY_PEOPLE and not self.bot_id and not self.edited


class _Installation(Struct):
    user_id: str = ""
    is_bot: bool = False


class _Envelope(Struct):
    type: str
    challenge: str = ""
    team_id: str = ""
    enterprise_id: str | None = None
    event: _Event | None = None
    authorizations: tuple[_Installation, ...] = ()


class _Channel(Struct):
    name: str = ""


class _Answer(Struct):
    ok: bool
    error: str = ""
    user: str = ""
    team: str = ""
    team_id: str = ""
    url: str = ""
    channel: _Channel | str = ""


class Slack:
    most_chars = 4000

    def __init__(self, config: Mapping[str, str], client: httpx2.AsyncClient) -> None:
        self._client, self._secret = client, config["signing_secret"]
        self._api = checked_url(config.get("api_url") or "https://slack.com/api", "`api_url`").rstrip("/")
        self._headers = {"Authorization": f"Bearer {config['token']}"}
        self._names: dict[str, tuple[datetime, _Names]] = {}

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        signatures.verify("slack", self._secret, headers, body)
        # Other events have other shapes, and Slack turns off an app that keeps refusing them.
        if not (envelope := decoded(body, _Envelope)):
            return Received()
        if envelope.type == "url_verification":
            return Received(answer={"challenge": envelope.challenge})
        event, bots = envelope.event, [each.user_id for each in envelope.authorizations if each.is_bot]
        if envelope.type != "event_callback" or not event or not event.is_for_the_bot or event.user in bots:
            return Received()
        if not bots and event.type == "app_mention" and (first := _FIRST_MENTION.match(event.text)):
            bots = [first[1]]
        workspaces, channels = await asyncio.gather(
            self._cached(envelope.team_id, self._workspace_names),
            self._cached(event.channel, _direct if event.channel_type == "im" else self._channel_names),
        )
        heard = Heard(
            id=f"{event.channel}:{event.ts}",
            user=event.user,
            text=unescaped(_MARKUP.sub(partial(_as_typed, bots), event.text)).strip(),
            place=Place(event.channel, event.thread_ts or event.ts),
            workspaces=tuple(filter(None, (envelope.team_id, envelope.enterprise_id, *workspaces))),
            channels=(event.channel, *channels),
        )
        return Received(heard)

    def address(self, place: Place) -> str:
        return f"{self._api}/chat.postMessage"

    async def post(self, place: Place, text: str) -> None:
        message = _plain(checked_text(text, self.most_chars, _WHO)) | {"channel": place.channel}
        message |= {"thread_ts": place.thread} if place.thread else {}
        headers = self._headers | {"Content-Type": "application/json; charset=utf-8"}
        _answer(await send(self._client, _WHO, "POST", self.address(place), json=message, headers=headers))

    async def check(self) -> str:
        answer = await self._identity()
        return f"{answer.user} in {answer.team}"

    async def _identity(self) -> _Answer:
        return _answer(await ask(self._client, _WHO, "POST", f"{self._api}/auth.test", headers=self._headers))

    async def _workspace_names(self, team: str) -> _Names:
        answer = await self._identity()
        return (answer.team, answer.url.partition("://")[2].partition(".")[0]) if answer.team_id == team else ()

    async def _channel_names(self, channel: str) -> _Names:
        url, query = f"{self._api}/conversations.info", {"channel": channel}
        found = _answer(await ask(self._client, _WHO, "GET", url, params=query, headers=self._headers)).channel
        return (found.name,) if isinstance(found, _Channel) and found.name else ()

    async def _cached(self, key: str, look_up: Callable[[str], Awaitable[_Names]]) -> _Names:
        until, names = self._names.get(key, (None, ()))
        if until and times.now() < until:
            return names
        try:
            names, life = await asyncio.wait_for(look_up(key), _LOOKUP_SECONDS), _NAMES_LAST
        except (NotNowError, TimeoutError):
            life = _FAILURE_LASTS
        except RemitError:
            names, life = (), _FAILURE_LASTS
        self._names.pop(key, None)
        self._names[key] = (times.now() + life, names)
        if len(self._names) > limits.CHAT_CHANNEL_NAMES:
            del self._names[next(iter(self._names))]
        return names


async def post_to_webhook(client: httpx2.AsyncClient, url: str, channel: str, text: str) -> None:
    """Only a legacy webhook heeds `channel`. An app's webhook posts where it was installed."""
    message = _plain(checked_text(text, _CUT_AT, _WHO)) | ({"channel": channel} if channel else {})
    if len(message["text"]) > _CUT_AT:
        raise RemitError(f"Once escaped, the message is longer than the {_CUT_AT:,} characters that Slack keeps")
    response = await send(client, _WHO, "POST", checked_url(url, "The Slack webhook"), json=message)
    if not response.is_success:
        raise failure(_WHO, response, response.text, "Check that the webhook and its channel still exist.")


async def _direct(_: str) -> _Names:
    return (DIRECT,)


def _plain(text: str) -> dict[str, Any]:
    """Every mention and disguised link is written between `<` and `>`."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": escaped, "parse": "none", "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _as_typed(bots: list[str], found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    match target[:1]:
        case "@":
            return "" if target[1:] in bots else target
        case "#":
            return f"#{label}" if label else target
        case "!":
            return label or f"@{target[1:]}"
    # Slack makes a link of a bare host or address, and keeps what was typed as its label.
    if label and target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"{label} ({target})" if label else target


def _answer(response: httpx2.Response) -> _Answer:
    answer = decoded(response.content, _Answer)
    code = answer.error if answer else ""
    if response.is_success and answer and answer.ok:
        return answer
    if code in _NOT_NOW:
        raise NotNowError(f"{_WHO} answered {code}")
    if code in _PERHAPS_DONE or (response.is_success and not answer):
        raise CutShortError(f"{_WHO} did not say whether it acted ({code or 'its answer is not in form'})")
    raise failure(_WHO, response, code, _REMEDIES.get(code, "Check the bot's token and scopes."))
