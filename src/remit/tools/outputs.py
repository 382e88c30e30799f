"""The built-in parsers, and the check of a result against the manifest's schema. None of them runs anything."""

import csv
import io
import json
import math
from collections.abc import Mapping
from typing import Any

from remit.core import limits
from remit.core.errors import RemitError

_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def parse(kind: str, data: bytes) -> Any:
    text = data.decode("utf-8-sig", errors="replace")
    match kind:
        case "json":
            return _json(text, "The output")
        case "jsonl":
            lines = enumerate(text.split("\n"), 1)
            return [_json(line, f"Line {number} of the output") for number, line in lines if line.strip()]
        case "csv":
            return _rows(text)
    return {"xml_output" if kind == "xml" else "raw_output": text}


def schema_warnings(schema: Mapping[str, Any], results: Any) -> list[str]:
    """Only the top level is checked, and a mismatch never fails the call."""
    if not _is_of(schema.get("type"), results):
        return [f"The result is not of type {schema['type']}"]
    if not isinstance(results, dict):
        return []
    required, properties = schema.get("required"), schema.get("properties")
    warnings = [
        f"The required field `{name}` is missing"
        for name in (required if isinstance(required, list) else ())
        if str(name) not in results
    ]
    return warnings + [
        f"The field `{name}` is not of type {each['type']}"
        for name, each in (properties.items() if isinstance(properties, dict) else ())
        if name in results and isinstance(each, dict) and not _is_of(each.get("type"), results[name])
    ]


def _is_of(names: Any, value: Any) -> bool:
    kinds = [
        kind for name in (names if isinstance(names, list) else [names]) for kind in _JSON_TYPES.get(str(name), ())
    ]
    return not kinds or type(value) in kinds


def _json(text: str, what: str) -> Any:
    try:
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except ValueError as error:
        raise RemitError(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise RemitError(f"{what} is nested deeper than {limits.JSON_DEPTH} levels") from None
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for holder in holders for item in holder]):
            return value
    raise RemitError(f"{what} is nested deeper than {limits.JSON_DEPTH} levels")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _rows(text: str) -> list[dict[str, str]]:
    try:
        header, *rows = [row for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row] or [[]]
    except csv.Error as error:
        raise RemitError(f"The output is not valid CSV: {error}") from None
    names = [name.strip() for name in header]
    if len(set(names)) < len(names):
        raise RemitError("Two columns of the output have the same name")
    for number, row in enumerate(rows, 2):
        if len(row) != len(names):
            raise RemitError(f"Row {number} of the output has {len(row)} fields, and its header has {len(names)}")
    return [dict(zip(names, row, strict=True)) for row in rows]
