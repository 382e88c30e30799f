"""Keeps a device in step while the service runs. It is a process of its own, so that no call waits for it."""

import contextlib
import os
import random
import sys
import time

from remit.core import times
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.fleet.device import holding
from remit.fleet.device.member import Member
from remit.fleet.device.progress import Progress
from remit.fleet.device.syncing import Sync
from remit.gate.gate import Gate
from remit.gate.membership import has_joined, read_membership

_TICK_SECONDS = 0.5
_WHILE_HELD_SECONDS = 1.5
_LONGEST_BACKOFF_SECONDS = 600


def pause(interval: float, failures: int) -> float:
    """The jitter keeps a fleet that lost its control plane from coming back all at once."""
    backed_off = min(interval * 2.0 ** min(failures, 16), max(interval, _LONGEST_BACKOFF_SECONDS))
    return backed_off * random.uniform(0.8, 1.2)  # noqa: S311


def _keep_in_step(home: Home) -> None:
    service, failures, progress = os.getppid(), 0, Progress.load(home)
    since = (times.now() - progress.answered_at).total_seconds() if progress.answered_at else float("inf")
    began = time.monotonic() - max(since, 0)
    idle, held = pause(progress.heartbeat_seconds, 0), 0.0
    with contextlib.closing(Gate(home)) as gate:
        while os.getppid() == service and has_joined(home):
            waited = time.monotonic() - began
            if waited < idle and not (waited >= held and _is_held(gate)):
                time.sleep(_TICK_SECONDS)
                continue
            try:
                with Member.alone(home) as member:
                    progress = member.progress
                    Sync(member).complete()
                failures = 0
            except (RemitError, OSError) as error:
                if not failures:
                    print(f"{times.local(times.now())} {error}", file=sys.stderr, flush=True)
                failures += 1
            began = time.monotonic()
            idle, held = pause(progress.heartbeat_seconds, failures), pause(_WHILE_HELD_SECONDS, min(failures, 3))


def _is_held(gate: Gate) -> bool:
    try:
        return bool(holding.pending(gate))
    except RemitError:
        return False


def _report(home: Home) -> None:
    with Member.alone(home) as member, (sync := Sync(member)).noting():
        sync.beat()


if __name__ == "__main__":
    try:
        os.environ.update(read_membership(Home.locate()).variables)
        (_report if "--report" in sys.argv else _keep_in_step)(Home.locate())
    except (RemitError, OSError) as error:
        sys.exit(str(error))
