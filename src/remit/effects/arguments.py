"""The effects of one argument, by the role that its tool's contract gives it."""

import re
import shlex
from typing import Any

from remit.core.calls import Call
from remit.core.home import under_home
from remit.effects import marks
from remit.effects.contracts import Role
from remit.effects.grepping import Search
from remit.effects.patches import survey_patch
from remit.effects.survey import Survey

# What the hosts' search tools call the files to search.
_GLOB_ARGUMENTS = ("glob", "include", "include_pattern", "file_glob")


def with_home(survey: Survey, path: str) -> str:
    return under_home(path, survey.scene.home)


def survey_argument(survey: Survey, role: Role, value: str, call: Call) -> None:
    cwd = survey.scene.cwd
    match role:
        case "shell" | "terminal":
            _survey_command(survey, value, marks.OPEN_INPUT if role == "terminal" else None)
        case "program":
            survey.run(value)
        case "python":
            _survey_command(survey, f"python -c {shlex.quote(value)}")
        case "patch":
            survey_patch(survey, value, cwd)
        case "read" | "write" | "delete" | "glob":
            _touch(survey, role, value)
        case "grep":
            _grep(survey, with_home(survey, value), call)
        case "fetch" if value.lower().startswith("file://"):
            survey.read(value[len("file://") :], cwd)
        case "fetch" | "post":
            survey.reach(value, sends=role == "post")
        case "links":
            for word in (word for word in value.split() if "://" in word):
                survey_argument(survey, "fetch", word, call)
        case "media" if not value.startswith("data:"):
            survey_argument(survey, "fetch" if re.match(r"\w+://", value) else "read", value, call)
        case "opaque":
            survey.unknown(f"remit cannot read the language of {call.tool}")


def _survey_command(survey: Survey, command: str, stdin: str | None = None) -> None:
    from remit.effects.shell import interpreter  # It is slow to import, and a sandbox starts without it.

    interpreter.survey_command(survey, command, stdin=stdin)


def _touch(survey: Survey, role: Role, value: str) -> None:
    # Some hosts take these two prefixes off a path.
    for path in dict.fromkeys([value, value.removeprefix("@").removeprefix("file://")]):
        if role == "glob":
            survey.read(marks.from_glob(with_home(survey, path)), survey.scene.cwd, tree=True)
        else:
            getattr(survey, role)(with_home(survey, path), survey.scene.cwd)


def assignments(variables: Any) -> str:
    """Spell a table of variables as the shell lines that would set them."""
    pairs = variables.items() if isinstance(variables, dict) else ()
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in pairs)


def _grep(survey: Survey, path: str, call: Call) -> None:
    """A ripgrep tool. Only Claude Code's lists names unless it is asked for lines."""
    arguments, cwd = call.arguments, survey.scene.cwd
    survey.read(path, cwd, tree=True)
    globs = [str(arguments[name]) for name in _GLOB_ARGUMENTS if arguments.get(name)]
    for glob in globs:
        if not glob.startswith(("*", "!")):
            survey.read(f"{path}/{marks.from_glob(glob)}", cwd)
    mode = arguments.get("output_mode") or ("names" if call.tool == "Grep" else "content")
    if mode == "content" and arguments.get("names_only") is not True and arguments.get("target") != "files":
        included = [glob for glob in globs if glob[0] != "!"]
        included += [f"*.{arguments['type']}"] if arguments.get("type") else []
        search = Search([str(arguments.get("pattern", ""))], included, sees_ignored=bool(arguments.get("no_ignore")))
        search.through(survey, path, cwd)
