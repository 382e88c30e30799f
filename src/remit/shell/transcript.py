"""What has been shown in a conversation, within its limits."""

from collections import deque
from collections.abc import Callable

from remit.core import limits
from remit.shell.lines import Line, hint

Block = list[Line]

_CUT = hint("(The start of this is left out.)")


class Transcript:
    """A block can grow in its place, so several agents can speak at once."""

    def __init__(self) -> None:
        self.has_changed = False
        self._blocks: deque[Block] = deque()
        self._stale: dict[int, tuple[Block, Callable[[], list[Line]]]] = {}

    def add(self, *lines: Line) -> Block:
        self._blocks.append(block := list(lines))
        self.has_changed = True
        return block

    def rewrite(self, block: Block, lines: Callable[[], list[Line]]) -> None:
        """They are made when they are next shown, and not for each piece of a stream."""
        self._stale[id(block)], self.has_changed = (block, lines), True

    def clear(self) -> None:
        self._blocks.clear()
        self.has_changed = True

    def lines(self) -> list[Line]:
        """The oldest are forgotten here."""
        while self._stale:
            block, lines = self._stale.popitem()[1]
            block[:] = lines()
        kept, room = list[Line](), limits.WORKSPACE_CHARS
        for count, block in enumerate(reversed(self._blocks), 1):
            for at in reversed(range(len(block))):
                room -= sum(len(text) for text, _ in block[at].body)
                if room < 0 or len(kept) >= limits.WORKSPACE_LINES:
                    del block[: at + 1]
                    while len(self._blocks) > count:
                        self._blocks.popleft()
                    block.insert(0, _CUT)
                    return [_CUT, *reversed(kept)]
                kept.append(block[at])
        return kept[::-1]
