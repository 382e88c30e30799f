"""Reads the text of a protocol. docs/protocols.md describes it."""

import re

from remit.agents.protocols.projection import project
from remit.agents.protocols.steps import Choice, Continue, End, Loop, Protocol, Step
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.text import visible

_NAME = re.compile(r"\w(?:\w|-(?!>))*")
_TOKEN = re.compile(rf"#.*|->|{_NAME.pattern}|[^\s;]")
_FORMS = "A step is `A -> B: LABEL`, `choice A -> B { LABEL { ... } }`, `loop NAME { ... }`, `continue NAME` or `end`."


def parse_protocol(text: str, source: str, first_line: int = 1) -> Protocol:
    """Return the protocol in `text`, which starts on that line of `source`, or say why it cannot be followed."""
    if len(text) > limits.DOCUMENT_BYTES:
        raise RemitError(f"{source}:{first_line}: the protocol is over {limits.DOCUMENT_BYTES:,} characters long")
    return project(_Parser(text, source, first_line).protocol(), source)


class _Parser:
    def __init__(self, text: str, source: str, first_line: int) -> None:
        self._source, self._line, self._count = source, first_line, 0
        lines = enumerate(text.split("\n"), first_line)
        # Reversed, so that the next token is the last.
        self._tokens = [(word, at) for at, line in lines for word in _TOKEN.findall(line) if word[0] != "#"][::-1]

    def protocol(self) -> list[Step]:
        steps = self._steps((), 0)
        if self._take():
            raise self._error("this `}` closes nothing", "Remove it.")
        if not steps:
            raise self._error("the protocol has no messages", "Add one, such as `coordinator -> worker: task`.")
        return steps

    def _steps(self, loops: tuple[str, ...], depth: int) -> list[Step]:
        steps = []
        while self._peek() not in ("", "}"):
            steps.append(self._step(loops, depth))
        return steps

    def _block(self, loops: tuple[str, ...], depth: int) -> list[Step]:
        self._expect("{")
        if depth >= limits.SOURCE_DEPTH:
            raise self._error(f"the protocol is nested more than {limits.SOURCE_DEPTH} deep", "Flatten it.")
        steps = self._steps(loops, depth + 1)
        self._expect("}")
        return steps

    def _step(self, loops: tuple[str, ...], depth: int) -> Step:
        word = self._name("a step")
        line = self._line
        self._counted()
        # No word is reserved, since an agent may be called `loop`.
        if self._peek() == "->" or word not in ("choice", "loop", "continue", "end"):
            recipient = self._recipient(word)
            self._expect(":")
            return Choice(line, word, recipient, {self._name("a label", on_this_line=True): []})
        if word == "choice":
            return self._choice(line, loops, depth)
        if word == "end":
            return End(line)
        name = self._name("the name of a loop", on_this_line=True)
        if word == "continue":
            if name not in loops:
                raise self._error(f"this is not inside a loop named `{name}`", f"Put it in `loop {name} {{ ... }}`.")
            return Continue(line, name)
        if name in loops:
            raise self._error(f"this is already inside a loop named `{name}`", "Give one of them another name.")
        return Loop(line, name, self._block((*loops, name), depth))

    def _choice(self, line: int, loops: tuple[str, ...], depth: int) -> Choice:
        sender = self._name("an agent's name")
        recipient, branches = self._recipient(sender), dict[str, list[Step]]()
        self._expect("{")
        while not branches or self._peek() != "}":
            label = self._name("the label of a branch")
            self._counted()
            if label.casefold() in map(str.casefold, branches):
                raise self._error(f"two branches have the label `{label}`", "Give each its own.")
            branches[label] = self._block(loops, depth)
        self._expect("}")
        return Choice(line, sender, recipient, branches)

    def _recipient(self, sender: str) -> str:
        self._expect("->")
        if (recipient := self._name("an agent's name")) == sender:
            raise self._error(f"{sender} sends a message to itself", "Name another agent.")
        return recipient

    def _counted(self) -> None:
        self._count += 1
        if self._count > limits.PROTOCOL_STEPS:
            raise self._error(f"the protocol has more than {limits.PROTOCOL_STEPS} steps and branches", "Use a loop.")

    def _name(self, what: str, *, on_this_line: bool = False) -> str:
        # Otherwise a missing name would be taken from the next step.
        if on_this_line and self._tokens and self._tokens[-1][1] > self._line:
            raise self._error(f"expected {what} before the end of the line", _FORMS)
        if not _NAME.fullmatch(word := self._take()) or len(word) > limits.NAME_CHARS:
            raise self._unexpected(what, word)
        return word

    def _expect(self, mark: str) -> None:
        line = self._line
        if (word := self._take()) != mark:
            self._line = line
            raise self._unexpected(f"`{mark}`", word)

    def _peek(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def _take(self) -> str:
        word, self._line = self._tokens.pop() if self._tokens else ("", self._line)
        return word

    def _unexpected(self, wanted: str, word: str) -> RemitError:
        found = f"`{visible(word[:40])}`" if word else "the end of the protocol"
        return self._error(f"expected {wanted}, and found {found}", _FORMS)

    def _error(self, problem: str, remedy: str) -> RemitError:
        return RemitError(f"{self._source}:{self._line}: {problem}", remedy)
