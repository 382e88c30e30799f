"""Follows a command's control flow: lists, pipes, branches and loops.

No condition is ever taken as settled, so every command is judged, in each state that could reach it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from remit.core import limits
from remit.effects import marks
from remit.effects.shell import syntax
from remit.effects.shell.expansion import Expander, UndecidedError
from remit.effects.shell.state import Outcome, State, distinct, merge
from remit.effects.shell.syntax import Node
from remit.effects.survey import Survey, TooComplexError

_PASSES_BEFORE_MERGING = 3
_ITEMS_FOLLOWED = 200


class Flow(ABC):
    def __init__(self, survey: Survey, stdin: str | None) -> None:
        self.survey = survey
        self.stdin = stdin
        self.output: list[str] = []
        # The states in which `break`, `continue` or `return` was met.
        self.jumps: list[State] = []

    @abstractmethod
    def simple(self, node: syntax.Simple, state: State) -> Outcome: ...

    @abstractmethod
    def redirected(self, redirects: list[syntax.Redirect], state: State, body: Callable[[], Outcome]) -> Outcome: ...

    @abstractmethod
    def assign(self, state: State, name: str, *values: str) -> State: ...

    def expander(self, state: State) -> Expander:
        return Expander(self.survey, state, self._substitute)

    def run(self, node: Node, states: list[State]) -> Outcome:
        # Several states are compared with each other afterwards, and perhaps merged.
        size = states[0].size // 256 if len(states) == 1 else sum(state.size for state in states) // 32
        self.survey.step(len(states) + size)
        self.survey.depth += 1
        if self.survey.depth > 3 * limits.SHELL_DEPTH:
            raise TooComplexError
        try:
            return self._run(node, states)
        finally:
            self.survey.depth -= 1

    def capture(self, stdin: str | None, body: Callable[[], Outcome]) -> tuple[Outcome, str]:
        """Run `body` with that input, and return what it prints."""
        outer = self.stdin, self.output
        self.stdin, self.output = stdin, []
        try:
            outcome = body()
            # Joining even one piece would lose its being `Verbatim`.
            return outcome, self.survey.spend(self.output[0] if len(self.output) == 1 else "".join(self.output))
        finally:
            self.stdin, self.output = outer

    @contextmanager
    def maybe(self, is_unsure: bool = True) -> Iterator[None]:
        """Mark what is printed inside as something that may or may not appear."""
        start = len(self.output)
        yield
        if is_unsure and len(self.output) > start:
            self.output[start:] = [marks.some_lines(self.survey.scan("".join(self.output[start:])))]

    def _substitute(self, node: Node, state: State, stdin: str | None) -> str:
        return self.capture(stdin or self.stdin, lambda: self._apart(node, [state]))[1]

    def _apart(self, node: Node, states: list[State]) -> Outcome:
        """Run in a subshell, whose changes of state are lost."""
        jumps = len(self.jumps)
        self.run(node, states)
        del self.jumps[jumps:]
        return Outcome.either(states)

    def _run(self, node: Node, states: list[State]) -> Outcome:
        match node:
            case syntax.Simple() if len(states) == 1:
                return self._in_one_state(node, states[0])
            case syntax.Pipeline():
                return self._pipeline(node, states)
            case syntax.AndOr():
                return self._and_or(node, states)
            case syntax.Sequence():
                outcome = Outcome(states, [])
                for command in node.commands:
                    # After an `exit` no state is left, and what follows is judged all the same.
                    states = outcome.states or states
                    outcome = self.run(command, states)
                return outcome
            case syntax.Subshell():
                return self._apart(node.body, states)
            case syntax.If():
                return self._if(node, states)
            case syntax.While():
                return self._loop(states, lambda now: self.run(node.body, self.run(node.condition, now).states or now))
            case syntax.Case():
                return self._case(node, states)
        if len(states) == 1:
            return self._in_one_state(node, states[0])
        with self.maybe():
            outcomes = [self._in_one_state(node, state) for state in states]
        return Outcome(
            distinct(state for outcome in outcomes for state in outcome.succeeded),
            distinct(state for outcome in outcomes for state in outcome.failed),
        )

    def _in_one_state(self, node: Node, state: State) -> Outcome:
        try:
            return self._decided(node, state)
        except UndecidedError as choice:
            variable, values = choice.variable, choice.values
        self.survey.step(len(values) * (1 + state.size // 32))
        with self.maybe():
            outcomes = [self.run(node, [state.assign(variable, value)]) for value in values]
        return Outcome(
            distinct(end.without(variable) for outcome in outcomes for end in outcome.succeeded),
            distinct(end.without(variable) for outcome in outcomes for end in outcome.failed),
        )

    def _decided(self, node: Node, state: State) -> Outcome:
        match node:
            case syntax.Simple():
                return self.simple(node, state)
            case syntax.Redirected():
                return self.redirected(node.redirects, state, lambda: self.run(node.body, [state]))
            case syntax.For():
                return self._for(node, state)
            case syntax.Function():
                functions = {**state.functions, node.name: node}
                return Outcome([State(state.cwd, state.variables, functions, state.arguments, state.pushed)], [])
        assert isinstance(node, syntax.Test)  # noqa: S101 - narrows the type.
        expander = self.expander(state)
        for word in node.words:
            expander.check_subscripts(expander.text(word))
        return Outcome.either([expander.state])

    def _pipeline(self, node: syntax.Pipeline, states: list[State]) -> Outcome:
        outer = self.survey.source
        is_plain = len(node.commands) > 1 or isinstance(node.commands[0], syntax.Simple)
        self.survey.source = outer or (node.source if is_plain else "")
        try:
            if len(node.commands) == 1:
                outcome = self.run(node.commands[0], states)
                return Outcome(outcome.failed, outcome.succeeded) if node.negated else outcome
            stream = self.stdin
            for command in node.commands:
                stream = self._piped(command, states, stream)
            self.output.append(stream or "")
            return Outcome.either(states)
        finally:
            self.survey.source = outer

    def _piped(self, node: Node, states: list[State], stdin: str | None) -> str:
        return self.capture(stdin, lambda: self._apart(node, states))[1]

    def _and_or(self, node: syntax.AndOr, states: list[State]) -> Outcome:
        outcome = self.run(node.first, states)
        for operator, command in node.rest:
            entering, skipping = outcome.succeeded, outcome.failed
            if operator == "||":
                entering, skipping = skipping, entering
            states = outcome.states or states
            with self.maybe(bool(skipping)):
                result = self.run(command, entering or states)
            if operator == "&&":
                outcome = Outcome(result.succeeded, distinct(result.failed + skipping))
            else:
                outcome = Outcome(distinct(result.succeeded + skipping), result.failed)
        return outcome

    def _if(self, node: syntax.If, states: list[State]) -> Outcome:
        ends: list[State] = []
        with self.maybe():
            for condition, body in node.branches:
                tested = self.run(condition, states)
                ends += self.run(body, tested.succeeded or states).states
                states = tested.failed or states
            return Outcome.either(distinct(ends + self.run(node.otherwise, states).states))

    def _case(self, node: syntax.Case, states: list[State]) -> Outcome:
        ends = states = self.run(node.tested, states).states
        with self.maybe():
            for body in node.bodies:
                ends = distinct(ends + self.run(body, ends if node.falls_through else states).states)
        return Outcome.either(ends)

    def _for(self, node: syntax.For, state: State) -> Outcome:
        expander = self.expander(state)
        items = expander.fields(node.words)
        if len(items) > _ITEMS_FOLLOWED or not items:
            items = [marks.derived("".join(items)) or marks.PLAIN]
        states, left = [expander.state], list[State]()
        for item in items:

            def once(now: list[State], item: str = item) -> Outcome:
                return self.run(node.body, distinct(self.assign(state, node.name, item) for state in now))

            jumps = len(self.jumps)
            outcome = self._loop(states, once) if marks.MARK.search(item) else once(states)
            left += self.jumps[jumps:]
            states = distinct(outcome.states + self.jumps[jumps:]) or states
        return Outcome.either(distinct(states + left))

    def _loop(self, states: list[State], once: Callable[[list[State]], Outcome]) -> Outcome:
        """Repeat a body that runs any number of times, until another pass leads to no new state."""
        seen = fresh = states
        with self.maybe():
            for passes in range(1, limits.SHELL_BRANCHES):
                jumps = len(self.jumps)
                reached = distinct(once(fresh).states + self.jumps[jumps:])
                if passes < _PASSES_BEFORE_MERGING:
                    fresh = [state for state in reached if state not in seen]
                    seen = distinct(seen + fresh)
                else:
                    merged = [merge(seen + reached)] if any(state not in seen for state in reached) else seen
                    fresh, seen = [] if merged == seen else merged, merged
                if not fresh:
                    return Outcome.either(seen)
        raise TooComplexError
