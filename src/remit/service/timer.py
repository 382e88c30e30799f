"""Starts the chores: every few minutes, or when the console asks for one."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Mapping

from remit.core.home import Home

SECONDS_APART = 300
_LONGEST_SECONDS = 1800


def start_chores(home: Home, *names: str, environment: Mapping[str, str] = os.environ) -> subprocess.Popen[bytes]:
    """With no `names`, all of the periodic ones. What they print can be read from the process's `stdout`."""
    argv = [sys.executable, "-E", "-P", "-m", "remit.service.chores", *names]
    with (home.root / "chores.log").open("wb") as log:
        return subprocess.Popen(
            argv,
            env={**environment, "REMIT_HOME": str(home.root)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if names else log,
            stderr=log,
        )


class Timer:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._began = time.monotonic()
        self._running: subprocess.Popen[bytes] | None = None

    def tick(self) -> None:
        waited = time.monotonic() - self._began
        if self._running and self._running.poll() is None:
            if waited > _LONGEST_SECONDS:
                self.close()
        elif waited >= SECONDS_APART:
            self._began = time.monotonic()
            with contextlib.suppress(OSError):
                self._running = start_chores(self._home)

    def close(self) -> None:
        if self._running:
            self._running.kill()
            self._running.wait()
