"""JSON-RPC messages. Each keeps the bytes that it came in, so that what is relayed is what was sent.

Those bytes must mean the same to every parser, or a call could hide from the gate in one. Parsers differ on a key that
is given twice, on the letter case of keys, and on where a line ends.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from remit.core import limits

Id = str | int | float

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CONNECTION_CLOSED = -32000
TIMED_OUT = -32001
HEADER_MISMATCH = -32020

CALL = "tools/call"
LIST = "tools/list"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
TOOLS_CHANGED = "notifications/tools/list_changed"
# From the 2026-07-28 revision there is no handshake, and each request has these in its `_meta`.
META_PREFIX = "io.modelcontextprotocol/"
VERSION_KEY = META_PREFIX + "protocolVersion"
SUBSCRIPTION_KEY = META_PREFIX + "subscriptionId"

_ENVELOPE = ("jsonrpc", "id", "method", "params", "result", "error")
_BLANK = " \t\r\n"
_BETWEEN = re.compile(r"[ \t\r\n]*,?[ \t\r\n]*")


@dataclass(frozen=True, slots=True)
class Message:
    """`data` is one line, without its end. An error `is_remits` if it stands in for an answer that never came."""

    body: dict[str, Any]
    data: bytes
    is_remits: bool = False

    @classmethod
    def of(cls, body: dict[str, Any]) -> "Message":
        body = {"jsonrpc": "2.0"} | body
        return cls(body, json.dumps(body, separators=(",", ":")).encode())

    @property
    def method(self) -> str | None:
        return self.body.get("method")

    @property
    def id(self) -> Id | None:
        return self.body.get("id")

    @property
    def is_request(self) -> bool:
        return "method" in self.body and "id" in self.body

    @property
    def params(self) -> dict[str, Any]:
        return as_table(self.body.get("params"))

    @property
    def meta(self) -> dict[str, Any]:
        return as_table(self.params.get("_meta"))

    @property
    def result(self) -> dict[str, Any]:
        return as_table(self.body.get("result"))

    @property
    def error(self) -> dict[str, Any]:
        return as_table(self.body.get("error"))

    def with_params(self, **changes: Any) -> "Message":
        return Message.of(self.body | {"params": self.params | changes})


class Invalid(NamedTuple):
    """Something that came in place of a message."""

    code: int
    problem: str
    id: Id | None = None


class Received(NamedTuple):
    items: list[Message | Invalid]
    is_batch: bool = False


def failure(request: Id | None, code: int, problem: str) -> Message:
    made = Message.of({"id": request, "error": {"code": code, "message": f"remit: {problem}"}})
    return Message(made.body, made.data, is_remits=True)


def gather(received: Received, write: Callable[[bytes | None], None]) -> Callable[[Message | None], None]:
    """Return a `reply` for every item. `write` is called once, with all of the answers, or None if there are none."""
    answers: list[Message | None] = []

    def reply(answer: Message | None) -> None:
        answers.append(answer)
        if len(answers) == len(received.items):
            data = b",".join(each.data for each in answers if each)
            write((b"[%s]" % data if received.is_batch else data) if data else None)

    return reply


def as_id(value: Any) -> Id | None:
    return value if isinstance(value, str | int | float) and not isinstance(value, bool) and value == value else None


def lookalike(keys: Iterable[str], known: Collection[str]) -> str | None:
    """Return a key that a parser which ignores letter case, as Go's does, would take for another."""
    taken = {name.casefold(): name for name in known}
    return next((key for key in keys if key not in known and taken.setdefault(key.casefold(), key) != key), None)


def read(data: bytes, *, strict: bool) -> Received:
    """Read a message or a batch. A key that is given twice is refused if `strict`, and otherwise the last counts."""
    try:
        text = data.decode().removeprefix("\ufeff").strip(_BLANK)
        if not text.startswith("["):
            return Received([_message(text, strict=strict)])
        if 0 < len(json.loads(text)) <= limits.MCP_BATCH:
            return Received([_message(each, strict=strict) for each in _elements(text)], is_batch=True)
        return Received([Invalid(INVALID_REQUEST, f"a batch holds 1 to {limits.MCP_BATCH} messages")])
    except (ValueError, RecursionError):
        return Received([Invalid(PARSE_ERROR, "this is not JSON in UTF-8, or it is nested too deeply")])


def _elements(text: str) -> Iterator[str]:
    decoder, end = json.JSONDecoder(), 1
    while (gap := _BETWEEN.match(text, end)) and text[gap.end()] != "]":
        _, end = decoder.raw_decode(text, gap.end())
        yield text[gap.end() : end]


def _message(text: str, *, strict: bool) -> Message | Invalid:
    has_repeats = False

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_repeats
        made = dict(pairs)
        has_repeats |= len(made) < len(pairs)
        return made

    body = json.loads(text, object_pairs_hook=table, parse_constant=_not_json if strict else float)
    if not isinstance(body, dict):
        return Invalid(INVALID_REQUEST, "a message is a JSON object")
    if problem := "a key is given twice" if has_repeats and strict else _fault(body):
        # A client's answer has the server's id, which must not be taken for one of the client's own.
        is_for_sender = not strict or "method" in body
        return Invalid(INVALID_REQUEST, problem, as_id(body.get("id")) if is_for_sender else None)
    # In valid JSON, a line's end can only be blank space.
    return Message.of(body) if has_repeats else Message(body, text.encode().replace(b"\r", b" ").replace(b"\n", b" "))


def _fault(body: dict[str, Any]) -> str | None:
    is_answer = "result" in body or "error" in body
    if body.get("jsonrpc") != "2.0":
        return "this is not JSON-RPC 2.0"
    if lookalike(body, _ENVELOPE):
        return "a key differs from another only in letter case"
    if is_answer == ("method" in body) or not isinstance(body.get("method", ""), str):
        return "a message has either the name of a method, or a result or an error"
    if "id" in body and as_id(body["id"]) is None and not (is_answer and body["id"] is None):
        return "an id is a string or a number"
    return None


def _not_json(name: str) -> float:
    raise ValueError(name)


def as_table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
