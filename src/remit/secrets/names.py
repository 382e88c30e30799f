"""What a secret may be called, and what it may hold."""

import re

from remit.core import limits
from remit.core.errors import RemitError, UsageError

# The namespace that every agent falls back on. No agent has this name.
SHARED = "shared"

_NAME = re.compile(rf"[A-Za-z0-9_][A-Za-z0-9_.-]{{0,{limits.SECRET_NAME_CHARS - 1}}}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def checked_name(text: str) -> str:
    if not is_name(text):
        # Not quoted, since NAME=VALUE is the likeliest mistake.
        raise UsageError(
            "That is not the name of a secret",
            f"Use up to {limits.SECRET_NAME_CHARS} letters, digits, `_`, `.` and `-`. The value is given separately.",
        )
    return text


def folded(name: str) -> str:
    """Return the name as a variable would spell it. A manifest's `api-key` is the shell's `API_KEY`."""
    return re.sub("[.-]", "_", name.upper())


def checked_value(name: str, value: str) -> str:
    if not value:
        raise RemitError(f"The value of {name} is empty", "Give it one.")
    if re.search("[\0\ud800-\udfff]", value):
        raise RemitError(f"The value of {name} is not UTF-8 text", "Encode it first, as with base64.")
    if len(value.encode()) > limits.SECRET_BYTES:
        raise RemitError(f"The value of {name} is larger than {limits.SECRET_BYTES:,} bytes")
    return value
