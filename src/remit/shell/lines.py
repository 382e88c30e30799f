"""What the screen shows, as plain values. No text is read as markup, and none can carry a control character."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from msgspec import Struct
from rich.cells import cell_len

from remit.core.errors import RemitError
from remit.core.text import visible

# Text and its style.
Span = tuple[str, str]
Piece = str | Span
Row = tuple[Span, ...]
Rows = list[list[Piece]]

BAR = "│ "
NARROWEST = 24

_LEAST_ROOM = 16


class Line(Struct, frozen=True, array_like=True):
    """The `body` wraps to the right of the `lead`, so no part of it can begin a row of the screen."""

    body: Row = ()
    lead: Row = ()

    @property
    def text(self) -> str:
        return "".join(text for text, _ in (*self.lead, *self.body))


def line(*pieces: Piece, lead: Piece | list[Piece] = "") -> Line:
    leading: list[Piece] = lead if isinstance(lead, list) else [lead] if lead else []
    return Line(_spans(pieces), _spans(leading))


def hint(text: str) -> Line:
    return line((text, "dim"))


def problem(error: Exception) -> list[Line]:
    """Of an error that nobody expected, only the type is given: its message may quote a secret."""
    text = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)
    if not isinstance(error, RemitError | OSError):
        text = f"The shell failed with {type(error).__name__}. Report this as a bug in remit."
    excerpt = getattr(error, "excerpt", ())
    return [line((text, "red"), lead=("! ", "bold red")), *(line(each, lead=("  " + BAR, "dim")) for each in excerpt)]


def quoted(text: str, style: str = "", margin: str = BAR) -> list[Line]:
    """Someone else's text. Every row of it is behind a bar, so that it cannot pass for remit's."""
    return [line((each, style), lead=(margin, "dim")) for each in text.split("\n")]


def prose(text: str, margin: str = BAR) -> list[Line]:
    """The same, for what is only read and never approved, where a tab or a line's ending need not be spelled out."""
    return quoted(text.replace("\r\n", "\n").replace("\t", "    "), margin=margin)


def table(rows: Iterable[Sequence[Piece]], headings: Sequence[str] = ()) -> list[Line]:
    """Only the last column wraps."""
    cells = [_spans(row) for row in ([[(each, "dim") for each in headings]] if headings else []) + list(rows)]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*cells, strict=True)]

    def padded(span: Span, width: int) -> Span:
        return span[0] + " " * (width + 2 - cell_len(span[0])), span[1]

    return [Line(row[-1:], tuple(map(padded, row[:-1], widths))) for row in cells]


def rows_of(shown: Line, width: int) -> list[Row]:
    """Fold a line, and lose none of it, not even a space."""
    lead, body = shown.lead, shown.body
    margin = "".join(text for text, _ in lead)
    if cell_len(margin) > width - _LEAST_ROOM:
        lead, body, margin = (), (*lead, *body), "  " + BAR * (BAR in margin)
    under = " " * (cell_len(margin) - len(BAR)) + "┊ " if margin.endswith(BAR) else " " * cell_len(margin)
    starts = [0, *accumulate(len(text) for text, _ in body)]
    rows: list[Row] = []
    for start, end in _parts("".join(text for text, _ in body), max(width - cell_len(margin), 2)):
        cut = (
            (text[max(start - at, 0) : max(end - at, 0)], style)
            for (text, style), at in zip(body, starts, strict=False)
        )
        rows.append((*([(under, "dim")] if rows else lead), *(span for span in cut if span[0])))
    return rows


def _parts(text: str, width: int) -> Iterator[tuple[int, int]]:
    start = 0
    while True:
        part = text[start : start + width]
        if not part.isascii():
            part = part[: bisect_right(list(accumulate(map(cell_len, part))), width)]
        if start + len(part) >= len(text):
            yield start, len(text)
            return
        space = part.rfind(" ")
        yield start, (start := start + (space + 1 if space > len(part) // 3 else len(part)))


def _spans(pieces: Iterable[Piece]) -> Row:
    return tuple((visible(each), "") if isinstance(each, str) else (visible(each[0]), each[1]) for each in pieces)
