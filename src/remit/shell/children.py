"""Runs remit's own commands, which the shell cannot import. Each gets an argument list, and never a secret in it."""

import asyncio
import codecs
import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from remit.core import limits
from remit.shell.lines import Line, line

# Without -P, a project's own `remit.py` or `json.py` would be imported in place of the real one.
_REMIT = (sys.executable, "-P", "-m", "remit")
_COLUMNS = re.compile(r".{0,48}\S {2,}(?=\S)| +")
_GRACE_SECONDS = 5
_PLAIN = {"TERM": "dumb", "LINES": "50", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}


class Children:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder, self._environment = folder, dict(environment)

    async def run(
        self,
        arguments: Sequence[str],
        on_output: Callable[[str], None],
        *,
        stdin: str = "",
        variables: Mapping[str, str] = {},
        columns: int = 80,
    ) -> int:
        """`on_output` is given the latest of what it has printed, each time that there is more."""
        environment = self._environment | _PLAIN | {"COLUMNS": str(columns), **variables}
        environment.pop("FORCE_COLOR", None)
        # This one prints JSON unless it has a terminal.
        ours, theirs = os.openpty() if tuple(arguments[:2]) == ("audit", "inspect") else os.pipe()
        with open(ours, "rb", 0) as output:
            with open(theirs, "wb", 0) as sink:
                # In a session of its own, nothing that it starts can write over the screen.
                child = await asyncio.create_subprocess_exec(
                    *_REMIT,
                    *arguments,
                    stdin=subprocess.PIPE,
                    stdout=sink,
                    stderr=sink,
                    cwd=self._folder,
                    env=environment,
                    start_new_session=True,
                )
            try:
                if child.stdin:
                    child.stdin.write(stdin.encode(errors="surrogateescape"))
                    child.stdin.close()
                await _follow(output, on_output)
                return await child.wait()
            finally:
                await _end(child)

    def run_at_the_terminal(self, arguments: Sequence[str]) -> int:
        """For a command that asks its own questions. What it said stays until it has been read."""
        status = subprocess.run([*_REMIT, *arguments], cwd=self._folder, env=self._environment).returncode
        print("\nPress Enter to go back to the shell. ", end="", flush=True)
        sys.stdin.readline()
        return status


async def _follow(output: BinaryIO, on_output: Callable[[str], None]) -> None:
    reader, decoder, text = asyncio.StreamReader(), codecs.getincrementaldecoder("utf-8")("replace"), ""
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: _Ending(reader), output)
    with contextlib.closing(transport):
        while data := await reader.read(64 * limits.KIB):
            on_output(text := (text + decoder.decode(data))[-2 * limits.WORKSPACE_CHARS :])


class _Ending(asyncio.StreamReaderProtocol):
    def connection_lost(self, exc: Exception | None) -> None:
        """A terminal ends with an error where a pipe just ends."""
        super().connection_lost(None)


async def _end(child: asyncio.subprocess.Process) -> None:
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            if child.returncode is None:
                os.killpg(child.pid, number)
                await asyncio.wait_for(child.wait(), _GRACE_SECONDS)


def printed(text: str) -> list[Line]:
    """The last column of a table wraps under itself."""
    lines = []
    for each in (
        text.replace("\r\n", "\n").rstrip().expandtabs(4).rsplit("\n", limits.WORKSPACE_LINES + 1)
        if text.strip()
        else ()
    ):
        at = found.end() if (found := _COLUMNS.match(each)) else 0
        is_error = each.startswith("remit: ")
        lines.append(line((each[at:].rstrip(), "red" * is_error), lead=f"  {each[:at]}"))
    return lines
