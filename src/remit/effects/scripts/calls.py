"""Works out what an attribute or a call refers to: the script's own function, a built-in method or a library call."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts.containers import Containers
from remit.effects.scripts.library import Library, action_of, method_action
from remit.effects.scripts.strings import Strings
from remit.effects.scripts.values import (
    NOTHING,
    SOME_NUMBER,
    Function,
    Items,
    Keywords,
    Number,
    Table,
    Thing,
    Value,
    some,
)

ENVIRONMENTS = ("os.environ", "process.env")
_SAME_MODULE = re.compile(r"^node:|/promises$|(?<=^fs)-extra$|^graceful-(?=fs$)")
_MODE = re.compile(r"[rwax][bt+]{0,2}")
_OWN_CREDENTIAL = re.compile(r"(?:\w{0,32}_)?(?:key|token|password|secret)")
_NOT_PATHS = (Table, Function, Items, Number)
_INDIRECT = ("call", "apply", "bind")
_PER_ITEM = ("map", "imap", "imap_unordered", "starmap", "flatMap", "forEach", "filter", "find", "some", "every")
# What is worth following when a library function is itself an argument, as in `pool.submit(os.remove, path)`.
_HANDED_ON = ("delete", "copy", "move", "shell", "spawn", "send", "evaluate")


class Calls(ABC):
    def __init__(self, language: str, command: Command, arguments: list[str]) -> None:
        self.language = language
        self.survey = command.survey
        self.library = Library(command, self.script)
        self.values = self.library.values
        self.branches = self.library.branches
        self.containers = Containers(self.values, self.branches)
        self.strings = Strings(self.values)
        # Every name that was looked up. A function with none of these cannot have been called.
        self.mentioned: set[str] = set()
        self._arguments = arguments
        self._options = Table({}, is_object=True)
        # What the runtime provides, by the end of its dotted name.
        self.provided: dict[str, Value] = {}

    @abstractmethod
    def script(self, code: str) -> None: ...

    @abstractmethod
    def enter(self, function: Function, arguments: Sequence[Value], keywords: Keywords, missing: Value) -> Value:
        """Follow a call of the script's own function. Parameters that are given nothing get `missing`."""

    def module(self, name: str) -> Value:
        if name.startswith("remit."):
            self.survey.run(self.survey.source, Risk.TAMPER)
        return self.named(_SAME_MODULE.sub("", name[:200]))

    def named(self, name: str) -> Value:
        return self.provided.get(".".join(name.split(".")[-2:]), Thing(name))

    def attribute(self, owner: Value, name: str) -> Value:
        self.mentioned.add(name)
        return self.values.each(lambda option: self._attribute(option, name[:100]), owner)

    def item(self, owner: Value, key: Value) -> Value:
        return self.values.each(lambda option, index: self._item(option, self.values.text(index)), owner, key)

    def call(self, callee: Value, arguments: Sequence[Value], keywords: Keywords) -> Value:
        self.survey.step(1 + (len(arguments) + len(keywords)) // 2)
        return self.values.each(lambda option: self._call(option, arguments, keywords), callee)

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case Thing():
                return self._of_thing(owner, name)
            case Table(entries, is_object=True) if name in entries:
                found = entries[name]
                return replace(found, instance=owner) if isinstance(found, Function) else found
            case Items() if name == "length":
                return SOME_NUMBER
            case str() if (known := self.strings.attribute(self.survey.spend(owner), name)) is not None:
                return known
        return Thing(f".{name}", receiver=owner)

    def _of_thing(self, owner: Thing, name: str) -> Value:
        if owner.name == "process.env":
            return self.library.variable(name)
        if name in ("default", "promises", "posix"):
            return owner
        if owner.name in ("Temporary", "File") and name == "name":
            return owner.address or marks.UNKNOWN
        if name in ("name", "stem", "suffix", "length", "status", "status_code"):
            return self.strings.attribute(self.values.text(owner), name) or marks.PLAIN
        # Only the ends of a long chain say what it is.
        parts = [*owner.name.split("."), "?" if marks.MARK.search(name) else name]
        found = self.named(".".join(parts if len(parts) < 5 else [parts[0], *parts[-3:]]))
        is_new = isinstance(found, Thing) and found == Thing(found.name)
        return replace(owner, name=found.name) if isinstance(found, Thing) and is_new else found

    def _item(self, owner: Value, key: str) -> Value:
        match owner:
            case Items() | Table():
                self.mentioned.add(key)
                return self.containers.item(owner, key)
            case Thing(name) if name in ENVIRONMENTS:
                return self.library.variable(key)
            case Thing("sys.modules"):
                return self.module(key)
            case Thing(name) if self.language == "javascript" or name.endswith(".__dict__"):
                return self.attribute(replace(owner, name=name.removesuffix(".__dict__")), key)
            case Thing():
                return replace(owner, text=self.values.gaps(owner))
        return marks.derived(self.values.text(owner)) or marks.UNKNOWN

    def _call(self, callee: Value, arguments: Sequence[Value], keywords: Keywords) -> Value:
        match callee:
            case Function():
                return self.enter(callee, arguments, keywords, marks.UNKNOWN)
            case Table(is_class=True):
                return self._instance(callee, arguments, keywords)
            case Thing(name, receiver=receiver):
                method = name.rpartition(".")[2]
                if receiver is not None and name == f".{method}":
                    own = self._own_method(receiver, method, arguments, keywords)
                    if own is not None:
                        return own
                return self._foreign(callee, method, arguments, keywords)
        return self._unknown(Thing("", self.values.gaps(callee)), "", arguments, keywords)

    def _instance(self, kind: Table, arguments: Sequence[Value], keywords: Keywords) -> Value:
        self.survey.step(len(kind.entries) // 4)
        instance = Table(dict(kind.entries), is_object=True)
        start = kind.entries.get("__init__", kind.entries.get("constructor"))
        if isinstance(start, Function):
            self.enter(replace(start, instance=instance), arguments, keywords, marks.UNKNOWN)
        else:
            fields = [name for name, value in kind.entries.items() if not isinstance(value, Function)]
            instance.entries |= {**dict(zip(fields, arguments, strict=False)), **keywords}
        return instance

    def _own_method(self, owner: Value, method: str, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
        if isinstance(owner, Items) and method in _PER_ITEM and arguments:
            return self._per_item(method, arguments[0], owner)
        if isinstance(owner, Items | Table):
            return self.containers.method(owner, method, arguments, keywords)
        if isinstance(owner, str):
            return self.strings.call(self.survey.spend(owner), method, arguments, keywords)
        return self._indirect(owner, method, arguments) if method in _INDIRECT else None

    def _indirect(self, function: Value, method: str, arguments: Sequence[Value]) -> Value:
        if method == "bind" and len(arguments) < 2:
            return function
        is_listed = method == "apply" and len(arguments) > 1
        return self.call(function, self.values.elements(arguments[1]).items if is_listed else arguments[1:], {})

    def _per_item(self, method: str, function: Value, source: Value) -> Value:
        items, results = self.values.elements(source).items, some()
        for item in items or [marks.UNKNOWN]:
            given = self.values.elements(item).items if method == "starmap" else [item]
            if self.language == "javascript" and isinstance(function, Function):
                given.append(SOME_NUMBER)
            results.items.append(self.branches.maybe(partial(self.call, function, given, {})))
        if method == "flatMap":
            return self.containers.method(results, "flat", [], {}) or results
        return {"filter": some(*items), "find": self.values.either(items)}.get(method, results)

    def _foreign(self, callee: Thing, method: str, arguments: Sequence[Value], keywords: Keywords) -> Value:
        if action := action_of(self.language, callee.name):
            result = self._action(action, callee, arguments, keywords)
        elif callee.name.startswith(("File.", "HttpRequest.")) and method in ("read", "readlines", "text", "json"):
            return self.strings.call(callee.text, method, [], {}) or callee.text
        elif (action := method_action(self.language, method)) and _fits(method, arguments, keywords):
            owner = callee.text if callee.receiver is None else callee.receiver
            # `Image.open(path)` has the shape of `path.open(mode)`.
            is_mode = not arguments or all(map(_MODE.fullmatch, self.values.texts(arguments[0])))
            given = arguments if method == "open" and not is_mode and callee.receiver is None else [owner, *arguments]
            result = self._action(action, callee, given, keywords)
        else:
            return self._unknown(callee, method, arguments, keywords)
        for function in (*arguments, *keywords.values()):
            if isinstance(function, Function):
                self._callback(function, [], self.values.either(self._handed(action, result, arguments)))
        return result

    def _handed(self, action: str, result: Value, arguments: Sequence[Value]) -> list[Value]:
        """A `key` is handed the items, and any other callback the result."""
        return self.values.elements(arguments[0]).items if action in ("pick", "shuffled", "list") else [result]

    def _callback(self, function: Function, arguments: Sequence[Value], missing: Value) -> None:
        self.branches.maybe(partial(self.enter, function, arguments, {}, missing))

    def _action(self, action: str, callee: Thing, arguments: Sequence[Value], keywords: Keywords) -> Value:
        first = arguments[0] if arguments else ""
        match action:
            case "import":
                return self.values.either([self.module(name) for name in self.values.texts(first)])
            case "loader":
                return Thing("require")
            case "attribute" if len(arguments) > 1:
                self.mentioned.add("getattr")
                return self.values.either([self.attribute(first, name) for name in self.values.texts(arguments[1])])
            case "option":
                self._option([self.values.text(name) for name in arguments], keywords)
                return NOTHING
            case "options":
                return self._options
            case "attribute":
                return marks.UNKNOWN
        known = self.containers.function(action, [a for a in arguments if not isinstance(a, Function)], keywords)
        return self.library.call(action, arguments, keywords, callee) if known is None else known

    def _option(self, names: list[str], keywords: Keywords) -> None:
        """An `argparse` option holds its default, or any of the script's arguments."""
        name = max(names, key=len, default="").lstrip("-").replace("-", "_")
        self.survey.step(len(self._arguments) // 4)
        given = [word.partition("=")[2] if word.startswith("-") else word for word in self._arguments]
        value = self.values.either([*filter(None, given), keywords.get("default", NOTHING)])
        self._options.entries[self.values.text(keywords.get("dest", name))] = value

    def _unknown(self, callee: Thing, method: str, arguments: Sequence[Value], keywords: Keywords) -> Value:
        """The result keeps where the arguments came from, and any function among them is taken to be called."""
        values = self.values
        # A client that is given its key uses it, and does not print it.
        kept = [value for name, value in keywords.items() if not _OWN_CREDENTIAL.fullmatch(name)]
        things = [callee, *(value for value in (*arguments, *kept) if isinstance(value, Thing))]
        address = values.text(keywords["endpoint_url"]) if "endpoint_url" in keywords else callee.address
        result = Thing(
            callee.name, values.gaps(callee, *arguments, *kept), None, address, any(t.is_scratch for t in things)
        )
        if method in _PER_ITEM and len(arguments) > 1 and self.language == "python":
            return self._per_item(method, arguments[0], arguments[1])
        if method == "partial" and len(arguments) == 1:
            return arguments[0]
        owner = callee.receiver or replace(callee, name=callee.name.rpartition(".")[0])
        if method in _INDIRECT and self.language == "javascript":
            return self._indirect(owner, method, arguments)
        if method in ("then", "pipe") and arguments:
            return self.call(arguments[0], [owner], {}) if method == "then" else self._pipe(owner, arguments[0])
        for at, function in enumerate((*arguments, *kept)):
            if not isinstance(function, Function | Thing):
                continue
            rest = values.elements(keywords["args"]).items if "args" in keywords else arguments[at + 1 : at + 17]
            if isinstance(function, Function):
                self._callback(function, rest, replace(result, name="callback"))
            elif rest and action_of(self.language, function.name) in _HANDED_ON:
                self.call(function, rest, {})
        return result

    def _pipe(self, source: Value, stream: Value) -> Value:
        self.call(self.attribute(stream, "write"), [source], {})
        return stream


def _fits(method: str, arguments: Sequence[Value], keywords: Keywords) -> bool:
    """Whether a method that paths share with other things is given what a path's would be."""
    if method not in ("rename", "replace"):
        return True
    given = [*arguments, *keywords.values()]
    return len(given) == 1 and set(keywords) <= {"target"} and not isinstance(given[0], _NOT_PATHS)
