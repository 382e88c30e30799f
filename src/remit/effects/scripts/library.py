"""What a script's library calls do, whatever the language. data/scripts.toml names the calls."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from remit.core.data import shipped
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.network import is_secret_name
from remit.effects.programs.command import Command
from remit.effects.programs.web import fetch
from remit.effects.scripts import processes, strings
from remit.effects.scripts.branches import Branches
from remit.effects.scripts.connections import Connections
from remit.effects.scripts.values import (
    NOTHING,
    SOME_NUMBER,
    Function,
    Items,
    Keywords,
    Table,
    Thing,
    Value,
    Values,
    some,
)

# A variable that the agent does not have. The user's start-up files may still set it.
UNSET = Thing("unset")

_NOWHERE = Thing("")
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})(?=/|$)")
# Keywords that stand for a leading argument, in the order of those arguments.
_LEADING = (
    "file", "path", "filename", "filenames", "fname", "filepath_or_buffer", "path_or_buf", "dotenv_path", "Filename",
    "database", "args", "cmd", "command", "sql", "statement", "src", "dst", "target", "",
)  # fmt: skip
_OF_A_PATH = (
    "expand", "absolute", "chdir", "address", "parent", "name", "split", "extension", "relative", "unique",
    "names", "children", "tree", "glob", "walk",
)  # fmt: skip


@cache
def _actions(language: str) -> dict[str, str]:
    table = shipped("remit.effects", "scripts.toml", dict[str, dict[str, str]])[language]
    return {name: action for action, names in table.items() for name in names.split()}


def action_of(language: str, name: str) -> str | None:
    """Look up a dotted name by its longest known ending, or else by its two ends."""
    actions, parts = _actions(language), name.lstrip(".").split(".")
    endings = (".".join(parts[-count:]) for count in (3, 2, 1))
    return next(filter(None, map(actions.get, (*endings, f"{parts[0]}.*.{parts[-1]}"))), None)


def method_action(language: str, method: str) -> str | None:
    return _actions(language).get(f".{method}")


class Library:
    """Carries out actions for one script. `evaluate` judges more code in the same language."""

    def __init__(self, command: Command, evaluate: Callable[[str], object]) -> None:
        self.command = command
        self.values = Values(command.survey)
        # The variables that the script itself sets.
        self.environment: dict[str, Value] = {}
        self.branches = Branches(self.values)
        # Kept like a variable, since a branch may change it.
        self._folder: dict[str, Value] = {"cwd": command.cwd}
        self._connections = Connections(self.values)
        self._evaluate = evaluate

    def variable(self, name: str) -> Value:
        survey = self.command.survey
        if name in self.environment:
            return self.environment[name]
        if name in self.command.variables:
            return "".join(self.command.variables[name])
        if is_secret_name(name):
            survey.secret_variables.add(name)
            return marks.SECRET
        if built_in := {"HOME": survey.scene.home, "PWD": self.command.cwd}.get(name):
            return built_in
        if name in survey.scene.environment or marks.MARK.search(name):
            return survey.scene.environment.get(name) or marks.UNKNOWN
        return UNSET

    def call(self, action: str, arguments: Sequence[Value], keywords: Keywords, through: Thing = _NOWHERE) -> Value:
        """Carry out an action in each folder that the script may be in."""
        results = []
        for folder in self.values.texts(self._folder["cwd"]):
            if folder != self.command.cwd:
                self.command = replace(self.command, cwd=folder)
            results.append(self._call(action, arguments, keywords, through))
        result = self.values.either(results)
        if action == "chdir":
            self.branches.store(self._folder, "cwd", result)
        return result

    def _call(self, action: str, arguments: Sequence[Value], keywords: Keywords, through: Thing) -> Value:
        self.command.survey.step(2)
        given = [*arguments, *(keywords[name] for name in _LEADING if name in keywords)]
        if action in ("get", "send", "request", "download", "body"):
            return self._request(action, through, arguments, keywords)
        if action in ("shell", "spawn"):
            return processes.run(self.command, given, keywords, self._paths, is_shell=action == "shell")
        if action == "print":
            if marks.SECRET in self.values.gaps(*arguments):
                self.command.survey.run(self.command.survey.source, Risk.CREDENTIAL)
            return NOTHING
        result = self._value(action, given, keywords)
        if result is None:
            result = self._remote(action, through, given, keywords)
        return self._on_files(action, through, given, keywords) if result is None else result

    def _paths(self, value: Value) -> list[str]:
        """Scripts nearly always expand the home folder before use, so it is taken as expanded."""
        home = self.command.survey.scene.home
        return [home + path[at.end() :] if (at := _HOME.match(path)) else path for path in self.values.texts(value)]

    def _value(self, action: str, given: list[Value], keywords: Keywords) -> Value | None:
        """Actions with no effect, whose result may become a path."""
        values, first = self.values, given[0] if given else ""
        match action:
            case "same":
                return first
            case "join" | "append":
                rows = values.combinations([values.either(self._paths(piece)) for piece in given])
                if action == "append":
                    rows = [[*row[:1], *(piece.lstrip("/") for piece in row[1:])] for row in rows]
                return values.either([self.command.survey.spend(strings.join(*row)) for row in rows])
            case "getenv":
                found = [self.variable(name) for name in values.texts(first)]
                default = given[1] if len(given) > 1 else keywords.get("default", UNSET)
                return values.either([default if value is UNSET else value for value in found])
            case "decode":
                return marks.gaps(values.gaps(first).replace(marks.UNKNOWN, "") + marks.OBSCURED)
            case "buffer":
                return self._value("decode", given, {}) if len(given) > 1 else first
            case "temporary" | "descriptor":
                path = values.joined([keywords.get("dir", "/tmp"), marks.PLAIN], "/")
                stream = Thing("Temporary", values.text(path), address=values.text(path))
                return Items([stream, path]) if action == "descriptor" else stream
            case "substitute" if len(given) > 2:
                return values.each(lambda *three: strings.substituted(*map(values.text, three)), given[2], *given[:2])
            case "plain":
                return marks.PLAIN + values.gaps(*given).replace(marks.UNKNOWN, "").replace(marks.LOCAL, "")
            case "home" | "cwd" | "tmp" | "number":
                fixed = {"home": self.command.survey.scene.home, "cwd": self.command.cwd, "tmp": "/tmp"}
                return fixed.get(action, SOME_NUMBER)
        if action not in _OF_A_PATH:
            return None
        second = values.text(given[1]) if len(given) > 1 else ""
        return values.either([self._of_a_path(action, path, second) for path in self._paths(first)])

    def _of_a_path(self, action: str, path: str, second: str) -> Value:
        self.command.survey.step((len(path) + len(second)) // 32)
        match action:
            case "absolute" | "chdir":
                return self.command.path(path)
            case "parent":
                return strings.parent(path)
            case "name":
                return strings.last_name(path).removesuffix(second)
            case "split":
                return Items([strings.parent(path), strings.last_name(path)])
            case "extension":
                return Items([path, marks.PLAIN] if marks.GAP.search(path) else [*os.path.splitext(path)])
            case "relative":
                return strings.relative(path, second or ".")
            case "address" if second and "://" not in path:
                return strings.address(path, second)
            case "unique":
                return path + marks.PLAIN
            case "names":
                return some(marks.PLAIN)
            case "tree":
                return some(Items([strings.join(path, marks.BELOW), some(marks.PLAIN), some(marks.PLAIN)]))
            case "glob" | "walk":
                below = [marks.BELOW] if action == "walk" else []
                pattern = strings.join(marks.from_glob(path), *below, *([marks.from_glob(second)] if second else []))
                return some(pattern)
            case "children":
                return some(strings.join(path, marks.PLAIN))
        return path

    def _remote(self, action: str, through: Thing, given: list[Value], keywords: Keywords) -> Value | None:
        """Actions on other machines and on databases."""
        command, values = self.command, self.values
        is_scratch = through.is_scratch or any(isinstance(value, Thing) and value.is_scratch for value in given)
        match action:
            case "client":
                settings = given[0].entries if given and isinstance(given[0], Table) else keywords
                base = values.text(settings.get("base_url", settings.get("baseURL", "")))
                return Thing("HttpClient", values.gaps(*settings.values()), address=base)
            case "socket":
                return self._connections.socket(command, given)
            case "connect" if len(given) > 1 and isinstance(given[1], Items):
                # A socket takes a host and a port; other things called `connect` take neither.
                return self._connections.socket(command, given[1:])
            case "upload":
                fetch(command, [through.address or marks.UNKNOWN], "", has_body=True)
            case "database":
                return self._connections.database(command, through.name, values.text(given[0]) if given else "")
            case "query" if len(given) > 1 and not is_scratch:
                self._connections.query(command, given[1])
            case "destroy" if not is_scratch:
                command.survey.run(command.survey.source, Risk.DESTROY)
            case "unpickle" if marks.DOWNLOADED in values.gaps(*given):
                self._flag_downloaded_code()
            case "connect" | "query" | "destroy" | "unpickle" | "substitute" | "opaque":
                pass
            case _:
                return None
        return replace(through, text=values.gaps(through, *given), receiver=None, is_scratch=is_scratch)

    def _on_files(self, action: str, through: Thing, given: list[Value], keywords: Keywords) -> Value:
        values = self.values
        if action in ("export", "save", "archive"):
            return self._export(action, given, keywords)
        default = ".env" if action == "dotenv" else marks.UNKNOWN
        first, second = given[0] if given else default, given[1] if len(given) > 1 else ""
        if action in ("evaluate", "hidden"):
            for code in values.texts(first if action == "evaluate" else marks.UNKNOWN):
                self._code(code)
            return marks.UNKNOWN
        if action == "pour":
            self.command.write(through.address or "-", _if_downloaded(values.gaps(*given)))
            return NOTHING
        is_stream = action in ("open", "stream")
        if is_stream:
            modes = values.texts(keywords.get("mode", second or "r") if action == "open" else "w")
            is_writing = any(re.search(r"[wax+>]", mode.partition(":")[0]) or marks.GAP.search(mode) for mode in modes)
            action, second = "write" if is_writing else "read", ""
        # A file that is already open was judged then.
        named = [item for item in values.flat([first]) if not (isinstance(item, Thing) and item.name == "File")]
        paths = [path for item in named for path in self._paths(item)]
        content = "".join(dict.fromkeys(self._on_file(action, path, second) for path in paths)) or values.gaps(first)
        if is_stream:
            return Thing("File", content, address=paths[0] if paths and action == "write" else "")
        return Thing(through.name, content) if action == "load" else content

    def _on_file(self, action: str, path: str, second: Value) -> str:
        command = self.command
        command.survey.step()
        match action:
            case "read" | "load" | "dotenv":
                return fetch(command, [path], "", has_body=False) if "://" in path else command.read(path)
            case "write":
                command.write(path, _if_downloaded(self.values.gaps(second)))
            case "delete":
                command.delete(path)
            case "copy" | "move":
                for target in self._paths(second):
                    command.run(["cp" if action == "copy" else "mv", "-r", "--", path, target])
        return marks.UNKNOWN

    def _export(self, action: str, given: list[Value], keywords: Keywords) -> Value:
        """Calls that may be given a path to write, or else a stream or nothing."""
        if action == "archive":
            for folder in self._paths(given[2] if len(given) > 2 else keywords.get("root_dir", ".")):
                self.command.read(folder, tree=True)
        # Many things are called `save`, so only a path that is spelled out counts.
        for value in {"export": given[1:2], "save": given[1:3], "archive": given[:1]}[action]:
            if isinstance(value, Thing) and value.name.endswith(("File", "IO", "stdout", "Writer")):
                continue
            for path in self._paths(value):
                if action != "save" or not marks.GAP.search(path):
                    self.command.write(path)
        return self.values.gaps(*given)

    def _code(self, code: str) -> None:
        if marks.DOWNLOADED in code:
            self._flag_downloaded_code()
        elif not marks.GAP.search(code):
            self._evaluate(code)
        elif marks.gaps(code) != marks.LOCAL:
            self.command.survey.unknown("the code to run is worked out as the script runs")

    def _flag_downloaded_code(self) -> None:
        # This quotes the whole script.
        self.command.survey.step(sum(map(len, self.command.argv)) // 128)
        self.command.flag(Risk.DOWNLOADED_CODE)

    def _request(self, action: str, through: Thing, arguments: Sequence[Value], keywords: Keywords) -> Value:
        if action == "body":
            if all(isinstance(argument, Function) for argument in arguments):
                return through
            arguments = [through.address, *arguments]
        answer = self._connections.request(self.command, action, through, arguments, keywords)
        if action == "download":
            for path in self._paths(arguments[1] if len(arguments) > 1 else keywords.get("filename", "-")):
                self.command.write(path, answer.text)
        return answer


def _if_downloaded(content: str) -> str:
    return marks.DOWNLOADED if marks.DOWNLOADED in content else ""
