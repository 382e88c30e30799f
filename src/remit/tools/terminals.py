"""A contained terminal session: a program on a pseudo-terminal, which is typed to one line at a time."""

import contextlib
import os
import re
import secrets
import select
import termios
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from remit.core.errors import RemitError
from remit.sandbox import streams
from remit.tools import arguments, files
from remit.tools.containing import Containment, Job
from remit.tools.manifest import Session
from remit.tools.preparing import Prepared

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])|[\r\x01\x02\x07]")
_PROMPT_BYTES = 4096
# Output that pauses on something like a prompt has this long to go on.
_SETTLE_SECONDS = 0.02


class Terminal:
    """`ending` says why it is over, once it is."""

    def __init__(self, table: Session, prepared: Prepared, programs: Mapping[str, bytes]) -> None:
        self.id, self.count, self.ending = secrets.token_hex(8), 0, ""
        self.began_as = identity(prepared, programs)
        self._table, self._lock = table, threading.RLock()
        self._scope, self._hosts = prepared.scope, list[str]()
        self._folder, self._sandbox = contextlib.ExitStack(), contextlib.ExitStack()
        self._idle: threading.Timer | None = None
        self.workspace = self._folder.enter_context(files.workspace(prepared.grant, programs))

    def start(self, containment: Containment, job: Job) -> None:
        self._hosts = list(job.hosts()) if job.hosts else []
        job = replace(job, hosts=job.hosts and (lambda: self._hosts), scope=lambda: self._scope)
        # A sandbox dies with the thread that started it, which must therefore outlast the caller's.
        keeper = self._sandbox.enter_context(ThreadPoolExecutor(1))
        self._ours, theirs = self._sandbox.enter_context(streams.pseudo_terminal())
        modes = termios.tcgetattr(self._ours)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(self._ours, termios.TCSANOW, modes)
        termios.tcsetwinsize(self._ours, (24, 2000))
        os.set_blocking(self._ours, False)
        starting = containment.start(job, self.workspace, theirs)
        self._contained = keeper.submit(self._sandbox.enter_context, starting).result()
        output, prompt = self._read(self._table.startup_timeout_seconds)
        if prompt is None:
            raise RemitError(
                f"The session ended before its first prompt: {output.strip()[-300:] or 'it printed nothing'}"
            )

    def type(self, prepared: Prepared, hosts: Sequence[str], *, is_last: bool) -> tuple[str, str | None]:
        """Return the output and the next prompt, or None if the program has ended."""
        with self._lock:
            if self._idle:
                self._idle.cancel()
            if not self.ending and self._contained.running.process.poll() is not None:
                self.close(self._contained.trouble or "Its program ended")
            if self.ending:
                raise RemitError(f"The session is over. {self.ending}", "The next call starts a new one.")
            self._scope, self._hosts = prepared.scope, list(dict.fromkeys([*self._hosts, *hosts]))
            self.count += 1
            line, waits = prepared.checked.values["command"], self._table.interaction.output_wait_ms / 1000
            early = self._drained()
            streams.write_all(self._ours, line.encode() + b"\n")
            output, prompt = self._read(max(prepared.tool.manifest.tool.timeout_seconds, waits))
            if is_last or prompt is None:
                self._stop("It was finalised" if is_last else "Its program ended")
            else:
                self._idle = threading.Timer(self._table.idle_timeout_seconds, self.close, ["It was idle for too long"])
                self._idle.daemon = True
                self._idle.start()
            # A line editor echoes what is typed, whatever the terminal says.
            return _text(early) + output.removeprefix(line + "\n"), prompt

    @property
    def status(self) -> int:
        return self._contained.running.outcome.status

    def close(self, why: str = "It was closed") -> None:
        with self._lock, self._folder:
            if self._idle:
                self._idle.cancel()
            self.ending = self.ending or why
            self._sandbox.close()

    def _stop(self, why: str) -> None:
        self.ending = why
        self._sandbox.close()
        if trouble := self._contained.trouble:
            raise RemitError(trouble)

    def _drained(self) -> bytes:
        """What it printed between calls must not be taken for the answer's prompt."""
        with contextlib.suppress(OSError):
            return os.read(self._ours, min(65536, self._table.interaction.output_max_bytes))
        return b""

    def _read(self, seconds: float) -> tuple[str, str | None]:
        data, deadline, most = bytearray(), time.monotonic() + seconds, self._table.interaction.output_max_bytes
        while time.monotonic() < deadline:
            has_ended = self._contained.running.process.poll() is not None
            if select.select([self._ours], [], [], _SETTLE_SECONDS)[0] and (more := self._drained()):
                if len(data := data + more) > most:
                    raise RemitError(f"It printed more than {most:,} bytes")
            elif has_ended:
                return _text(data), None
            elif prompt := self._prompt(_text(data[-_PROMPT_BYTES:])):
                return _text(data).removesuffix(prompt), prompt.strip()
        raise RemitError(f"There was no prompt in {seconds:g} seconds. It last printed {_text(data[-200:])!r}")

    def _prompt(self, tail: str) -> str | None:
        last = tail[tail.rfind("\n", 0, -1) + 1 :]
        pattern = self._table.ready_pattern
        found = arguments.search(pattern, last) or arguments.search(pattern, last.rstrip())
        return last if found else None


def identity(prepared: Prepared, programs: Mapping[str, bytes]) -> object:
    """What a later call must share with the one that started the session."""
    origin = prepared.tool.contract.manifest
    return origin and origin.digest, prepared.argv(), prepared.grant, dict(programs)


def _text(data: bytes | bytearray) -> str:
    return _ESCAPES.sub("", data.decode(errors="replace"))
