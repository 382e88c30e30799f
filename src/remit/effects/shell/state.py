"""What the shell knows at one point of a command. Where branches differ, there is one state for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from remit.core import limits
from remit.effects import marks
from remit.effects.shell.syntax import Function


@dataclass(frozen=True, slots=True)
class State:
    cwd: str
    # Every variable is a list, as in bash. An empty one has been unset.
    variables: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    functions: Mapping[str, Function] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    pushed: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """What copying or comparing it costs."""
        return len(self.variables) + len(self.functions) + len(self.arguments) + len(self.pushed)

    def assign(self, name: str, *values: str) -> "State":
        return replace(self, variables={**self.variables, name: values})

    def without(self, name: str) -> "State":
        return replace(self, variables={key: value for key, value in self.variables.items() if key != name})

    def moved(self, cwd: str) -> "State":
        return replace(self, cwd=cwd, variables={**self.variables, "OLDPWD": (self.cwd,), "PWD": (cwd,)})


@dataclass(slots=True)
class Outcome:
    """The states in which a command may succeed, and those in which it may fail."""

    succeeded: list[State]
    failed: list[State]

    @classmethod
    def either(cls, states: list[State]) -> "Outcome":
        return cls(states, states)

    @property
    def states(self) -> list[State]:
        return self.succeeded if self.succeeded is self.failed else distinct(self.succeeded + self.failed)


def distinct(states: Iterable[State]) -> list[State]:
    """Drop repeats. Past the limit on branches, merge them all."""
    kept: list[State] = []
    for state in states:
        if state not in kept:
            kept.append(state)
        if len(kept) > limits.SHELL_BRANCHES:
            kept = [merge(kept)]
    return kept


def merge(states: list[State]) -> State:
    """Return one state that covers them all: whatever they disagree on becomes unknown."""
    first = states[0]
    names = {name for state in states for name in state.variables}
    functions = {name: function for state in states for name, function in state.functions.items()}
    variables = {name: _merged([state.variables.get(name, (marks.UNKNOWN,)) for state in states]) for name in names}
    disputed = [name for name in functions if any(state.functions.get(name) != functions[name] for state in states)]
    return State(
        cwd=first.cwd if all(state.cwd == first.cwd for state in states) else marks.UNKNOWN,
        variables=variables | {alias_variable(name): (marks.UNKNOWN,) for name in disputed},
        functions=functions,
        arguments=_merged([state.arguments for state in states]),
        pushed=_merged([state.pushed for state in states]),
    )


def alias_variable(name: str) -> str:
    """Aliases are kept among the variables, under names that no variable can have."""
    return f"alias {name}"


def keys_variable(name: str) -> str:
    """So are the subscripts that an array was given."""
    return f"keys {name}"


def _merged(values: list[tuple[str, ...]]) -> tuple[str, ...]:
    if all(value == values[0] for value in values):
        return values[0]
    # A gap may be taken for part of a file's name, which one that is known to lead upwards must not be.
    origins = (marks.gaps(text) + (marks.OBSCURED if "../" in text else "") for text in map("".join, values))
    return (marks.gaps("".join(origins) + marks.UNKNOWN),)
