"""Turns a call into effects, by the contract of its tool."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Struct

from remit.core import fields, limits, shapes
from remit.core.calls import Call
from remit.core.effects import FILE_KINDS, NETWORK_KINDS, Effect, Kind, Risk
from remit.core.errors import RemitError
from remit.core.text import shorten
from remit.effects.arguments import assignments, survey_argument, with_home
from remit.effects.contracts import COMMAND_ROLES, Contract, Role
from remit.effects.drafting import guess_steering
from remit.effects.scene import Scene
from remit.effects.survey import Survey, TooComplexError

_STEERED_BY_PATH: tuple[Role, ...] = ("read", "write", "delete", "patch")
_TYPING = frozenset({"input", "line", "keys"})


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
    typed: tuple[str, str] | None = None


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
    _enter_folder(survey, call, contract)
    typed = _type(survey, call, contract)
    values = _addresses(survey, "")
    values += [value for name in contract.arguments for value in _follow(survey, call, contract, name)]
    _follow_fixed(survey, call, contract)
    steering = _steering(call, contract.steering, contract.effects or (Kind.TOOL,))
    declared = [value.effect for value in steering if value.effect.kind is not Kind.TOOL]
    effects = (*survey.effects, *dict.fromkeys(declared or (Effect(kind, call.tool) for kind in contract.effects)))
    if (name := contract.spends and contract.spends.amount) and name not in contract.optional:
        is_given = any(fields.select(call.arguments, name))
        effects += () if is_given else (Effect(Kind.UNKNOWN, call.tool, note=f"it spends, and gives no `{name}`"),)
    return Findings(effects, values + steering, _amount(call, contract), survey.downloads, survey.new_remotes, typed)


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


def _given(call: Call, contract: Contract, role: Role) -> list[Any]:
    names = (name for name, each in contract.arguments.items() if each == role)
    return [field.value for name in names for field in fields.select(call.arguments, name)]


def _enter_folder(survey: Survey, call: Call, contract: Contract) -> None:
    for folder in _given(call, contract, "folder"):
        cwd = survey.absolute(with_home(survey, str(folder)) or ".", survey.scene.cwd)
        survey.scene = replace(survey.scene, cwd=cwd)


def _type(survey: Survey, call: Call, contract: Contract) -> tuple[str, str] | None:
    """Note the effects of typing into a process. Return its name, and what the next text for it must be read after."""
    if _TYPING.isdisjoint(contract.arguments.values()):
        return None
    from remit.effects.keystrokes import keys_as_text, survey_typing  # It brings the whole shell analyser.

    name = shorten(ascii(_given(call, contract, "process")), limits.NAME_CHARS)
    text = "".join(map(str, _given(call, contract, "input"))) + keys_as_text(map(str, _given(call, contract, "keys")))
    text += "".join(map(str, _given(call, contract, "line"))) + "\n" * ("line" in contract.arguments.values())
    with _bounded(survey, text):
        return name, survey_typing(survey, text, survey.scene.typed.get(name, "")).encode(errors="replace").decode()
    return None


def _follow(survey: Survey, call: Call, contract: Contract, name: str) -> list[Value]:
    """Note the effects of one argument, and return the addresses and paths in it."""
    role, values = contract.arguments[name], []
    if role in (*_TYPING, "folder", "variables", "process"):
        return []
    found = list(fields.select(call.arguments, name))
    if role == "grep" and not any(field.value for field in found):
        found = [fields.Field(f"/{name}", ".", {})]
    if not all(isinstance(field.value, str) for field in found) or not (found or name in contract.optional):
        raise RemitError(f"The {call.tool} call has no text in `{name}`")
    if len(found) > limits.STEERING_VALUES:
        raise RemitError(f"The call has more than {limits.STEERING_VALUES:,} steering values")
    before = "".join(map(assignments, _given(call, contract, "variables"))) if role in COMMAND_ROLES else ""
    for field in found:
        survey.addresses, earlier = {}, set(survey.effects)
        with _bounded(survey, field.value):
            survey_argument(survey, role, before + field.value, call)
        reached = [effect for effect in survey.effects if effect.kind in NETWORK_KINDS]
        if role in ("fetch", "post") and reached and not survey.addresses:
            # Loopback too, which the survey leaves out.
            survey.addresses = {field.value: reached[-1]}
        values += _addresses(survey, field.pointer)
        # In a command, what is read is too much to name, and only what is deleted counts.
        kinds = FILE_KINDS if role in _STEERED_BY_PATH else (Kind.DELETE,)
        new = (effect for effect in survey.effects if effect not in earlier and effect.kind in kinds)
        values += [Value("path", effect.target, effect, field.pointer) for effect in new]
    return values


def _follow_fixed(survey: Survey, call: Call, contract: Contract) -> None:
    """The contract's author chose these, so they have effects, and need nobody to vouch for them."""
    for text, role in contract.fixed.items():
        value = re.sub(r"\{([\w-]+)\}", lambda found: str(call.arguments.get(found[1], found[0])), text)
        with _bounded(survey, value):
            survey_argument(survey, role, value, call)


def _addresses(survey: Survey, pointer: str) -> list[Value]:
    addresses = survey.addresses.items()
    return [Value("url", shapes.canonical("url", url.partition("#")[0]), effect, pointer) for url, effect in addresses]


@contextmanager
def _bounded(survey: Survey, source: str) -> Iterator[None]:
    survey.source = source
    try:
        yield
    except (TooComplexError, RecursionError):
        survey.source = source
        survey.unknown("it is too large or too deeply nested to follow")
