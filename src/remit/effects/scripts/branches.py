"""Keeps track of assignments, so that after a branch a variable holds whatever any way through it left there."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from remit.effects.scripts.values import Value, Values

_Place = dict[str, Value]
_Slot = tuple[int, str]
_Result = TypeVar("_Result")


class Branches:
    def __init__(self, values: Values) -> None:
        self._values = values
        # For each open branch, what it has overwritten.
        self._journals: list[dict[_Slot, tuple[_Place, Value | None]]] = []
        # Every assignment of the innermost `try`.
        self._history: list[tuple[_Place, str, Value]] | None = None

    @property
    def is_certain(self) -> bool:
        return not self._journals

    def store(self, place: _Place, key: str, value: Value) -> None:
        if self._journals:
            self._journals[-1].setdefault((id(place), key), (place, place.get(key)))
        if self._history is not None:
            self._history.append((place, key, value))
        place[key] = value

    def attempt(self, body: Callable[[], object], handlers: Callable[[], object]) -> None:
        """Follow a `try`. Its handlers may start after any of the body's assignments."""
        history: list[tuple[_Place, str, Value]] = []

        def watched() -> None:
            outer, self._history = self._history, history
            body()
            self._history = outer

        def interrupted() -> None:
            self._values.survey.step(len(history) // 2)
            for place, key, value in history:
                self.store(place, key, self._values.either([value, place.get(key, value)]))
            handlers()

        self.one_of([watched, interrupted])

    def maybe(self, branch: Callable[[], _Result]) -> _Result:
        results: list[_Result] = []
        self.one_of([lambda: results.append(branch()), lambda: None])
        return results[0]

    def one_of(self, branches: Iterable[Callable[[], object]]) -> None:
        changes: dict[_Slot, tuple[_Place, list[Value]]] = {}
        count = 0
        for branch in branches:
            count += 1
            self._journals.append({})
            branch()
            journal = self._journals.pop()
            self._values.survey.step(len(journal) // 2)
            for slot, (place, before) in journal.items():
                key = slot[1]
                changes.setdefault(slot, (place, []))[1].append(place[key])
                if before is None:
                    del place[key]
                else:
                    place[key] = before
        for (_, key), (place, ends) in changes.items():
            untouched = [place[key]] if len(ends) < count and key in place else []
            self.store(place, key, self._values.either(ends + untouched))
