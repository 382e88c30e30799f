"""What an OpenID provider publishes: its addresses, and its signing keys, kept fresh as they rotate."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

import httpx2
from msgspec import Struct

from remit.automation.chat.exchange import ask, checked_url, decoded
from remit.automation.sending import NotNowError
from remit.core import limits, times
from remit.core.errors import RemitError

T = TypeVar("T")

_AFTER_FAILURE = timedelta(seconds=10)
_NEVER = datetime.fromtimestamp(0, UTC)


class Pace(NamedTuple):
    """Keys are fetched again once they are not `fresh`, and while that fails they stay `usable` for longer.

    Anyone can send a token that names an unknown key, and each must not cost a download: hence the `rest`.
    """

    fresh: timedelta
    usable: timedelta
    rest: timedelta


class Metadata(Struct):
    jwks_uri: str
    issuer: str = ""
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class Key(Struct):
    kid: str = ""
    kty: str = ""
    use: str = "sig"
    alg: str = ""
    n: str = ""
    e: str = ""
    crv: str = ""
    x: str = ""
    y: str = ""
    endorsements: tuple[str, ...] | None = None


class _KeySet(Struct):
    keys: list[Key]


class PublishedKeys:
    def __init__(self, client: httpx2.AsyncClient, who: str, metadata_url: str, pace: Pace) -> None:
        self._client, self._who, self._url, self._pace = client, who, metadata_url, pace
        self._lock = asyncio.Lock()
        self._metadata: Metadata | None = None
        self._keys: dict[str, Key] = {}
        self._fetched = self._next_try = _NEVER
        self._problem = ""

    async def metadata(self) -> Metadata:
        await self._freshen(is_lacking=not self._metadata)
        if not self._metadata:
            raise NotNowError(self._problem)
        return self._metadata

    async def find(self, key_id: str) -> Key | None:
        """A token need not name its key while the provider has only one."""
        await self._freshen(is_lacking=key_id not in self._keys)
        keys = self._keys if times.now() - self._fetched <= self._pace.usable else {}
        key = next(iter(keys.values())) if not key_id and len(keys) == 1 else keys.get(key_id)
        if not key and self._problem:
            raise NotNowError(self._problem)
        return key

    async def _freshen(self, *, is_lacking: bool) -> None:
        if is_lacking or times.now() - self._fetched > self._pace.fresh:
            async with self._lock:
                if times.now() >= self._next_try:
                    await self._refresh()

    async def _refresh(self) -> None:
        try:
            metadata = await self._get(self._url, Metadata)
            found = await self._get(checked_url(metadata.jwks_uri, f"{self._who}'s `jwks_uri`"), _KeySet)
        except RemitError as error:
            self._problem, self._next_try = error.problem, times.now() + _AFTER_FAILURE
        else:
            self._keys = {each.kid: each for each in found.keys if each.use == "sig"}
            self._metadata, self._problem = metadata, ""
            self._fetched, self._next_try = times.now(), times.now() + self._pace.rest

    async def _get(self, url: str, shape: type[T]) -> T:
        response = await ask(self._client, self._who, "GET", url, timeout=5, most_bytes=limits.CHAT_KEYS_BYTES)
        if not response.is_success or not (found := decoded(response.content, shape)):
            raise NotNowError(f"{self._who} answered {response.status_code}, with no keys")
        return found
