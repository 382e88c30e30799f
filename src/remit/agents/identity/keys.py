"""This machine's P-256 key."""

import contextlib
from dataclasses import dataclass, field

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.home import Home

INIT = "Run `remit agentpin init --domain DOMAIN`."


@dataclass(frozen=True, slots=True)
class Key:
    """Both halves are PEM."""

    kid: str
    public: str
    private: str = field(repr=False)


def create_key(home: Home) -> None:
    """Make a key unless there is one."""
    import agentpin

    with contextlib.suppress(FileExistsError):
        write_atomically(home.agentpin_key, agentpin.generate_key_pair()[0].encode(), replace=False)


def load_key(home: Home) -> Key:
    import agentpin

    try:
        text = read_bytes(home.agentpin_key, limits.AGENTPIN_BYTES).decode()
        private = serialization.load_pem_private_key(text.encode(), None)
    except FileNotFoundError:
        raise RemitError("This machine has no AgentPin key", INIT) from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        private = None
    if not (isinstance(private, ec.EllipticCurvePrivateKey) and isinstance(private.curve, ec.SECP256R1)):
        raise RemitError(f"{home.agentpin_key} is not a P-256 key", f"Restore it, or move it away. {INIT}")
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    public = private.public_key().public_bytes(*form).decode()
    return Key(agentpin.generate_key_id(public)[:16], public, text)
