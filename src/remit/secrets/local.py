"""The encrypted local store: one file, which shows neither names nor values.

Its first line gives the format, the kind of key and the salt. The rest is a nonce and AES-256-GCM, with that line as
associated data.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.core import limits
from remit.core.errors import DamagedError, RemitError
from remit.core.files import create_secret, read_bytes, read_secret, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.secrets import keys
from remit.secrets.names import folded
from remit.secrets.store import Store

_HEADER = re.compile(rb"remit-secrets/1 (?:key-file|argon2id ([0-9a-f]{32}))\n")
_NONCE_BYTES = 12

_Namespaces = dict[str, dict[str, str]]


class LocalStore(Store):
    title = "the local store"

    def __init__(self, home: Home) -> None:
        self._path, self._key_file = home.secrets, home.secrets_key

    def get(self, namespace: str, name: str) -> str | None:
        held = self._read()[0].get(namespace, {})
        return next((value for each, value in held.items() if folded(each) == folded(name)), None)

    def names(self, namespace: str | None = None) -> list[tuple[str, str]]:
        return [(each, name) for each, held in self._read()[0].items() for name in held if namespace in (None, each)]

    def put(self, namespace: str, values: dict[str, str]) -> None:
        with self._changing() as namespaces:
            merged = {folded(name): (name, value) for name, value in (namespaces.get(namespace, {}) | values).items()}
            namespaces[namespace] = dict(merged.values())

    def remove(self, namespace: str, name: str) -> None:
        with self._changing() as namespaces:
            held = namespaces.get(namespace, {})
            namespaces[namespace] = {each: value for each, value in held.items() if folded(each) != folded(name)}

    def rekey(self, master_key: str | None) -> None:
        """Encrypt again under `master_key`, or else under the key in the state folder."""
        with self._locked():
            self._write(self._read()[0], self._new_seal(master_key))

    @contextmanager
    def _changing(self) -> Iterator[_Namespaces]:
        with self._locked():
            namespaces, seal = self._read()
            yield namespaces
            self._write(namespaces, seal or self._new_seal(next(iter(keys.master_keys()), None)))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with self._path.with_name("lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _new_seal(self, master_key: str | None) -> tuple[bytes, AESGCM]:
        if master_key:
            salt = os.urandom(16)
            return f"remit-secrets/1 argon2id {salt.hex()}\n".encode(), keys.derive(master_key, salt)
        with suppress(FileExistsError):
            create_secret(self._key_file)
        return b"remit-secrets/1 key-file\n", AESGCM(read_secret(self._key_file))

    def _write(self, namespaces: _Namespaces, seal: tuple[bytes, AESGCM]) -> None:
        (header, cipher), nonce = seal, os.urandom(_NONCE_BYTES)
        plain = msgspec.json.encode({namespace: held for namespace, held in namespaces.items() if held})
        data = header + nonce + cipher.encrypt(nonce, plain, header)
        if len(data) > limits.SECRET_STORE_BYTES:
            raise RemitError("The local store is full", "Make room with `remit secrets remove`.")
        write_atomically(self._path, data)

    def _read(self) -> tuple[_Namespaces, tuple[bytes, AESGCM] | None]:
        try:
            data = read_bytes(self._path, limits.SECRET_STORE_BYTES)
        except FileNotFoundError:
            return {}, None
        start_again = f"move {self._path} away and set the secrets again."
        header = _HEADER.match(data)
        if not header:
            refuse_newer(data, self._path)
            raise RemitError(f"{self._path} is damaged", f"Restore it, or {start_again}")
        nonce, sealed = data[header.end() :][:_NONCE_BYTES], data[header.end() + _NONCE_BYTES :]
        for cipher in self._ciphers(header[1], start_again):
            with suppress(InvalidTag, ValueError):
                plain = cipher.decrypt(nonce, sealed, header[0])
                return msgspec.json.decode(plain, type=_Namespaces), (header[0], cipher)
        raise RemitError(
            "The local store cannot be opened: the key is wrong, or the file is damaged",
            f"Use the {'master key' if header[1] else 'key'} that it was made with, or {start_again}",
        )

    def _ciphers(self, salt: bytes | None, start_again: str) -> Iterator[AESGCM]:
        """The file says which kind of key it has, so a project's own master key cannot lock the user out."""
        if not salt:
            try:
                yield AESGCM(read_secret(self._key_file))
            except (FileNotFoundError, DamagedError):
                raise RemitError(f"{self._key_file} is lost or damaged", f"Restore it, or {start_again}") from None
        elif given := keys.master_keys():
            yield from (keys.derive(key, bytes.fromhex(salt.decode())) for key in given)
        else:
            raise RemitError("The local store is locked with a master key", keys.SET_MASTER_KEY)
