"""Converts a tool's arguments into values that Cedar has."""

from typing import Any

from remit.core.errors import RemitError

_ESCAPES = frozenset(["__entity", "__extn", "__expr"])
_LONG = 2**63
_DECIMAL = 9e14


def to_cedar(value: Any) -> Any:
    """Drop nulls, and make fractions decimals. A number out of range becomes text, so comparing it is an error."""
    match value:
        case str():
            return value if value.isascii() else value.encode(errors="replace").decode()
        case dict():
            if reserved := _ESCAPES.intersection(value):
                raise RemitError(f"An argument has the key `{min(reserved)}`, which Cedar reserves", "Rename it.")
            return {to_cedar(key): to_cedar(item) for key, item in value.items() if item is not None}
        case list():
            return [to_cedar(item) for item in value if item is not None]
        case float() if not value.is_integer() and abs(value) < _DECIMAL:
            return {"__extn": {"fn": "decimal", "arg": f"{value:.4f}"}}
        case bool():
            return value
    return int(value) if value == int(value) and -_LONG <= value < _LONG else str(value)
