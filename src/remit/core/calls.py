"""Calls: a frozen tool name and arguments, with a digest."""

import hashlib
import json
import re
from typing import Any, NoReturn

import rfc8785
from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.text import slip_at

_SURROGATE = re.compile("[\ud800-\udfff]")
_EXACT_INTEGERS = 2**53


class Call(Struct, frozen=True):
    """Build one with `freeze`, which makes the digest."""

    tool: str
    arguments: dict[str, Any]
    digest: str


def freeze(tool: str, arguments: dict[str, Any]) -> Call:
    """Return the call, raising `RemitError` if it is past the limits. docs/ledger.md defines the digest."""
    if len(tool) > limits.NAME_CHARS:
        raise RemitError(f"The tool's name is longer than {limits.NAME_CHARS} characters")
    canonical = rfc8785.dumps(_Canonicaliser().convert({"tool": tool, "arguments": arguments}, 0))
    return Call(tool, arguments, digest_of(canonical))


def digest_of(content: bytes | str) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return "sha256:" + hashlib.sha256(data).hexdigest()


def is_digest(typed: str, digest: str) -> bool:
    """Whether a person gave the whole of `digest`, in either case and with or without its prefix."""
    return typed.strip().lower().removeprefix("sha256:") == digest.removeprefix("sha256:")


def digest_of_value(value: Any) -> str:
    return digest_of(rfc8785.dumps(_Canonicaliser().convert(value, 0)))


def parse_object(data: bytes, what: str, limit: int = limits.REQUEST_BYTES) -> dict[str, Any]:
    """Parse a JSON object as hosts write it. The standard parser is used because it accepts lone surrogates."""
    if len(data) > limit:
        raise RemitError(f"{what} is larger than {limit // limits.MIB} MiB")
    try:
        value = json.loads(data, parse_constant=_refuse_constant)
    except RecursionError:
        raise RemitError(f"{what} is nested deeper than {limits.JSON_DEPTH} levels") from None
    except ValueError as error:
        slip = isinstance(error, json.JSONDecodeError) and slip_at(error.doc, error.pos)
        raise RemitError(f"{what} is not valid JSON: {slip or error}") from None
    if not isinstance(value, dict):
        raise RemitError(f"{what} is not a JSON object")
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


class _Canonicaliser:
    """Rewrites what RFC 8785 cannot hold, so that different values never share a form."""

    def __init__(self) -> None:
        self._left = limits.JSON_VALUES

    def convert(self, value: Any, depth: int) -> Any:
        self._left -= 1
        if self._left < 0:
            raise RemitError(f"The arguments hold more than {limits.JSON_VALUES:,} values")
        if depth > limits.JSON_DEPTH:
            raise RemitError(f"The arguments are nested deeper than {limits.JSON_DEPTH} levels")
        match value:
            case str() if _SURROGATE.search(value):
                return {"$utf16": _utf16(value)}
            case dict():
                return {_key(key): self.convert(item, depth + 1) for key, item in value.items()}
            case list():
                return [self.convert(item, depth + 1) for item in value]
            case int() if abs(value) >= _EXACT_INTEGERS:
                return {"$int": str(value)}
            case float() if abs(value) == float("inf"):
                raise RemitError("The arguments hold a number that is too large")
        return value


def _key(key: str) -> str:
    if _SURROGATE.search(key):
        return "$utf16:" + _utf16(key)
    return "$" + key if key.startswith("$") else key


def _utf16(text: str) -> str:
    return text.encode("utf-16-be", "surrogatepass").hex()
