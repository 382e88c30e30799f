"""Downloads one small document from a public HTTPS address."""

import queue
import socket
import threading
import time
from collections.abc import Iterable

from remit.core import limits
from remit.core.addresses import is_public
from remit.core.errors import RemitError

_SECONDS = 10


def fetch(address: str) -> bytes:
    """Follow no redirect. The time limit covers everything, from looking up the name to the last byte."""
    import httpx2  # It is slow to import, and a project's own documents are in its folder.

    outcome, deadline = queue.SimpleQueue[bytes | str](), time.monotonic() + _SECONDS

    def attempt() -> None:
        try:
            outcome.put(_download(address, deadline))
        except (RemitError, OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            outcome.put(str(error).rstrip(".") or type(error).__name__)

    # A socket's timeout starts again with each byte, and a look-up has none.
    threading.Thread(target=attempt, daemon=True).start()
    try:
        result = outcome.get(timeout=_SECONDS)
    except queue.Empty:
        result = "it took too long"
    if isinstance(result, str):
        raise RemitError(f"{address} could not be fetched: {result}")
    return result


def _download(address: str, deadline: float) -> bytes:
    import httpx2

    url = httpx2.URL(address)
    found = [each[4] for each in socket.getaddrinfo(url.host, url.port or 443, type=socket.SOCK_STREAM)]
    if url.scheme != "https" or not all(is_public(str(each[0])) for each in found):
        raise RemitError("it is not HTTPS, or is at a private address")
    headers = {"Host": url.netloc.decode(), "Accept": "application/json", "Accept-Encoding": "identity"}
    # Connect directly to an address that was checked, since a second look-up could give another.
    with httpx2.Client(transport=httpx2.HTTPTransport(), timeout=_SECONDS, headers=headers) as client:
        for tried, (host, port, *_) in enumerate(found, 1):
            target = url.copy_with(host=host, port=port)
            try:
                with client.stream("GET", target, extensions={"sni_hostname": url.host}) as response:
                    if response.status_code != httpx2.codes.OK:
                        raise RemitError(f"it answered with status {response.status_code}")
                    return _bounded(response.iter_raw(), deadline)
            except httpx2.ConnectError:
                if tried == len(found):
                    raise
    raise RemitError("it has no address")


def _bounded(chunks: Iterable[bytes], deadline: float) -> bytes:
    content = b""
    for chunk in chunks:
        content += chunk
        if len(content) > limits.AGENTPIN_BYTES:
            raise RemitError(f"it is larger than {limits.AGENTPIN_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise RemitError("it took too long")
    return content
