"""A command in a sandbox, from its start to the clean-up, whichever the tier."""

import contextlib
import itertools
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from remit.core.data import shipped_text
from remit.core.home import Home
from remit.sandbox import surroundings
from remit.sandbox.plan import Mount, Outcome, Plan, Reason, arranged
from remit.sandbox.runs import Run, clean_up, open_run
from remit.sandbox.tier import Job, Process, Tier

_PROXY_PORT = 3128
_WATCH_SECONDS = 0.1
_TICKS_BETWEEN_SWEEPS = 5
# What `timeout` exits with.
_OUT_OF_TIME = 124

# Whoever sets this before starting a sandbox can end it from another thread.
cancelling: ContextVar[threading.Event | None] = ContextVar("cancelling", default=None)


class Running:
    """`outcome` is there once the block that started it has ended."""

    def __init__(self, tier: Tier, job: Job, process: Process, run: Run) -> None:
        self.process, self.limits = process, job.limits
        self.outcome = Outcome(0)
        self.stopped: Reason | None = None
        self._tier, self._run, self._ended = tier, run, threading.Event()
        self._cancelling = cancelling.get()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def stop(self, reason: Reason | None = None) -> None:
        if self.process.returncode is None:
            self.stopped = self.stopped or reason
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def end(self) -> int:
        self.stop()
        status = self.process.wait()
        self._ended.set()
        self._watcher.join()
        return status

    def _watch(self) -> None:
        began, ticks = time.monotonic(), itertools.count(1)
        while not self._ended.wait(_WATCH_SECONDS):
            if self.limits.seconds and time.monotonic() - began > self.limits.seconds:
                self.stop("time")
            elif self._cancelling and self._cancelling.is_set():
                self.stop("cancelled")
            elif self._tier.is_watched and (reason := self._excess()):
                self.stop(reason)
            self._run.note_alive()
            if next(ticks) % _TICKS_BETWEEN_SWEEPS == 0:
                self._run.sweep(quickly=True)

    def _excess(self) -> Reason | None:
        if not (self.limits.memory_bytes or self.limits.processes):
            return None
        count, memory = self._tier.usage(self.process.pid)
        if self.limits.processes and count > self.limits.processes:
            return "processes"
        return "memory" if self.limits.memory_bytes and memory > self.limits.memory_bytes else None


@contextlib.contextmanager
def start(home: Home, tier: Tier, plan: Plan, argv: Sequence[str], streams: dict[str, Any]) -> Iterator[Running]:
    """`streams` are as `Popen` takes them. When the block ends, so does everything in the sandbox."""
    left_over = [] if plan.swept else clean_up(home)
    with open_run(home, plan.swept) as run, contextlib.ExitStack() as stack:
        job = Job(run.name, run.folder, list(argv), plan.cwd, [], {}, plan.limits, "preexec_fn" in streams, streams)
        _furnish(job, tier, plan, stack)
        with tier.launch(job) as process:
            running = Running(tier, job, process, run)
            try:
                stack.enter_context(_undone(tier.undoing(job)))
                yield running
            finally:
                status = running.end()
        status = tier.finish(job, 128 - status if status < 0 else status)
    status = _OUT_OF_TIME if running.stopped == "time" else status
    running.outcome = Outcome(
        status, stopped=running.stopped, unenforced=tuple(tier.unenforced(plan.limits)), notes=(*left_over, *run.notes)
    )


def _furnish(job: Job, tier: Tier, plan: Plan, stack: contextlib.ExitStack) -> None:
    """Add remit's own files, and the way to the proxy."""
    own, files, variables = job.folder / "remit", dict(plan.files), dict(plan.environment)
    inside, network = tier.inside or str(own), None if tier.is_remote else plan.network
    mounts, job.network = list(plan.mounts), plan.network
    if files or network or job.has_terminal:
        own.mkdir()
        mounts.append(Mount(inside, "read", str(own)))
    port = _PROXY_PORT
    if network:
        from remit.sandbox.proxy import Proxy  # Most contained calls have no network, and start faster without it.

        proxy = stack.enter_context(contextlib.closing(Proxy(network, None if tier.shares_loopback else own)))
        port = proxy.port or next(
            each for each in range(port, 65536) if each not in (*network.forwarded, *network.published)
        )
        variables |= surroundings.proxy_variables(port)
        job.reachable_ports, job.published_ports = (port, *network.forwarded), network.published
    if (network or job.has_terminal) and not (tier.shares_loopback or tier.is_remote):
        python = os.path.realpath(sys.executable) if tier.uses_this_system else "python3"
        mounts = [*surroundings.missing_from(mounts, [sys.base_prefix] * tier.uses_this_system), *mounts]
        files["bridge.py"] = shipped_text("remit.sandbox", "bridge.py")
        bridge = [python, "-I", "-S", f"{inside}/bridge.py", f"{inside}/proxy"]
        ports = [network.forwarded, network.published] if network else [(), ()]
        job.argv = [*bridge, str(port) * bool(network), *(",".join(map(str, each)) for each in ports), *job.argv]
        variables["GIT_SSH_COMMAND"] = "ssh -o " + shlex.quote(f"ProxyCommand={shlex.join(bridge)} %h %p")
    for name, text in files.items():
        Path(own, name).write_bytes(os.fsencode(text.replace("{remit}", inside)))
    job.environment = {name: value.replace("{remit}", inside) if files else value for name, value in variables.items()}
    job.mounts = arranged(mounts)
    # A folder on the way to a mount may be missing from the private copy that holds it.
    for mount in set(job.mounts) - set(mounts):
        if mount.source:
            os.makedirs(mount.source, exist_ok=True)


@contextlib.contextmanager
def _undone(argv: list[str]) -> Iterator[None]:
    """A watchdog runs the command when its pipe closes, which happens however remit ends."""
    if not argv:
        yield
        return
    command, nothing = ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *argv], subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=nothing, stderr=nothing, start_new_session=True):
        yield
