"""Master keys: where they are given, and how one becomes a cipher."""

import os
from functools import lru_cache
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from remit.core import extras, limits
from remit.core.errors import RemitError
from remit.core.files import read_text

SET_MASTER_KEY = "Set REMIT_MASTER_KEY or REMIT_MASTER_KEY_FILE, or Symbiont's variable of the same name."


def master_keys() -> list[str]:
    """Return those that the environment gives, remit's own first."""
    found = []
    for variable in ("REMIT_MASTER_KEY", "SYMBIONT_MASTER_KEY"):
        if key := os.environ.get(variable, "").strip():
            found.append(key)
        if path := os.environ.get(f"{variable}_FILE"):
            found.append(read_credential(path, f"{variable}_FILE"))
    return found


def read_credential(path: str, named_by: str) -> str:
    try:
        text = read_text(Path(path).expanduser(), limits.SECRET_BYTES).strip()
    except OSError as error:
        raise RemitError(f"{path} cannot be read: {error.strerror}", f"Correct {named_by}.") from None
    if not text:
        raise RemitError(f"{path} is empty", f"Correct {named_by}.")
    return text


def from_keychain(service: str, account: str) -> str:
    extras.require("keychain", "keyring")
    import keyring.errors

    try:
        key = keyring.get_password(service, account)
    except keyring.errors.KeyringError:
        raise RemitError("The keychain is locked, or there is none", "Unlock it, or use another provider.") from None
    if not key:
        raise RemitError(f"The keychain has no {account} for {service}", f"Run `keyring set {service} {account}`.")
    return key


@lru_cache(maxsize=8)
def derive(master_key: str, salt: bytes, memory_kib: int = 64 * 1024, passes: int = 3) -> AESGCM:
    """Slow on purpose, since a master key may be a password. So each is derived once in a process."""
    argon2 = Argon2id(salt=salt, length=32, iterations=passes, lanes=1, memory_cost=memory_kib)
    return AESGCM(argon2.derive(os.fsencode(master_key)))
