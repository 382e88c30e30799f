"""Asks for a secret, and shows none of it."""

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from remit.core import limits
from remit.shell.lines import Line, hint, line
from remit.shell.pane import Pane
from remit.shell.review import keys


class SecretScreen(Screen[str | None], inherit_bindings=False):
    def __init__(self, question: str) -> None:
        super().__init__()
        self._question, self._typed, self._pane = question, "", Pane(name="secret")

    def compose(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        self._keep("")

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._keep(self._typed + event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if event.key in ("enter", "escape", "ctrl+c") and self.is_active:
            self.dismiss(self._typed if event.key == "enter" else None)
        elif event.key in ("backspace", "ctrl+u"):
            self._keep(self._typed[:-1] if event.key == "backspace" else "")
        elif event.is_printable:
            self._keep(self._typed + (event.character or ""))

    def _keep(self, text: str) -> None:
        # One more than a secret may have, so that whatever takes it refuses it and never keeps a part.
        self._typed = text[: limits.SECRET_BYTES + 8]
        state = line("••••••••") if text else hint("Type or paste it. It is not shown, and stays out of the history.")
        ending = line(*keys(("enter", "done"), ("esc", "cancel")))
        self._pane.show([line((self._question, "bold")), Line(), state, Line(), ending])
