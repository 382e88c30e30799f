"""Follows simple commands: assignments, redirects, functions, and the builtins that run more code."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from remit.core import limits
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.programs.dispatch import judge_program
from remit.effects.programs.variables import judge_variable
from remit.effects.shell import syntax
from remit.effects.shell.builtins import BUILTINS
from remit.effects.shell.expansion import Expander
from remit.effects.shell.flow import Flow
from remit.effects.shell.parser import Parser
from remit.effects.shell.state import Outcome, State, alias_variable, distinct, keys_variable
from remit.effects.survey import Survey

# These take variable names, and bash evaluates any subscript in one.
_NAMERS = syntax.DECLARERS | {"let", "read", "mapfile", "unset", "test", "[", "wait", "getopts"}
_RESERVED_MARKS = re.compile("[\0\ufdd0-\ufdef]")


def survey_command(survey: Survey, text: str, stdin: str | None = None) -> None:
    """Note the effects of a command line as an agent wrote it."""
    if len(text) > limits.COMMAND_CHARS or _RESERVED_MARKS.search(text):
        survey.source = text
        survey.unknown("the command is too long" if len(text) > limits.COMMAND_CHARS else "the command is not text")
        return
    shell = _Shell(survey, stdin)
    shell.evaluate(text, [State(survey.scene.cwd)])
    prints_secret = marks.SECRET in "".join(shell.output)
    if prints_secret and not any(effect.risk is Risk.CREDENTIAL for effect in survey.effects):
        survey.run(text, Risk.CREDENTIAL)


def _run_nested(outer: State, command: Command, code: str, arguments: list[str]) -> str:
    shell = _Shell(command.survey, command.stdin)
    # Which variables were exported is not followed, so all of them are taken to be.
    state = State(command.cwd, command.variables, outer.functions, tuple(arguments))
    if name := command.survey.script_names.pop(code, None):
        state = replace(state, arguments=(name, *arguments[1:])).assign("BASH_SOURCE", name)
    shell.evaluate(code, [state])
    return "".join(shell.output)


class _Shell(Flow):
    def evaluate(self, code: str, states: list[State]) -> Outcome:
        """Judge shell code that runs in this shell."""
        outcome = Outcome(states, [])
        if marks.DOWNLOADED in code:
            self.survey.run(self.survey.source, Risk.DOWNLOADED_CODE)
            if not marks.MARK.sub("", code).strip():
                return Outcome.either(states)
        elif marks.OBSCURED in code:
            self.survey.unknown("the code to run is worked out as the command runs")
        try:
            for line in Parser(self.survey.scan(code), self.survey.step).lines():
                states = outcome.states or states
                outcome = self.run(line, states)
        except syntax.ShellSyntaxError as error:
            self.survey.source = self.survey.source or code
            self.survey.unknown(f"the command could not be parsed: {error}")
        return outcome

    def assign(self, state: State, name: str, *values: str) -> State:
        self.survey.step(1 + state.size // 256 + len(values) // 4)
        for value in values:
            self.expander(state).check_subscripts(value)
        judge_variable(self._command([name], state), name, " ".join(values))
        return state.assign(name, *values)

    def simple(self, node: syntax.Simple, state: State) -> Outcome:
        expander = self.expander(state)
        argv = expander.fields(node.words)
        before = expander.state
        for assignment in (*node.assignments, *node.declared):
            self._assignment(assignment, expander)
        state = expander.state

        def body() -> Outcome:
            return self._invoke(argv, state) if argv else Outcome.either([state])

        outcome = self.redirected(node.redirects, before, body)
        if argv and argv[0] in ("local", "declare", "typeset") and "-g" not in argv:
            names = [assignment.name for assignment in node.declared] + [word.partition("=")[0] for word in argv[1:]]
            return self._with_locals(outcome, names, before)
        if not (argv and node.assignments):
            return outcome
        passing = {assignment.name for assignment in node.assignments}
        return Outcome(
            *([_restore(end, passing, before) for end in ends] for ends in (outcome.succeeded, outcome.failed))
        )

    def redirected(self, redirects: list[syntax.Redirect], state: State, body: Callable[[], Outcome]) -> Outcome:
        if not redirects:
            return body()
        expander = self.expander(state)
        stdin, files, may_fail = self.stdin, list[tuple[str, str]](), False
        for redirect in redirects:
            operator, descriptor = redirect.operator, redirect.descriptor
            if operator.startswith("<<"):
                stdin = expander.text(redirect.target) + ("\n" if operator == "<<<" else "")
                continue
            for target in expander.fields([redirect.target]):
                if operator.endswith("&") and re.fullmatch(rf"[\d{marks.PLAIN}]*-?", target):
                    stdin = marks.LOCAL if operator == "<&" else stdin
                    continue
                may_fail = may_fail or target != "/dev/null"
                if operator.startswith("<"):
                    stdin = marks.Verbatim(
                        self.survey.read(target, state.cwd), [self.survey.absolute(target, state.cwd)]
                    )
                if ">" in operator:
                    self.survey.write(target, state.cwd)
                if operator != "<" and descriptor in ("", "1") and not target.startswith(("/dev/std", "/dev/tty")):
                    files.append((operator, target))
        outcome, output = self.capture(stdin, body)
        for operator, target in files:
            (self.survey.append if operator.endswith(">>") else self.survey.write)(target, state.cwd, str(output))
        if not files:
            self.output.append(output)
        # A file that cannot be opened stops the command, which matters when that is a `cd` or an `exit`.
        return Outcome(outcome.succeeded, distinct([*outcome.failed, state])) if may_fail else outcome

    def _assignment(self, node: syntax.Assignment, expander: Expander) -> None:
        values = expander.fields(node.values) if node.is_array else [expander.text(node.values[0])]
        earlier = expander.variable(node.name) or ()
        self._note_keys(node, expander)
        if node.index is not None:
            expander.text([syntax.Arithmetic(node.index)])
            # The position is not followed, and the mark keeps a later subscript from being trusted.
            values = [*earlier, *values, marks.PLAIN]
        elif node.appends:
            values = [*earlier, *values] if node.is_array else ["".join(earlier[:1]) + values[0]]
        expander.state = self.assign(expander.state, node.name, *map(self.survey.spend, values))

    def _note_keys(self, node: syntax.Assignment, expander: Expander) -> None:
        """Keep what `${!name[@]}` may give. A plain array's keys are numbers, which need no note."""
        subscripts = [] if node.index is None else [node.index]
        if node.is_array:
            subscripts += [word[0].expression for word in node.values if isinstance(word[0], syntax.Arithmetic)]
        if subscripts:
            keys = [*expander.state.variables.get(keys_variable(node.name), ()), *map(expander.text, subscripts)]
            self.survey.step(len(keys) // 16)
            expander.state = expander.state.assign(keys_variable(node.name), *dict.fromkeys(keys))

    def _with_locals(self, outcome: Outcome, names: list[str], before: State) -> Outcome:
        """Keep each name's earlier value as `outer NAME`, to be put back when the function returns."""
        hidden = {
            f"outer {name}": before.variables.get(name, (marks.UNKNOWN,))
            for name in names
            if f"outer {name}" not in before.variables
        }
        return Outcome.either([replace(state, variables={**state.variables, **hidden}) for state in outcome.states])

    def _command(self, argv: list[str], state: State) -> Command:
        return Command(
            argv, state.cwd, self.stdin, state.variables, self.survey, partial(_run_nested, state), judge_program
        )

    def _invoke(self, argv: list[str], state: State) -> Outcome:
        name = argv[0]
        if alias := state.variables.get(alias_variable(name)):
            # Whether aliases are expanded depends on the shell's options, so both readings are judged.
            with self.maybe():
                aliased = self.evaluate(f"{alias[0]} {shlex.join(argv[1:])}", [state.assign(alias_variable(name))])
                plain = self._invoke(argv, state.assign(alias_variable(name)))
            return Outcome.either([end.assign(alias_variable(name), *alias) for end in aliased.states + plain.states])
        if function := state.functions.get(name):
            return self._call(function, argv, state)
        if handler := state.functions.get("command_not_found_handle"):
            self._call(handler, argv, replace(state, functions={}))
        return self._builtin(argv, state)

    def _call(self, function: syntax.Function, argv: list[str], state: State) -> Outcome:
        self.survey.step(state.size // 16)
        jumps = len(self.jumps)
        saved = {name: value for name, value in state.variables.items() if name.startswith("outer ")}
        inner = {name: value for name, value in state.variables.items() if name not in saved}
        outcome = self.run(function.body, [replace(state, variables=inner, arguments=tuple(argv))])
        ends = []
        for end in outcome.states + self.jumps[jumps:]:
            kept = {name: value for name, value in end.variables.items() if not name.startswith("outer ")}
            hidden = {name[6:]: value for name, value in end.variables.items() if name.startswith("outer ")}
            self.survey.step(end.size // 16)
            ends.append(replace(end, variables=kept | hidden | saved, arguments=state.arguments))
        del self.jumps[jumps:]
        return Outcome.either(distinct(ends))

    def _builtin(self, argv: list[str], state: State) -> Outcome:
        name, arguments = argv[0], argv[1:]
        command = self._command(argv, state)
        self.survey.step(len(argv) // 8)
        if name in _NAMERS or argv[:2] == ["printf", "-v"]:
            self.expander(state).check_subscripts(" ".join(arguments))
        if name in ("builtin", "command") and arguments and not arguments[0].startswith("-"):
            return self._builtin(arguments, state)
        if name in BUILTINS:
            self.survey.run(name)
            outcome = BUILTINS[name](command, state)
            return Outcome(distinct(outcome.succeeded), distinct(outcome.failed))
        if ran := self._code_builtin(command, state):
            self.survey.run(name)
            return ran
        self.output.append(judge_program(command))
        return Outcome([state], []) if name in ("echo", "pwd", "true", ":") else Outcome.either([state])

    def _code_builtin(self, command: Command, state: State) -> Outcome | None:
        arguments = command.arguments[1:] if command.arguments[:1] == ["--"] else command.arguments
        match command.argv[0], arguments:
            case "eval", _:
                return self.evaluate(" ".join(arguments), [state])
            case "source" | ".", [script, *_]:
                codes, inside = command.script(script, reads=True), state.assign("BASH_SOURCE", script)
                ends = (end for code in codes for end in self.evaluate(code, [inside]).states)
                return Outcome.either(distinct(_restore(end, {"BASH_SOURCE"}, state) for end in ends) or [state])
            case "trap", [code, _, *_] if not code.startswith("-"):
                return Outcome.either(distinct([state, *self.evaluate(code, [state]).states]))
            case "exit", [] | [_]:
                return Outcome([], [])
            case "break" | "continue" | "return", _:
                self.jumps.append(state)
                return Outcome.either([state])
            case "printf", ["-v", name, *rest]:
                return Outcome([self.assign(state, name, judge_program(self._command(["printf", *rest], state)))], [])
            case name, _ if name in syntax.DECLARERS:
                return self._declare(arguments, state)
        return None

    def _declare(self, arguments: list[str], state: State) -> Outcome:
        options = "".join(word for word in arguments if word.startswith("-"))
        if "n" in options:
            self.survey.unknown("a name reference is not followed")
        if "p" in options:
            self.output.append(marks.ENVIRONMENT)
        for name, equals, value in (word.partition("=") for word in arguments):
            if value.startswith("(") and re.search(r"[$<>]\(|`", value):
                self.survey.unknown("a quoted array is expanded again")
            state = self.assign(state, name, value) if equals else state
        return Outcome([state], [])


def _restore(state: State, names: set[str], before: State) -> State:
    """Undo assignments that were made for one command alone."""
    kept = {name: value for name, value in state.variables.items() if name not in names}
    return replace(state, variables=kept | {name: before.variables[name] for name in names if name in before.variables})
