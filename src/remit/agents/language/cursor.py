"""The parser's place among the tokens, and what it says when the next one does not fit."""

from collections.abc import Iterable, Iterator, Sequence

from remit.agents.language.errors import Document, SourceError, quoted
from remit.agents.language.tokens import Token, tokenize
from remit.agents.language.tree import Node
from remit.core import limits

_LOOKAHEAD = 6
_CLOSERS = {"{": "}", "(": ")", "[": "]", "<": ">"}
_BODY_KEYWORDS = ("if", "else", "let", "return", "for", "in", "match", "try", "catch", "not")


class Cursor:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._tokens = [token for token in tokenize(document) if token.kind != "comment"]
        self._tokens += self._tokens[-1:] * _LOOKAHEAD
        self._position = 0
        self._open: list[Token] = []
        self.token = self._tokens[0]
        self.depth = 0

    def peek(self, ahead: int = 1) -> Token:
        return self._tokens[self._position + ahead]

    def take(self) -> Token:
        taken = self.token
        self._position += 1
        self.token = self._tokens[self._position]
        return taken

    def accept(self, text: str) -> bool:
        if self.token.text != text:
            return False
        self.take()
        return True

    def expect(self, text: str, remedy: str = "") -> None:
        if not self.accept(text):
            raise self.unexpected(f"`{text}`", remedy or f"Add `{text}` before it.")

    def name(self, what: str, remedy: str = "") -> str:
        if self.token.kind != "name":
            raise self.unexpected(what, remedy or "A name is made of letters, digits and `_`, with no quotes.")
        return self.take().text

    def leaf(self, kind: str = "") -> Node:
        token = self.take()
        return Node(kind or token.kind, token.text, token.start, token.end)

    def node(self, kind: str, start: int, children: Iterable[Node] = (), text: str = "") -> Node:
        """Make a node that ends with the last token taken."""
        return Node(kind, text, start, self.peek(-1).end, tuple(children))

    def descend(self) -> None:
        """Count a level of nesting. Every cycle of the grammar passes here, which bounds the stack."""
        self.depth += 1
        if self.depth > limits.SOURCE_DEPTH:
            problem = f"this is nested deeper than {limits.SOURCE_DEPTH} levels"
            raise self.document.error(self.token.start, problem, "Split it into smaller parts.")

    def entries(self, opener: str, commas: str = "optional") -> Iterator[None]:
        """Take a pair of brackets, and yield at each entry between. `commas` is `optional`, `required` or `none`."""
        closer = _CLOSERS[opener]
        self.expect(opener)
        self._open.append(self.peek(-1))
        while not self.accept(closer):
            yield
            separated = commas != "none" and self.accept(",")
            if commas == "required" and not separated and self.token.text != closer:
                raise self.unexpected(f"`,` or `{closer}`", f"Separate the items with commas, and end with `{closer}`.")
        self._open.pop()

    def unexpected(self, expected: str, remedy: str, keywords: Sequence[str] = ()) -> SourceError:
        token, previous = self.token, self.peek(-1)
        if token.kind == "end":
            if self._open:
                opener = self._open[-1]
                line = self.document.line(opener.start)
                remedy = f"Close the `{opener.text}` of line {line} with `{_CLOSERS[opener.text]}`."
            return self.document.error(previous.end, f"expected {expected}, but the file ends", remedy)
        for suspect, words in ((token, (*keywords, *_BODY_KEYWORDS)), (previous, _BODY_KEYWORDS)):
            if suspect.text not in words and suspect.text.lower() in words:
                return self.miscased(suspect)
        return self.document.error(token.start, f"expected {expected}, but found {quoted(token.text)}", remedy)

    def miscased(self, token: Token) -> SourceError:
        problem = f"`{token.text}` is in the wrong letter case: keywords are lower case"
        return self.document.error(token.start, problem, f"Write `{token.text.lower()}`.")
