"""Turns a function's arguments and result into the JSON that the gate judges."""

import json
import os
from dataclasses import dataclass
from typing import Any

import msgspec

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.fields import escape


@dataclass(frozen=True)
class Sourced:
    """A value with the id of its source. Pass it to a guarded function, which receives the plain value."""

    value: Any
    source: str


def unwrapped(value: Any, pointer: str, citations: dict[str, list[str]]) -> Any:
    """Return the value with no `Sourced` in it, and add each source to `citations`. One that has none is not copied."""
    if pointer.count("/") > limits.JSON_DEPTH:
        raise RemitError(f"The arguments are nested deeper than {limits.JSON_DEPTH} levels")
    cited = len(citations)
    if isinstance(value, Sourced):
        citations.setdefault(pointer, []).append(value.source)
        return unwrapped(value.value, pointer, citations)
    if type(value) is dict:
        plain: Any = {key: unwrapped(item, f"{pointer}/{escape(str(key))}", citations) for key, item in value.items()}
    elif type(value) in (list, tuple):
        plain = type(value)(unwrapped(item, f"{pointer}/{place}", citations) for place, item in enumerate(value))
    else:
        return value
    return plain if len(citations) > cited else value


def as_json(value: Any, what: str) -> Any:
    """Raise `RemitError` for a value that cannot be seen into, since whatever cannot be judged is not allowed."""
    try:
        plain = msgspec.to_builtins(value, str_keys=True, builtin_types=(bytes, bytearray), enc_hook=_plain)
        return json.loads(
            json.dumps(plain, allow_nan=False, default=lambda data: data.decode(errors="surrogateescape"))
        )
    except (TypeError, ValueError, RecursionError) as error:
        remedy = "Pass plain data. If the model does not choose this argument, list it in the decorator's `ignore`."
        raise RemitError(f"remit cannot read {what}: {error}", remedy) from None


def result_as_json(result: Any) -> Any:
    """A result that has no JSON form, or is too large to send, is read as text."""
    try:
        value = as_json(result, "the result")
    except RemitError:
        value = str(result)
    text = json.dumps(value)
    if len(text) <= limits.REQUEST_BYTES // 2:
        return value
    # JSON may spell one character in twelve bytes.
    return (value if isinstance(value, str) else text)[: limits.REQUEST_BYTES // 24]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return "".join(value)
    if hasattr(value, "model_dump"):
        # A dump would leave out the fields that the model excludes.
        return dict(iter(value))
    if type(value).__module__.startswith("pydantic") and hasattr(value, "unicode_string"):
        return str(value)
    raise TypeError(f"it holds an object of type {type(value).__name__}")
