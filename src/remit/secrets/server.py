"""Talks to a Vault or OpenBao server: its address, logging in, time limits and retries."""

import json
import os
import ssl
import threading
import time
from contextlib import suppress
from typing import Any

import httpx2

from remit.core import limits
from remit.core.addresses import is_loopback
from remit.core.errors import RemitError
from remit.core.http import read_body
from remit.core.redaction import recordable
from remit.secrets import logins
from remit.secrets.settings import Settings, Tls

# 412 is a replica that has not caught up.
_PASSING = (412, 429, 500, 502, 503, 504)
_FIRST_WAIT_SECONDS = 0.1


class ForbiddenError(RemitError):
    """The token is not good for that path."""


class Server:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = _checked_address(settings)
        self.address = str(url).rstrip("/")
        namespace = settings.namespace or logins.variable("NAMESPACE")
        headers = {"X-Vault-Request": "true", "Accept-Encoding": "identity"}
        # Redirects are not followed, since the token would go with them.
        self._client = httpx2.Client(
            base_url=f"{self.address}/v1/",
            headers=headers | ({"X-Vault-Namespace": _fit_for_header(namespace, "namespace")} if namespace else {}),
            verify=_context(settings.tls) if url.scheme == "https" else False,
            trust_env=not is_loopback(url.host),
        )
        self._lock = threading.Lock()
        self._leased = ""

    def ask(self, method: str, path: str, body: dict[str, Any] | None = None) -> dict[str, Any] | None:
        """Return the reply's `data`, or None if nothing is at that path."""
        deadline, had = time.monotonic() + self._settings.common.timeout_seconds, self._leased
        status, reply = self._send(method, path, body, self._token(deadline), deadline)
        if status == httpx2.codes.FORBIDDEN and had:
            # The token from an earlier login has run out, or been revoked.
            status, reply = self._send(method, path, body, self._token(deadline, stale=had), deadline)
        if status == httpx2.codes.FORBIDDEN:
            raise ForbiddenError(
                f"Vault refused {method} {path}", "Check that the token is current, and that its policy has that path."
            )
        if status == httpx2.codes.NOT_FOUND and method != "POST" and not (reply.get("errors") or reply.get("warnings")):
            return None
        if not httpx2.codes.is_success(status):
            raise RemitError(
                f"Vault answered {method} {path} with {_complaint(status, reply)}",
                "Check `url`, `mount_path` and `api_version` in secrets.toml.",
            )
        return data if isinstance(data := reply.get("data"), dict) else {}

    def _token(self, deadline: float, stale: str = "") -> str:
        auth = self._settings.auth
        if auth.method == "token":
            return logins.own_token(auth)
        with self._lock:
            if self._leased == stale:
                path = f"auth/{(auth.mount_path or auth.method).strip('/')}/login"
                status, reply = self._send("POST", path, logins.login(auth), "", deadline)
                token = reply["auth"].get("client_token") if isinstance(reply.get("auth"), dict) else None
                if not (token and isinstance(token, str)):
                    raise RemitError(
                        f"Vault refused the {auth.method} login with {_complaint(status, reply)}",
                        "Check `[auth]` in secrets.toml.",
                    )
                self._leased = token
            return self._leased

    def _send(self, method: str, path: str, body: object, token: str, deadline: float) -> tuple[int, dict[str, Any]]:
        headers = {"X-Vault-Token": _fit_for_header(token, "token")} if token else {}
        for attempt in range(int(self._settings.common.max_retries) + 1):
            wait = _FIRST_WAIT_SECONDS * 2 ** (attempt - 1) if attempt else 0
            if attempt and time.monotonic() + wait >= deadline:
                break
            time.sleep(wait)
            try:
                status, reply = self._exchange(method, path, body, headers, deadline)
            except httpx2.TimeoutException:
                failure = "no answer in time"
            except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
                failure = recordable(str(error) or type(error).__name__).rstrip(".")
            else:
                if status not in _PASSING:
                    return status, reply
                failure = _complaint(status, reply)
        remedy = "Set `tls.ca_cert`." if "CERTIFICATE" in failure else "Check that it is running and unsealed."
        raise RemitError(f"Vault at {self.address} cannot be used: {failure}", remedy)

    def _exchange(
        self, method: str, path: str, body: object, headers: dict[str, str], deadline: float
    ) -> tuple[int, dict[str, Any]]:
        left = max(deadline - time.monotonic(), 0.01)
        with self._client.stream(method, path, json=body, headers=headers, timeout=left) as response:
            data = read_body(response.iter_raw(), "Vault's reply", limits.VAULT_REPLY_BYTES, deadline)
        with suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(data), dict):
                return response.status_code, reply
        if response.status_code in (httpx2.codes.OK, httpx2.codes.NOT_FOUND):
            raise RemitError(f"{self.address} does not answer as Vault does", "Check `url` in secrets.toml.")
        return response.status_code, {}


def _checked_address(settings: Settings) -> httpx2.URL:
    remedy = "Set `url` in secrets.toml, or VAULT_ADDR, to such as https://vault.example.com:8200."
    try:
        url = httpx2.URL(settings.url or logins.variable("ADDR"))
        url.host.encode("idna")
    except (httpx2.InvalidURL, UnicodeError):
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise RemitError("There is no usable address for Vault", remedy)
    if url.scheme == "http" and not (settings.allow_http or is_loopback(url.host)):
        raise RemitError(
            f"Secrets would travel to {url.host} unencrypted", "Use https, or set `allow_http = true` in secrets.toml."
        )
    return url


def _context(tls: Tls) -> ssl.SSLContext | bool:
    given = {"CACERT": tls.ca_cert, "CLIENT_CERT": tls.client_cert, "CLIENT_KEY": tls.client_key}
    authority, certificate, key = (os.path.expanduser(path or logins.variable(name)) for name, path in given.items())
    if not (authority or certificate):
        return True
    try:
        context = ssl.create_default_context(cafile=authority or None)
        if certificate:
            context.load_cert_chain(certificate, key or None, password="")
    except OSError as error:
        raise RemitError(f"A certificate for Vault cannot be read: {error}", "Check `[tls]` in secrets.toml.") from None
    return context


def _fit_for_header(text: str, what: str) -> str:
    """The HTTP library's own complaint would quote it."""
    if not (text.isascii() and text.isprintable()):
        raise RemitError(f"The {what} for Vault has characters that it cannot have", "Copy it again.")
    return text


def _complaint(status: int, reply: dict[str, Any]) -> str:
    said = reply.get("errors") or reply.get("warnings")
    first = " ".join(str(said[0]).split()) if isinstance(said, list) else ""
    return f"status {status} ({recordable(first).rstrip('.')})" if first else f"status {status}"
