"""What a secret may be called, and what it may hold."""

import re

from remit.core import limits
from remit.core.errors import RemitError, UsageError

# The namespace that every agent falls back on. No agent has this name.
SHARED = "shared"

# No part starts with a dot, so a name cannot lead out of its namespace.
_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)*", re.ASCII)
_REFERENCE = re.compile(r"(?:vault|file)://([^#]*)(?:#([\w.-]{1,128}))?", re.ASCII)


def is_name(text: str) -> bool:
    return len(text) <= limits.SECRET_NAME_CHARS and bool(_NAME.fullmatch(text))


def checked_name(text: str) -> str:
    if not is_name(text):
        # Not quoted, since NAME=VALUE is the likeliest mistake.
        raise UsageError(
            "That is not the name of a secret",
            f"Use up to {limits.SECRET_NAME_CHARS} letters, digits, `_`, `.`, `-` and `/`, and give the value apart.",
        )
    return text


def referred_to(text: str) -> tuple[str, str]:
    """Return the name and the field in a name or a reference. As in Symbiont, the scheme does not pick the store."""
    found = _REFERENCE.fullmatch(text)
    return (checked_name(found[1]), found[2] or "") if found else (checked_name(text), "")


def folded(name: str) -> str:
    """Return the name as a variable would spell it. A manifest's `api-key` is the shell's `API_KEY`."""
    return re.sub("[./-]", "_", name.upper())


def checked_value(name: str, value: str) -> str:
    if not value:
        raise RemitError(f"The value of {name} is empty", "Give it one.")
    if re.search("[\0\ud800-\udfff]", value):
        raise RemitError(f"The value of {name} is not UTF-8 text", "Encode it first, as with base64.")
    if len(value.encode()) > limits.SECRET_BYTES:
        raise RemitError(f"The value of {name} is larger than {limits.SECRET_BYTES:,} bytes")
    return value
