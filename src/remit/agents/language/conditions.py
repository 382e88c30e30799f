"""Turns one rule's syntax into a rule that can be enforced, or says how to rewrite it."""

import json

from remit.agents.language.errors import Document, SourceError, quoted
from remit.agents.language.tokens import tokenize
from remit.agents.language.tree import Node
from remit.core import limits
from remit.policy.inline import INTEGERS, Among, Comparison, Condition, Field, Logic, Not, Rule, Scalar

_HOLD = 'use a Cedar `forbid` annotated `@hold("why")`, or set `human_approval = true` in the tool\'s manifest'
_BY_CEDAR = "or write the check as a Cedar policy"
_ROOTS = (
    "Start it with `invocation.arguments.`, `invocation.contract.`, `invocation.resolved.`, "
    "`invocation.source_policy.` or `context.`, or use `principal`. Text goes in double quotes."
)
_INVOCATION = ("arguments", "contract", "resolved", "source_policy")
_APPROVAL = ("has_human_approval", "approved_fingerprint")
_KEYWORDS = ("true", "false", "principal", "context", "invocation")
_UNSUPPORTED = {
    "call": ("a condition cannot call a function", f"Compare a field with `==` or `in`, {_BY_CEDAR}."),
    "index": ("a condition cannot index", f"Name the field with dots, as in `invocation.arguments.path`, {_BY_CEDAR}."),
    "arithmetic": ("a condition cannot do arithmetic", "Work the number out, and compare the field with the result."),
    "array": ("a list can only follow `in`", 'Write it like `invocation.arguments.mode in ["a", "b"]`.'),
    "duration": ("a condition cannot hold a duration", "Write a whole number, in the unit of the field."),
    "vault": ("a condition cannot read a secret", "Compare the field with a string."),
}
_OTHER = ("this cannot be part of a condition", "Use fields, strings, integers, comparisons, `in`, `!`, `&&` and `||`.")


class RuleCompiler:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._compiled: dict[int, Rule | SourceError] = {}

    def compile(self, node: Node) -> Rule | SourceError:
        """Return the rule or its fault. A top-level rule is read once, however many agents it applies to."""
        if node.start not in self._compiled:
            try:
                self._compiled[node.start] = self._rule(node)
            except SourceError as error:
                self._compiled[node.start] = error
        return self._compiled[node.start]

    def _rule(self, node: Node) -> Rule:
        if node.text == "require":
            remedy = f"Delete it, or write it as `deny: ... if`. To ask a person first, {_HOLD}."
            raise self._error(node, "a `require` rule cannot be enforced", remedy)
        if node.text == "audit":
            raise self._error(node, "an `audit` rule cannot be enforced", "Delete it: every call has a receipt.")
        for part in node.children:
            tokens = tokenize(Document(self._document.text[part.start : part.end], self._document.name))
            if sum(token.kind not in ("comment", "end") for token in tokens) > limits.INLINE_TOKENS:
                problem = f"this expression has more than {limits.INLINE_TOKENS} tokens"
                raise self._error(part, problem, "Split it into several rules.")
        names = self._selector(node.children[0])
        condition = self._condition(node.children[1], 0) if node.children[1:] else True
        return Rule(node.text == "allow", names, condition, self._document.line(node.start))

    def _selector(self, node: Node) -> frozenset[str] | None:
        if node.kind == "boolean":
            return None if node.text == "true" else frozenset()
        if node.kind == "array" and not node.children:
            raise self._error(node, "this list names no tool", "Name one in quotes, or write `false` for none.")
        return frozenset(map(self._tool, node.children if node.kind == "array" else [node]))

    def _tool(self, node: Node) -> str:
        if node.kind != "string":
            self._check_case(node)
            first = node.children[0] if node.kind == "postfix" else node
            example = first.text[:40] if first.kind == "name" else "my_tool"
            remedy = f'Write a tool\'s name in quotes, such as "{example}", a list of them, or `true` for every tool.'
            raise self._error(node, f"{self._quote(node)} is not a tool's name", remedy)
        name = self._string(node)
        # A `deny` of "file_*" would look like protection and stop nothing.
        if not name or "*" in name:
            problem = f"{self._quote(node)} would match no tool, since names match exactly"
            raise self._error(node, problem, "List each tool's name, or write `true` for every tool.")
        return name

    def _condition(self, node: Node, depth: int) -> Condition:
        if depth > limits.INLINE_DEPTH:
            problem = f"this condition is nested deeper than {limits.INLINE_DEPTH} levels"
            raise self._error(node, problem, "Split it into several rules.")
        match node.kind:
            case "group":
                return self._condition(node.children[0], depth + 1)
            case "prefix" if node.text != "-":
                return Not(self._condition(node.children[0], depth + 1))
            case "binary":
                return self._binary(node, depth)
            case "name" | "postfix":
                return self._field(node)
        return self._literal(node)

    def _binary(self, node: Node, depth: int) -> Condition:
        operators, operands = node.children[1::2], node.children[::2]
        if operators[0].text in ("+", "-", "*", "/", "%"):
            raise self._error(operators[0], *_UNSUPPORTED["arithmetic"])
        if operators[0].text in ("&&", "||"):
            return Logic(operators[0].text, tuple(self._condition(each, depth) for each in operands))
        left = self._condition(operands[0], depth)
        for operator, right in zip(operators, operands[1:], strict=True):
            if operator.text != "in":
                left = Comparison(operator.text, left, self._condition(right, depth))
            elif right.kind == "array":
                left = Among(left, tuple(map(self._member, right.children)))
            else:
                raise self._error(right, "`in` needs a list that is written out", 'Write it like `in ["a", "b"]`.')
        return left

    def _member(self, node: Node) -> Scalar:
        if node.kind not in ("string", "number", "boolean", "prefix"):
            self._check_case(node)
            problem = "a list holds only strings, integers and booleans"
            raise self._error(node, problem, "Put text in double quotes, and compare two fields with `==`.")
        return self._literal(node)

    def _literal(self, node: Node) -> Scalar:
        match node:
            case Node(kind="boolean"):
                return node.text == "true"
            case Node(kind="string"):
                return self._string(node)
            case Node(kind="number"):
                return self._integer(node, node.text)
            case Node(kind="prefix", text="-", children=(Node(kind="number", text=digits),)):
                return self._integer(node, f"-{digits}")
        raise self._error(node, *_UNSUPPORTED.get("arithmetic" if node.text == "-" else node.kind, _OTHER))

    def _integer(self, node: Node, text: str) -> int:
        if "." in text or len(text) > 40 or int(text) not in INTEGERS:
            problem = f"{quoted(text)} is not a 64-bit integer"
            raise self._error(node, problem, f"Compare with a whole number, {_BY_CEDAR}.")
        return int(text)

    def _string(self, node: Node) -> str:
        try:
            return str(json.loads(node.text))
        except ValueError:
            remedy = "Write a backslash as `\\\\`, a line break as `\\n` and a tab as `\\t`."
            raise self._error(node, "a rule's strings must be JSON strings", remedy) from None

    def _field(self, node: Node) -> Field:
        root, *suffixes = node.children or [node]
        for suffix in suffixes:
            if suffix.kind != "member":
                raise self._error(suffix, *_UNSUPPORTED[suffix.kind])
        if root.kind != "name":
            raise self._error(root, *_OTHER)
        self._check_case(root)
        match path := (root.text, *(suffix.text for suffix in suffixes)):
            case ("context", name, *_) if name in _APPROVAL:
                problem = f"`context.{name}` cannot be read here, since rules run before approval"
                raise self._error(node, problem, f"Delete the rule, and {_HOLD}.")
            case ("principal",) | ("context", _, *_):
                return Field(path)
            case ("invocation", part, _, *_) if part in _INVOCATION:
                return Field(path)
            case ("null",) | ("None",):
                raise self._error(node, "there is no null", "Delete the test: a null or missing field denies the call.")
        raise self._error(node, f"{self._quote(node)} is not a field that a rule can read", _ROOTS)

    def _check_case(self, node: Node) -> None:
        if node.kind == "name" and node.text not in _KEYWORDS and node.text.lower() in _KEYWORDS:
            raise self._error(node, f"`{node.text}` is in the wrong letter case", f"Write `{node.text.lower()}`.")

    def _quote(self, node: Node) -> str:
        return quoted(self._document.text[node.start : node.end])

    def _error(self, node: Node, problem: str, remedy: str) -> SourceError:
        return self._document.error(node.start, problem, remedy)
