"""Turns one rule of a `channel` block into a test of who asks for which agent, and where."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from remit.agents.language.blocks import PolicyBlock
from remit.agents.language.errors import SourceError, quoted
from remit.agents.language.settings import unquote
from remit.agents.language.tree import Node
from remit.automation.chat.platform import DIRECT, Heard

# The ids of Slack, Mattermost and Teams.
_ID = re.compile(r"[CDGTE](?=.*\d)[A-Z0-9]{8,}|(?=.*\d)[a-z0-9]{26}|(?:19|a):.+|[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}")
_FIELDS = ("user.id", "user.role", "user.roles", "channel")
_CONDITIONS = 'Compare `user.id`, `user.role` or `channel` with `==`, `!=` or `in [...]`, or write `"x" in user.roles`.'


class Asking(NamedTuple):
    user: str
    roles: Sequence[str]
    heard: Heard


# None means that it cannot be told.
Test = Callable[[Asking], bool | None]


class Rule(NamedTuple):
    """`agents` is None for a rule about all of them."""

    allows: bool
    agents: frozenset[str] | None
    test: Test
    line: int


def folded(name: str) -> str:
    return name.removeprefix("#").lower()


def needs_name(wanted: str) -> bool:
    return not _ID.fullmatch(wanted) and folded(wanted) != DIRECT


def is_in(heard: Heard, wanted: str) -> bool | None:
    """Whether the message is in this channel. Nobody gets into one by naming their own channel after its id."""
    if _ID.fullmatch(wanted):
        return folded(wanted) == folded(heard.place.channel)
    if folded(wanted) in map(folded, heard.channels):
        return True
    return None if needs_name(wanted) and not set(heard.channels) - {heard.place.channel} else False


class RuleReader:
    """`channels` gathers those that the rules name."""

    def __init__(self, policy: PolicyBlock) -> None:
        self._document = policy.document
        self.channels: list[str] = []

    def rule(self, node: Node) -> Rule:
        if node.text == "require":
            raise self._document.error(node.start, "a `require` rule cannot be enforced", "Write `deny: true if ...`.")
        test = self._test(node.children[1]) if node.children[1:] else lambda _: True
        return Rule(node.text == "allow", self._agents(node.children[0]), test, self._document.line(node.start))

    def _agents(self, node: Node) -> frozenset[str] | None:
        if node.kind == "boolean":
            return None if node.text == "true" else frozenset()
        return frozenset(map(self._agent, node.children if node.kind == "array" and node.children else [node]))

    def _agent(self, node: Node) -> str:
        match node:
            case Node(kind="postfix", children=(Node(text="invoke"), Node(kind="call", children=(name,)))):
                if name.kind == "string" and re.fullmatch(r"[\w-]+", unquote(name.text)):
                    return unquote(name.text).lower()
        raise self._error(node, "names no agent", 'Write `invoke("my_agent")`, a list of those, or `true` for all.')

    def _test(self, node: Node) -> Test:
        match node:
            case Node(kind="boolean"):
                return lambda _: node.text == "true"
            case Node(kind="group"):
                return self._test(node.children[0])
            case Node(kind="prefix", text="!" | "not"):
                return _negated(self._test(node.children[0]))
            case Node(kind="binary", children=(_, Node(text="&&" | "||" as operator), *_)):
                return _joined(list(map(self._test, node.children[::2])), decisive=operator == "||")
            case Node(kind="binary", children=(left, Node(text="in"), Node(kind="array", children=choices))):
                return _joined([self._is(node, left, each) for each in choices or [node]], decisive=True)
            case Node(kind="binary", children=(left, Node(text="in"), right)) if _path(right) == "user.roles":
                return self._is(node, right, left)
            case Node(kind="binary", children=(left, Node(text="==" | "!=" as operator), right)):
                test = self._is(node, *((right, left) if left.kind == "string" else (left, right)))
                return test if operator == "==" else _negated(test)
        raise self._error(node, "cannot be checked in a channel", _CONDITIONS)

    def _is(self, whole: Node, field: Node, value: Node) -> Test:
        if _path(field) not in _FIELDS or value.kind != "string" or "*" in value.text:
            raise self._error(whole, "cannot be checked in a channel", _CONDITIONS)
        wanted = unquote(value.text)
        if _path(field) == "channel":
            self.channels.append(wanted)
            return lambda asking: is_in(asking.heard, wanted)
        if _path(field) == "user.id":
            return lambda asking: asking.user.lower() == wanted.lower()
        return lambda asking: wanted.lower() in map(str.lower, asking.roles)

    def _error(self, node: Node, problem: str, remedy: str) -> SourceError:
        text = quoted(self._document.text[node.start : node.end])
        return self._document.error(node.start, f"{text} {problem}", remedy)


def _path(node: Node) -> str:
    parts = node.children if node.kind == "postfix" else [node]
    return ".".join(each.text if each.kind in ("name", "member") else "?" for each in parts)


def _negated(test: Test) -> Test:
    return lambda asking: None if (answer := test(asking)) is None else not answer


def _joined(tests: list[Test], *, decisive: bool) -> Test:
    def joined(asking: Asking) -> bool | None:
        answers = [test(asking) for test in tests]
        return decisive if decisive in answers else None if None in answers else not decisive

    return joined
