"""The keys with which the Bot Framework signs its requests."""

from datetime import timedelta
from typing import Any

import httpx2
from jwt import PyJWTError
from jwt.algorithms import RSAAlgorithm

from remit.automation.published_keys import Pace, PublishedKeys
from remit.core.errors import ForgedError

_PACE = Pace(fresh=timedelta(days=1), usable=timedelta(days=5), rest=timedelta(minutes=5))


class SigningKeys:
    def __init__(self, client: httpx2.AsyncClient, metadata_url: str) -> None:
        self._keys = PublishedKeys(client, "The Bot Framework's key server", metadata_url, _PACE)

    async def endorsed(self, key_id: str, channel: str) -> Any:
        """Return the public key with this id, if it may speak for `channel`."""
        key = await self._keys.find(key_id)
        if not key or key.kid != key_id or channel not in (key.endorsements or ()):
            raise ForgedError("The token's key is not one that the Bot Framework endorses for Teams")
        try:
            return RSAAlgorithm.from_jwk({"kty": key.kty, "n": key.n, "e": key.e})
        except (PyJWTError, ValueError):
            raise ForgedError("The token's key is not an RSA key") from None
