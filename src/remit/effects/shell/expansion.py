"""Expands words as bash does: braces, tildes, parameters, substitutions, splitting and globs."""

import os
import re
from collections.abc import Callable

from remit.core import limits
from remit.effects import marks
from remit.effects.network import is_secret_name, secret_mark
from remit.effects.shell import parameters
from remit.effects.shell.braces import expand_braces
from remit.effects.shell.state import State, keys_variable
from remit.effects.shell.syntax import (
    Arithmetic,
    Node,
    Parameter,
    Part,
    ProcessSubstitution,
    Substitution,
    Text,
    Word,
    literal,
)
from remit.effects.survey import Survey

_NUMBERS = frozenset(["$", "!", "?", "RANDOM", "SRANDOM", "SECONDS", "BASHPID", "PPID", "UID", "EUID", "EPOCHSECONDS"])
_ASSIGNED_NUMBER = re.compile(r"\b([A-Za-z_]\w*+)\s*+(?:[-+*/%]?=(?!=)|\+\+|--)|(?:\+\+|--)\s*+([A-Za-z_]\w*+)")
# Arithmetic evaluates a subscript, substitutions included, wherever the text came from.
_CODE_IN_SUBSCRIPT = re.compile(r"\w\[[^\]\n]{0,200}?(?:\$\(|`)")
_EXPANDS = re.compile(r"[{*?\[]|(?<![^=])~")
_TILDE = re.compile(r"([A-Za-z_]\w*=)?~([\w.+-]*)(?=/|$)")


class UndecidedError(Exception):
    """A subscript may select any of `values`. The command is to be judged with each in turn in `variable`."""

    def __init__(self, variable: str, values: list[str]) -> None:
        self.variable = variable
        self.values = values


class Expander:
    """Expands the words of one command. Some expansions assign variables, so `state` moves on."""

    def __init__(self, survey: Survey, state: State, capture: Callable[[Node, State, str | None], str]) -> None:
        self.state = state
        self._survey = survey
        self._capture = capture

    def fields(self, words: list[Word]) -> list[str]:
        """Expand words into arguments."""
        fields = []
        for word in words:
            if (text := literal(word)) and not _EXPANDS.search(text):
                fields.append(self._survey.spend(text))
            else:
                for choice in expand_braces(self._survey, word):
                    fields += self._split(self._tilde(choice))
        return fields

    def text(self, word: Word) -> str:
        """Expand a word that is neither split nor globbed."""
        return "".join(" ".join(self._values(part)) for part in self._tilde(word))

    def check_subscripts(self, text: str) -> str:
        self._survey.step(text.count("[") // 8)
        if _CODE_IN_SUBSCRIPT.search(self._survey.scan(text)):
            self._survey.unknown("a subscript holds a command, which arithmetic would run")
        return text

    def variable(self, name: str) -> tuple[str, ...] | None:
        """Return a variable's values, or None if neither the command nor the agent's environment has it."""
        state, scene = self.state, self._survey.scene
        if name in ("@", "*"):
            return state.arguments[1:]
        if name.isdigit():
            return state.arguments[int(name[:9]) :][:1] if state.arguments else None
        if name in state.variables:
            return state.variables[name]
        if name == "#" or name in _NUMBERS:
            return (marks.PLAIN,)
        if built_in := {"HOME": scene.home, "PWD": state.cwd, "IFS": " \t\n"}.get(name):
            return (built_in,)
        if name == "BASH_SOURCE":
            return ()
        if name not in scene.environment:
            return None
        value = scene.environment[name]
        return (self._missing(name) if value is None or is_secret_name(name) else value,)

    def _missing(self, name: str) -> str:
        """Stand for a variable that is not known. The user's shell start-up files may still set it."""
        if is_secret_name(name) or name == "KUBECONFIG":
            self._survey.secret_variables.add(name)
            return secret_mark(name)
        return marks.UNKNOWN

    def _tilde(self, word: Word) -> Word:
        first = word[0] if word else None
        if not isinstance(first, Text) or first.quoted or not (found := _TILDE.match(first.value)):
            return word
        rest = first.value[found.end() :]
        if not rest and len(word) > 1:
            return word
        if name := {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(found[2]):
            folder = (self.variable(name) or (marks.UNKNOWN,))[0]
        elif found[2] == os.path.basename(self._survey.scene.home):
            folder = self._survey.scene.home
        else:
            folder = os.path.expanduser(f"~{found[2]}")
            folder = f"/home/{found[2]}" if folder.startswith("~") else folder
        return [Text((found[1] or "") + folder, quoted=True), Text(rest, quoted=False), *word[1:]]

    def _split(self, word: Word) -> list[str]:
        fields: list[list[str]] = [[]]
        for part in word:
            is_quoted = getattr(part, "quoted", True)
            values = self._values(part)
            if not is_quoted and not isinstance(part, Text):
                values = self._separate(" ".join(values))
            self._survey.step(len(values))
            for at, value in enumerate(values):
                if at:
                    fields.append([])
                if value or is_quoted:
                    fields[-1].append(value if is_quoted else marks.from_glob(value))
        return ["".join(field) for field in fields if field]

    def _separate(self, text: str) -> list[str]:
        separators = (self.variable("IFS") or (" \t\n",))[0]
        if len(separators) > 64 or marks.MARK.search(separators):
            return [marks.derived(text)]
        return re.split(f"[{re.escape(separators)}]", text, maxsplit=limits.SHELL_STEPS) if separators else [text]

    def _values(self, part: Part) -> list[str]:
        if isinstance(part, Text):
            return [self._survey.spend(part.value)]
        self._survey.step()
        match part:
            case Parameter():
                return [self._survey.spend(value) for value in self._parameter(part)]
            case Substitution():
                return [self._survey.spend(self._capture(part.body, self.state, None).replace("\0", "").rstrip("\n"))]
            case ProcessSubstitution():
                output = self._capture(part.body, self.state, None if part.is_input else marks.LOCAL)
                path = f"/dev/fd/{len(self._survey.contents) + 63}"
                self._survey.contents[path] = [output]
                return [path]
            case Arithmetic():
                self._arithmetic(part.expression)
                return [marks.PLAIN]

    def _arithmetic(self, expression: Word) -> str:
        text = self.check_subscripts(self.text(expression))
        self._survey.step(len(text) // 64)
        for before, after in _ASSIGNED_NUMBER.findall(text):
            self._survey.step(1 + self.state.size // 256)
            self.state = self.state.assign(before or after, marks.PLAIN)
        return text

    def _parameter(self, part: Parameter) -> list[str]:
        known = self.variable(part.name)
        values = list(known) if known is not None else [self._missing(part.name)]
        self._survey.step(len(values) // 16 + sum(map(len, values)) // 1024)
        selector = part.name if part.index is None else self._arithmetic(part.index)
        if part.index is not None and selector not in ("@", "*"):
            values = self._element(part, selector, values)
        elif selector not in ("@", "*"):
            values = values[:1]
        if part.prefix == "!" and part.index is not None and selector in ("@", "*"):
            values = list(self.state.variables.get(keys_variable(part.name), (marks.PLAIN,)))
        elif part.prefix == "!":
            values = self._indirect(values)
        if part.operator:
            values = self._operate(part, values, is_set=known is not None and bool(values), is_list=selector in "@*")
        if part.prefix == "#":
            return [marks.PLAIN]
        return values if selector == "@" else [" ".join(values)]

    def _element(self, part: Parameter, selector: str, values: list[str]) -> list[str]:
        if selector.isdecimal() and len(selector) < 9 and not marks.MARK.search("".join(values)):
            return values[int(selector) :][:1]
        # The same subscript, written twice in one command, selects the same element.
        variable = self._survey.scan(f"element {part.name} {part.index}")
        if variable in self.state.variables:
            return list(self.state.variables[variable])
        choices = list(dict.fromkeys(values))
        if len(choices) > 1:
            raise UndecidedError(variable, choices)
        return choices

    def _indirect(self, names: list[str]) -> list[str]:
        name = "".join(names)
        return list(self.variable(name) or (self._missing(name),)) if name.isidentifier() else [marks.UNKNOWN]

    def _operate(self, part: Parameter, values: list[str], *, is_set: bool, is_list: bool) -> list[str]:
        operator = part.operator
        if operator[-1] not in "-=?+":
            texts = ((piece, " ".join(self._values(piece))) for piece in part.argument)
            argument = "".join(
                text if getattr(piece, "quoted", True) else marks.from_glob(text) for piece, text in texts
            )
            if operator == "@" and argument == "P":
                self._survey.unknown("a value is expanded as a prompt, which can run commands")
            self._survey.step(sum(parameters.cost(value, argument) for value in values or [""]))
            if is_list and operator == ":":
                return [marks.derived("".join(values)) or marks.UNKNOWN]
            return [self._survey.spend(parameters.edit(value, operator, argument)) for value in values or [""]]
        argument = self.text(part.argument)
        is_absent = not is_set or (operator[0] == ":" and not any(values))
        is_unsure = bool(marks.GAP.search("".join(values))) and part.name in self.state.variables
        if operator[-1] == "+":
            return [marks.derived(argument) if is_unsure else "" if is_absent else argument]
        if operator[-1] == "?" or not is_absent:
            return values
        if operator[-1] == "=":
            self.state = self.state.assign(part.name, self.check_subscripts(argument))
        # A secret may come from the user's start-up files, so a default does not make it safe.
        return [argument + (marks.SECRET if marks.SECRET in "".join(values) else "")]
