"""Turns a call into effects, by the contract of its tool."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from remit.core import fields, limits, shapes
from remit.core.calls import Call
from remit.core.effects import FILE_KINDS, NETWORK_KINDS, Effect, Kind, Risk
from remit.core.errors import RemitError
from remit.effects import marks
from remit.effects.contracts import Contract, Role
from remit.effects.drafting import guess_steering
from remit.effects.grepping import Search
from remit.effects.scene import Scene
from remit.effects.shell.interpreter import survey_command
from remit.effects.survey import Survey, TooComplexError

_STEERED_BY_PATH: tuple[Role, ...] = ("read", "write", "delete")


class Value(NamedTuple):
    """A value that steers `effect`, in its canonical spelling. `pointer` is the argument that holds it."""

    type: str
    text: str
    effect: Effect
    pointer: str


class Findings(Struct, frozen=True):
    """A call's effects, the values that steer them, and what later calls of the session must know about it."""

    effects: tuple[Effect, ...]
    values: list[Value] = []
    amount: float = 0
    downloads: list[str] = []
    new_remotes: list[str] = []


def survey_call(call: Call, contracts: Mapping[str, Contract], scene: Scene) -> Findings:
    """Work out the effects. There is always at least one."""
    survey, contract = Survey(scene), contracts.get(call.tool)
    if contract is None:
        unknown = Effect(Kind.UNKNOWN, call.tool, risk=Risk.NO_CONTRACT)
        guessed = _steering(call, guess_steering(call.arguments), (Kind.UNKNOWN,))
        return Findings((Effect(Kind.TOOL, call.tool), unknown), guessed)
    is_risky = all(call.arguments.get(name) in values for name, values in contract.when.items())
    is_risky &= not any(call.arguments.get(name) in values for name, values in contract.unless.items())
    survey.add(Effect(Kind.TOOL, call.tool, contract.place, contract.risk if is_risky else None))
    values = [value for name in contract.arguments for value in _follow(survey, call, contract, name)]
    steering = _steering(call, contract.steering, contract.effects or (Kind.TOOL,))
    declared = [value.effect for value in steering if value.effect.kind is not Kind.TOOL]
    effects = (*survey.effects, *dict.fromkeys(declared or (Effect(kind, call.tool) for kind in contract.effects)))
    return Findings(effects, values + steering, _amount(call, contract), survey.downloads, survey.new_remotes)


def _steering(call: Call, types: Mapping[str, str], kinds: tuple[Kind, ...]) -> list[Value]:
    values = []
    for path, name in types.items():
        for field in fields.select(call.arguments, path):
            for text in shapes.split_value(name, field.text):
                # These two are content as well as steering, and content stays out of the ledger.
                target = call.tool if name in ("password", "words") else f"{name}:{text}"
                values += [Value(name, text, Effect(kind, target), field.pointer) for kind in kinds]
            if len(values) > limits.STEERING_VALUES:
                raise RemitError(f"The call has more than {limits.STEERING_VALUES:,} steering values")
    return values


def _amount(call: Call, contract: Contract) -> float:
    total = 0.0
    for field in fields.select(call.arguments, contract.spends.amount) if contract.spends else ():
        try:
            amount = float(field.text)
        except ValueError:
            amount = math.nan
        if not 0 <= amount < math.inf:
            raise RemitError(f"The amount in `{field.pointer[1:]}` is not a number of zero or more")
        total += amount
    return total


def _follow(survey: Survey, call: Call, contract: Contract, name: str) -> list[Value]:
    """Note the effects of one argument, and return the addresses and paths in it."""
    role, values = contract.arguments[name], []
    found = list(fields.select(call.arguments, name))
    if role == "grep" and not any(field.value for field in found):
        found = [fields.Field(f"/{name}", ".", {})]
    if not all(isinstance(field.value, str) for field in found) or not (found or name in contract.optional):
        raise RemitError(f"The {call.tool} call has no text in `{name}`")
    if len(found) > limits.STEERING_VALUES:
        raise RemitError(f"The call has more than {limits.STEERING_VALUES:,} steering values")
    for field in found:
        survey.addresses, before = {}, set(survey.effects)
        _apply(survey, role, field.value, call)
        new = [effect for effect in survey.effects if effect not in before]
        addresses = survey.addresses
        reached = [effect for effect in survey.effects if effect.kind in NETWORK_KINDS]
        if role in ("fetch", "post") and reached and not addresses:
            # Loopback too, which the survey leaves out.
            addresses = {field.value: reached[-1]}
        values += [
            Value("url", shapes.canonical("url", address.partition("#")[0]), effect, field.pointer)
            for address, effect in addresses.items()
        ]
        # In a command, what is read is too much to name, and only what is deleted counts.
        kinds = FILE_KINDS if role in _STEERED_BY_PATH else (Kind.DELETE,)
        values += [Value("path", effect.target, effect, field.pointer) for effect in new if effect.kind in kinds]
    return values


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
            case "delete":
                survey.delete(path, scene.cwd)
            case "grep":
                _grep(survey, path, call)
            case "fetch" if value.lower().startswith("file://"):
                survey.read(value[len("file://") :], scene.cwd)
            case "fetch" | "post":
                survey.reach(value, sends=role == "post")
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
