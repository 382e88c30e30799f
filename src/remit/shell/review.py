"""The full view of something that a person decides on: a held call, a draft, a plan.

A key decides only when every row has been painted, and after a moment in which the view was up and no other key was
typed. So neither typing ahead nor a key that is held down can answer it.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.text import counted
from remit.shell.lines import NARROWEST, Line, Piece, line
from remit.shell.pane import Pane

SETTLE_SECONDS = 0.5

_STEPS = {"up": -1, "down": 1}


@dataclass(frozen=True)
class Review:
    """`choices` has what each key does. `instead` says how else to decide, if this is too long to show."""

    title: str
    lines: list[Line]
    choices: Mapping[str, str]
    leaving: str = "cancel"
    instead: str = ""

    def __post_init__(self) -> None:
        if (
            len(self.lines) > limits.WORKSPACE_REVIEW_LINES
            or sum(len(each.text) for each in self.lines) > limits.WORKSPACE_CHARS
        ):
            raise RemitError("That is too long to show here in full", self.instead)


def keys(*pairs: tuple[str, str]) -> list[Piece]:
    return [piece for key, does in pairs for piece in ((key.title() if key[1:] else key, "bold"), f" {does}   ")]


class ReviewScreen(Screen[str | None], inherit_bindings=False):
    DEFAULT_CSS = "ReviewScreen #body { border-top: solid ansi_yellow; border-bottom: solid ansi_yellow; }"

    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review = review
        self._body, self._keys = Pane(review.lines, name="body", is_long=True), Pane(name="keys")
        self._body.on_paint = self._painted
        self._seen, self._columns, self._is_whole = set[int](), 0, False
        self._quiet_since = float("inf")

    def compose(self) -> ComposeResult:
        yield Pane([line((self.review.title, "bold yellow"))], name="title")
        yield self._body
        yield self._keys

    def on_mount(self) -> None:
        self.set_interval(0.05, self._show_keys)

    def is_ready(self, moment: float) -> bool:
        return self._is_whole and moment >= self._quiet_since + SETTLE_SECONDS

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self.is_active:
            return
        if event.key in ("escape", "ctrl+c"):
            self.dismiss(None)
        elif event.key in self.review.choices and self.is_ready(event.time):
            self.dismiss(event.key)
        else:
            self._scroll(event.key)
            if event.is_printable or event.key in self.review.choices:
                self._quiet_since = max(self._quiet_since, event.time)

    def _scroll(self, key: str) -> None:
        body = self._body
        if key in _STEPS:
            body.scroll_to(y=body.scroll_y + _STEPS[key], animate=False)
        elif key in ("home", "end"):
            body.scroll_to(y=0 if key == "home" else body.max_scroll_y, animate=False)
        elif key == "space" and not self._is_whole:
            body.scroll_to(y=next((at for at in range(len(body.rows)) if at not in self._seen), 0), animate=False)
        elif key in ("space", "pagedown", "pageup"):
            body.page(-1 if key == "pageup" else 1)

    def _painted(self, row: int) -> None:
        body = self._body
        if self._is_whole or body.columns < NARROWEST or not self.is_active:
            return
        if body.columns != self._columns:
            self._seen, self._columns = set(), body.columns
        self._seen.add(row)
        if len(self._seen) >= len(body.rows):
            self._is_whole, self._quiet_since = True, time.monotonic()

    def _show_keys(self) -> None:
        leaving = keys(("esc", self.review.leaving))
        if self.is_ready(time.monotonic()):
            pieces = [*keys(*self.review.choices.items()), *leaving]
        elif self._is_whole:
            pieces = [*((text, "dim") for text, _ in line(*keys(*self.review.choices.items())).body), *leaving]
        elif self._body.columns < NARROWEST:
            pieces = [("Widen the window.  ", "yellow"), *leaving]
        else:
            left = counted(len(self._body.rows) - len(self._seen), "more line")
            pieces = [(f"{left} to read first.  ", "yellow"), *keys(("space", "read on")), *leaving]
        self._keys.show([line(*pieces)])
