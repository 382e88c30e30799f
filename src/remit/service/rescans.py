"""Starts discovery again every few minutes."""

import contextlib
import os
import subprocess
import sys
import time

from remit.core.home import Home

SECONDS_APART = 300
_LONGEST_SECONDS = 1800


class Rescans:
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
            argv, environment = (
                [sys.executable, "-E", "-P", "-m", "remit.discovery"],
                {**os.environ, "REMIT_HOME": str(self._home.root)},
            )
            with contextlib.suppress(OSError), (self._home.root / "rescan.log").open("wb") as log:
                self._running = subprocess.Popen(
                    argv, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )

    def close(self) -> None:
        if self._running:
            self._running.kill()
            self._running.wait()
