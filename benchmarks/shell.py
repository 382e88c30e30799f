"""Measures how soon `remit shell` paints, and how soon it has read the project: `make bench-shell`."""

import fcntl
import os
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

from measuring import report

sys.path.append(str(Path(__file__).parents[1]))

from tests.support.user import User

ROUNDS = 15
# The first is in the first frame, and the second comes once the shell can take a line.
MARKS = (b"/help lists the commands", b"Ctrl+G holds")


def start(user):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    environment, began = user.environment | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}, time.perf_counter()
    shell = subprocess.Popen(
        [user.program, "shell"], stdin=theirs, stdout=theirs, stderr=theirs, cwd=user.project, env=environment
    )
    painted, seconds = b"", []
    try:
        for mark in MARKS:
            while mark not in painted:
                if not select.select([ours], [], [], 30)[0]:
                    raise SystemExit(f"The shell stopped at: {painted[-500:]!r}")
                painted += os.read(ours, 65536)
            seconds.append(time.perf_counter() - began)
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)
    return seconds


def main():
    results = []
    with tempfile.TemporaryDirectory() as name, User(Path(name)) as user:
        # An install compiles its bytecode, which a checkout may not have.
        user.environment["PYTHONPYCACHEPREFIX"] = f"{name}/bytecode"
        for title in ("an empty folder", "a project"):
            start(user)
            first, ready = zip(*(start(user) for _ in range(ROUNDS)), strict=True)
            painted = statistics.median(first)
            figures = f"first paint {painted:.2f} s (slowest {max(first):.2f}), ready {statistics.median(ready):.2f} s"
            results.append(report(f"remit shell in {title}", figures, painted < 1))
            user.remit("init", "--no-interact", "--force")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
