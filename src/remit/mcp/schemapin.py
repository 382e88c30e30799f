"""Verifies SchemaPin signatures: ECDSA P-256 over a tool's definition, with its top-level `signature` taken out."""

import base64
import contextlib
import hashlib
import json
import re
import time
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec import Struct

from remit.core import limits
from remit.core.addresses import is_public
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.http import look_up, read_body

_SECONDS = 10
_DOMAIN = re.compile(r"(?!.*\.(?:pem|json|pub|key)$)[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?", re.IGNORECASE)
_FORMS = "Give a P-256 public key as PEM, or a schemapin.json that has `public_key_pem`."


class Checking(StrEnum):
    STRICT = "strict"
    TOFU = "tofu"
    DISABLED = "disabled"


class _Discovery(Struct):
    public_key_pem: str
    revoked_keys: list[str] | None = None
    revocation_endpoint: str | None = None


class _Revoked(Struct):
    fingerprint: str


class _Revocations(Struct):
    revoked_keys: list[_Revoked] = []


@dataclass(frozen=True, slots=True)
class Key:
    public: ec.EllipticCurvePublicKey
    fingerprint: str

    def has_signed(self, definition: dict[str, Any]) -> bool:
        """The reference library signs the digest of the JSON, and Symbiont the JSON itself. Either will do."""
        signed = {name: value for name, value in definition.items() if name != "signature"}
        try:
            signature = base64.b64decode(definition["signature"], validate=True)
            canonical = json.dumps(signed, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
        except (KeyError, TypeError, ValueError):
            return False
        for content in (hashlib.sha256(canonical).digest(), canonical):
            with contextlib.suppress(InvalidSignature):
                self.public.verify(signature, content, ec.ECDSA(hashes.SHA256()))
                return True
        return False


@dataclass(frozen=True, slots=True)
class Signing:
    """How one server's signatures are checked. `trouble` says why its key cannot be used."""

    mode: Checking = Checking.TOFU
    key: Key | None = None
    trouble: str | None = None

    @classmethod
    def load(cls, mode: Checking, source: str | None) -> "Signing":
        if source is None or mode is Checking.DISABLED:
            return cls(mode)
        try:
            return cls(mode, load_key(source))
        except (RemitError, OSError) as error:
            return cls(mode, None, f"its SchemaPin key cannot be used: {str(error).rstrip('.')}")

    def fault(self, definition: dict[str, Any]) -> str | None:
        if self.trouble:
            return self.trouble
        if self.key and "signature" in definition:
            return None if self.key.has_signed(definition) else "its SchemaPin signature is not valid"
        return "it has no SchemaPin signature" if self.mode is Checking.STRICT else None


def load_key(source: str) -> Key:
    """`source` is a file, an HTTPS address, or a domain with a `/.well-known/schemapin.json`."""
    if _DOMAIN.fullmatch(source) and not Path(source).exists():
        source = f"https://{source}/.well-known/schemapin.json"
    text = _fetch(source) if "://" in source else read_text(Path(source), limits.SCHEMAPIN_BYTES)
    try:
        found = msgspec.json.decode(text, type=_Discovery) if text.lstrip().startswith("{") else _Discovery(text)
        public = serialization.load_pem_public_key(found.public_key_pem.encode())
    except (ValueError, RecursionError, UnsupportedAlgorithm):
        raise RemitError(f"{source} holds no public key", _FORMS) from None
    if not (isinstance(public, ec.EllipticCurvePublicKey) and isinstance(public.curve, ec.SECP256R1)):
        raise RemitError(f"The key in {source} is not on the curve P-256", _FORMS)
    der = public.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    revoked = [*(found.revoked_keys or ()), *_revoked_at(found.revocation_endpoint, source)]
    if digest_of(der) in map(str.lower, revoked):
        raise RemitError(f"The key in {source} has been revoked")
    return Key(public, digest_of(der))


def _revoked_at(endpoint: str | None, source: str) -> list[str]:
    if not endpoint:
        return []
    try:
        # The publisher chose this address, and must not point remit at the user's own network.
        where = urlsplit(endpoint)
        elsewhere = look_up(where.hostname or "", 443) if where.netloc != urlsplit(source).netloc else []
        if not all(is_public(each.ip) for each in elsewhere):
            raise RemitError(f"The list of revoked keys, {endpoint}, is at a private address")
        return [each.fingerprint for each in msgspec.json.decode(_fetch(endpoint), type=_Revocations).revoked_keys]
    except (ValueError, RecursionError):
        raise RemitError(f"{endpoint} is not a list of revoked keys") from None


def _fetch(address: str) -> str:
    import httpx2  # It is slow to import, and most servers have no key.

    if not address.lower().startswith("https://"):
        raise RemitError(f"{address} is not an HTTPS address")
    deadline = time.monotonic() + _SECONDS
    try:
        with httpx2.stream("GET", address, timeout=_SECONDS) as response:
            if response.status_code != httpx2.codes.OK:
                raise RemitError(f"{address} answered with status {response.status_code}")
            content = read_body(response.iter_bytes(), address, limits.SCHEMAPIN_BYTES, deadline)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise RemitError(f"{address} could not be fetched ({error})") from None
    return content.decode("utf-8-sig", errors="replace")
