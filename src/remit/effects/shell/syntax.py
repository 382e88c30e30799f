"""The syntax tree of a shell command."""

from __future__ import annotations

from dataclasses import dataclass, field

# The builtins whose arguments may be assignments.
DECLARERS = frozenset(["declare", "export", "local", "readonly", "typeset"])


@dataclass(slots=True)
class Text:
    value: str
    quoted: bool


@dataclass(slots=True)
class Parameter:
    """`$name`, or `${<prefix>name[<index>]<operator><argument>}`."""

    name: str
    quoted: bool
    is_braced: bool = False
    prefix: str = ""
    index: Word | None = None
    operator: str = ""
    argument: Word = field(default_factory=list)


@dataclass(slots=True)
class Substitution:
    body: Node
    quoted: bool


@dataclass(slots=True)
class ProcessSubstitution:
    body: Node
    is_input: bool


@dataclass(slots=True)
class Arithmetic:
    expression: Word


Part = Text | Parameter | Substitution | ProcessSubstitution | Arithmetic
Word = list[Part]


@dataclass(slots=True)
class Assignment:
    name: str
    values: list[Word]
    is_array: bool
    appends: bool
    index: Word | None


@dataclass(slots=True)
class Redirect:
    """For a heredoc, `target` is its body."""

    descriptor: str
    operator: str
    target: Word


@dataclass(slots=True)
class Simple:
    """`declared` holds the assignments that are arguments of `export` and its like."""

    assignments: list[Assignment]
    words: list[Word]
    declared: list[Assignment]
    redirects: list[Redirect]


@dataclass(slots=True)
class Pipeline:
    commands: list[Node]
    negated: bool
    source: str


@dataclass(slots=True)
class AndOr:
    first: Node
    rest: list[tuple[str, Node]]


@dataclass(slots=True)
class Sequence:
    commands: list[Node]


@dataclass(slots=True)
class Subshell:
    """Parentheses, or a command sent to the background."""

    body: Node


@dataclass(slots=True)
class If:
    branches: list[tuple[Node, Node]]
    otherwise: Node


@dataclass(slots=True)
class While:
    condition: Node
    body: Node


@dataclass(slots=True)
class For:
    name: str
    words: list[Word]
    body: Node


@dataclass(slots=True)
class Case:
    tested: Test
    bodies: list[Node]
    falls_through: bool


@dataclass(slots=True)
class Test:
    """Words that are expanded and compared, but not run: `[[ ]]`, `(( ))` and the patterns of a `case`."""

    words: list[Word]


@dataclass(slots=True, eq=False)
class Function:
    name: str
    body: Node


@dataclass(slots=True)
class Redirected:
    body: Node
    redirects: list[Redirect]


Node = Simple | Pipeline | AndOr | Sequence | Subshell | If | While | For | Case | Test | Function | Redirected


class ShellSyntaxError(Exception):
    """The command is not valid bash, or uses a form that is not followed."""


def literal(word: Word) -> str | None:
    """Return the word's text if it is unquoted and has nothing to expand."""
    return part.value if len(word) == 1 and isinstance(part := word[0], Text) and not part.quoted else None
