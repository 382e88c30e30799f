"""Serves one client on this process's stdin and stdout."""

import asyncio
import signal

from remit.core import limits
from remit.mcp import messages
from remit.mcp.messages import Invalid, Received, gather
from remit.mcp.pipes import Reader, Writer
from remit.mcp.relay import Proxy, Relay

# After the client's input ends, answers that are on their way have this long.
_SECONDS_TO_FINISH = 10
# After the server ends, requests get errors for this long. Then the proxy exits, so that the client can restart it.
_SECONDS_TO_LINGER = 1


async def serve_stdio(proxy: Proxy) -> int:
    """Return the exit status, which is 1 if the server ended first."""
    loop = asyncio.get_running_loop()
    stop, has_spoken, has_closed, has_ended = (asyncio.Event() for _ in range(4))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stop.set)
    writer = Writer(1, stop.set)
    relay = Relay(proxy, lambda message, _: writer.write(message.data), has_ended.set)

    def on_line(line: bytes | None) -> None:
        has_spoken.set()
        too_long = Invalid(messages.PARSE_ERROR, f"a message is at most {limits.MCP_MESSAGE_BYTES // limits.MIB} MiB")
        received = Received([too_long]) if line is None else messages.read(line, strict=True)
        reply = gather(received, lambda data: writer.write(data) if data else None)
        for item in received.items:
            relay.take(item, reply)

    async def client_is_done() -> None:
        await has_closed.wait()
        deadline = loop.time() + _SECONDS_TO_FINISH
        while relay.is_busy and loop.time() < deadline:
            await asyncio.sleep(0.01)

    async def server_is_gone() -> None:
        await has_ended.wait()
        await has_spoken.wait()
        await asyncio.sleep(_SECONDS_TO_LINGER)

    reader = Reader(0, on_line, has_closed.set)
    endings = [asyncio.ensure_future(each) for each in (stop.wait(), client_is_done(), server_is_gone())]
    await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
    reader.stop()
    status = int(has_ended.is_set())
    await relay.close()
    await writer.drain(0 if stop.is_set() else _SECONDS_TO_FINISH)
    return status
