"""Lays a file out. It changes only the space between tokens and the commas between entries."""

from remit.agents.language.declarations import parse_tree
from remit.agents.language.errors import BOM, NEWLINE, Document
from remit.agents.language.tokens import Token, tokenize
from remit.agents.language.tree import Node

_INDENT = "    "
_HEADER = ("parameter", "type")
_SPACED = ("file", "agent")
_WITH_COMMAS = ("metadata", "structure")
_LISTS = (
    *_WITH_COMMAS,
    "policy",
    "schedule",
    "channel",
    "data_classification",
    "memory",
    "search",
    "webhook",
    "filter",
)


def format_source(text: str, name: str) -> str:
    """Return the file formatted, with its BOM and its line endings, or raise `SourceError`."""
    newline = Document(text, name).newline
    document = Document(NEWLINE.sub("\n", text), name)
    formatted = _Writer(document.text, _Layout(parse_tree(document))).write(tokenize(document))
    return BOM * text.startswith(BOM) + formatted.replace("\n", newline)


class _Layout:
    """What the tree says of particular tokens, by their offsets."""

    def __init__(self, tree: Node) -> None:
        # Where each entry starts, and whether a blank line must come first.
        self.entries: dict[int, bool] = {}
        # Where each entry ends, and whether a comma must follow.
        self.ends: dict[int, bool] = {}
        self.closers: set[int] = set()
        self.bodies: dict[int, Node] = {}
        self.operators: set[int] = set()
        self.groups: set[int] = set()
        self.indexes: set[int] = set()
        waiting = [tree]
        while waiting:
            waiting += self._note(waiting.pop())

    def _note(self, node: Node) -> tuple[Node, ...]:
        if node.kind in _SPACED or node.kind in _LISTS:
            for place, entry in enumerate(child for child in node.children if child.kind not in _HEADER):
                self.entries[entry.start] = place > 0 and node.kind in _SPACED
                self.ends[entry.end] = node.kind in _WITH_COMMAS
            if node.kind != "file":
                self.closers.add(node.end - 1)
        elif node.kind == "block":
            self.bodies[node.start] = node
            self.closers.add(node.end - 1)
            return ()
        elif node.kind == "operator":
            self.operators.add(node.start)
        elif node.kind == "group":
            self.groups.add(node.start)
        elif node.kind == "index":
            self.indexes.add(node.start)
        return node.children


class _Writer:
    """Entries get a line each. Inside one, the writer's own line breaks are kept."""

    def __init__(self, text: str, layout: _Layout) -> None:
        self._text = text
        self._layout = layout
        self._output: list[str] = []
        self._holders: set[int] = set()
        self._level = 0
        # For the file and each open bracket: the indent of the line that opened it, and whether it holds entries.
        self._open = [(-1, True)]

    def write(self, tokens: list[Token]) -> str:
        tokens = self._kept(tokens)
        self._holders = self._find_holders(tokens)
        # A blank line goes above the comments that introduce an entry, so each token needs to know what follows it.
        upcoming: list[Token] = []
        for token in reversed(tokens):
            upcoming.append(upcoming[-1] if token.kind == "comment" else token)
        previous, introduced = None, False
        for token, following in zip(tokens[:-1], reversed(upcoming), strict=False):
            breaks = 1
            if previous:
                breaks = self._breaks(previous, token, following, introduced)
                self._separate(previous, token, following, breaks)
            introduced = token.kind == "comment" and breaks > 0
            self._put(token)
            previous = token
        return "".join(self._output) + "\n" * bool(self._output)

    def _kept(self, tokens: list[Token]) -> list[Token]:
        """Make each body one token, and put each entry's comma straight after it."""
        kept: list[Token] = []
        skip_to, entry_end = 0, None
        commas: set[int] = set()
        for token in tokens:
            if token.start < skip_to:
                continue
            if token.text == "," and entry_end is not None:
                commas.add(entry_end)
                continue
            if (body := self._layout.bodies.get(token.start)) and body.children:
                token = Token("body", self._text[body.start : body.end], body.start, body.end)
                skip_to = body.end
            if token.kind != "comment":
                entry_end = token.end if token.end in self._layout.ends else None
            kept.append(token)
        self._layout.ends |= dict.fromkeys(commas, True)
        return kept

    def _find_holders(self, tokens: list[Token]) -> set[int]:
        """Return where the braces that hold entries open."""
        waiting, holders = [], set()
        for token in tokens:
            if token.text == "{":
                waiting.append(token.start)
            elif token.text == "}":
                opener = waiting.pop()
                if token.start in self._layout.closers:
                    holders.add(opener)
        return holders

    def _breaks(self, previous: Token, token: Token, following: Token, introduced: bool) -> int:
        written = min(self._text.count("\n", previous.end, token.start), 2)
        if token.kind == "comment" and not written:
            return 0
        if self._layout.entries.get(following.start) and not introduced:
            return 2
        if token.start in self._layout.closers:
            return 1
        if token.kind == "comment" or token.start in self._layout.entries:
            return 1 if previous.text == "{" else max(written, 1)
        if previous.kind == "comment":
            return 1
        header_is_one_line = self._level == self._open[-1][0] + 1
        if token.text in (",", ":") or ((token.start in self._holders or token.kind == "body") and header_is_one_line):
            return 0
        return min(written, 1)

    def _separate(self, previous: Token, token: Token, following: Token, breaks: int) -> None:
        if not breaks:
            self._output.append("" if self._touching(previous, token) else " ")
            return
        level, holds_entries = self._open[-1]
        starts_entry = following.start in self._layout.entries or following.kind == "end"
        at_brace = (
            following.start in self._layout.closers or following.kind == "body" or following.start in self._holders
        )
        continues = holds_entries and not starts_entry and not at_brace
        self._level = level if token.text in ("}", "]", ")") else level + 1 + continues
        self._output.append("\n" * breaks + _INDENT * self._level)

    def _put(self, token: Token) -> None:
        holds = token.start in self._holders
        self._output.append(token.text.rstrip() if token.kind == "comment" else token.text)
        if token.text in ("{", "[", "("):
            self._open.append((self._open[-1][0] + 1 if holds else self._level, holds))
        elif token.text in ("}", "]", ")"):
            self._level = self._open.pop()[0]
        if token.kind != "comment" and self._layout.ends.get(token.end):
            self._output.append(",")

    def _touching(self, previous: Token, token: Token) -> bool:
        if token.kind == "comment" or self._layout.operators & {previous.start, token.start}:
            return False
        if token.text == ".":
            # Joined, `5 .seconds` would become a duration, and `vault://a .b` a longer reference.
            return previous.kind not in ("number", "vault")
        return (
            token.start in self._layout.indexes
            or (token.text == "(" and token.start not in self._layout.groups)
            or token.text in (",", ":", ")", "]", "<", ">")
            or previous.text in ("(", "[", "<", ".", "!", "-")
            or (previous.text, token.text) == ("{", "}")
        )
