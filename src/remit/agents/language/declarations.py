"""The grammar of a file and its blocks."""

from collections.abc import Callable, Mapping

from remit.agents.language.errors import Document, either
from remit.agents.language.expressions import BOOLEANS, LITERALS, Expressions
from remit.agents.language.tree import Node

_RULES = ("allow", "deny", "require", "audit")
_INNER_BLOCKS = {"memory": "search", "webhook": "filter"}


def parse_tree(document: Document) -> Node:
    """Return the syntax tree, without checking what the blocks mean."""
    return _Declarations(document).file()


class _Declarations(Expressions):
    def file(self) -> Node:
        readers = {
            "metadata": self._metadata,
            "agent": self._agent,
            "policy": self._policy,
            "function": self._function,
            "type": self._type_definition,
            "schedule": self._schedule,
            "channel": self._channel,
            "memory": self._unseparated,
            "webhook": self._unseparated,
        }
        items = []
        while self.token.kind != "end":
            items.append(self._one_of(readers, "A file holds only those. Start a comment with `//` or `#`."))
        return Node("file", "", 0, len(self.document.text), tuple(items))

    def _one_of(self, readers: Mapping[str, Callable[[], Node]], remedy: str) -> Node:
        if self.token.text not in readers:
            raise self.unexpected(either(list(readers)), remedy, list(readers))
        return readers[self.token.text]()

    def _header(self) -> tuple[int, str]:
        keyword = self.take()
        remedy = f"Write `{keyword.text} my_name`: letters, digits and `_`, with no quotes."
        name = self.name(f"a name for the {keyword.text}", remedy)
        if self.token.text in ("-", "."):
            raise self.unexpected("the end of the name", remedy)
        return keyword.start, name

    def _metadata(self) -> Node:
        return self.node("metadata", self.take().start, [self._setting("[", "{") for _ in self.entries("{")])

    def _agent(self) -> Node:
        start, name = self._header()
        readers = {
            "capabilities": self._capabilities,
            "policy": self._policy,
            "function": self._function,
            "with": self._with,
        }
        parts = self._signature(optional=True)
        remedy = "An agent holds only those. If the agent ends here, close it with `}`."
        parts += [self._one_of(readers, remedy) for _ in self.entries("{")]
        return self.node("agent", start, parts, name)

    def _capabilities(self) -> Node:
        start, names = self.take().start, []
        self._separator("capabilities", ("=", ":"))
        for _ in self.entries("[", "required"):
            if self.token.kind not in ("string", "name"):
                raise self.unexpected("a capability", 'Write a list of names, such as ["read", "write"].')
            names.append(self.leaf())
        return self.node("capabilities", start, names)

    def _policy(self) -> Node:
        start, name = self._header()
        return self.node("policy", start, [self._rule() for _ in self.entries("{")], name)

    def _rule(self) -> Node:
        if self.token.text not in _RULES:
            raise self.unexpected(f"{either(_RULES)}", 'Write a rule such as `allow: "my_tool"`, with no `;`.', _RULES)
        keyword = self.take()
        self.expect(":", f"Write `{keyword.text}:` with a colon.")
        parts = [self.expression()]
        if self.accept("if"):
            parts.append(self.expression())
        return self.node("rule", keyword.start, parts, keyword.text)

    def _with(self) -> Node:
        start, parts = self.take().start, []
        while self.token.text != "{":
            parts.append(self._setting("[", separators=("=",), closer="{"))
            self.accept(",")
        return self.node("with", start, [*parts, self.block()])

    def _function(self) -> Node:
        start, name = self._header()
        return self.node("function", start, [*self._signature(optional=False), self.block()], name)

    def _signature(self, *, optional: bool) -> list[Node]:
        parts = [] if optional and self.token.text != "(" else [self._typed("parameter") for _ in self.entries("(")]
        return [*parts, self._type()] if self.accept("->") else parts

    def _typed(self, kind: str) -> Node:
        start, name = self.token.start, self.name("a name", "Write it as `name: Type`.")
        self.expect(":", f"Give its type, as in `{name[:40]}: String`.")
        return self.node(kind, start, [self._type()], name)

    def _type(self) -> Node:
        self.descend()
        start, name = self.token.start, self.name("a type", "Write one such as `String` or `Map<String, Number>`.")
        arguments = [self._type() for _ in self.entries("<", "required")] if self.token.text == "<" else []
        self.depth -= 1
        return self.node("type", start, arguments, name)

    def _type_definition(self) -> Node:
        start, name = self._header()
        self.expect("=", "Write `type Name = Other` or `type Name = { field: Type }`.")
        if self.token.text != "{":
            return self.node("alias", start, [self._type()], name)
        return self.node("structure", start, [self._typed("attribute") for _ in self.entries("{")], name)

    def _schedule(self) -> Node:
        start, name = self._header()
        return self.node("schedule", start, [self._setting() for _ in self.entries("{")], name)

    def _channel(self) -> Node:
        start, name = self._header()
        parts = []
        for _ in self.entries("{"):
            word = "" if self.peek().text in ("=", ":") else self.token.text.lower()
            if word in ("policy", "data_classification") and word != self.token.text:
                raise self.miscased(self.token)
            if word == "policy":
                parts.append(self._policy())
            elif word == "data_classification":
                parts.append(self.node(word, self.take().start, [self._setting() for _ in self.entries("{")]))
            else:
                parts.append(self._setting("["))
        return self.node("channel", start, parts, name)

    def _unseparated(self) -> Node:
        kind = self.token.text
        start, name = self._header()
        inner, parts = _INNER_BLOCKS[kind], []
        for _ in self.entries("{"):
            if self.token.text.lower() != inner or self.peek().text != "{":
                parts.append(self._setting(separators=()))
            elif self.token.text != inner:
                raise self.miscased(self.token)
            else:
                first = self.take()
                parts.append(self.node(inner, first.start, [self._setting(separators=()) for _ in self.entries("{")]))
        return self.node(kind, start, parts, name)

    def _setting(self, *brackets: str, separators: tuple[str, ...] = ("=", ":"), closer: str = "}") -> Node:
        """Take a key and a value. `brackets` are those that the value may open."""
        start, remedy = self.token.start, "A key is a name with no quotes."
        if self.token.text in separators:
            remedy = "Check that the key before this one has a value."
        key = self.name(f"a key or `{closer}`", remedy)
        if separators:
            self._separator(key, separators)
        token = self.token
        if token.text in brackets:
            value = self.array() if token.text == "[" else self.record(token.start)
        elif token.kind == "name" or token.kind in LITERALS:
            value = self.leaf("boolean" if token.text in BOOLEANS else "")
        elif token.text in ("=", ":") and not separators:
            raise self.unexpected("a value", f"Delete the `{token.text}`: in this block a value follows its key.")
        else:
            raise self.unexpected("a value", "Write a string, a number, a duration, `true`, `false` or a name.")
        return self.node("setting", start, [value], key)

    def _separator(self, key: str, separators: tuple[str, ...]) -> None:
        if self.token.text not in separators:
            raise self.unexpected(either(separators), f"Write `{key[:40]} = value`, with any text in double quotes.")
        self.take()
