"""Descriptions of tools, as servers and model providers write them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from remit.core import limits, shapes
from remit.core.calls import parse_object
from remit.core.errors import RemitError
from remit.core.fields import at_pointer

_DEEPEST = 4
_FORMS = 'Give an MCP server\'s answer to tools/list, or a list of tools like {"name": "…", "inputSchema": {…}}.'


class Tool(NamedTuple):
    """The schema is JSON Schema."""

    name: str
    schema: dict[str, Any]
    annotations: dict[str, Any]


def read_tools(text: str, source: str) -> list[Tool]:
    # Wrapped, since the file may hold a list. Lines keep their numbers.
    found = parse_object(b'{"tools":%s}' % (text if text.strip() else "null").encode(), source)
    while isinstance(found, dict) and "name" not in found and (inner := found.get("result") or found.get("tools")):
        found = inner
    tools = [_tool(each, source) for each in (found if isinstance(found, list) else [found])]
    if len({tool.name for tool in tools}) < len(tools):
        raise RemitError(f"{source} describes two tools with the same name", "Keep one.")
    return tools


def _tool(described: Any, source: str) -> Tool:
    match described:
        case {"function": dict(inner)}:
            return _tool(inner, source)
        case {"name": str(name)} if name.isprintable() and name.split() == [name] and len(name) <= limits.NAME_CHARS:
            schema: Any = next(
                (described[key] for key in ("inputSchema", "input_schema", "parameters") if key in described), {}
            )
            notes = described.get("annotations")
            return Tool(name, schema if isinstance(schema, dict) else {}, notes if isinstance(notes, dict) else {})
    raise RemitError(f"{source} holds something that is not a tool with a one-word name", _FORMS)


def schema_of(value: Any, depth: int = 0) -> dict[str, Any]:
    """Describe arguments that were seen, for a host that passes on no schema."""
    match value:
        case dict() if depth < _DEEPEST:
            properties = {key: schema_of(item, depth + 1) for key, item in value.items()}
            return {"type": "object", "properties": properties, "required": list(value)}
        case list() if depth < _DEEPEST:
            items = [schema_of(item, depth + 1) for item in value[:100]]
            merged = {key: each for item in items for key, each in item.get("properties", {}).items()}
            return {"type": "array", "items": {"properties": merged} if merged else next(iter(items), {})}
        case str() if shapes.EMAIL.fullmatch(value):
            return {"type": "string", "format": "email"}
        case bool():
            return {"type": "boolean"}
    return {}


def leaves(root: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the path and schema of each plain argument. References may form a loop, so the walk is bounded."""
    stack: list[tuple[Any, str, int]] = [(root, "", 0)]
    for _ in range(2 * limits.JSON_VALUES):
        if not stack:
            return
        schema, path, depth = stack.pop()
        if not isinstance(schema, dict) or depth > 3 * _DEEPEST:
            continue
        choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        if isinstance(properties := schema.get("properties"), dict):
            stack += [(properties[key], f"{path}.{key}" if path else key, depth + 1) for key in reversed(properties)]
        elif isinstance(reference := schema.get("$ref"), str):
            stack.append((at_pointer(root, reference), path, depth + 1))
        elif isinstance(schema.get("items"), dict):
            stack.append((schema["items"], path, depth + 1))
        elif isinstance(choices, list) and choices:
            stack += [(each, path, depth + 1) for each in choices if each != {"type": "null"}]
        elif path:
            yield path, schema
