"""Runs commands in a neutral home, in one process, with the clock put back to when its fixture was made."""

import contextlib
import io
import json
import os
import sys
import time
from datetime import UTC, datetime

from remit.core import times
from tests.formats.neutral import NeutralUser


def _put_clock_back(made):
    real = time.time
    behind = real() - datetime.fromisoformat(made).timestamp()
    time.time = lambda: real() - behind
    times.now = lambda: datetime.fromtimestamp(time.time(), UTC)


def _run(words):
    """`hook COMMAND` asks the hook that the fixture's version installed."""
    from remit.cli.main import run

    if words[0] == "hook":
        return 0, json.dumps(NeutralUser().ask(words[1])), ""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        return run(words), out.getvalue(), err.getvalue()


if __name__ == "__main__":
    made, commands = json.load(sys.stdin)
    _put_clock_back(made)
    os.chdir("/home/user/project")
    json.dump([_run(each) for each in commands], sys.stdout)
