"""One call to a stdio server that someone else has started, as in a sandbox."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from remit.core import limits
from remit.core.errors import RemitError
from remit.mcp import messages
from remit.mcp.messages import Id, Message
from remit.mcp.pins import Pins, name_of, remedy_for
from remit.mcp.pipes import Reader, Writer
from remit.mcp.upstream import Upstream


class _Pipes:
    def __init__(self, descriptors: tuple[int, int, int], log: Callable[[bytes], None], upstream: Upstream) -> None:
        def received(line: bytes | None) -> None:
            # A server's chatter may hold a secret that it was given, so it goes to the caller and never to a terminal.
            upstream.received(line) if line is None or _is_message(line) else log(line)

        self._writer = Writer(descriptors[0], lambda: upstream.ended("stopped reading its input"))
        self._readers = [
            Reader(descriptors[1], received, lambda: upstream.ended("ended"), limits.TOOL_OUTPUT_BYTES),
            Reader(descriptors[2], lambda line: log(line or b""), lambda: None, 64 * limits.KIB),
        ]

    def send(self, message: Message, schema: dict[str, Any]) -> None:
        self._writer.write(message.data)

    def abandon(self, request: Id) -> None:
        """The server is about to be stopped."""

    async def close(self) -> None:
        await asyncio.sleep(0)  # Its last words may be waiting to be read.
        self._writer.stop()
        for reader in self._readers:
            reader.stop()


def _is_message(line: bytes) -> bool:
    return all(isinstance(item, Message) for item in messages.read(line, strict=False).items)


async def call_once(
    server: str,
    descriptors: tuple[int, int, int],
    pins: Pins,
    tool: str,
    arguments: dict[str, Any],
    log: Callable[[bytes], None],
) -> dict[str, Any]:
    """Return the tool's result, once its definition has passed the pins. The caller limits the time."""

    def on_message(message: Message, _about: Id | None) -> None:
        upstream.decline(message, "a tool's call answers no requests")

    upstream = Upstream(server, partial(_Pipes, descriptors, log), 0, on_message, lambda _: None)
    try:
        meta = await upstream.greet()
        definitions = [each for each in await upstream.list_tools(meta) if name_of(each) == tool]
        if not definitions:
            raise RemitError(f"The server {server} has no tool {tool}")
        if reason := pins.screen(definitions).get(tool):
            raise RemitError(f"{tool} of {server} is withheld, because {reason}", remedy_for(server, reason))
        answer = await upstream.ask(
            messages.CALL, {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
        )
    finally:
        await upstream.close()
    if "result" not in answer.body:
        raise RemitError(f"The server {server} refused the call: {str(answer.error.get('message'))[:1000]}")
    return answer.result
