"""What requests to other people's servers share: a limit on the answer, on the time, and on where they go.

httpx2 is imported on use, since it is slow to import and most commands make no request.
"""

import contextlib
import math
import re
import socket
import threading
import time
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from remit.core import times
from remit.core.errors import RemitError

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")


class Address(NamedTuple):
    ip: str
    port: int


class OversizeError(RemitError):
    def __init__(self, what: str, most: int) -> None:
        super().__init__(f"{what} is larger than {most:,} bytes")


def bounded(chunks: Iterable[bytes], what: str, most: int, deadline: float = math.inf) -> Iterator[bytes]:
    """Raise `OversizeError` past `most` bytes, and the client's own `ReadTimeout` past a monotonic `deadline`."""
    import httpx2

    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > most:
            raise OversizeError(what, most)
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("it took too long")
        yield chunk


def read_body(chunks: Iterable[bytes], what: str, most: int, deadline: float = math.inf) -> bytes:
    return b"".join(bounded(chunks, what, most, deadline))


async def read_body_async(chunks: AsyncIterable[bytes], what: str, most: int) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > most:
            raise OversizeError(what, most)
    return bytes(body)


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Return the seconds in `Retry-After`, which is a number or a date."""
    import email.utils

    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", text := headers.get("retry-after", "").strip()):
        return float(text)
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(text):
            return max(0, email.utils.mktime_tz(date) - times.now().timestamp())
    return None


def look_up(host: str, port: int) -> list[Address]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(Address(str(each[4][0]), int(each[4][1])) for each in found))


@contextlib.contextmanager
def dialled(
    client: "httpx2.Client", request: "httpx2.Request", addresses: Sequence[Address], deadline: float
) -> Iterator["httpx2.Response"]:
    """Send it to the first of `addresses` that connects. They were checked, and a second look-up could give others.

    `client` must use no proxy, which would look the name up again. Nothing is sent after the `deadline`.
    """
    import httpx2

    named = request.url
    failure: httpx2.HTTPError = httpx2.ConnectError("it has no address")
    request.extensions = {**request.extensions, "sni_hostname": named.raw_host.decode()}
    for address in addresses:
        if time.monotonic() > deadline:
            raise httpx2.ConnectTimeout("it took too long")
        request.url = named.copy_with(host=address.ip, port=address.port)
        try:
            response = client.send(request, stream=True)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            failure = error
        else:
            with contextlib.closing(response):
                yield response
            return
    raise failure


def within(seconds: float, work: Callable[[float], T]) -> T:
    """Raise `TimeoutError` if `work` is not done in time. It is given its deadline, and is left to give up.

    A socket's timeout starts again with each byte, and a look-up has none.
    """
    outcome, deadline = Future[T](), time.monotonic() + seconds

    def attempt() -> None:
        try:
            outcome.set_result(work(deadline))
        except Exception as error:  # noqa: BLE001 - the caller's thread raises it.
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome.result(seconds)
