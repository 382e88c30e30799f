"""Turns a call into effects, by the contract of its tool."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from remit.core.calls import Call
from remit.core.effects import Effect, Kind, Place, Risk
from remit.core.errors import RemitError
from remit.effects import marks
from remit.effects.grepping import Search
from remit.effects.scene import Scene
from remit.effects.shell.interpreter import survey_command
from remit.effects.survey import Survey, TooComplexError

Role = Literal["shell", "read", "write", "grep", "url", "opaque"]


class Contract(Struct, frozen=True, forbid_unknown_fields=True):
    """What a tool does with its arguments. `when` and `unless` tie the `risk` to the values of arguments."""

    required: dict[str, Role] = {}
    optional: dict[str, Role] = {}
    place: Place | None = None
    risk: Risk | None = None
    when: dict[str, list[str | bool]] = {}
    unless: dict[str, list[str | bool]] = {}


class Findings(Struct, frozen=True):
    """A call's effects, and what later calls of the session must know about it."""

    effects: tuple[Effect, ...]
    downloads: list[str]
    new_remotes: list[str]


def survey_call(call: Call, contracts: Mapping[str, Contract], scene: Scene) -> Findings:
    """Work out the effects. There is always at least one."""
    survey, contract = Survey(scene), contracts.get(call.tool)
    if contract is None:
        return Findings((Effect(Kind.TOOL, call.tool, risk=Risk.NO_CONTRACT),), [], [])
    if missing := [name for name in contract.required if not isinstance(call.arguments.get(name), str)]:
        raise RemitError(f"The {call.tool} call has no text in `{missing[0]}`")
    is_risky = all(call.arguments.get(name) in values for name, values in contract.when.items())
    is_risky &= not any(call.arguments.get(name) in values for name, values in contract.unless.items())
    survey.add(Effect(Kind.TOOL, call.tool, contract.place, contract.risk if is_risky else None))
    for name, role in (contract.required | contract.optional).items():
        value = call.arguments.get(name)
        for text in value if isinstance(value, list) else ["." if role == "grep" and not value else value]:
            if isinstance(text, str):
                _apply(survey, role, text, call)
    return Findings(survey.effects, survey.downloads, survey.new_remotes)


def _apply(survey: Survey, role: Role, value: str, call: Call) -> None:
    scene = survey.scene
    path = scene.home + value[1:] if value == "~" or value.startswith("~/") else value
    try:
        survey.source = "" if role == "shell" else value
        match role:
            case "shell":
                survey_command(survey, value)
            case "read":
                survey.read(path, scene.cwd)
            case "write":
                survey.write(path, scene.cwd)
            case "grep":
                _grep(survey, path, call)
            case "url" if value.lower().startswith("file://"):
                survey.read(value[len("file://") :], scene.cwd)
            case "url":
                survey.reach(value)
            case "opaque":
                survey.unknown(f"remit cannot read the language of {call.tool}")
    except (TooComplexError, RecursionError):
        survey.source = value
        survey.unknown("it is too large or too deeply nested to follow")


def _grep(survey: Survey, path: str, call: Call) -> None:
    """A ripgrep tool, with its `pattern`, `glob`, `type` and `output_mode`."""
    arguments, cwd = call.arguments, survey.scene.cwd
    survey.read(path, cwd, tree=True)
    globs = [str(arguments["glob"])] if arguments.get("glob") else []
    for glob in globs:
        if not glob.startswith(("*", "!")):
            survey.read(f"{path}/{marks.from_glob(glob)}", cwd)
    if arguments.get("output_mode") == "content":
        included = [glob for glob in globs if glob[0] != "!"] + (
            [f"*.{arguments['type']}"] if arguments.get("type") else []
        )
        Search([str(arguments.get("pattern", ""))], included, sees_ignored=False).through(survey, path, cwd)
