"""Runs the fleet's sync process while this device is in a fleet. The service itself opens no connection."""

import contextlib
import os
import subprocess
import sys
import time

from remit.core.home import Home
from remit.gate.membership import has_joined

_COMMAND = [sys.executable, "-E", "-P", "-m", "remit.fleet.device.background"]
_RESTART_SECONDS = 30
_REPORT_SECONDS = 8


def report_now(home: Home) -> None:
    """Send one heartbeat, if that can be done quickly. Nothing depends on it: silence is noticed too."""
    if has_joined(home):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            environment = {**os.environ, "REMIT_HOME": str(home.root)}
            subprocess.run([*_COMMAND, "--report"], env=environment, capture_output=True, timeout=_REPORT_SECONDS)


class Syncer:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._not_before = 0.0
        self._running: subprocess.Popen[bytes] | None = None

    def tick(self) -> None:
        if not has_joined(self._home):
            self.close()
        elif (self._running is None or self._running.poll() is not None) and time.monotonic() >= self._not_before:
            self._not_before = time.monotonic() + _RESTART_SECONDS
            environment = {**os.environ, "REMIT_HOME": str(self._home.root)}
            with contextlib.suppress(OSError), (self._home.root / "sync.log").open("wb") as log:
                self._running = subprocess.Popen(
                    _COMMAND, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )

    def close(self) -> None:
        if self._running:
            self._running.kill()
            self._running.wait()
        self._running, self._not_before = None, 0.0
