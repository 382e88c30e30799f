"""Runs the service: one for each state folder, until it is stopped, upgraded or its folder goes."""

import asyncio
import contextlib
import fcntl
import gc
import logging
import os
import signal
import time
from collections.abc import Iterator
from importlib import import_module
from logging.handlers import RotatingFileHandler
from pathlib import Path

import remit
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import stamp
from remit.core.home import Home
from remit.core.redaction import redact
from remit.effects.programs.catalogue import catalogue
from remit.gate.gate import Gate
from remit.hosts import launcher
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS
from remit.service.admin_side import AdminSide
from remit.service.agent_side import AgentSide
from remit.service.framing import Listener
from remit.service.syncer import Syncer
from remit.service.timer import Timer

_TIDY_SECONDS = 1
# A command imports these only if it needs them. Here no call should wait for that, or meet an upgraded copy.
_IMPORTED_LATE = ("remit.effects.keystrokes", "regex")
_LOCK_SECONDS = 3

log = logging.getLogger(__name__)


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def serve(home: Home) -> None:
    os.umask(0o077)
    with _only_one(home), contextlib.closing(Gate(home)) as gate:
        handler = RotatingFileHandler(home.log, maxBytes=limits.MIB, backupCount=1, errors="backslashreplace")
        handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logging.basicConfig(level=logging.INFO, handlers=[handler])
        # After an upgrade, this is what brings the hook's own copy up to date.
        launcher.install_files(home, HOSTS.values())
        catalogue()
        for module in _IMPORTED_LATE:
            import_module(module)
        gc.freeze()
        asyncio.run(_listen(home, gate))


@contextlib.contextmanager
def _only_one(home: Home) -> Iterator[None]:
    with home.service_lock.open("a") as lock:
        # An earlier service may be on its way out.
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise RemitError(f"Another service is running for {home.root}") from None
                time.sleep(0.02)
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


async def _listen(home: Home, gate: Gate) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    protections = {name: Protection(home, host, {}) for name, host in HOSTS.items()}
    gate.guarded += tuple(path for each in protections.values() for path in each.installed_in)
    sides = {
        home.admin_socket: AdminSide(gate).handle,
        home.agent_socket: AgentSide(gate, protections).handle,
    }
    listeners = [Listener(path, handle) for path, handle in sides.items()]
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    log.info("remit %s started, process %d", remit.__version__, os.getpid())

    watched = (Path(remit.__file__), home.signing_key, home.service_lock, *sides)
    stamps = list(map(stamp, watched))
    timer, syncer = Timer(home), Syncer(home)
    while not stopping.is_set() and stamps == list(map(stamp, watched)):
        for listener in listeners:
            listener.drop_stalled()
        timer.tick()
        syncer.tick()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), _TIDY_SECONDS)
    timer.close()
    syncer.close()
    for listener in listeners:
        listener.close()
    log.info("stopped%s", "" if stopping.is_set() else ", because remit's code, key or sockets were replaced")
