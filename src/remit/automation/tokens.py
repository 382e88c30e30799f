"""Checks a caller's JSON Web Token against one public key."""

from typing import Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from remit.core import limits
from remit.core.errors import ForgedError, RemitError

_SKEW_SECONDS = 30
_GIVE_A_KEY = "Give a P-256 or Ed25519 public key as PEM: `openssl pkey -in PRIVATE.pem -pubout` prints one."


class JwtCheck:
    def __init__(self, public_key_pem: str, audience: str, issuer: str = "") -> None:
        if not audience:
            raise RemitError("A JWT key needs an audience", "Set the `aud` that the tokens for this server carry.")
        try:
            self._key = load_pem_public_key(public_key_pem.encode())
        except (ValueError, UnsupportedAlgorithm):
            raise RemitError("The JWT key is not a public key in PEM", _GIVE_A_KEY) from None
        if isinstance(self._key, ec.EllipticCurvePublicKey) and isinstance(self._key.curve, ec.SECP256R1):
            self._algorithm = "ES256"
        elif isinstance(self._key, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey):
            self._algorithm = "EdDSA"
        else:
            raise RemitError("The JWT key is for neither ES256 nor EdDSA", _GIVE_A_KEY)
        self._audience, self._issuer = audience, issuer

    def subject(self, token: str) -> str:
        """Return the token's `sub`, which is empty if it has none."""
        claims = checked_claims(token, self._key, self._algorithm, self._audience, self._issuer, _SKEW_SECONDS)
        return str(claims.get("sub", ""))


def checked_claims(token: str, key: Any, algorithm: str, audience: str, issuer: str, skew: int) -> dict[str, Any]:
    """The caller chooses the algorithm, so that a token cannot pick one for which the public key is the secret."""
    _check_form(token)
    try:
        return jwt.decode(
            token,
            key,
            [algorithm],
            options={"require": ["exp", "aud"]},
            audience=audience,
            issuer=issuer or None,
            leeway=skew,
        )
    except (jwt.PyJWTError, TypeError, OverflowError, RecursionError) as error:
        # Only the type, since the message can quote the token.
        raise ForgedError(f"The token is not valid ({type(error).__name__})") from None


def key_id(token: str) -> str:
    """Return which key the token claims to be signed with."""
    _check_form(token)
    try:
        return str(jwt.get_unverified_header(token).get("kid", ""))
    except (jwt.PyJWTError, TypeError, RecursionError) as error:
        raise ForgedError(f"The token is not valid ({type(error).__name__})") from None


def _check_form(token: str) -> None:
    if len(token) > limits.JWT_CHARS or not token.isascii():
        raise ForgedError(f"The token is not ASCII text of at most {limits.JWT_CHARS:,} characters")
