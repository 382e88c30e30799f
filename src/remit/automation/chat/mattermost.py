"""Mattermost: an outgoing webhook in, and the REST API out."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import msgspec
from msgspec import Struct

from remit.automation.chat.exchange import ask, checked_text, checked_url, decoded, failure
from remit.automation.chat.platform import Heard, Place, Received
from remit.automation.sending import send
from remit.automation.signatures import is_recent, is_same
from remit.core.errors import ForgedError, RemitError

_WHO = "Mattermost"
_ID = re.compile(r"[a-z0-9]{26}")
_BACKTICKS = re.compile("`+")
# An incoming webhook or an app posts under the id of the person who set it up.
_NOT_TYPED = ("from_bot", "from_webhook", "from_oauth_app", "from_plugin")


class _Hook(Struct):
    token: str = ""
    team_id: str = ""
    team_domain: str = ""
    channel_id: str = ""
    channel_name: str = ""
    user_id: str = ""
    post_id: str = ""
    text: str = ""
    trigger_word: str = ""


class _Post(Struct):
    user_id: str
    channel_id: str
    message: str
    create_at: int
    root_id: str = ""
    type: str = ""
    props: dict[str, Any] | None = None


class _User(Struct):
    id: str
    username: str


class _Refusal(Struct):
    id: str = ""


class Mattermost:
    # With the longest fence that it could need, this is still within a post's 16,383.
    most_chars = 4000

    def __init__(self, config: Mapping[str, str], client: httpx2.AsyncClient) -> None:
        self._client, self._secret = client, config["webhook_secret"]
        self._api = checked_url(config["server_url"], "`server_url`").rstrip("/") + "/api/v4"
        self._headers = {"Authorization": f"Bearer {config['token']}"}
        self._me: _User | None = None

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        hook = _read(headers.get("content-type", ""), body)
        if not hook or not is_same(hook.token, self._secret) or not _ID.fullmatch(hook.post_id):
            raise ForgedError("The request lacks the outgoing webhook's token, or a post", "Check `webhook_secret`.")
        # The webhook is not signed and does not name the thread, so the server is asked for the post itself.
        response = await self._get(f"posts/{hook.post_id}")
        post = decoded(response.content, _Post) if response.is_success else None
        if not post and response.status_code != 404:
            raise _failure(response)
        if not post or (post.user_id, post.channel_id, post.message) != (hook.user_id, hook.channel_id, hook.text):
            raise ForgedError("Mattermost has no such post")
        if not is_recent(post.create_at // 1000):
            raise ForgedError("The post is not a new one", "If it is not a replay, check this machine's clock.")
        me = self._me or await self._identify()
        if post.user_id == me.id or post.type or any((post.props or {}).get(each) for each in _NOT_TYPED):
            return Received()
        call = rf"\s*(?:@{re.escape(me.username)}(?![\w-])|{re.escape(hook.trigger_word)})[:,]?"
        heard = Heard(
            id=hook.post_id,
            user=post.user_id,
            text=re.sub(rf"\A{call}", "", post.message).strip(),
            place=Place(post.channel_id, post.root_id or hook.post_id),
            workspaces=tuple(filter(None, (hook.team_id, hook.team_domain))),
            channels=tuple(filter(None, (post.channel_id, hook.channel_name))),
        )
        return Received(heard)

    def address(self, place: Place) -> str:
        return f"{self._api}/posts"

    async def post(self, place: Place, text: str) -> None:
        if not _ID.fullmatch(place.channel):
            raise RemitError("Mattermost needs a channel's id, and not its name", "Its View Info panel shows the id.")
        text = checked_text(text, self.most_chars, _WHO)
        # There is no plain format. Only in a code block does it look for no mentions, previews or pictures.
        fence = "`" * max([3, *(len(run) + 1 for run in _BACKTICKS.findall(text))])
        post = {"channel_id": place.channel, "root_id": place.thread, "message": f"{fence}\n{text}\n{fence}"}
        response = await send(self._client, _WHO, "POST", self.address(place), json=post, headers=self._headers)
        if not response.is_success:
            raise _failure(response)

    async def check(self) -> str:
        return (await self._identify()).username

    async def _identify(self) -> _User:
        response = await self._get("users/me")
        if not response.is_success or not (me := decoded(response.content, _User)):
            raise _failure(response)
        self._me = me
        return me

    async def _get(self, path: str) -> httpx2.Response:
        return await ask(self._client, _WHO, "GET", f"{self._api}/{path}", headers=self._headers)


def _read(content_type: str, body: bytes) -> _Hook | None:
    if content_type.lower().startswith("application/json"):
        return decoded(body, _Hook)
    try:
        return msgspec.convert(dict(parse_qsl(body.decode(), max_num_fields=64)), _Hook)
    except ValueError:
        return None


def _failure(response: httpx2.Response) -> RemitError:
    code = (decoded(response.content, _Refusal) or _Refusal()).id
    return failure(_WHO, response, code, "Check `server_url` and `token`, and add the bot to the team and the channel.")
