"""Shows a run as it goes, on standard error, and asks about its holds."""

import asyncio
import contextlib
import os
import sys
import termios

from remit.agents.results import CallRecord, Event, RunResult, Termination
from remit.cli import holds, terminal
from remit.cli.terminal import Piece, say
from remit.core.errors import RemitError
from remit.core.text import counted, visible
from remit.gate.admin import Admin
from remit.gate.changes import Approve, Refuse
from remit.gate.gate import Gate
from remit.gate.wording import permit_hint
from remit.policy.cedar import DEFAULT_DENY

# Policies know these by other actions.
_NOT_TOOLS = ("respond", "delegate")
_STYLES = {"ran": "green", "failed": "red", "refused": "yellow", "uncertain": "magenta"}


def show_answer(text: str, *, was_streamed: bool) -> None:
    """A program gets the text as it is. A terminal gets it with its control characters spelled out."""
    if text and not sys.stdout.isatty():
        print(text.removesuffix("\n"))
    elif text and not was_streamed:
        terminal.print_document(text)
    sys.stdout.flush()


class Progress:
    """A model's words are streamed only to a terminal, and behind a bar, so that none can pass for remit's."""

    def __init__(self, *, is_quiet: bool) -> None:
        self._is_quiet, self._streams = is_quiet, sys.stderr.isatty() and not is_quiet
        self._speaker: str | None = None
        self._said, self._column = list[str](), 0
        self._held_back: list[Event] | None = None

    def __call__(self, event: Event) -> None:
        if self._held_back is not None:
            self._held_back.append(event)
        elif event.kind == "note":
            self.tell(f"remit: {event.text}")
        elif event.kind == "turn":
            self._said = [] if event.agent == self._speaker else self._said
        elif event.kind == "text" and self._streams:
            self._stream(event.agent, event.text)
        elif event.call and not self._is_quiet:
            self._show(event.call)

    def tell(self, *pieces: Piece) -> None:
        self.end_line()
        with contextlib.redirect_stdout(sys.stderr):
            say(*pieces)

    def end_line(self) -> None:
        if self._column:
            print(file=sys.stderr, flush=True)
        self._column = 0

    def has_streamed(self, text: str) -> bool:
        return "".join(self._said) == text

    def pause(self) -> None:
        """Other agents go on while a person is asked, and must not write over the question."""
        self.end_line()
        self._held_back = []

    def resume(self) -> None:
        events, self._held_back = self._held_back or [], None
        for event in events:
            self(event)

    def sum_up(self, result: RunResult, *, is_saved: bool) -> None:
        is_complete = result.termination is Termination.COMPLETED
        counts = [f"{count:,} {name}" for name in _STYLES if (count := len(result.calls_that(name)))]
        cost = "cost not known" if result.cost is None else f"${result.cost:,.4f}"
        tokens = f"{result.input_tokens + result.output_tokens:,} tokens"
        figures = f"{counted(result.turns, 'turn')}, {tokens}, {cost}, {result.seconds:.1f} s"
        self.tell()
        self.tell((result.termination.capitalize(), "bold green" if is_complete else "bold red"), f": {figures}.")
        if result.problem:
            self.tell(f"{result.problem}.")
        if counts:
            self.tell(f"Calls: {', '.join(counts)}.")
        for call in (each for each in result.calls if each.status != "ran"):
            self._show(call, with_reason=True)
        if any(call.reason.startswith("Nobody approved it.") for call in result.calls):
            self.tell(("To be asked, run it in a terminal, or pass --wait SECONDS and use the inbox.", "dim"))
        for tool in dict.fromkeys(
            call.tool for call in result.calls if call.rule == DEFAULT_DENY and call.tool not in _NOT_TOOLS
        ):
            self.tell((permit_hint(tool), "dim"))
        saved = "This is the saved result, and nothing ran again. " * is_saved
        self.tell((f"{saved}Receipts: remit audit inspect {result.invocation_id}", "dim"))

    def _show(self, call: CallRecord, *, with_reason: bool = False) -> None:
        drift = f" (drift {call.drift:.2f})" if call.drift is not None else ""
        self.tell(
            "  ",
            (f"{call.status:<10}", _STYLES[call.status]),
            f"{call.agent}: {call.tool} ",
            (call.what + drift, "dim"),
        )
        if with_reason and call.reason:
            self.tell((f"{'':<12}{call.reason}", "dim"))

    def _stream(self, agent: str, text: str) -> None:
        if agent != self._speaker:
            self.tell((agent, "bold"))
            self._speaker, self._said = agent, []
        self._said.append(text)
        width, shown = max(os.get_terminal_size(2).columns or 80, 30), []
        for char in text.replace("\r", "").replace("\t", "    "):
            piece = "" if char == "\n" else visible(char)
            # A wide character takes two columns, and the terminal must never be the one to break a line.
            size = len(piece) * (1 if piece.isascii() else 2)
            is_full = self._column + size >= width or (char == " " and self._column > width - 16)
            if self._column and is_full:
                shown.append("\n")
                self._column, piece = 0, piece.lstrip()
            shown += ["│ " * (not self._column), piece, "\n" * (char == "\n")]
            self._column = 0 if char == "\n" else max(self._column, 2) + size
        print("".join(shown), end="", file=sys.stderr, flush=True)


class Asking:
    """Shows the whole of a held call, and takes an answer: `y` at a terminal, or Symbiont's `approve ID` anywhere."""

    def __init__(self, gate: Gate, progress: Progress, *, asks_here: bool) -> None:
        self._gate, self._progress, self._asks_here, self._unread = gate, progress, asks_here, b""

    async def __call__(self, number: int) -> None:
        if not self._asks_here:
            self._progress.tell(f"remit: A call is held. To answer it: remit approvals approve {number}")
            return
        with self._gate.vault.reading():
            hold = self._gate.holds.require(number)
            request = self._gate.holds.request(hold)
        self._progress.pause()
        try:
            with contextlib.redirect_stdout(sys.stderr):
                say()
                holds.show(hold, self._gate.ledger.get(number), request)
            if is_terminal := sys.stdin.isatty():
                # What was typed before the question appeared does not answer it.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
            print(
                "Approve this call? [y/N] " if is_terminal else f"Type `approve {number}` to approve it.\n",
                end="",
                file=sys.stderr,
                flush=True,
            )
            words = (await self._line()).lower().split()
            is_approved = words == ["approve", str(number)] or (is_terminal and words in (["y"], ["yes"]))
            Admin(self._gate, "terminal").apply(Approve(number, hold.digest) if is_approved else Refuse(number))
        except RemitError as error:
            self._progress.tell(f"remit: {error}")
        except asyncio.CancelledError:
            print(file=sys.stderr)
            raise
        finally:
            self._progress.resume()

    async def _line(self) -> str:
        loop = asyncio.get_running_loop()
        while b"\n" not in self._unread and len(self._unread) < 1000:
            ready = asyncio.Event()
            # A file, or /dev/null, cannot be waited on and need not be.
            with contextlib.suppress(PermissionError):
                loop.add_reader(0, ready.set)
                try:
                    await ready.wait()
                finally:
                    loop.remove_reader(0)
            self._unread += os.read(0, 1000) or b"\n"
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")
