"""The HTTP headers that repeat parts of a message. They are always worked out from the body that was judged."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from remit.core import limits
from remit.mcp import messages
from remit.mcp.messages import Message

SESSION = "mcp-session-id"
VERSION = "mcp-protocol-version"
JSON = "application/json"
EVENTS = "text/event-stream"
TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

_NAMED_BY = {messages.CALL: "name", "prompts/get": "name", "resources/read": "uri"}


def routing(message: Message, schema: dict[str, Any]) -> dict[str, str]:
    """Return the headers of a request that needs no handshake, or none for any other message."""
    version = message.meta.get(messages.VERSION_KEY)
    if not isinstance(version, str) or message.method in (None, "initialize"):
        return {}
    found: dict[str, Any] = {VERSION: version, "mcp-method": message.method}
    found["mcp-name"] = message.params.get(_NAMED_BY.get(message.method or "", ""))
    found |= dict(_parameters(schema, message.params.get("arguments"), 0))
    return {name: _encoded(value) for name, value in found.items() if isinstance(value, str | int)}


def decoded(value: str) -> str:
    if not (found := re.fullmatch(r"=\?base64\?(.*)\?=", value)):
        return value
    try:
        return base64.b64decode(found[1], validate=True).decode(errors="surrogatepass")
    except ValueError:
        return value


def _parameters(schema: Any, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(schema, dict) or depth > limits.JSON_DEPTH:
        return
    if isinstance(name := schema.get("x-mcp-header"), str) and TOKEN.fullmatch(name):
        yield f"mcp-param-{name}", value
    if isinstance(properties := schema.get("properties"), dict) and isinstance(value, dict):
        for key in properties.keys() & value.keys():
            yield from _parameters(properties[key], value[key], depth + 1)


def _encoded(value: str | int) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="
