"""Judges a call by the policy blocks of a .symbi agent. The call must pass each block."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from remit.core.decisions import Decision, Verdict, unjudged
from remit.policy.cedar import Declared, Question

INTEGERS = range(-(2**63), 2**63)

_EXEMPT = ("respond", "terminate")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TYPES = {bool: "a boolean", int: "an integer", str: "a string"}
_ASK = "Do not work around it. If it is needed, ask the user to change the agent's policy."

Scalar: TypeAlias = bool | int | str
Condition: TypeAlias = "Scalar | Field | Not | Logic | Comparison | Among"


@dataclass(frozen=True, slots=True)
class Field:
    path: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Not:
    operand: Condition


@dataclass(frozen=True, slots=True)
class Logic:
    """`&&` or `||`."""

    operator: str
    operands: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Comparison:
    operator: str
    left: Condition
    right: Condition


@dataclass(frozen=True, slots=True)
class Among:
    operand: Condition
    choices: tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class Rule:
    """`names` is None for a rule about every tool."""

    allows: bool
    names: frozenset[str] | None
    condition: Condition
    line: int

    def selects(self, name: str) -> bool:
        return self.names is None or name in self.names


@dataclass(frozen=True, slots=True)
class Block:
    name: str
    line: int
    rules: tuple[Rule, ...]

    @property
    def needs_allow(self) -> bool:
        return any(rule.allows for rule in self.rules)


@dataclass(frozen=True, slots=True)
class InlineRules:
    """`origin` is what a rule reads as `invocation.source_policy`."""

    blocks: tuple[Block, ...] = ()
    origin: Mapping[str, str] = field(default_factory=dict)

    @property
    def allowed_names(self) -> frozenset[str]:
        rules = (rule for block in self.blocks for rule in block.rules if rule.allows)
        return frozenset(name for rule in rules for name in rule.names or ())

    def may_allow(self, name: str) -> bool:
        """Return false only if no arguments could get this name through."""
        for block in self.blocks:
            outcomes = [(rule.allows, _constant(rule.condition)) for rule in block.rules if rule.selects(name)]
            allowed = any(allows and outcome is not False for allows, outcome in outcomes)
            if (False, True) in outcomes or (block.needs_allow and not allowed):
                return False
        return True

    def judge(self, question: Question) -> list[Decision]:
        """Return a denial for each block that the call does not pass."""
        if question.action in _EXEMPT:
            return []
        declared = question.declared or Declared()
        invocation = {
            "arguments": question.call.arguments,
            "contract": declared.contract,
            "resolved": declared.resolved,
            "source_policy": self.origin,
        }
        roots = {"principal": question.agent, "context": question.context, "invocation": invocation}
        name = question.action or question.call.tool
        return [denial for block in self.blocks if (denial := _denial(block, name, roots))]


class _UndefinedError(Exception):
    """A condition has no answer. The message names fields and types, and never a value, which may be secret."""


def _denial(block: Block, name: str, roots: Mapping[str, Any]) -> Decision | None:
    identity, policy = f"inline:{block.name}", f"the policy `{block.name}`"
    selected = [rule for rule in block.rules if rule.selects(name)]
    matched = []
    # Every selected rule is evaluated, so that their order cannot change the answer.
    for rule in selected:
        try:
            if _truth(rule.condition, roots):
                matched.append(rule)
        except _UndefinedError as error:
            reason = f"The rule on line {rule.line} of {policy} could not be evaluated: {error}"
            return unjudged(
                identity, reason, "Give the value that the rule reads, or ask the user to correct the rule."
            )
    if denying := [rule for rule in matched if not rule.allows]:
        reason = f"The rule on line {denying[0].line} of {policy} denies `{name}`"
    elif matched or not block.needs_allow:
        return None
    elif lines := ", ".join(str(rule.line) for rule in selected if rule.allows):
        reason = f"The call does not meet the condition on which {policy} allows `{name}` (line {lines})"
    else:
        reason = f"No rule of {policy} (line {block.line}) allows `{name}`"
    return Decision(Verdict.DENY, identity, reason, _ASK)


def _constant(condition: Condition) -> bool | None:
    """Return the answer of a condition that gives one without reading a field."""
    try:
        return _truth(condition, {})
    except _UndefinedError:
        return None


def _truth(condition: Condition, roots: Mapping[str, Any]) -> bool:
    value = _value(condition, roots)
    if not isinstance(value, bool):
        raise _UndefinedError(f"{_described(condition, value)} stands where true or false is needed")
    return value


def _value(condition: Condition, roots: Mapping[str, Any]) -> Scalar:
    match condition:
        case Field(path):
            return _read(path, roots)
        case Not(operand):
            return not _truth(operand, roots)
        case Logic(symbol, operands):
            return (all if symbol == "&&" else any)(_truth(each, roots) for each in operands)
        case Comparison():
            return _compare(condition, _value(condition.left, roots), _value(condition.right, roots))
        case Among(operand, choices):
            value = _value(operand, roots)
            alike = [choice for choice in choices if _type(choice) == _type(value)]
            if choices and not alike:
                raise _UndefinedError(f"{_described(operand, value)} is looked for in a list of another type")
            return value in alike
    return condition


def _compare(comparison: Comparison, left: Scalar, right: Scalar) -> bool:
    ordering = _ORDERINGS.get(comparison.operator)
    if _type(left) != _type(right) or (ordering and _type(left) != _TYPES[int]):
        sides = f"{_described(comparison.left, left)} with {_described(comparison.right, right)}"
        raise _UndefinedError(f"`{comparison.operator}` cannot compare {sides}")
    return bool(ordering(int(left), int(right))) if ordering else (left == right) == (comparison.operator == "==")


def _read(path: tuple[str, ...], roots: Mapping[str, Any]) -> Scalar:
    value: Any = roots
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None:
        raise _UndefinedError(f"`{'.'.join(path)}` is missing or null")
    if isinstance(value, str | bool) or (isinstance(value, int) and int(value) in INTEGERS):
        return value
    raise _UndefinedError(f"`{'.'.join(path)}` is not a string, a boolean or a 64-bit integer")


def _type(value: Scalar) -> str:
    return next(name for kind, name in _TYPES.items() if isinstance(value, kind))


def _described(condition: Condition, value: Scalar) -> str:
    return f"`{'.'.join(condition.path)}` ({_type(value)})" if isinstance(condition, Field) else _type(value)
