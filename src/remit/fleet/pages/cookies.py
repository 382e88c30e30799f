"""Cookies that any API process can read, and that a browser can neither read nor change."""

import base64
import contextlib
import os
from datetime import datetime
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from starlette.requests import Request
from starlette.responses import Response

from remit.core import times
from remit.fleet.control.identity import derived
from remit.fleet.control.settings import Settings

T = TypeVar("T")

_NONCE = 12


class Cookies:
    def __init__(self, settings: Settings) -> None:
        self._keys = [AESGCM(derived(seed, "dev-cookie" if settings.is_dev else "cookie")) for seed in settings.seeds]
        self._is_secure, self._issuer = settings.url.startswith("https:"), settings.issuer

    def put(self, response: Response, kind: str, value: object, until: datetime) -> None:
        nonce = os.urandom(_NONCE)
        sealed = nonce + self._keys[0].encrypt(nonce, msgspec.json.encode((until, value)), self._purpose(kind))
        self._set(response, kind, base64.urlsafe_b64encode(sealed).decode().rstrip("="), until)

    def get(self, request: Request, kind: str, shape: type[T]) -> T | None:
        for key in self._keys:
            with contextlib.suppress(InvalidTag, ValueError):
                sealed = base64.urlsafe_b64decode(request.cookies.get(self._name(kind), "") + "==")
                text = key.decrypt(sealed[:_NONCE], sealed[_NONCE:], self._purpose(kind))
                until, value = msgspec.json.decode(text, type=tuple[datetime, msgspec.Raw])
                return msgspec.json.decode(value, type=shape) if times.now() < until else None
        return None

    def drop(self, response: Response, kind: str) -> None:
        self._set(response, kind, "", times.now())

    def _set(self, response: Response, kind: str, text: str, until: datetime) -> None:
        seconds = max(0, int((until - times.now()).total_seconds()))
        # With `strict`, a browser would leave them out on the way back from the identity provider.
        response.set_cookie(self._name(kind), text, seconds, secure=self._is_secure, httponly=True, samesite="lax")

    def _name(self, kind: str) -> str:
        """The prefix keeps a neighbouring subdomain from setting it."""
        return f"{'__Host-' * self._is_secure}remit-fleet-{kind}"

    def _purpose(self, kind: str) -> bytes:
        return f"{kind} {self._issuer}".encode()
