"""The one widget that paints text. It takes spans, so there is nothing for Textual to parse."""

from collections.abc import Callable, Sequence

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from remit.shell.lines import Line, Row, rows_of


class Pane(ScrollView, can_focus=False):
    """`on_paint` is told each row's number as it goes to the screen. One that `follows` stays at its end."""

    DEFAULT_CSS = """
    Pane { overflow: hidden hidden; height: auto; background: transparent; }
    Pane.long {
        height: 1fr; overflow-y: auto; scrollbar-gutter: stable; scrollbar-size-vertical: 1;
        scrollbar-color: ansi_bright_black; scrollbar-background: ansi_default;
    }
    """

    def __init__(self, lines: Sequence[Line] = (), *, name: str, is_long: bool = False, follows: bool = False) -> None:
        super().__init__(id=name, classes="long" * is_long)
        self.lines, self.rows, self.columns = lines, list[Row](), 0
        self.follows = self._can_follow = follows
        self.on_paint: Callable[[int], None] = lambda _: None
        self._folded: dict[Line, list[Row]] = {}

    def show(self, lines: Sequence[Line]) -> None:
        if lines != self.lines:
            self.lines = lines
            self._fold()

    def page(self, direction: int) -> None:
        """One row stays in view, to read on from."""
        self.scroll_to(y=self.scroll_y + direction * max(self.size.height - 1, 1), animate=False)

    def bring_into_view(self, number: int) -> None:
        """Scroll as little as will show that line."""
        *above, own = (len(self._folded.get(each, ())) for each in self.lines[: number + 1])
        top = min(max(self.scroll_y, sum(above) + own - self.size.height), sum(above))
        self.scroll_to(y=top if number > 1 else 0, animate=False, force=True)

    def on_resize(self) -> None:
        if (width := self.scrollable_content_region.width) != self.columns:
            self.columns, self._folded = width, {}
            self._fold()
        elif self.follows:
            self._to_the_end()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.follows = self._can_follow and new_value >= self.max_scroll_y

    def render_line(self, y: int) -> Strip:
        number, plain = self.scroll_offset.y + y, self.rich_style
        if number >= len(self.rows):
            return Strip.blank(self.size.width, plain)
        self.on_paint(number)
        segments = [Segment(text, plain + Style.parse(style)) for text, style in self.rows[number]]
        return Strip(segments).adjust_cell_length(self.size.width, plain)

    def _fold(self) -> None:
        known, width = self._folded, self.columns or self.app.size.width
        self._folded = {each: known.get(each) or rows_of(each, width) for each in self.lines}
        self.rows = [row for each in self.lines for row in self._folded[each]]
        self.virtual_size = Size(width, len(self.rows))
        if self.follows:
            self._to_the_end()
        self.refresh(layout=not self.has_class("long"))

    def _to_the_end(self) -> None:
        self.scroll_to(y=self.max_scroll_y, animate=False, force=True)
