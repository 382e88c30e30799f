"""Sends one signed request to the control plane, and checks that the reply is the fleet's answer to that request."""

import contextlib
import ssl
import time
from http import HTTPStatus
from urllib.parse import urlsplit

import httpx2
import msgspec

from remit.core import limits
from remit.core.addresses import is_loopback
from remit.core.errors import ForgedError, RemitError, UsageError
from remit.core.http import read_body
from remit.core.redaction import recordable
from remit.core.signing import Domain, Signer
from remit.fleet.wire import ROUTE, Reply, Request, Signed


class UnreachableError(RemitError):
    """The request may or may not have arrived."""


class RefusedError(RemitError):
    """The control plane said no. That is unsigned, so it loosens nothing."""

    def __init__(self, status: int, problem: str) -> None:
        remedies = {401: "Check this machine's clock, and ask your team whether the device was revoked."}
        super().__init__(f"The control plane refused: {problem}", remedies.get(status, ""))
        self.status = status


class _Refusal(msgspec.Struct):
    error: str


def checked_url(given: str) -> str:
    try:
        url = httpx2.URL(given.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise UsageError("That is not the address of a control plane", "Write it like https://fleet.example.com.")
    if url.scheme == "http" and not is_loopback(url.host):
        raise UsageError(f"The code and the inventory would travel to {url.host} unencrypted", "Use https.")
    return str(url).rstrip("/")


def after(last: int) -> int:
    """Return the time for the next request. One that is far ahead of a corrected clock was never accepted."""
    now = time.time_ns() // 1_000_000
    return last + 1 if now <= last < now + limits.REPLAY_SECONDS * 1000 else now


def exchange(url: str, request: Request, signer: Signer, seconds: float = limits.FLEET_CALL_SECONDS) -> Reply:
    signed = Signed.of(request, signer, Domain.DEVICE)
    status, data = _post(url, msgspec.json.encode(signed), seconds)
    if status != HTTPStatus.OK:
        with contextlib.suppress(ValueError, RecursionError):
            problem = recordable(msgspec.json.decode(data, type=_Refusal).error, limits.PATH_CHARS)
            raise RefusedError(status, problem.rstrip("."))
        raise UnreachableError(f"{url} answered {status}, and not as a control plane does", "Check the address.")
    try:
        answer = msgspec.json.decode(data, type=Signed)
    except (ValueError, RecursionError):
        raise UnreachableError(f"{url} does not answer as a control plane does", "Check the address.") from None
    if not answer.key.startswith(request.fleet_key):
        raise ForgedError(f"{url} does not have this fleet's key", "Check the address with your team.")
    reply = answer.opened(Reply, Domain.FLEET)
    if reply.to != signed.signature or request.device not in ("", reply.device):
        raise ForgedError(f"{url} sent the reply to another request")
    return reply


def _post(url: str, body: bytes, seconds: float) -> tuple[int, bytes]:
    deadline, is_local = time.monotonic() + 4 * seconds, is_loopback(urlsplit(url).hostname)
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    try:
        with (
            httpx2.Client(timeout=seconds, trust_env=not is_local, verify=url.startswith("https:")) as client,
            client.stream("POST", url + ROUTE, content=body, headers=headers) as response,
        ):
            data = read_body(response.iter_raw(), "The reply", limits.FLEET_REPLY_BYTES, deadline)
    except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError, OSError) as error:
        cause = "no answer in time" if isinstance(error, httpx2.TimeoutException) else recordable(str(error))
        remedy = "Set SSL_CERT_FILE to your team's certificates." if "CERTIFICATE" in cause else "Try again later."
        raise UnreachableError(f"{url} cannot be reached: {cause.rstrip('.')}", remedy) from None
    return response.status_code, data
