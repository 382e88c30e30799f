"""Requests to the API of a `remit up`. Whatever it sends back is someone else's text."""

import json
import re
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import msgspec

from remit.automation.sending import send
from remit.core import limits
from remit.core.addresses import is_loopback
from remit.core.errors import RemitError, UsageError

T = TypeVar("T")

_LOCAL = "http://127.0.0.1:8080"

_PREFIX = "/api/v1"
_SECONDS = 30


def address_of(text: str) -> httpx2.URL:
    """With no scheme it is http on loopback, and https elsewhere."""
    text = _LOCAL if text == "local" else text
    try:
        url = httpx2.URL(text if "://" in text else f"https://{text}")
    except (httpx2.InvalidURL, ValueError):
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or (url.port or 1) > 65_535:
        raise UsageError("That is not an address", "Write it like https://agents.example.org, or `local`.")
    if "://" not in text and is_loopback(url.host):
        url = httpx2.URL(f"http://{text}")
    if url.scheme == "http" and not is_loopback(url.host):
        raise RemitError("Plain http would show your key to the network", "Use https, or a tunnel to a loopback port.")
    return url.copy_with(path=url.path.rstrip("/").removesuffix(_PREFIX), fragment=None)


class Link:
    def __init__(self, url: httpx2.URL, key: str) -> None:
        if not re.fullmatch(r"[!-~]{1,4096}", key := key.strip()):
            raise RemitError("That is not a key", "`remit keys create` makes one, on that machine.")
        self.title, self._base = url.netloc.decode(), str(url).rstrip("/") + _PREFIX
        # No redirect is followed, and loopback never goes by a proxy, so the key reaches only that address.
        headers, has_proxy = {"Authorization": f"Bearer {key}"}, not is_loopback(url.host)
        self._client = httpx2.AsyncClient(headers=headers, timeout=_SECONDS, trust_env=has_proxy)

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, shape: type[T], *path: str, **query: str | int) -> T:
        return await self.ask("GET", shape, *path, params={name: each for name, each in query.items() if each})

    async def post(self, shape: type[T], *path: str, **body: Any) -> T:
        return await self.ask("POST", shape, *path, json=body)

    async def ask(self, method: str, shape: type[T], *path: str, **options: Any) -> T:
        if self._client.is_closed:
            raise RemitError(f"The shell is no longer attached to {self.title}")
        url = "/".join([self._base, *(quote(each, safe="", errors="replace") for each in path)])
        most = limits.WORKSPACE_REPLY_BYTES
        response = await send(self._client, self.title, method, url, most_bytes=most, **options)
        try:
            # msgspec refuses the lone surrogates that a held call may have.
            body = json.loads(response.content)
            if response.is_success:
                return msgspec.convert(body, shape)
            problem = str(body["error"])[: limits.PATH_CHARS].removesuffix(".")
        except (ValueError, TypeError, KeyError, RecursionError):
            remedy = "Check the address, and that `remit up` is serving there."
            raise RemitError(f"{self.title} answered {response.status_code}, and not as remit does", remedy) from None
        raise RemitError(f"{self.title} says: {problem}")
