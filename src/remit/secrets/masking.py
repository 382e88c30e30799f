"""Takes known values out of output, as they are and as programs commonly encode them."""

import base64
import html
import json
import re
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, quote_plus

from remit.core import limits
from remit.core.redaction import MASK

Sink = Callable[[bytes], object]

# Anything shorter that is derived from a value would match ordinary text.
_SHORTEST_FORM = 6
_SHORTEST_LINE = 16
_PAUSE_SECONDS = 0.05
_MOST_RELEASED = 8


class Masker:
    def __init__(self, values: Iterable[str]) -> None:
        self._forms = frozenset(form for value in values if value for form in _forms(value))

    def mask(self, value: Any, depth: int = 0) -> Any:
        """Return text, bytes or a JSON value with the secrets taken out, of its keys too."""
        if not self._forms:
            return value
        match value:
            case bytes() | bytearray():
                return _Scan(self._forms).feed(bytes(value), is_last=True)
            case str():
                return self.mask(value.encode(errors="surrogatepass")).decode(errors="surrogatepass")
            case dict() | list() | tuple() if depth >= limits.JSON_DEPTH:
                return MASK
            case dict():
                return {self.mask(key): self.mask(item, depth + 1) for key, item in value.items()}
            case list() | tuple():
                items = [self.mask(item, depth + 1) for item in value]
                return items if isinstance(value, list) else tuple(items)
            case int() | float() if not isinstance(value, bool):
                return value if (masked := self.mask(str(value))) == str(value) else masked
        return value

    @contextmanager
    def masking(self, sink: Sink) -> Iterator[Callable[[bytes], None]]:
        """Yield a function that passes bytes on to `sink`, masked. A timer may call `sink`, never two at once."""
        stream = _Stream(_Scan(self._forms), sink)
        try:
            yield stream.write
        finally:
            stream.close()


class _Scan:
    """Masks bytes that arrive in pieces. It keeps back only an ending that could be the start of a secret."""

    def __init__(self, forms: frozenset[bytes]) -> None:
        self._forms = forms
        self._kept = b""
        # Positions in `_kept`: how much has been passed on, and where the last mask ended.
        self._sent = self._masked = 0

    @property
    def is_holding(self) -> bool:
        return self._sent < len(self._kept)

    def feed(self, chunk: bytes, *, is_last: bool = False) -> bytes:
        data, pieces = self._kept + chunk, []
        settled = len(data) if is_last else min((_unfinished(data, form) for form in self._forms), default=len(data))
        for start, end in sorted(span for form in self._forms for span in _spans(data, form) if span[0] < settled):
            if start >= self._masked:
                pieces += [data[self._sent : start], MASK.encode()]
            self._sent, self._masked = max(self._sent, end), max(self._masked, end)
        pieces.append(data[self._sent : settled])
        self._kept = data[settled:]
        self._sent, self._masked = max(self._sent - settled, 0), max(self._masked - settled, 0)
        return b"".join(pieces)

    def release(self) -> bytes:
        """Give up what is kept back, if it is too little to matter. Should the rest follow, that is still masked."""
        kept = self._kept
        if len(kept) > _MOST_RELEASED or any(
            form in kept or (form.startswith(kept) and len(kept) * 4 > len(form)) for form in self._forms
        ):
            return b""
        released, self._sent = kept[self._sent :], len(kept)
        return released


class _Stream:
    """A typed letter may be the first of a secret. Its echo must not wait for the next key."""

    def __init__(self, scan: _Scan, sink: Sink) -> None:
        self._scan, self._sink = scan, sink
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def write(self, chunk: bytes) -> None:
        with self._lock:
            self._pass_on(self._scan.feed(chunk))
            if self._scan.is_holding:
                self._timer = threading.Timer(_PAUSE_SECONDS, self._after_pause)
                self._timer.daemon = True
                self._timer.start()

    def close(self) -> None:
        with self._lock:
            self._pass_on(self._scan.feed(b"", is_last=True))

    def _after_pause(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                try:
                    self._pass_on(self._scan.release())
                except OSError:
                    return  # The writer meets the same error, and can act on it.

    def _pass_on(self, data: bytes) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if data:
            self._sink(data)


def _spans(data: bytes, form: bytes) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := data.find(form, start + 1)) >= 0:
        yield start, start + len(form)


def _unfinished(data: bytes, form: bytes) -> int:
    """Return where the longest ending of `data` starts that is a beginning of `form`."""
    start, view = max(len(data) - len(form), -1), memoryview(data)
    while (start := data.find(form[:1], start + 1)) >= 0:
        if form.startswith(view[start:]):
            return start
    return len(data)


def _forms(value: str) -> set[bytes]:
    raw = value.encode()
    in_json = [json.dumps(value, ensure_ascii=choice)[1:-1] for choice in (True, False)]
    in_links = [quote(value), quote(value, safe=""), quote(value, safe="!*'()"), quote_plus(value)]
    escaped = [
        value,
        value.replace("\n", "\r\n"),  # As a terminal prints it.
        *in_json,
        *(each.replace("/", "\\/") for each in in_json),
        in_json[1].translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&"}),  # As Go writes JSON.
        json.dumps(in_json[0])[1:-1],
        *in_links,
        *(re.sub("%..", lambda found: found[0].lower(), each) for each in in_links),
        html.escape(value),
        html.escape(value, quote=False),
        html.escape(value).replace("&#x27;", "&#39;"),
        repr(value)[1:-1],
        repr(raw)[2:-1],
        *([shlex.quote(value), value.replace("'", "'\\''")] if "'" in value else []),
    ]
    derived = [value.strip().encode(), raw.hex().encode(), raw.hex().upper().encode(), *_base64(raw)]
    lines = [line.strip().encode() for line in value.splitlines() if not line.startswith("-----")]
    return {
        *(each.encode() for each in escaped),
        *(each for each in derived if len(each) >= _SHORTEST_FORM),
        *(each for each in lines if len(each) >= _SHORTEST_LINE),
    }


def _base64(raw: bytes) -> Iterator[bytes]:
    """A value inside longer text, as in `user:password`, encodes in one of three ways."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw)
        yield encode(raw).rstrip(b"=")
        for shift in range(3):
            # The characters at each end depend on the neighbours too.
            yield encode(bytes(shift) + raw)[(shift * 8 + 5) // 6 : (shift + len(raw)) * 8 // 6]
    certain = base64.b64encode(raw)[: len(raw) * 8 // 6]
    for width in (64, 76):
        lines = [certain[at : at + width] for at in range(0, len(certain), width)]
        yield from (ending.join(lines) for ending in (b"\n", b"\r\n"))
