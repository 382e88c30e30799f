"""The list of holds. Nothing is decided here: Enter opens one in full."""

from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from remit.shell.holds import PENDING, review_of
from remit.shell.lines import Line, Rows, hint, line, problem, table
from remit.shell.pane import Pane
from remit.shell.review import ReviewScreen, keys

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

_AGENT_CHARS = 24


class GatePanel(Screen[None], inherit_bindings=False):
    DEFAULT_CSS = "GatePanel #holds { border-top: solid ansi_bright_black; border-bottom: solid ansi_bright_black; }"

    def __init__(self, work: "Workspace") -> None:
        super().__init__()
        self._work, self._inbox = work, work.inbox
        self._list, self._keys = Pane(name="holds", is_long=True), Pane(name="keys")
        # A hold's id, and not its place, since others come and go.
        self._chosen: str | None = None
        self._outcome: list[Line] = []
        self._is_opening = False

    def compose(self) -> ComposeResult:
        yield Pane([line((f"Holds on {self._inbox.title}", "bold"))], name="title")
        yield self._list
        yield self._keys

    def on_mount(self) -> None:
        self._show()
        self.set_interval(0.2, self._show)

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self.is_active or self._is_opening:
            return
        names = [each.id for each in self._work.waiting]
        if event.key in ("escape", "ctrl+c"):
            self.dismiss()
        elif event.key in ("up", "down") and self._chosen in names:
            at = names.index(self._chosen) + (1 if event.key == "down" else -1)
            self._chosen = names[at % len(names)]
        elif event.key == "enter" and self._chosen is not None:
            self._is_opening = True
            self.run_worker(self._open(self._chosen))
        elif event.key in ("a", "d"):
            self._outcome = [line(("Read it first: Enter shows the whole call.", "yellow"))]
        self._show()

    async def _open(self, name: str) -> None:
        try:
            held = await self._inbox.held(name)
            key, self._outcome = await self.app.push_screen_wait(ReviewScreen(review_of(held, self._inbox.title))), []
            if key:
                await self._inbox.answer(held, approves=key == "a")
                done = ("  approved  ", "green") if key == "a" else ("  denied    ", "red")
                self._outcome = [line(f"{held.tool} ", (f"hold {held.short_id}", "dim"), lead=done)]
                self._work.transcript.add(*self._outcome)
                await self._work.look_for_holds()
                if not any(each.state == PENDING for each in self._work.waiting):
                    self.dismiss()
        except Exception as error:  # noqa: BLE001 - Textual would end every run, and print each frame's variables.
            self._outcome = problem(error)
        finally:
            self._is_opening = False

    def _show(self) -> None:
        waiting = self._work.waiting
        names = [each.id for each in waiting]
        if self._chosen not in names:
            self._chosen = next((each.id for each in waiting if each.state == PENDING), next(iter(names), None))
        rows: Rows = [
            [
                (f"{'▸' if each.id == self._chosen else ' '} {each.short_id}", "bold cyan" * (each.id == self._chosen)),
                (each.left, "yellow") if each.state == PENDING else (each.state, "dim"),
                each.agent[:_AGENT_CHARS],
                (each.summary, "bold" * (each.id == self._chosen)),
            ]
            for each in waiting
        ]
        lines, pane = table(rows, ["  ID", "LEFT", "AGENT", "WHAT"]), self._list
        pane.show(lines if waiting else [hint("Nothing is waiting.")])
        if self._chosen in names:
            pane.bring_into_view(names.index(self._chosen) + 1)
        choices = [("enter", "read it in full"), ("↑↓", "choose")] * bool(waiting)
        trouble = problem(self._work.inbox_problem) if self._work.inbox_problem else []
        self._keys.show([*trouble, *self._outcome, line(*keys(*choices, ("esc", "back")))])
