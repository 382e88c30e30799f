"""One request to someone else's server. Its errors say whether it may have had its effect."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2

from remit.core import limits
from remit.core.errors import CutShortError, RemitError
from remit.core.http import OversizeError, asked_wait, read_body_async

# With these a server says that it did not act.
_NOT_NOW = (408, 429, 503)
_LONGEST_WAIT = 60
_BEFORE_SENDING = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


class NotNowError(RemitError):
    """Nothing happened, so it is safe to try again. `wait` is how many seconds the server asked for."""

    def __init__(self, problem: str, wait: float | None = None) -> None:
        super().__init__(problem)
        self.wait = wait


def new_client() -> httpx2.AsyncClient:
    """It follows no redirect, since the gate judged only the first address."""
    return httpx2.AsyncClient(timeout=30, follow_redirects=False)


async def send(
    client: httpx2.AsyncClient,
    who: str,
    method: str,
    url: str,
    *,
    most_bytes: int = limits.ANSWER_BYTES,
    **options: Any,
) -> httpx2.Response:
    """Return any answer but "not now". `who` names the server in errors, since an address can be a secret."""
    try:
        async with client.stream(method, url, **options) as response:
            body = await read_body_async(response.aiter_bytes(), f"The answer of {who}", most_bytes)
    except OversizeError as error:
        raise CutShortError(error.problem) from None
    except _BEFORE_SENDING as error:
        raise NotNowError(f"{who} cannot be reached ({type(error).__name__})") from None
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError) as error:
        raise RemitError(f"The address or a header for {who} is not in form ({type(error).__name__})") from None
    except httpx2.HTTPError as error:
        raise CutShortError(f"{who} gave no whole answer ({type(error).__name__})") from None
    if response.status_code in _NOT_NOW:
        raise NotNowError(f"{who} answered {response.status_code}", asked_wait(response.headers))
    headers = [pair for pair in response.headers.multi_items() if pair[0] not in ("content-encoding", "content-length")]
    return httpx2.Response(response.status_code, headers=headers, content=body)


async def patiently(sending: Callable[[], Awaitable[None]], tries: int = 4) -> None:
    """Try again only while it is certain that nothing has happened."""
    for tried in range(1, tries + 1):
        try:
            return await sending()
        except NotNowError as error:
            wait = 2 ** (tried - 2) if error.wait is None else error.wait
            if tried == tries or wait > _LONGEST_WAIT:
                raise
        await asyncio.sleep(wait)
    return None
