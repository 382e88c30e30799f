"""Indexing, and the functions and methods of lists and dictionaries, in Python's spelling and JavaScript's."""

from collections.abc import Sequence

from remit.effects import marks
from remit.effects.scripts.branches import Branches
from remit.effects.scripts.values import (
    NOTHING,
    SOME_NUMBER,
    Items,
    Keywords,
    Table,
    Value,
    Values,
    options,
    some,
    whole_number,
)


class Containers:
    def __init__(self, values: Values, branches: Branches) -> None:
        self._values = values
        self._branches = branches

    def item(self, owner: Items | Table, key: str, missing: Value | None = None) -> Value:
        """Return what `key` may select."""
        values = self._values
        if isinstance(owner, Items):
            at = whole_number(key)
            if owner.is_exact and at is not None:
                return owner.items[at] if -len(owner.items) <= at < len(owner.items) else marks.UNKNOWN
            return values.either(owner.items)
        if owner.makes_lists:
            owner.entries.setdefault(key, some())
        is_vague = marks.MARK.search(key)
        if key in owner.entries and not is_vague:
            return owner.entries[key]
        values.survey.step(len(owner.entries) // 4)
        found = [value for name, value in owner.entries.items() if is_vague or not name.isascii()]
        return values.either(found if missing is None else [*found, missing])

    def put(self, owner: Value, key: str, value: Value) -> None:
        if isinstance(owner, Table):
            is_shared = key in owner.entries and marks.MARK.search(key)
            self._branches.store(
                owner.entries, key, self._values.either([owner.entries[key], value]) if is_shared else value
            )
        elif isinstance(owner, Items):
            at = whole_number(key)
            if owner.is_exact and at is not None and -len(owner.items) <= at < len(owner.items):
                owner.items[at] = self._values.either([owner.items[at], value])
            else:
                self._add(owner, some(value))

    def merge(self, table: Table, other: Value) -> Table:
        for option in options(other):
            if isinstance(option, Table):
                self._values.survey.step(len(option.entries) // 2)
                for key, value in list(option.entries.items()):
                    self.put(table, key, value)
            else:
                for pair in self._values.elements(option).items:
                    both = pair.items if isinstance(pair, Items) and len(pair.items) == 2 else [marks.UNKNOWN, pair]
                    self.put(table, self._values.text(both[0]), both[1])
        return table

    def function(self, action: str, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
        """Return what a built-in function gives, or None if `action` is not one."""
        first, elements = arguments[0] if arguments else Items([]), self._values.elements
        match action:
            case "list":
                return elements(first)
            case "shuffled":
                return some(*elements(first).items)
            case "pick":
                return self._values.either(arguments if len(arguments) > 1 else elements(first).items)
            case "range":
                return some(SOME_NUMBER)
            case "enumerate":
                return some(*(Items([SOME_NUMBER, item]) for item in elements(first).items))
            case "zip":
                return self._zipped([elements(argument) for argument in arguments])
            case "chain":
                return some(*(item for argument in arguments for item in elements(argument).items))
            case "table":
                return self.merge(self.merge(Table({}), first), Table(dict(keywords)))
            case "lists":
                return Table({}, makes_lists=True)
            case "keys" | "values" | "entries":
                return self.method(first, action, [], {}) if isinstance(first, Table) else self._values.gaps(first)
        return None

    def method(self, owner: Items | Table, name: str, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
        """Return what a method gives, or None if it is not one that is followed."""
        if name in ("includes", "has", "indexOf", "index", "count"):
            return SOME_NUMBER
        if isinstance(owner, Items):
            return self._of_list(owner, name, arguments)
        key = self._values.text(arguments[0]) if arguments else ""
        second = arguments[1] if len(arguments) > 1 else NOTHING
        match name:
            case "get" | "pop":
                return self.item(owner, key, second)
            case "set":
                self.put(owner, key, second)
            case "setdefault":
                return owner.entries.setdefault(key, second)
            case "update":
                self.merge(self.merge(owner, arguments[0] if arguments else Table({})), Table(dict(keywords)))
            case "copy":
                return self.merge(Table({}), owner)
            case "keys" | "values" | "items" | "entries":
                self._values.survey.step(len(owner.entries) // 2)
                if name in ("keys", "values"):
                    return some(*(owner.entries if name == "keys" else owner.entries.values()))
                return some(*(Items([*pair]) for pair in owner.entries.items()))
            case _:
                return None
        return NOTHING

    def _of_list(self, owner: Items, name: str, arguments: Sequence[Value]) -> Value | None:
        elements = self._values.elements
        match name:
            case "append" | "push" | "add":
                self._add(owner, Items(list(arguments)))
            case "extend" | "update" if arguments:
                self._add(owner, elements(arguments[0]))
            case "insert" | "unshift" | "appendleft" | "splice":
                at = whole_number(arguments[0]) if arguments and name in ("insert", "splice") else 0
                self._values.survey.step(len(owner.items) // 64)
                owner.items[at or 0 : at or 0] = arguments[{"insert": 1, "splice": 2}.get(name, 0) :]
                owner.is_exact = False
            case "pop" | "shift" | "popleft" | "at" | "remove":
                owner.is_exact = False
                return self._values.either(owner.items)
            case "sort" | "reverse":
                owner.is_exact = False
            case "copy" | "values":
                return elements(owner)
            case "slice":
                return self.sliced(owner, *[*arguments, None, None][:2])
            case "concat" | "flat":
                return some(*self._values.flat([owner, *arguments] if name == "concat" else owner.items))
            case "entries":
                return self.function("enumerate", [owner], {})
            case "join":
                return self._values.joined(owner.items, self._values.text(arguments[0]) if arguments else ",")
            case _:
                return None
        return owner

    def sliced(self, owner: Items, start: Value | None, stop: Value | None) -> Items:
        items = self._values.elements(owner).items
        if owner.is_exact and all(bound is None or whole_number(bound) is not None for bound in (start, stop)):
            return Items(items[whole_number(start) : whole_number(stop)])
        return some(*items)

    def _add(self, owner: Items, more: Items) -> None:
        owner.items += more.items
        owner.is_exact = owner.is_exact and more.is_exact and self._branches.is_certain

    def _zipped(self, columns: list[Items]) -> Items:
        if all(column.is_exact for column in columns):
            return Items([Items(list(row)) for row in zip(*(column.items for column in columns), strict=False)])
        return some(Items([self._values.either(column.items) for column in columns]))
