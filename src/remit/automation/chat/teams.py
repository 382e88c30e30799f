"""Microsoft Teams, through the Bot Framework's connector."""

import asyncio
import re
from collections.abc import Mapping
from datetime import timedelta
from urllib.parse import quote

import httpx2
from msgspec import Struct, field

from remit.automation import tokens
from remit.automation.chat.exchange import ask, checked_text, checked_url, decoded, failure, unescaped
from remit.automation.chat.platform import DIRECT, Heard, Place, Received
from remit.automation.chat.teams_keys import SigningKeys
from remit.automation.sending import NotNowError, send
from remit.core import limits, times
from remit.core.errors import ForgedError, RemitError

PUBLIC_CLOUD = {
    "login_url": "https://login.microsoftonline.com",
    "openid_url": "https://login.botframework.com/v1/.well-known/openidconfiguration",
    "service_url": "https://smba.trafficmanager.net/teams",
    "issuer": "https://api.botframework.com",
}

_WHO, _LOGIN = "Teams", "Microsoft's sign-in server"
_CHANNEL, _THREAD, _BOT = "msteams", ";messageid=", "28:"
_GUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MENTION_TAG = re.compile(r"<at\b[^<>]{0,100}>([^<>]*+)</at>")


class _Named(Struct, frozen=True, rename="camel"):
    id: str = ""
    name: str | None = None
    role: str | None = None
    aad_object_id: str | None = None
    aad_group_id: str | None = None
    tenant_id: str | None = None
    conversation_type: str | None = None


class _Entity(Struct):
    type: str = ""
    text: str | None = None
    mentioned: _Named = _Named()


class _ChannelData(Struct, frozen=True):
    tenant: _Named = _Named()
    team: _Named = _Named()
    channel: _Named = _Named()


class _Activity(Struct, rename="camel"):
    type: str
    service_url: str
    channel_id: str
    id: str = ""
    text: str | None = None
    sender: _Named = field(default=_Named(), name="from")
    recipient: _Named = _Named()
    conversation: _Named = _Named()
    channel_data: _ChannelData = _ChannelData()
    entities: tuple[_Entity, ...] | None = None


class _Token(Struct):
    access_token: str = ""
    expires_in: int = 0
    error: str = ""


class _Code(Struct):
    code: str = ""


class _Refusal(Struct):
    error: _Code


class Teams:
    # A message may be 80 KB in UTF-16, where a character takes up to four bytes.
    most_chars = 16_000

    def __init__(self, config: Mapping[str, str], client: httpx2.AsyncClient) -> None:
        self._client, self._secret = client, config["client_secret"]
        self._tenant, self._app = config["tenant_id"].lower(), config["client_id"].lower()
        if not (_GUID.fullmatch(self._tenant) and _GUID.fullmatch(self._app)):
            raise RemitError("`tenant_id` and `client_id` must be GUIDs", "Copy them from the app's page in Entra.")
        self._bot = _BOT + config["bot_id"].removeprefix(_BOT)
        self._cloud = {
            key: checked_url(config.get(key) or url, f"`{key}`").rstrip("/") for key, url in PUBLIC_CLOUD.items()
        }
        self._keys = SigningKeys(client, self._cloud["openid_url"])
        self._token, self._expires, self._lock = "", times.now(), asyncio.Lock()

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        activity = await self._verified(headers, body)
        sender, data, text = activity.sender, activity.channel_data, activity.text or ""
        is_person = sender.role != "bot" and not sender.id.startswith(_BOT)
        if not (activity.type == "message" and is_person and sender.aad_object_id and activity.id):
            return Received()
        bots = (self._bot, activity.recipient.id)
        mentions = [each for each in activity.entities or () if each.type == "mention" and each.mentioned.id in bots]
        is_direct = activity.conversation.conversation_type == "personal"
        # An app can be given every message of a channel.
        if not (is_direct or mentions):
            return Received()
        for each in mentions:
            text = text.replace(each.text or "", "")
        channel, _, thread = activity.conversation.id.partition(_THREAD)
        heard = Heard(
            id=f"{channel}:{activity.id}",
            user=sender.aad_object_id.lower(),
            text=unescaped(_MENTION_TAG.sub(r"@\1", text)).strip(),
            place=Place(channel, thread, checked_url(activity.service_url, "The activity's `serviceUrl`")),
            # Names are left out: Teams seldom sends them, and anyone can give a new team the name of another.
            workspaces=tuple(filter(None, (self._tenant, data.team.id, data.team.aad_group_id))),
            channels=(channel, DIRECT) if is_direct else (channel,),
        )
        return Received(heard)

    async def _verified(self, headers: Mapping[str, str], body: bytes) -> _Activity:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise ForgedError("The request has no bearer token")
        key = await self._keys.endorsed(tokens.key_id(token), _CHANNEL)
        claims = tokens.checked_claims(token, key, "RS256", self._app, self._cloud["issuer"], limits.REPLAY_SECONDS)
        activity = decoded(body, _Activity)
        if not activity or activity.channel_id != _CHANNEL:
            raise ForgedError("The request is not an activity from Teams")
        # The bot's own token goes to this address. The claim is documented in one spelling and sent in the other.
        if claims.get("serviceurl", claims.get("serviceUrl")) != activity.service_url:
            raise ForgedError("The token is for another `serviceUrl` than the activity's")
        tenants = {each.lower() for each in (activity.channel_data.tenant.id, activity.conversation.tenant_id) if each}
        if tenants != {self._tenant}:
            raise ForgedError("The activity is from another tenant", "Check `tenant_id`.")
        return activity

    def address(self, place: Place) -> str:
        server = checked_url(place.server or self._cloud["service_url"], "The address of Teams").rstrip("/")
        conversation = place.channel + (_THREAD + place.thread if place.thread else "")
        return f"{server}/v3/conversations/{quote(conversation, safe='', errors='replace')}/activities"

    async def post(self, place: Place, text: str) -> None:
        # A mention needs an entity, and a picture needs markup.
        activity = {"type": "message", "textFormat": "plain", "text": checked_text(text, self.most_chars, _WHO)}
        url, cached = self.address(place), self._token
        token = await self._access_token()
        headers = {"Authorization": f"Bearer {token}"}
        response = await send(self._client, _WHO, "POST", url, json=activity, headers=headers)
        if response.is_success:
            return
        if response.status_code == 401:
            self._token = ""
        # 412 means that the conversation was busy.
        if response.status_code == 412 or (response.status_code == 401 and token == cached):
            raise NotNowError(f"{_WHO} answered {response.status_code}")
        refusal = decoded(response.content, _Refusal)
        raise failure(_WHO, response, refusal.error.code if refusal else "", "Check that the app is installed there.")

    async def check(self) -> str:
        self._token = ""
        await self._access_token()
        return f"{self._bot} in {self._tenant}"

    async def _access_token(self) -> str:
        async with self._lock:
            if not self._token or times.now() >= self._expires:
                url = f"{self._cloud['login_url']}/{self._tenant}/oauth2/v2.0/token"
                form = {"grant_type": "client_credentials", "client_id": self._app, "client_secret": self._secret}
                form["scope"] = f"{self._cloud['issuer']}/.default"
                response = await ask(self._client, _LOGIN, "POST", url, data=form)
                given = decoded(response.content, _Token) or _Token()
                if not (response.is_success and given.access_token and given.access_token.isascii()):
                    raise failure(_LOGIN, response, given.error, "Check `tenant_id`, `client_id` and `client_secret`.")
                life = timedelta(seconds=min(max(given.expires_in, 0), 86_400) - limits.REPLAY_SECONDS)
                self._token, self._expires = given.access_token, times.now() + life
            return self._token
