"""Picks fields out of arguments and results, by paths such as `attachments.file_id`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Field(NamedTuple):
    # A JSON Pointer.
    pointer: str
    value: Any
    # The object that holds it.
    parent: dict[str, Any]

    @property
    def text(self) -> str:
        value = self.value
        return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def select(value: Any, path: str) -> Iterator[Field]:
    """A list stands for each of its items, `*` is any key, and `.` is the whole value. Nulls are passed over."""
    yield from _descend(Field("", value, {}), [name for name in path.split(".") if name])


def _descend(field: Field, names: list[str]) -> Iterator[Field]:
    if isinstance(field.value, list):
        for position, item in enumerate(field.value):
            yield from _descend(Field(f"{field.pointer}/{position}", item, field.parent), names)
    elif not names:
        yield from () if field.value is None else (field,)
    elif isinstance(field.value, dict):
        # A key may have dots of its own.
        for used in range(1, len(names) + 1):
            name = ".".join(names[:used])
            for key in field.value if name == "*" else [name] * (name in field.value):
                inner = Field(f"{field.pointer}/{escape(key)}", field.value[key], field.value)
                yield from _descend(inner, names[used:])


def escape(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def at_keys(value: Any, keys: Iterable[str]) -> Any:
    """Return what is under each key in turn, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def at_pointer(value: Any, pointer: str) -> Any:
    """Return what a JSON Pointer names, or None."""
    for name in pointer.split("/")[1:]:
        key = name.replace("~1", "/").replace("~0", "~")
        if isinstance(value, list):
            value = (
                value[int(key)] if key.isascii() and key.isdigit() and len(key) < 9 and int(key) < len(value) else None
            )
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
