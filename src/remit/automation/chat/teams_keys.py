"""The keys with which the Bot Framework signs its requests, kept fresh as they rotate."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import httpx2
from jwt import PyJWTError
from jwt.algorithms import RSAAlgorithm
from msgspec import Struct

from remit.automation.chat.exchange import ask, checked_url, decoded
from remit.automation.sending import NotNowError
from remit.core import limits, times
from remit.core.errors import ForgedError, RemitError

T = TypeVar("T")

_WHO = "The Bot Framework's key server"
_FRESH, _USABLE = timedelta(days=1), timedelta(days=5)
# Anyone can send a token that names an unknown key, and each must not cost a download.
_AFTER_SUCCESS, _AFTER_FAILURE = timedelta(minutes=5), timedelta(seconds=10)
_NEVER = datetime.fromtimestamp(0, UTC)


class _Metadata(Struct):
    jwks_uri: str


class _Key(Struct):
    kid: str = ""
    kty: str = ""
    n: str = ""
    e: str = ""
    endorsements: tuple[str, ...] | None = None


class _KeySet(Struct):
    keys: list[_Key]


class SigningKeys:
    def __init__(self, client: httpx2.AsyncClient, metadata_url: str) -> None:
        self._client, self._url, self._lock = client, metadata_url, asyncio.Lock()
        self._keys: dict[str, _Key] = {}
        self._fetched = self._next_try = _NEVER
        self._problem = ""

    async def endorsed(self, key_id: str, channel: str) -> Any:
        """Return the public key with this id, if it may speak for `channel`."""
        if key_id not in self._keys or times.now() - self._fetched > _FRESH:
            async with self._lock:
                if times.now() >= self._next_try:
                    await self._refresh()
        key = self._keys.get(key_id) if times.now() - self._fetched <= _USABLE else None
        if not key and self._problem:
            raise NotNowError(self._problem)
        if not key or channel not in (key.endorsements or ()):
            raise ForgedError("The token's key is not one that the Bot Framework endorses for Teams")
        try:
            return RSAAlgorithm.from_jwk({"kty": key.kty, "n": key.n, "e": key.e})
        except (PyJWTError, ValueError):
            raise ForgedError("The token's key is not an RSA key") from None

    async def _refresh(self) -> None:
        try:
            metadata = await self._get(self._url, _Metadata)
            found = await self._get(checked_url(metadata.jwks_uri, "The Bot Framework's `jwks_uri`"), _KeySet)
        except RemitError as error:
            self._problem, self._next_try = error.problem, times.now() + _AFTER_FAILURE
        else:
            self._keys, self._problem = {each.kid: each for each in found.keys}, ""
            self._fetched, self._next_try = times.now(), times.now() + _AFTER_SUCCESS

    async def _get(self, url: str, shape: type[T]) -> T:
        response = await ask(self._client, _WHO, "GET", url, timeout=5, most_bytes=limits.CHAT_KEYS_BYTES)
        if not response.is_success or not (found := decoded(response.content, shape)):
            raise NotNowError(f"{_WHO} answered {response.status_code}, with no keys")
        return found
