"""Runs commands in a neutral home, in one process, with the clock put back to when its fixture was made."""

import contextlib
import io
import json
import os
import sys
import time
from datetime import UTC, datetime

from remit.core import times


def _put_clock_back(made):
    real = time.time
    behind = real() - datetime.fromisoformat(made).timestamp()
    time.time = lambda: real() - behind
    times.now = lambda: datetime.fromtimestamp(time.time(), UTC)


def _run(words):
    from remit.cli.main import run

    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        return run(words), out.getvalue(), err.getvalue()


if __name__ == "__main__":
    made, commands = json.load(sys.stdin)
    _put_clock_back(made)
    os.chdir("/home/user/project")
    json.dump([_run(each) for each in commands], sys.stdout)
