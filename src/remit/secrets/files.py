"""Reads Symbiont's file stores: JSON, YAML, TOML or a `.env` file, encrypted or not.

A parser's own message may quote the line, so only its number is passed on.
"""

import base64
import io
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from cryptography.exceptions import InvalidTag
from dotenv.parser import parse_stream

from remit.core import limits
from remit.core.documents import parse_toml
from remit.core.errors import FormatError, RemitError
from remit.core.files import read_text
from remit.core.yaml_text import yaml_value
from remit.secrets import keys
from remit.secrets.names import SHARED, folded
from remit.secrets.settings import Encryption, Format, Key, Settings
from remit.secrets.store import Store

_SUFFIXES: dict[str, Format] = {"json": "json", "yaml": "yaml", "yml": "yaml", "toml": "toml", "env": "env"}
_ENVELOPE = {"ciphertext", "nonce", "salt", "algorithm", "kdf"}
# The memory in KiB and the passes of each KDF that Symbiont has written.
_COSTS = {"Argon2id-m65536-t3-p1": (65_536, 3), "Argon2": (19_456, 2)}


class FileStore(Store):
    """The file has no namespaces, so all of it is shared."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._path = settings, Path(settings.path).expanduser()
        self.title = f"the file {self._path}"

    def get(self, namespace: str, name: str) -> str | None:
        held = self._read() if namespace == SHARED else {}
        return held.get(name) or next((value for each, value in held.items() if folded(each) == folded(name)), None)

    def names(self, namespace: str | None = None) -> list[tuple[str, str]]:
        return [(SHARED, name) for name in self._read() if namespace in (None, SHARED)]

    def put(self, namespace: str, values: dict[str, str]) -> None:
        self._refuse()

    def remove(self, namespace: str, name: str) -> None:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise RemitError(
            f"remit only reads {self._path}", "Edit it, or change to the local store and `remit secrets import` it."
        )

    def _read(self) -> dict[str, str]:
        return read_file(self._path, self._settings.format, self._settings.encryption)


def read_file(path: Path, kind: Format | None, encryption: Encryption) -> dict[str, str]:
    """With no `kind`, the file's name says which it is, or else it is JSON."""
    try:
        text = read_text(path, limits.SECRET_FILE_BYTES)
    except OSError as error:
        raise RemitError(f"{path} cannot be read: {error.strerror}", "Check the path.") from None
    if envelope := _envelope(text):
        text = _decrypt(envelope, path, encryption.key)
    elif encryption.enabled:
        raise RemitError(f"{path} is not encrypted", "Encrypt it, or turn `encryption.enabled` off.")
    named = (_SUFFIXES[part] for part in reversed(path.name.lower().split(".")) if part in _SUFFIXES)
    return parse(text, kind or next(named, "json"), str(path))


def parse(text: str, kind: Format, source: str) -> dict[str, str]:
    try:
        table = _PARSERS[kind](text)
    except ValueError as error:
        line = error.line if isinstance(error, FormatError) else getattr(error, "lineno", 1)
        raise RemitError(
            f"{source}:{line}: this is not valid as {kind}", "Correct that line, or name another format."
        ) from None
    except RecursionError:
        raise RemitError(f"{source} is nested too deeply") from None
    if not isinstance(table, dict):
        raise RemitError(f"{source} is not a table of names and values", "Give each value a name.")
    return {str(name): _text(value, source) for name, value in table.items() if value not in (None, "")}


def _text(value: Any, source: str) -> str:
    if isinstance(value, str):
        return value
    text = ""
    with suppress(ValueError, TypeError, RecursionError):
        # Piece by piece, since YAML's aliases can stand for far more than the file holds.
        for piece in json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).iterencode(value):
            if len(text := text + piece) > limits.SECRET_BYTES:
                break
        else:
            return text
    raise RemitError(f"{source} has a value that cannot be written as {limits.SECRET_BYTES:,} bytes of JSON")


def _env(text: str) -> dict[str, str | None]:
    found = {}
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error or (binding.key and binding.value is None):
            blank = binding.original.string[: -len(binding.original.string.lstrip()) or None].count("\n")
            raise FormatError("it is not NAME=value", binding.original.line + blank)
        if binding.key:
            found[binding.key] = binding.value
    return found


# YAML's `base` loader leaves every scalar as text, so a PIN of 0123 keeps its zero.
_PARSERS: dict[Format, Any] = {
    "json": json.loads,
    "toml": parse_toml,
    "yaml": lambda text: yaml_value(text, "base") or {},
    "env": _env,
}


def _envelope(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(table := json.loads(text), dict) and table.keys() >= _ENVELOPE:
            return table
    return None


def _decrypt(envelope: dict[str, Any], path: Path, key: Key) -> str:
    cost = _COSTS.get(str(envelope["kdf"]))
    if envelope["algorithm"] != "AES-256-GCM" or cost is None:
        raise RemitError(f"{path} is not encrypted with AES-256-GCM and Argon2id", "Save it again with Symbiont.")
    for password in _passwords(key, path):
        with suppress(InvalidTag, ValueError, TypeError):
            sealed, nonce, salt = (base64.b64decode(envelope[part]) for part in ("ciphertext", "nonce", "salt"))
            return keys.derive(password, salt, *cost).decrypt(nonce, sealed, None).decode("utf-8-sig")
    raise RemitError(f"{path} cannot be opened: the key is wrong, or the file is damaged", "Use the key that made it.")


def _passwords(key: Key, path: Path) -> list[str]:
    if key.provider == "file":
        return [keys.read_credential(key.file_path, "`encryption.key.file_path`")]
    if key.provider == "os_keychain":
        return [keys.from_keychain(key.service, key.account)]
    given = [os.environ.get(key.env_var, "")] if key.env_var else keys.master_keys()
    if any(given):
        return given
    raise RemitError(f"{path} is encrypted", f"Set {key.env_var}." if key.env_var else keys.SET_MASTER_KEY)
