"""`remit fleet serve`, `worker` and `migrate`."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from remit.cli import terminal
from remit.cli.terminal import Flag, Json, say
from remit.core import extras, limits
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.fleet.control.settings import read_settings
from remit.service import logs, ports

if TYPE_CHECKING:
    from remit.fleet.control.plane import Plane


def serve(
    *,
    dev: Flag = False,
    port: terminal.Port = 8750,
    bind: str = "127.0.0.1",
    json: Json = False,
) -> None:
    """Serve the pages, the API and the devices. Its settings are in `remit docs fleet-runbook`.

    Parameters
    ----------
    dev
        Try it out: SQLite, a sign-in that believes anyone, and the worker built in. Only on loopback.
    port
        0 takes any that is free.
    bind
        The address to listen on.
    """
    if dev and bind != "127.0.0.1":
        raise UsageError("With --dev anyone can sign in as anyone, so it listens only on 127.0.0.1")
    home, stop = Home.locate(), threading.Event()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(ports.listen(bind, port, "Choose another with --port."))
        url = f"http://{f'[{bind}]' if ':' in bind else bind}:{listener.getsockname()[1]}"
        plane = stack.enter_context(_opened(home if dev else None, url))
        import uvicorn

        from remit.fleet.control.app import build
        from remit.fleet.control.worker import Worker

        limit = {
            "limit_concurrency": limits.FLEET_CONNECTIONS,
            "timeout_graceful_shutdown": 10,
            "timeout_keep_alive": 5,
        }
        plain = {"log_config": None, "access_log": False, "proxy_headers": False, "server_header": False}
        server = uvicorn.Server(uvicorn.Config(build(plane), lifespan="off", ws="none", **limit, **plain))  # type: ignore[arg-type]
        if dev:
            stack.enter_context(ports.registered(home.ports, listener))
            (thread := threading.Thread(target=Worker(plane).run, args=(stop,))).start()
            stack.callback(thread.join)
            stack.callback(stop.set)
        if json:
            terminal.print_json({"url": url, "fleet_key": plane.signers[0].public_key})
        else:
            say(("The control plane is at ", "bold"), url if dev else f"{plane.settings.url}, listening on {url}")
            say(
                ("This is for trying it out: anyone on this machine can sign in as anyone.", "yellow")
                if dev
                else "Run `remit fleet worker` as well."
            )
            sys.stdout.flush()
        # uvicorn raises the signal again once it has stopped, and what is open must still be cleaned up.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: sys.exit(0))
        server.run([listener])


def worker(*, json: Json = False) -> None:
    """Move rollouts on, apply OpenShell's policies, look for drift and silence, and send the outbox."""
    with _opened() as plane:
        from remit.fleet.control.worker import Worker

        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        Worker(plane).run(
            stop, lambda: terminal.print_json({"ready": True}) if json else print("The worker is running.", flush=True)
        )


def migrate(*, json: Json = False) -> None:
    """Bring the database up to this version. `serve` and `worker` also do so as they start."""
    with _opened():
        terminal.print_json({"migrated": True}) if json else say("The database is up to date.")


@contextlib.contextmanager
def _opened(dev_home: Home | None = None, url: str = "") -> Iterator["Plane"]:
    extras.require("fleet", "alembic", "dbos", "psycopg", "jwt")
    settings = read_settings(os.environ, dev_home, url)
    from remit.fleet.control.migrating import migrate
    from remit.fleet.control.plane import Plane

    logs.to_stderr()
    with contextlib.closing((plane := Plane(settings)).database):
        migrate(plane.database)
        yield plane
