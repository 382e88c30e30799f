"""What a script's library calls do, whatever the language. data/scripts.toml names the calls."""

import os
import re
from collections.abc import Callable
from functools import cache

from remit.core.data import shipped
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.network import is_secret_name
from remit.effects.programs import queries
from remit.effects.programs.command import Command
from remit.effects.programs.web import fetch

# A string with marks, or a list of them.
Value = str | list[str]


@cache
def _actions(language: str) -> dict[str, str]:
    table = shipped("remit.effects", "scripts.toml", dict[str, dict[str, str]])[language]
    return {name: action for action, names in table.items() for name in names.split()}


def action_of(language: str, name: str) -> str | None:
    """Look up a dotted name by its longest known ending."""
    actions, parts = _actions(language), name.split(".")[-4:]
    return next(filter(None, (actions.get(".".join(parts[at:])) for at in range(len(parts)))), None)


def method_action(language: str, method: str) -> str | None:
    return _actions(language).get(f".{method}")


def choices(value: Value) -> list[str]:
    return [value] if isinstance(value, str) else value


def text(value: Value) -> str:
    """A list used as one string may be any of its items."""
    return value if isinstance(value, str) else value[0] if len(value) == 1 else marks.derived("".join(value))


def join(*pieces: str) -> str:
    path = os.path.join(*pieces or ["."])
    return path if not marks.GAP.match(pieces[-1] if pieces else "") else marks.gaps(path)


class Library:
    """Carries out actions for one script. `evaluate` judges more code in the same language."""

    def __init__(self, command: Command, evaluate: Callable[[str], None]) -> None:
        self.command = command
        self._evaluate = evaluate

    def variable(self, name: str) -> str:
        survey = self.command.survey
        if name in self.command.variables:
            return "".join(self.command.variables[name])
        if is_secret_name(name):
            survey.secret_variables.add(name)
            return marks.SECRET
        return survey.scene.home if name == "HOME" else survey.scene.environment.get(name) or marks.UNKNOWN

    def call(self, action: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        self.command.survey.step()
        first, second = [*arguments, *keywords.values(), marks.UNKNOWN, ""][:2] if arguments or keywords else ("", "")
        if (value := self._value(action, arguments, first, text(second))) is not None:
            return value
        if action in ("get", "send", "connect", "download"):
            return self._request(action, first, [*arguments[1:], *keywords.values()], keywords)
        if action in ("shell", "spawn"):
            return self._run(action, arguments or [first], keywords)
        if action == "open":
            mode = text(keywords.get("mode", arguments[1] if len(arguments) > 1 else "r"))
            action = "write" if re.search(r"[wax+>]", mode) else "read"
        return "".join(self._act(action, self._home(path), self._home(text(second))) for path in choices(first))

    def _home(self, path: str) -> str:
        """Scripts nearly always expand these before use, so they are taken as expanded."""
        return re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: self.command.survey.scene.home, path)

    def _value(self, action: str, arguments: list[Value], first: Value, second: str) -> Value | None:
        """Actions with no effect, whose result may become a path."""
        match action:
            case "same":
                return self._home(first) if isinstance(first, str) else first
            case "join" if isinstance(first, list):
                return [join(path, *map(text, arguments[1:])) for path in first]
            case "join":
                return join(*(self._home(text(piece)) for piece in arguments))
            case "parent":
                return marks.gaps(text(first)) or os.path.dirname(text(first)) or "."
            case "glob" | "walk":
                below = [marks.BELOW] if action == "walk" else []
                rest = [marks.from_glob(second)] if second and len(arguments) > 1 else []
                pattern = marks.from_glob(self._home(text(first)))
                is_bare = not rest and not marks.WILDCARD.search(pattern)
                return join(pattern, *below, *rest, *([marks.PLAIN] if is_bare else []))
            case "getenv":
                return self.variable(text(first))
        return {
            "home": self.command.survey.scene.home,
            "cwd": self.command.cwd,
            "temporary": f"/tmp/{marks.PLAIN}",
            "name": marks.PLAIN,
            "decode": marks.gaps(text(first) + marks.OBSCURED),
        }.get(action)

    def _act(self, action: str, first: str, second: str) -> str:
        command = self.command
        match action:
            case "read":
                return fetch(command, [first], "", has_body=False) if "://" in first else command.read(first)
            case "write":
                command.write(first, marks.DOWNLOADED if marks.DOWNLOADED in second else "")
            case "export":
                command.write(second)
            case "delete":
                command.delete(first)
            case "copy" | "move":
                command.run(["cp" if action == "copy" else "mv", "-r", "--", first, second])
            case "chdir":
                self.command = command.within(first)
            case "query" if queries.is_destructive(second) and "sqlite3" not in command.survey.source:
                command.survey.run(command.survey.source, Risk.DESTROY)
            case "destroy":
                command.survey.run(command.survey.source, Risk.DESTROY)
            case "print" if marks.SECRET in first + second:
                command.survey.run(command.survey.source, Risk.CREDENTIAL)
            case "evaluate":
                self._code(first)
        return marks.UNKNOWN

    def _code(self, code: str) -> None:
        if marks.DOWNLOADED in code:
            self.command.flag(Risk.DOWNLOADED_CODE)
        elif not marks.GAP.search(code):
            self._evaluate(code)
        elif marks.gaps(code) != marks.LOCAL:
            self.command.survey.unknown("the code to run is worked out as the script runs")

    def _run(self, action: str, arguments: list[Value], keywords: dict[str, Value]) -> str:
        command = self.command.within(self._home(text(keywords.get("cwd", "."))))
        if action == "shell" or (len(arguments) == 1 and isinstance(arguments[0], str)):
            return "".join(map(command.shell, choices(arguments[0])))
        argv = [word for argument in arguments for word in choices(argument)]
        # `os.execvp` names the program twice.
        return command.run(argv[1:] if argv[:1] == argv[1:2] else argv)

    def _request(self, action: str, first: Value, rest: list[Value], keywords: dict[str, Value]) -> str:
        if action == "connect":
            # A socket takes a host and a port; other things called `connect` take neither.
            if not (rest and isinstance(rest[0], list) and rest[0]):
                return marks.UNKNOWN
            first, rest = rest[0][0], [marks.LOCAL]
        carried = "".join(word for value in rest for word in choices(value))
        if text(first).upper() in ("GET", "POST", "PUT", "PATCH", "DELETE") and rest:
            first = rest[0]
        if marks.gaps(text(first)) == marks.DOWNLOADED == text(first) or text(first) == marks.LOCAL:
            return first if isinstance(first, str) else marks.DOWNLOADED
        has_body = (
            action in ("send", "connect") or "data" in keywords or bool(re.search("POST|PUT|PATCH|DELETE", carried))
        )
        answer = fetch(
            self.command, choices(first)[:1] if action == "send" else choices(first), carried, has_body=has_body
        )
        if action == "download" and rest:
            self.command.write(self._home(text(rest[0])), answer)
        return answer
