"""A server that remit starts, and speaks to over stdio."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from remit.core import limits
from remit.mcp.messages import Id, Message
from remit.mcp.pipes import Reader, Writer, tell_user
from remit.mcp.upstream import Upstream

_SECONDS_TO_STOP = 1.0


class Child:
    def __init__(
        self,
        command: Sequence[str],
        upstream: Upstream,
        *,
        environment: Mapping[str, str] | None = None,
        folder: str | None = None,
        quiet: bool = False,
    ) -> None:
        self._upstream, self._loop = upstream, asyncio.get_running_loop()
        self._has_exited = asyncio.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._writer: Writer | None = None
        self._readers: list[Reader] = []
        log = subprocess.DEVNULL if quiet else subprocess.PIPE if sys.stderr.isatty() else None
        try:
            # In a group of its own, so that what a runner such as npx starts can be stopped with it.
            self._process = process = subprocess.Popen(
                command, 0, None, subprocess.PIPE, subprocess.PIPE, log, env=environment, cwd=folder, process_group=0
            )
        except (OSError, ValueError) as error:
            upstream.ended(f"could not be started ({command[0]}: {getattr(error, 'strerror', None) or error})")
            return
        if process.stdin and process.stdout:
            self._writer = Writer(process.stdin.fileno(), lambda: self._end_soon("stopped reading its input"))
            self._readers.append(Reader(process.stdout.fileno(), upstream.received, self._output_closed))
        if process.stderr:
            self._readers.append(Reader(process.stderr.fileno(), _show_log, lambda: None, 64 * limits.KIB))
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    def send(self, message: Message, schema: dict[str, Any]) -> None:
        if self._writer:
            self._writer.write(message.data)

    def abandon(self, request: Id) -> None:
        """Over stdio, the notice of cancellation is all that there is."""

    async def close(self) -> None:
        """Close its input, then ask it to stop, then make it."""
        process, self._process = self._process, None
        if not (process and process.stdin and self._writer):
            return
        await self._writer.drain(_SECONDS_TO_STOP)
        self._writer.stop()
        process.stdin.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_exited.wait(), _SECONDS_TO_STOP)
                break
            with contextlib.suppress(OSError):
                os.killpg(process.pid, number)
        for reader in self._readers:
            reader.stop()
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        with contextlib.suppress(RuntimeError):  # The loop may have closed.
            self._loop.call_soon_threadsafe(self._exited)

    def _exited(self) -> None:
        self._has_exited.set()
        # Something that it started may still hold its output open.
        self._end_soon("exited", _SECONDS_TO_STOP)

    def _output_closed(self) -> None:
        self._end_soon("closed its output")

    def _end_soon(self, problem: str, seconds: float = 0.1) -> None:
        """Wait a moment, for its last answers and its exit status."""

        def end() -> None:
            status = self._process.returncode if self._process else None
            how = f"was killed by signal {-status}" if status and status < 0 else f"exited with status {status}"
            self._upstream.ended(problem if status is None else how)

        self._loop.call_later(seconds, end)


def _show_log(line: bytes | None) -> None:
    tell_user("(a long line is left out)" if line is None else line.decode(errors="replace").rstrip().expandtabs())
