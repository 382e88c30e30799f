"""Serves the console on loopback, until it is stopped or remit is replaced beneath it."""

import asyncio
import contextlib
import errno
import gc
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import uvicorn

import remit
from remit.console import control
from remit.console.app import build
from remit.console.desk import Desk
from remit.core.errors import RemitError
from remit.core.files import stamp
from remit.service import ports
from remit.service.framing import Listener

_USUAL_PORT = 8740

_MOST_CONNECTIONS = 256


def serve(desk: Desk, port: int | None, announce: Callable[[int, str], None]) -> None:
    """With no `port` it is the usual one, or any if that is taken. `announce` gets the port and a pairing code."""
    # uvicorn raises the signal again once it has stopped, and what is open must still be cleaned up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    with (
        contextlib.closing(desk),
        _listening(port) as listener,
        ports.registered(desk.home.consoles, listener) as folder,
    ):
        desk.look_again()
        with contextlib.suppress(RemitError), desk.index():
            pass
        settings = uvicorn.Config(
            build(desk),
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=3,
        )
        gc.freeze()
        asyncio.run(_run(desk, uvicorn.Server(settings), listener, folder, announce))


async def _run(
    desk: Desk, server: uvicorn.Server, listener: socket.socket, folder: Path, announce: Callable[[int, str], None]
) -> None:
    commands = Listener(folder / "socket", partial(control.answer, desk.sign_in))
    watched = (Path(remit.__file__), desk.home.signing_key)
    stamps = list(map(stamp, watched))

    async def watch() -> None:
        announce(listener.getsockname()[1], desk.sign_in.new_code())
        while not server.should_exit and stamps == list(map(stamp, watched)):
            commands.drop_stalled()
            await asyncio.sleep(0.2)
        desk.is_closing = server.should_exit = True

    watcher = asyncio.create_task(watch())
    await server.serve([listener])
    await watcher
    if stamps != list(map(stamp, watched)):
        raise RemitError("The console stopped, because remit's code or key was replaced", "Run it again.")


def _listening(port: int | None) -> socket.socket:
    try:
        return ports.listen("127.0.0.1", _USUAL_PORT if port is None else port, "Choose another.")
    except ports.PortError as error:
        if port is None and error.number == errno.EADDRINUSE:
            return _listening(0)
        raise
