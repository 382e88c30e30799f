"""The Textual application. It paints before the rest of remit is imported, so that it opens at once."""

import asyncio
import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen

import remit
from remit.core.errors import RemitError
from remit.shell.asking import SecretScreen
from remit.shell.lines import Line, hint, line
from remit.shell.pane import Pane
from remit.shell.prompt import Prompt
from remit.shell.review import Review, ReviewScreen
from remit.shell.transcript import Transcript

if TYPE_CHECKING:
    from remit.shell.conversations import Conversation
    from remit.shell.workspace import Workspace

T = TypeVar("T")

_WIDE = 120


class Window(App[None], inherit_bindings=False):
    TITLE = "remit shell"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+g", "gate", priority=True)]
    CSS = """
    Screen { padding: 0 0 0 1; }
    #top { height: 1fr; }
    #transcript { width: 1fr; }
    #side { width: 36; height: 1fr; border-left: solid ansi_bright_black; padding: 0 1; }
    #entry { height: auto; border-top: solid ansi_bright_black; border-bottom: solid ansi_bright_black; }
    #entry, #body, #holds { margin-right: 1; }
    #mark { width: 2; }
    #popup { display: none; }
    #status { height: 1; }
    Prompt { height: auto; max-height: 8; padding: 0; scrollbar-size-vertical: 0; }
    Prompt .text-area--placeholder { color: ansi_default; text-style: dim; }
    Prompt:ansi .text-area--cursor { color: ansi_default; background: ansi_default; text-style: reverse; }
    """

    def __init__(self, folder: Path, resumed: "Conversation | None" = None) -> None:
        super().__init__()
        self.theme = "ansi-dark"
        self.transcript, self._folder, self._resumed = Transcript(), folder, resumed
        self.work: Workspace | None = None
        self._pane = Pane(name="transcript", is_long=True, follows=True)
        self._side, self._popup, self._status = Pane(name="side"), Pane(name="popup"), Pane(name="status")
        self.prompt = Prompt(self._popup, self._submit)
        self.transcript.add(line(("remit shell ", "bold"), (remit.__version__, "dim")))
        self._pane.lines, self._status.lines = self.transcript.lines(), [hint("/help lists the commands")]

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield self._pane
            yield self._side
        yield self._popup
        with Horizontal(id="entry"):
            yield Pane([line((">", "bold cyan"))], name="mark")
            yield self.prompt
        yield self._status

    def on_ready(self) -> None:
        # Ready comes before the first frame is written, and the first redraw does the importing.
        self.call_after_refresh(self.set_interval, 0.05, self._redraw)
        if not self.is_headless:
            # A closed terminal must still end each run, and record how it ended.
            for number in (signal.SIGHUP, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)

    async def on_unmount(self) -> None:
        if self.work:
            await self.work.close()

    def on_resize(self, event: events.Resize) -> None:
        self._side.display = event.size.width >= _WIDE

    def on_key(self, event: events.Key) -> None:
        if not self._is_in_front:
            return
        match event.key:
            case "ctrl+c" if self.prompt.text:
                self.prompt.put("")
            case "escape" | "ctrl+c":
                if not self._started().interrupt() and event.key == "ctrl+c":
                    self.transcript.add(hint("Ctrl+D leaves the shell."))
            case "ctrl+d" if not self.prompt.text:
                self.exit()
            case "ctrl+l":
                self.clear()
            case "pageup" | "pagedown":
                self._pane.page(-1 if event.key == "pageup" else 1)
            case _:
                return
        event.prevent_default()

    def action_gate(self) -> None:
        from remit.shell.gate_panel import GatePanel

        if self._is_in_front:
            self.push_screen(GatePanel(self._started()))
        elif isinstance(self.screen, GatePanel):
            self.screen.dismiss()

    @property
    def columns(self) -> int:
        return self._pane.columns

    def clear(self) -> None:
        self.transcript.clear()
        self._pane.follows = True

    def show_from(self, first: Line) -> None:
        """Put the start of something long at the top of the screen, and not its end at the bottom."""
        self._pane.show(lines := self.transcript.lines())
        self._pane.bring_into_view(next(at for at, each in enumerate(lines) if each is first))

    async def review(self, review: Review) -> str | None:
        """Return the key that the person chose, or None if they left it."""
        return await self._ask(ReviewScreen(review))

    async def secret(self, question: str) -> str | None:
        return await self._ask(SecretScreen(question))

    @contextlib.contextmanager
    def handed_over(self) -> Iterator[None]:
        """Give the terminal to another program. Ctrl+C is then for that one."""
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            with self.batch_update(), self.suspend():
                yield
        except SuspendNotSupported:
            raise RemitError("This asks its own questions, and there is no terminal to give it") from None
        finally:
            signal.signal(signal.SIGINT, before)

    @property
    def _is_in_front(self) -> bool:
        return len(self.screen_stack) == 1

    async def _ask(self, screen: Screen[T | None]) -> T | None:
        """One question never covers another."""
        while not self._is_in_front:
            await asyncio.sleep(0.05)
        answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.push_screen(screen, lambda given: None if answer.done() else answer.set_result(given))
        return await answer

    def _started(self) -> "Workspace":
        if self.work is None:
            from remit.shell.workspace import Workspace

            self.work = Workspace(self, self._folder, self._resumed)
        return self.work

    def _submit(self, text: str) -> bool:
        self._pane.follows = True
        return self._started().submit(text)

    def _redraw(self) -> None:
        work = self._started()
        if self.transcript.has_changed:
            self.transcript.has_changed = False
            self._pane.show(self.transcript.lines())
        status: Line = work.status(self._status.size.width - 1, is_scrolled=not self._pane.follows)
        self._status.show([status])
        self._side.show(work.overview.listing)
        self.prompt.placeholder = work.placeholder
