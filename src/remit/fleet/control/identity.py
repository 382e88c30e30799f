"""Turns a token into a person. Nothing else says who is calling, or for which tenant."""

import hmac
from datetime import timedelta
from typing import Any

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from remit.automation.published_keys import Key, Pace, PublishedKeys
from remit.automation.tokens import checked_claims, key_id
from remit.core import times
from remit.core.errors import ForgedError, RemitError
from remit.core.fields import at_keys
from remit.fleet.control.roles import ROLES, Principal
from remit.fleet.control.settings import Settings

PROVIDER = "The identity provider"
NAME_CHARS = 255
_DEV_LIFE = timedelta(hours=12)

_PACE = Pace(fresh=timedelta(minutes=5), usable=timedelta(hours=1), rest=timedelta(seconds=10))
_SKEW_SECONDS = 30
_DEV = "remit-fleet-dev"
# By a key's type and curve. A key that names no algorithm gets the first.
_ALGORITHMS = {
    ("RSA", ""): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("OKP", "Ed25519"): ("EdDSA",),
}


class Identity:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # It is used seldom and keeps no connection, so there is nothing to close.
        self.client = httpx2.AsyncClient(timeout=10, limits=httpx2.Limits(max_keepalive_connections=0))
        discovery = f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration"
        self.published = PublishedKeys(self.client, PROVIDER, discovery, _PACE)
        self._dev_key = Ed25519PrivateKey.from_private_bytes(derived(settings.seeds[0], "dev-token"))

    async def principal(self, token: str) -> Principal:
        """Raises `ForgedError`, or `NotNowError` if the provider's keys cannot be had."""
        return self.person(await self.claims(token, self.settings.audience))

    async def claims(self, token: str, audience: str) -> dict[str, Any]:
        if self.settings.is_dev:
            return checked_claims(token, self._dev_key.public_key(), "EdDSA", _DEV, _DEV, 0)
        if not (audience and self.settings.issuer):
            raise ForgedError("No identity provider is set up")
        key = _usable(await self.published.find(key_id(token)))
        return checked_claims(token, key.key, key.algorithm_name, audience, self.settings.issuer, _SKEW_SECONDS)

    def person(self, claims: dict[str, Any]) -> Principal:
        tenant, subject = _claim(claims, self.settings.tenant_claim), claims.get("sub")
        for claim, value in ((self.settings.tenant_claim, tenant), ("sub", subject)):
            if not is_name(value):
                raise ForgedError(f"The token's `{claim}` is missing, or is not 1 to {NAME_CHARS} printable characters")
        name = next(filter(is_name, map(claims.get, ("name", "preferred_username", "email", "sub"))))
        given = _claim(claims, self.settings.roles_claim)
        given = given if isinstance(given, list) else [given]
        return Principal(str(tenant), str(subject), str(name), tuple(role for role in ROLES if role in given))

    def dev_token(self, principal: Principal) -> str:
        if not self.settings.is_dev:
            raise RemitError("Only --dev makes tokens of its own", "Get one from the identity provider.")
        claims = {"iss": _DEV, "aud": _DEV, "exp": times.now() + _DEV_LIFE, "sub": principal.subject}
        claims |= {self.settings.tenant_claim: principal.tenant, self.settings.roles_claim: list(principal.roles)}
        return jwt.encode(claims | {"name": principal.name}, self._dev_key, "EdDSA")


def derived(seed: bytes, purpose: str) -> bytes:
    return hmac.digest(seed, f"remit-fleet/{purpose}/1".encode(), "sha256")


def is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= NAME_CHARS and value.isprintable() and value == value.strip()


def _claim(claims: dict[str, Any], name: str) -> object:
    """A name with dots that is not a claim itself is a path, such as Keycloak's `realm_access.roles`."""
    return claims[name] if name in claims else at_keys(claims, name.split("."))


def _usable(key: Key | None) -> jwt.PyJWK:
    if not key:
        raise ForgedError("The token's key is not one that the identity provider publishes")
    allowed = _ALGORITHMS.get((key.kty, key.crv), ())
    if not allowed or (key.alg and key.alg not in allowed):
        raise ForgedError("The token's key is not for RSA, ECDSA or Ed25519 signatures")
    numbers = {"kty": key.kty, "n": key.n, "e": key.e, "crv": key.crv, "x": key.x, "y": key.y}
    try:
        found = jwt.PyJWK(numbers, key.alg or allowed[0])
    except (jwt.PyJWTError, ValueError):
        raise ForgedError("The token's key cannot be read") from None
    if key.kty == "RSA" and found.key.key_size < 2048:
        raise ForgedError("The token's key is shorter than 2,048 bits")
    return found
