"""Listens, runs the worker, and stops both in order."""

import asyncio
import contextlib
import gc
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from socket import socket

import uvicorn
from starlette.types import ASGIApp

from remit.automation.keys import Key, Keys
from remit.automation.node import Node
from remit.core import limits
from remit.service import ports
from remit.service.http import apps
from remit.service.http.access import Door


@dataclass(frozen=True)
class Listening:
    """HTTP input is on each of `inputs`, which may include `api`. `keys` are those that are stored nowhere."""

    api: socket
    inputs: Sequence[socket]
    keys: Sequence[Key]
    agent: str | None
    origins: Sequence[str]
    serves_agents_md: bool
    grace: float
    is_chat_only: bool


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


async def serve(node: Node, how: Listening, on_ready: Callable[[], None]) -> None:
    """Until SIGTERM or SIGINT. A second one interrupts the jobs that the first was waiting for. SIGHUP reloads."""
    door, loop, stopped = Door(node, Keys(node.store, how.keys)), asyncio.get_running_loop(), asyncio.Event()
    api = apps.runtime_api(door, serves_agents_md=how.serves_agents_md)
    inputs = apps.http_input(door, how.agent, how.origins, is_chat_only=how.is_chat_only)
    own = [each for each in how.inputs if each is not how.api]
    servers = [(_server(apps.both(api, inputs) if how.api in how.inputs else api), [how.api])]
    servers += [(_server(inputs), own)] * bool(own)
    reloads = set[asyncio.Task[None]]()

    def reload() -> None:
        reloads.add(task := loop.create_task(node.reload_or_say_why()))
        task.add_done_callback(reloads.discard)

    loop.add_signal_handler(signal.SIGHUP, reload)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: node.worker.interrupt() if stopped.is_set() else stopped.set())
    with contextlib.ExitStack() as stack:
        for listener in {how.api, *how.inputs}:
            stack.enter_context(ports.registered(node.home.ports, listener))
        await node.start()
        gc.freeze()
        serving = [asyncio.create_task(server.serve(listeners)) for server, listeners in servers]
        on_ready()
        await stopped.wait()
        # The probes answer until the jobs have ended, and whoever waits for one still gets its answer.
        await node.drain(how.grace)
        for server, _ in servers:
            server.should_exit = True
        await asyncio.gather(*serving)
        await node.stop()


def _server(app: ASGIApp) -> _Server:
    settings = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=limits.API_CONNECTIONS,
        timeout_graceful_shutdown=2,
        timeout_keep_alive=65,
        ws="websockets-sansio",
        ws_max_size=limits.API_BODY_BYTES,
    )
    return _Server(settings)
