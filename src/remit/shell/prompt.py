"""The line that is typed into, with its history and its completions."""

from collections.abc import Callable
from typing import NamedTuple

from textual import events
from textual.widgets import TextArea

from remit.core import limits
from remit.core.text import visible
from remit.shell.lines import Line, hint, line, table
from remit.shell.pane import Pane

_SHOWN = 8


class Option(NamedTuple):
    """`text` is the whole line, once this is taken."""

    text: str
    name: str
    about: str = ""


class Prompt(TextArea):
    """Its own keys are handled as they come, and not as bindings, which could fall behind fast typing."""

    def __init__(self, popup: Pane, submit: Callable[[str], bool]) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = self.match_cursor_bracket = False
        self.past: list[str] = []
        self.complete: Callable[[str], list[Option]] = lambda _: []
        self._popup, self._submit = popup, submit
        self._options: list[Option] = []
        self._chosen, self._has_moved, self._is_searching = 0, False, False
        # How far back in the history it is, what was typed before that, and the text that has been completed.
        self._back, self._unsent, self._completed = 0, "", ""

    def put(self, text: str) -> None:
        self.load_text(text)
        self.move_cursor(self.document.end)
        self._completed, self._is_searching = text, False
        self._offer([])

    def on_text_area_changed(self) -> None:
        self._refresh_options()

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        pasted = event.text[: limits.WORKSPACE_INPUT_CHARS + 1].replace("\r\n", "\n").replace("\r", "\n")
        text = "\n".join(map(visible, pasted.expandtabs(4).split("\n")))
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def on_key(self, event: events.Key) -> None:
        self._refresh_options()
        if self._took(event.key):
            event.prevent_default()
            event.stop()

    def _took(self, key: str) -> bool:
        match key:
            case "enter" if not (self._options and (self._has_moved or self._is_searching)):
                if self._submit(self.text):
                    self._back = 0
                    self.put("")
            case "enter" | "tab":
                if self._options:
                    self.put(text := self._options[self._chosen].text)
                    self._offer(self.complete(text) if text.endswith((" ", "/")) else [])
            case "ctrl+j" | "shift+enter":
                self.insert("\n")
            case "backspace":
                self.action_delete_left()
            case "ctrl+r":
                self._is_searching = True
                self._offer(self._found(), self._chosen + 1 if self._has_moved else 0)
                self._has_moved = True
            case "escape" if self._options or self._is_searching:
                self.put(self.text)
            case "up" | "down" if self._options:
                self._offer(self._options, self._chosen + (1 if key == "down" else -1))
                self._has_moved = True
            case "up" | "down" if self.cursor_at_first_line if key == "up" else self.cursor_at_last_line:
                self._recall(self._back + (1 if key == "up" else -1))
            case _:
                return False
        return True

    def _recall(self, back: int) -> None:
        if 0 <= back <= len(self.past):
            self._unsent, self._back = self._unsent if self._back else self.text, back
            self.put(self.past[-back] if back else self._unsent)

    def _refresh_options(self) -> None:
        if (text := self.text) != self._completed:
            self._completed = text
            self._offer(self._found() if self._is_searching else self.complete(text))

    def _found(self) -> list[Option]:
        wanted = self.text.lower()
        return [Option(each, " ".join(each.split())) for each in reversed(self.past) if wanted in each.lower()]

    def _offer(self, options: list[Option], chosen: int = 0) -> None:
        self._options, self._chosen, self._has_moved = options, chosen % max(len(options), 1), False
        first, room = max(self._chosen - _SHOWN + 1, 0), max(self.app.size.width - 4, 20)
        shown = list(enumerate(options))[first : first + _SHOWN]
        widest = min(max((len(each.name) for _, each in shown), default=0), room)
        lines: list[Line] = table(
            [
                ("▸" if at == self._chosen else " ", "bold cyan"),
                (each.name[:widest], "bold cyan" if at == self._chosen else ""),
                (each.about[: max(room - widest - 3, 0)], "dim"),
            ]
            for at, each in shown
        )
        lines = [line(*each.lead, *each.body) for each in lines]
        if self._is_searching:
            lines.append(
                hint("   Searching the history. Enter takes one." if options else "   Nothing in the history fits.")
            )
        elif options[_SHOWN:]:
            lines.append(hint(f"   {self._chosen + 1} of {len(options)}. Tab takes it."))
        self._popup.show(lines)
        self._popup.display = bool(lines)
