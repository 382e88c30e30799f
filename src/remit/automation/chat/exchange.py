"""What the platforms share: checking an address and a text, and reading an answer."""

import re
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec

from remit.automation.sending import NotNowError, send
from remit.core.addresses import is_loopback
from remit.core.errors import CutShortError, RemitError

T = TypeVar("T")

_CODE = re.compile(r"[\w.-]{1,100}", re.ASCII)
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&amp;": "&", "&nbsp;": " "}
_ENTITY = re.compile("|".join(_ENTITIES))


def checked_url(url: str, what: str) -> str:
    """Credentials go to this address, and it may itself be one, so it is never quoted."""
    try:
        parts = urlsplit(url)
        is_safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
        is_plain = parts.hostname and parts.port != 0 and "@" not in parts.netloc and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        is_safe = is_plain = False
    if not (is_safe and is_plain):
        raise RemitError(f"{what} is not a safe address", "Use https, or http on loopback, with no user name.")
    return url


def checked_text(text: str, most: int, who: str) -> str:
    if not text.strip() or len(text) > most:
        raise RemitError(f"A message to {who} needs from 1 to {most:,} characters")
    return text.encode(errors="replace").decode()


def unescaped(text: str) -> str:
    """`html.unescape` would also spoil a link with `&copy=1` in it."""
    return _ENTITY.sub(lambda found: _ENTITIES[found[0]], text)


def decoded(body: bytes, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


async def ask(client: httpx2.AsyncClient, who: str, method: str, url: str, **options: Any) -> httpx2.Response:
    """Send a request that has no effect, so that it is safe to repeat however it fails."""
    try:
        response = await send(client, who, method, url, **options)
    except CutShortError as error:
        raise NotNowError(error.problem) from None
    if response.status_code >= 500:
        raise NotNowError(f"{who} answered {response.status_code}")
    return response


def failure(who: str, response: httpx2.Response, code: str, remedy: str) -> RemitError:
    """Of the server's words only a short `code` is shown, since the rest can quote the request."""
    problem = f"{who} answered {response.status_code}" + (f" ({code})" if _CODE.fullmatch(code) else "")
    return CutShortError(problem) if response.status_code >= 500 else RemitError(problem, remedy)
