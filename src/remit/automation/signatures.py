"""Checks that a webhook is signed as its sender signs, and names the delivery."""

import hashlib
import hmac
import re
from collections.abc import Mapping

import msgspec

from remit.core import limits, times
from remit.core.errors import ForgedError, RemitError

_SECONDS = re.compile(r"[0-9]{1,12}")
_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_ID_FIELDS = {"stripe": "id", "slack": "event_id"}


def verify(provider: str, secret: str, headers: Mapping[str, str], body: bytes) -> str:
    """Return an id that is the same for a redelivery. Only signed bytes go into it, so a replay cannot change it."""
    if not secret.strip():
        raise ForgedError("No signature can be checked, since the secret is empty", "Give the webhook a secret.")
    name, offered, stamp, prefix = _claim(provider, headers)
    expected = hmac.digest(_bytes(secret), _bytes(prefix) + body, "sha256").hex()
    if not any(is_same(each, expected) for each in offered):
        raise ForgedError(f"{name} is missing or does not match", "Check that both sides have the same secret.")
    if stamp is not None and not (_SECONDS.fullmatch(stamp) and is_recent(int(stamp))):
        problem = f"The request was not signed within {limits.REPLAY_SECONDS} seconds of now"
        raise ForgedError(problem, "If it is not a replay, check this machine's clock.")
    return _event_id(provider, body) or hashlib.sha256(body).hexdigest()


def is_same(offered: str, expected: str) -> bool:
    """Compare in constant time. `compare_digest` itself raises on text that is not ASCII."""
    return hmac.compare_digest(_bytes(offered), _bytes(expected))


def is_recent(seconds: float) -> bool:
    return abs(times.now().timestamp() - seconds) <= limits.REPLAY_SECONDS


def _claim(provider: str, headers: Mapping[str, str]) -> tuple[str, list[str], str | None, str]:
    """Return the header's name, the signatures in it, the time of signing, and what is signed ahead of the body."""
    match provider:
        case "github":
            return "X-Hub-Signature-256", _values(headers.get("x-hub-signature-256", ""), "sha256"), None, ""
        case "stripe":
            # While a secret is being rolled, there is a `v1` for each.
            header = headers.get("stripe-signature", "")
            stamp = next(iter(_values(header, "t")), "")
            return "Stripe-Signature", _values(header, "v1"), stamp, f"{stamp}."
        case "slack":
            stamp = headers.get("x-slack-request-timestamp", "")
            return "X-Slack-Signature", _values(headers.get("x-slack-signature", ""), "v0"), stamp, f"v0:{stamp}:"
        case "custom":
            return "X-Signature", [headers.get("x-signature", "").strip().lower().removeprefix("sha256=")], None, ""
    raise RemitError(f"There is no webhook provider {provider!r}", "Use github, stripe, slack or custom.")


def _values(header: str, key: str) -> list[str]:
    pairs = (item.strip().partition("=") for item in header.split(","))
    return [value for name, _, value in pairs if name == key]


def _event_id(provider: str, body: bytes) -> str | None:
    if provider not in _ID_FIELDS:
        return None
    try:
        found = msgspec.json.decode(body, type=dict).get(_ID_FIELDS[provider])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return found if isinstance(found, str) and _ID.fullmatch(found) else None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
