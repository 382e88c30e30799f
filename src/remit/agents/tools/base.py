"""What every tool is made of."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from remit.core.calls import Call
from remit.core.errors import RemitError
from remit.core.labels import Label, Sensitivity
from remit.core.text import shorten
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.tools.arguments import RefusedValueError


@dataclass(frozen=True, slots=True)
class Done:
    """`value` is what the gate observes, if that is more than the `text`.

    A failure `is_fault` if it is the tool's, and not an answer such as a test that does not pass.
    """

    text: str
    value: Any = None
    failed: bool = False
    problem: str = ""
    is_fault: bool = False
    was_cut_short: bool = False
    label: Label = field(default_factory=Label)


@dataclass(frozen=True, slots=True)
class Ready:
    """A frozen call, and how to run it. `sensitivity` is that of what it would read.

    One that `is_ordered` was chosen by a person and not by a model, so it needs no permit. Any `forbid` still holds.
    """

    call: Call
    contract: Contract
    run: Callable[[Reserved], Awaitable[Done]]
    resolved: Mapping[str, Any] = field(default_factory=dict)
    action: str | None = None
    sensitivity: Sensitivity = Sensitivity.PUBLIC
    is_ordered: bool = False


@dataclass(frozen=True, slots=True)
class Tool:
    """One that is not offered is kept from the model's list, since no policy could allow it. It is still judged."""

    name: str
    description: str
    schema: dict[str, Any]
    prepare: Callable[[Mapping[str, Any]], Ready]
    runs_alone: bool = False
    is_offered: bool = True


async def never(_: Reserved) -> Done:
    raise RemitError("This is not a call that runs")


def schema_of(required: Mapping[str, str], optional: Mapping[str, str] = {}) -> dict[str, Any]:
    """Each argument is text, and is given with its description."""
    properties = {name: {"type": "string", "description": about} for name, about in {**required, **optional}.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def texts_of(schema: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, str]:
    """Return the arguments that were given, as text and otherwise untouched."""
    texts = {}
    for name, value in ((name, value) for name, value in given.items() if value is not None):
        if name not in schema["properties"]:
            raise RefusedValueError(f"`{shorten(name, 80)}`: the tool has no such argument")
        if type(value) not in (str, int):
            raise RefusedValueError(f"`{name}`: it is not text")
        if (text := str(value)) != text.encode(errors="replace").decode():
            raise RefusedValueError(f"`{name}`: it is not valid Unicode")
        texts[name] = text
    for name in (name for name in schema["required"] if name not in texts):
        raise RefusedValueError(f"`{name}`: it is required")
    return texts
