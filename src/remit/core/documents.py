"""Reads the TOML that people write, into typed values. Each error names the line."""

import re
import tomllib
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from remit.core import limits
from remit.core.errors import FormatError, RemitError
from remit.core.text import slip_at

T = TypeVar("T")

_Path = tuple[str | int, ...]

_POSITION = re.compile(r"(.*) \(at line (\d+), column (\d+)\)", re.DOTALL)
# tomllib's time and memory grow with the square of the number of dots in a key.
_DEEP_KEY = re.compile(
    r"""(?m)(?:^|[\[{,])[ \t]*+(?:(?:[\w-]++|"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    f"{{{limits.JSON_DEPTH}}}"
)
_PLAIN: dict[type, tuple[type, str, str]] = {
    inspect.StrType: (str, "text", "Write it in quotes."),
    inspect.BoolType: (bool, "true or false", "Write one of those, with no quotes."),
    inspect.IntType: (int, "a whole number", "Write it with no quotes or fraction."),
    inspect.FloatType: (float, "a number", "Write it with no quotes."),
}


def parse_toml(text: str) -> dict[str, Any]:
    """Return the table, or raise `FormatError`."""
    text = text.removeprefix("\ufeff")
    if deep := _DEEP_KEY.search(text):
        raise FormatError(f"a key has more than {limits.JSON_DEPTH} parts", text.count("\n", 0, deep.start()) + 1)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise FormatError("it is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        found = _POSITION.fullmatch(str(error))
        if not found:
            raise FormatError(str(error), len(lines)) from None
        line, column = int(found[2]), int(found[3])
        slip = slip_at(lines[line - 1] + "\n", column - 1)
        raise FormatError(slip or f"{found[1]}, at column {column}", line) from None
    except ValueError:
        raise FormatError("a number has too many digits") from None


def check_ranges(table: msgspec.Struct, **ranges: tuple[float, float]) -> None:
    for name, (least, most) in ranges.items():
        if (value := getattr(table, name)) is not None and not least <= value <= most:
            raise ValueError(f"`{name}` is from {least:,} to {most:,}")


class Document:
    """`source` names the file, and `remedy` is for mistakes that have no better one."""

    def __init__(self, text: str, source: str, remedy: str) -> None:
        self._text, self._source, self._remedy = text, source, remedy
        if len(text) > limits.DOCUMENT_BYTES:
            raise RemitError(f"{source} is larger than {limits.DOCUMENT_BYTES:,} bytes")
        try:
            self.table = parse_toml(text)
        except FormatError as error:
            problem = f"{source}:{error.line}: this is not valid TOML: {error}"
            raise RemitError(problem, "Correct that line and try again.") from None

    def names(self) -> list[str]:
        """Return the keys of a file whose writer chooses them, after checking the one that gives its version."""
        self.take_format(self.table)
        return list(self.table)

    def take_format(self, table: dict[str, Any]) -> None:
        """Check the key that gives the file's version, and take it out. Another version may have other keys."""
        for key in [key for key, value in table.items() if key.lower() == "format" and type(value) is not dict]:
            if str(version := table.pop(key)).strip() != "1":
                remedy = "Write `format = 1`, or upgrade remit."
                raise self.error((key,), f"This remit cannot read format {version!r}", remedy)

    def read(self, shape: type[T], *keys: str) -> T:
        """Return the whole table, or the part under `keys`. Our own keys and words may be in any letter case."""
        value: Any = self.table
        for key in keys:
            value = value[key]
        converted: T = self._convert(value, inspect.type_info(shape), keys)
        return converted

    def error(self, path: _Path, problem: str, remedy: str = "") -> RemitError:
        return RemitError(f"{self._source}:{self.line_of(path)}: {problem}", remedy or self._remedy)

    def line_of(self, path: _Path) -> int:
        at = 0
        for step, following in zip(path, (*path[1:], None), strict=False):
            if isinstance(step, str):
                name = re.escape(step)
                headers = [each.start() for each in re.finditer(rf"(?im)^[ \t]*\[\[ *{name} *\]\]", self._text)]
                found = re.compile(rf"""(?im)^(?:[^#\n]*?[ \t\[{{,."'])??{name}["']?[ \t]*[=.\]]""").search(
                    self._text, at
                )
                is_header = isinstance(following, int) and following < len(headers)
                at = headers[int(following or 0)] if is_header else found.start() if found else at
        return self._text.count("\n", 0, at) + 1

    def _convert(self, value: Any, shape: inspect.Type, path: _Path) -> Any:
        """Convert from the inside out, since msgspec's own errors do not name the keys of a table."""
        match shape, value:
            case inspect.UnionType(types=types), _:
                tables = (inspect.StructType, inspect.DictType)
                fitting = [each for each in types if isinstance(each, tables) == isinstance(value, dict)]
                return self._convert(value, (fitting or types)[0], path)
            case inspect.StructType(), dict():
                return self._struct(value, shape, path)
            case inspect.DictType(value_type=inner), dict():
                return {key: self._convert(item, inner, (*path, key)) for key, item in value.items()}
            case inspect.VarTupleType(item_type=inner) | inspect.FrozenSetType(item_type=inner), _:
                listed = value if isinstance(value, list) else [value]
                items = (self._convert(item, inner, (*path, position)) for position, item in enumerate(listed))
                return tuple(items) if isinstance(shape, inspect.VarTupleType) else frozenset(items)
            case inspect.EnumType(cls=choices), _:
                return self._choice(value, list(choices), path)
            case inspect.LiteralType(values=values), _:
                return self._choice(value, list(values), path)
        return self._plain(value, shape, path)

    def _struct(self, table: dict[str, Any], shape: inspect.StructType, path: _Path) -> Any:
        fields, values = {field.encode_name: field for field in shape.fields}, {}
        for key, item in table.items():
            field = fields.get(key.lower().replace("-", "_"))
            if field is None:
                raise self.error((*path, key), f"There is no key `{key}`", f"Use one of: {', '.join(fields)}.")
            if field.name in values:
                raise self.error((*path, key), f"`{key}` is given twice, in different letter case", "Keep one.")
            values[field.name] = self._convert(item, field.type, (*path, key))
        if missing := [name for name, field in fields.items() if field.required and field.name not in values]:
            raise self.error(path, f"The key `{missing[0]}` is missing")
        try:
            return shape.cls(**values)
        except ValueError as error:
            raise self.error(path, str(error)) from None

    def _choice(self, value: Any, choices: list[Any], path: _Path) -> Any:
        word = value.strip().lower() if isinstance(value, str) else value
        word = int(word) if word in [str(each) for each in choices if type(each) is int] else word
        if word not in choices:
            raise self.error(path, f"{value!r} is not known here", f"Use one of: {', '.join(map(str, choices))}.")
        return choices[choices.index(word)]

    def _plain(self, value: Any, shape: inspect.Type, path: _Path) -> Any:
        if isinstance(shape, inspect.AnyType):
            return value
        kind, wanted, remedy = _PLAIN.get(type(shape), (dict, "a table", ""))
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError:
            name = next((step for step in reversed(path) if isinstance(step, str)), "")
            # What stands in place of text or a table may be a secret.
            found = "This" if kind in (str, dict) or isinstance(value, dict | list) else repr(value)
            raise self.error(path, f"{found} is not {wanted}, which `{name}` takes", remedy) from None
