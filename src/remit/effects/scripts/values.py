"""What a script's variables can hold. Containers may be shared or hold themselves, so every walk is charged."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from remit.effects import marks
from remit.effects.scripts.nodes import Closure
from remit.effects.survey import Survey

# Past this many alternatives, a value keeps only where they came from.
_OPTIONS_FOLLOWED = 32


class Number(str):
    """Spelled as text, but `+` does not join it to another."""


@dataclass(slots=True, eq=False)
class Items:
    """A list, tuple or set. Unless it is exact, each item may be there any number of times, in any place."""

    items: list["Value"]
    is_exact: bool = True


@dataclass(slots=True, eq=False)
class Table:
    """A dictionary, or an object whose entries are its attributes."""

    entries: dict[str, "Value"]
    is_object: bool = False
    is_class: bool = False
    makes_lists: bool = False


@dataclass(slots=True, eq=False)
class Either:
    options: tuple["Value", ...]


@dataclass(frozen=True, slots=True)
class Thing:
    """Something that the script does not define, named by how it was reached, as in `boto3.client.upload_file`."""

    name: str
    text: str = marks.UNKNOWN
    # The script's own value, if this is a method of one.
    receiver: "Value | None" = None
    # The file or host that it is connected to.
    address: str = ""
    # Whether it belongs to a database in memory or in a temporary folder.
    is_scratch: bool = False


@dataclass(slots=True, eq=False)
class Scope:
    values: dict[str, "Value"] = field(default_factory=dict)
    parent: "Scope | None" = None
    # The names that `global` and `nonlocal` share with an outer scope.
    shared: set[str] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class Function:
    node: Closure
    scope: Scope
    instance: Table | None = None


Value: TypeAlias = str | Items | Table | Either | Thing | Function
Keywords: TypeAlias = Mapping[str, Value]

SOME_NUMBER = Number(marks.PLAIN)
NOTHING = Number("None")


def options(value: Value) -> Sequence[Value]:
    return value.options if isinstance(value, Either) else (value,)


def whole_number(value: Value | None) -> int | None:
    is_whole = isinstance(value, str) and len(value) < 10 and value.removeprefix("-").isdecimal()
    return int(str(value)) if is_whole else None


def some(*items: Value) -> Items:
    return Items(list(items), is_exact=False)


class Values:
    """Ways of looking into values, each charged to one survey."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey

    def either(self, values: Iterable[Value]) -> Value:
        given = [option for value in values for option in options(value)]
        distinct = tuple(option for option in self.distinct(given) if option is not NOTHING)
        if len(distinct) > _OPTIONS_FOLLOWED:
            return self._blurred(distinct)
        return Either(distinct) if len(distinct) > 1 else (*distinct, *given[:1], marks.UNKNOWN)[0]

    def distinct(self, values: list[Value]) -> list[Value]:
        # Equal texts are compared to their ends.
        self.survey.step(len(values) // 4 + sum(map(_length, values)) // 32_768)
        return list(dict.fromkeys(values))

    def each(self, change: Callable[..., Value], *values: Value) -> Value:
        """Apply `change` to every combination of alternatives."""
        if not any(isinstance(value, Either) for value in values):
            return change(*values)
        results = []
        for combination in itertools.product(*map(options, values)):
            self.survey.step(1 + len(values) // 8)
            results.append(change(*combination))
        return self.either(results)

    def combinations(self, values: Sequence[Value]) -> list[list[str]]:
        """Return each way of reading `values` as texts."""
        choices, count = [], 1
        for value in values:
            texts = self.texts(value)
            if count * len(texts) > _OPTIONS_FOLLOWED:
                texts = [self._blurred(texts)]
            count *= len(texts)
            choices.append(texts)
        self.survey.step(count * len(values) // 4)
        return [list(combination) for combination in itertools.product(*choices)]

    def joined(self, values: Sequence[Value], separator: str = "") -> Value:
        return self.either([self._glued(pieces, separator) for pieces in self.combinations(values)])

    def texts(self, value: Value) -> list[str]:
        return [self.text(option) for option in options(value)]

    def text(self, value: Value) -> str:
        if isinstance(value, str):
            return self.survey.spend(value)
        if isinstance(value, Thing) and value.receiver is None:
            return self.survey.spend(value.text)
        return self._blurred([value])

    def gaps(self, *values: Value) -> str:
        """Stand for something made from `values` in a way that is not followed."""
        return marks.gaps(self._glued(self.words(*values)) + marks.UNKNOWN)

    def words(self, *values: Value) -> list[str]:
        """Return every text inside `values`, looking into each container once."""
        words: list[str] = []
        left, seen = list(reversed(values)), set()
        while left:
            value = left.pop()
            if isinstance(value, str):
                words.append(value)
            elif id(value) not in seen:
                seen.add(id(value))
                parts = _parts(value)
                self.survey.step(1 + len(parts) // 8)
                left += reversed(parts)
        return words

    def elements(self, value: Value) -> Items:
        """Return what a loop over `value` would see."""
        match value:
            case Items(items, is_exact):
                found = Items(list(items), is_exact)
            case Table(entries):
                found = Items(list(entries), is_exact=False)
            case Either(choices):
                found = some(*(item for choice in choices for item in self.elements(choice).items))
            case str() | Thing("File"):
                found = some(*dict.fromkeys(self.lines(self.text(value))))
            case _:
                found = some(self.gaps(value))
        self.survey.step(len(found.items) // 4)
        return found

    def flat(self, values: Iterable[Value]) -> list[Value]:
        """Put the items of each list in its place."""
        found = [option for value in values for option in options(value)]
        self.survey.step(len(found) // 4)
        return [item for one in found for item in (self.elements(one).items if isinstance(one, Items) else [one])]

    def lines(self, text: str) -> list[str]:
        self.survey.step(len(text) // 256)
        return text.splitlines()

    def _blurred(self, values: Sequence[Value]) -> str:
        return marks.derived(self._glued(self.words(*values))) or marks.UNKNOWN

    def _glued(self, pieces: list[str], separator: str = "") -> str:
        # Charged before it is built, since the pieces may be one long text many times over.
        for piece in pieces:
            self.survey.spend(piece)
            self.survey.spend(separator)
        return separator.join(pieces)


def _length(value: Value | None) -> int:
    if isinstance(value, Thing):
        return len(value.text) + len(value.address) + _length(value.receiver)
    return len(value) if isinstance(value, str) else 0


def _parts(value: Value) -> Sequence[Value]:
    match value:
        case Items(items):
            return items
        case Table(entries):
            return [*entries, *entries.values()]
        case Either(choices):
            return choices
        case Thing(_, text, receiver):
            return (text,) if receiver is None else (text, receiver)
    return ()
