"""Reads what remit has stored about hosts. A damaged record can be made again, and a newer remit's must be kept."""

from pathlib import Path
from typing import TypeVar

import msgspec

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.formats import refuse_newer

_T = TypeVar("_T")


def read_record(path: Path, shape: type[_T]) -> _T | None:
    """Return None if it is missing or damaged, and raise `RemitError` only if a newer remit wrote it."""
    refuse_newer(data := _content(path), path)
    try:
        return msgspec.json.decode(data, type=shape)
    except ValueError:
        return None


def is_newer(path: Path) -> bool:
    try:
        require_known(path)
    except RemitError:
        return True
    return False


def require_known(path: Path) -> None:
    refuse_newer(_content(path), path)


def _content(path: Path) -> bytes:
    try:
        return read_bytes(path, limits.MCP_CONFIG_BYTES)
    except (OSError, RemitError):
        return b""
