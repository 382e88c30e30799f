"""Ed25519 signatures. Each covers a domain and a message, so none can be passed off as another kind."""

from enum import Enum
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from remit.core.errors import REPAIR, RemitError
from remit.core.files import read_secret


class Domain(Enum):
    RECEIPT = b"remit-receipt/1\n"
    CHECKPOINT = b"remit-checkpoint/1\n"
    ANCHOR = b"remit-anchor/1\n"
    MEMORY = b"remit-memory/1\n"
    MESSAGE = b"remit-message/1\n"
    AUTHORITY = b"remit-authority/1\n"
    DEVICE = b"remit-device/1\n"
    DEVICE_KEY = b"remit-device-key/1\n"
    FLEET = b"remit-fleet/1\n"
    BUNDLE = b"remit-bundle/1\n"


class Signer:
    """A private key. Public keys and signatures are lower-case hex."""

    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    @classmethod
    def load(cls, path: Path) -> "Signer":
        try:
            return cls(read_secret(path, REPAIR))
        except FileNotFoundError:
            raise RemitError(f"The signing key {path} is missing", REPAIR) from None

    def sign(self, domain: Domain, message: bytes) -> str:
        return self._key.sign(domain.value + message).hex()


def is_signed(public_key: str, domain: Domain, message: bytes, signature: str) -> bool:
    """Whether `public_key` made `signature`. Another spelling of the same signature does not count."""
    try:
        raw = bytes.fromhex(signature)
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(raw, domain.value + message)
    except (InvalidSignature, ValueError):
        return False
    return raw.hex() == signature
