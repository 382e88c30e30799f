"""Checks one value against its type, and gives it one spelling."""

import ipaddress
import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import regex

from remit.core import limits
from remit.core.data import shipped_table
from remit.core.errors import RemitError
from remit.core.text import visible
from remit.tools.manifest import Argument

_SHELL = re.compile(r"[;|&$(){}\[\]<>!`]")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_HOST_NAME = re.compile(r"(?!-)[a-z0-9-]{1,63}(?:\.(?!-)[a-z0-9-]{1,63})*")
# Resolvers read a name that ends like this as an address, such as 0x7f.1.
_NUMERIC = re.compile(r"(?:^|\.)(?:\d+|0x[0-9a-f]*)$")
_HIDDEN_MARKUP = re.compile(r"(?s)<!--.*?(?:-->|$)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


class RefusedValueError(RemitError):
    """A value does not fit. The message never repeats the value."""


def as_text(value: Any) -> str:
    """A model may send a number or a boolean, though the schema asks for text."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | None):
        raise RefusedValueError("it is not text, a number or a boolean")
    if isinstance(value, int) and value.bit_length() > 64:
        raise RefusedValueError("it does not fit in 64 bits")
    text = "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > limits.TOOL_VALUE_CHARS:
        raise RefusedValueError(f"it is longer than {limits.TOOL_VALUE_CHARS:,} characters")
    if re.search("[\ud800-\udfff]", text):
        raise RefusedValueError("it is not valid Unicode")
    return text.strip()


def checked(argument: Argument, text: str, root: Path) -> str:
    """Return the value to use. `text` is not empty, and `argument` has one of the built-in types."""
    value = _located(argument, text, root) if argument.type in _PATHS else _CHECKS[argument.type](argument, text)
    if "injection" in map(str.lower, argument.sanitize):
        without_shell(value)
    if argument.pattern is not None and not search(argument.pattern, value):
        raise RefusedValueError(f"it does not match the pattern {argument.pattern}")
    return value


def search(pattern: str, text: str) -> regex.Match[str] | None:
    try:
        return regex.search(pattern, text, timeout=limits.REGEX_SECONDS)
    except TimeoutError:
        raise RefusedValueError(f"the pattern {pattern} took too long to match") from None


def without_shell(text: str) -> str:
    if found := _SHELL.search(text) or _CONTROL.search(text):
        raise RefusedValueError(f"it holds the character `{visible(found[0])}`")
    return text


def host_name(text: str) -> str:
    """Return a host's name or address in its one spelling."""
    try:
        return _address(text)
    except RefusedValueError:
        name = text.lower().removesuffix(".")
    if not text.isascii() or len(name) > 253 or not _HOST_NAME.fullmatch(name) or _NUMERIC.search(name):
        raise RefusedValueError("it is not an address, or a name of ASCII letters, digits, `.` and `-`")
    return name


def target(text: str) -> str:
    return _network(text) if "/" in text else host_name(text)


def endpoint(url: str) -> tuple[str, int | None]:
    """Return the host and port of an address that every client reads in the same way."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise RefusedValueError("it is not a URL") from None
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*://[^/?#]", url) or re.search(r"[\s\\]", url) or port == 0:
        raise RefusedValueError("it is not a URL such as https://example.com/a, with no space or backslash")
    if "@" in parts.netloc:
        raise RefusedValueError("it has credentials in it")
    return host_name(parts.hostname or ""), port or {"http": 80, "https": 443}.get(parts.scheme)


def _word(text: str) -> str:
    if text.startswith("-"):
        raise RefusedValueError("it begins with `-`, and could be read as an option")
    return without_shell(text)


def _enum(argument: Argument, text: str) -> str:
    allowed = [as_text(each) for each in argument.allowed or ()]
    if text not in allowed:
        raise RefusedValueError(f"it is not one of: {', '.join(allowed)}")
    return without_shell(text)


def _whole(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or not -(2**63) <= int(text) < 2**63:
        raise RefusedValueError("it is not a whole number of 64 bits")
    return int(text)


def _bounded(argument: Argument, number: int) -> str:
    low, high = argument.min, argument.max
    nearest = low if low is not None and number < low else high if high is not None and number > high else number
    if nearest != number and not argument.clamp:
        raise RefusedValueError(
            f"it is {'below the minimum' if number < nearest else 'above the maximum'} of {nearest}"
        )
    return str(nearest)


def _port(argument: Argument, text: str) -> str:
    if not 1 <= _whole(text) <= 65535:
        raise RefusedValueError("it is not a port from 1 to 65535")
    return _bounded(argument, int(text))


def _boolean(_: Argument, text: str) -> str:
    if text not in ("true", "false"):
        raise RefusedValueError("it is not `true` or `false`")
    return text


def _duration(argument: Argument, text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,12})([smh]?)", text)
    if found is None or not int(found[1]):
        raise RefusedValueError("it is not a duration above zero, such as 30, 30s, 5m or 2h")
    return _bounded(argument, int(found[1]) * _SECONDS[found[2]])


def _address(text: str) -> str:
    try:
        # A zone may be any text, so an address with one is refused.
        address = ipaddress.ip_address(text.replace("%", "/"))
    except ValueError:
        raise RefusedValueError("it is not an IPv4 or IPv6 address") from None
    return str(getattr(address, "ipv4_mapped", None) or address)


def _network(text: str) -> str:
    address, _, prefix = text.partition("/")
    try:
        if re.fullmatch(r"[0-9]{1,3}", prefix) and "%" not in address:
            return str(ipaddress.ip_interface(text))
    except ValueError:
        pass
    raise RefusedValueError("it is not a network such as 192.0.2.0/24")


def _url(argument: Argument, text: str) -> str:
    endpoint(_word(text))
    if argument.schemes and urlsplit(text).scheme not in map(str.lower, argument.schemes):
        raise RefusedValueError(f"its scheme is not one of: {', '.join(argument.schemes)}")
    return text


def _located(argument: Argument, text: str, root: Path) -> str:
    """A path is judged by where it leads. One in the project is spelt from there, as the sandbox will show it."""
    if ".." in _word(text):
        raise RefusedValueError("it holds `..`")
    if len(text) > limits.PATH_CHARS:
        raise RefusedValueError(f"it is longer than {limits.PATH_CHARS:,} characters")
    real = Path(os.path.realpath(root / text))
    if argument.type == "credential_file" and not os.path.isfile(real):
        raise RefusedValueError("there is no such file")
    return _word(as_text(str(real.relative_to(root) if real.is_relative_to(root) else real)))


def _options(_: Argument, text: str) -> str:
    settings = [without_shell(each.strip()) for each in text.removesuffix(";").split(";")]
    if not all(re.fullmatch(r"set [A-Za-z][A-Za-z0-9_:]* +[^-\s].*", each) for each in settings):
        raise RefusedValueError("it is not a list of `set KEY VALUE`, with `;` between")
    return "; ".join(settings)


@cache
def _markers() -> re.Pattern[str]:
    return re.compile("|".join(shipped_table("remit.tools", "summaries.toml")["markers"]), re.IGNORECASE)


def _summary(_: Argument, text: str) -> str:
    seen = "".join(char for char in text if char in "\n\t" or visible(char) == char or _is_space(char))
    shown = seen
    while "<!--" in shown:
        shown = _HIDDEN_MARKUP.sub("", shown)
    if any(_markers().search(" ".join(unicodedata.normalize("NFKC", each).split())) for each in (seen, shown)):
        raise RefusedValueError("it holds a known marker of prompt injection")
    if not shown.strip():
        raise RefusedValueError("it has no visible text")
    return shown.strip()


def _is_space(char: str) -> bool:
    return unicodedata.category(char) == "Zs"


_PATHS = ("path", "credential_file")
_CHECKS: dict[str, Callable[[Argument, str], str]] = {
    "string": lambda _, text: _word(text),
    "regex_match": lambda _, text: _word(text),
    "enum": _enum,
    "integer": lambda argument, text: _bounded(argument, _whole(text)),
    "port": _port,
    "boolean": _boolean,
    "duration": _duration,
    "ip_address": lambda _, text: _address(text),
    "cidr": lambda _, text: _network(text),
    "scope_target": lambda _, text: target(text),
    "url": _url,
    "msf_options": _options,
    "agent_summary": _summary,
}
TYPE_NAMES = (*_CHECKS, *_PATHS)
# These are JSON's own types wherever JSON is sent.
UNQUOTED_TYPES = frozenset({"integer", "port", "duration", "boolean"})
