"""The grammar of expressions and statements."""

from remit.agents.language.cursor import Cursor
from remit.agents.language.errors import SourceError
from remit.agents.language.tree import Node

LITERALS = ("string", "duration", "number", "vault")
BOOLEANS = ("true", "false")

_LEVELS = (("||",), ("&&",), ("==", "!=", "in"), ("<", ">", "<=", ">="), ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=")
_OPENING = ("(", "[", "{", "!", "-")
_STATEMENTS = ("if", "let", "return", "for", "match", "try", "else", "catch")


class Expressions(Cursor):
    """`head` is true in what follows `if`, `for ... in` or `match`, where `x {` may open the block."""

    def expression(self, loosest: int = 0, *, head: bool = False) -> Node:
        outer = self.depth
        self.descend()
        left = self._operand(head)
        while (level := self._level()) >= loosest:
            parts = [left]
            while self._level() == level:
                parts += [self.leaf("operator"), self.expression(level + 1, head=head)]
            left = self.node("binary", left.start, parts)
        self.depth = outer
        return left

    def _level(self) -> int:
        # Commas are optional in a record, so `in:` is its next key.
        if self.token.text == "in" and self.peek().text == ":":
            return -1
        return _PRECEDENCE.get(self.token.text, -1)

    def _operand(self, head: bool) -> Node:
        first = self.token
        if first.text in ("!", "-") or (first.text == "not" and self._starts_operand(1)):
            self.take()
            return self.node("prefix", first.start, [self.expression(len(_LEVELS), head=head)], first.text)
        parts = [self._primary(head)]
        while (token := self.token).text in (".", "[", "("):
            if self.accept("."):
                parts.append(self.node("member", token.start, text=self.name("a name after `.`")))
            elif self.accept("["):
                index = self.expression()
                self.expect("]")
                parts.append(self.node("index", token.start, [index]))
            else:
                parts.append(self.node("call", token.start, [self._argument() for _ in self.entries("(", "required")]))
        return self.node("postfix", first.start, parts) if len(parts) > 1 else parts[0]

    def _starts_operand(self, ahead: int) -> bool:
        token = self.peek(ahead)
        return token.kind == "name" or token.kind in LITERALS or token.text in _OPENING

    def _argument(self) -> Node:
        first = self.token
        if first.kind != "name" or self.peek().text not in ("=", ":"):
            return self.expression()
        self.take()
        self.take()
        return self.node("argument", first.start, [self.expression()], first.text)

    def _primary(self, head: bool) -> Node:
        first = self.token
        if first.kind in LITERALS:
            return self.leaf()
        if first.text in BOOLEANS:
            return self.leaf("boolean")
        if first.text == "if":
            return self._if()
        if first.text == "[":
            return self.array()
        if first.text == "{":
            return self.record(first.start)
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return self.node("group", first.start, [inner])
        if first.kind != "name":
            raise self.unexpected("an expression", "Write a value, a name or a call here.")
        name = self.leaf()
        if self.accept("=>"):
            return self.node("lambda", first.start, [self.expression(head=head)], name.text)
        if self.token.text == "{" and (not head or self._cannot_be_block()):
            return self.record(first.start, name.text)
        return name

    def _has_key(self, ahead: int) -> bool:
        return self.peek(ahead).kind in ("name", "string") and self.peek(ahead + 1).text == ":"

    def _cannot_be_block(self) -> bool:
        """No block starts with `key:`. And `{}` is a record only when what follows it has to be the block."""
        if self.peek().text == "}":
            return self.peek(2).text == "{" and self.peek(3).text != "}" and not self._has_key(3)
        return self._has_key(1)

    def array(self) -> Node:
        return self.node("array", self.token.start, [self.expression() for _ in self.entries("[", "required")])

    def record(self, start: int, name: str = "") -> Node:
        fields = []
        for _ in self.entries("{"):
            if self.token.kind not in ("name", "string"):
                raise self.unexpected("a key or `}`", "Write each field as `key: value`.")
            key = self.take()
            self.expect(":", "Write each field as `key: value`.")
            fields.append(self.node("field", key.start, [self.expression()], key.text))
        return self.node("record", start, fields, name)

    def block(self) -> Node:
        self.descend()
        block = self.node("block", self.token.start, [self._statement() for _ in self.entries("{", "none")])
        self.depth -= 1
        return block

    def _statement(self) -> Node:
        first, following = self.token, self.peek()
        match first.text:
            case "if":
                return self._if()
            case "let" if following.kind == "name":
                self.take()
                name = self.take().text
                self.expect("=", "Write `let name = value;`.")
                return self._ended("let", first.start, [self.expression()], name)
            case "return":
                self.take()
                return self._ended("return", first.start, [] if following.text == ";" else [self.expression()])
            case "for" if following.kind == "name":
                self.take()
                name = self.take().text
                self.expect("in", "Write `for name in items { ... }`.")
                return self.node("for", first.start, [self.expression(head=True), self.block()], name)
            case "match" if self._starts_operand(1):
                return self._match()
            case "try" if following.text == "{":
                return self._try()
        try:
            return self._simple_statement()
        except SourceError:
            # `Try {` and `If (x) {` read as expressions for a while, so the fault shows far from its cause.
            if first.text not in _STATEMENTS and first.text.lower() in _STATEMENTS:
                raise self.miscased(first) from None
            raise

    def _simple_statement(self) -> Node:
        left = self.expression()
        if self.token.text in _ASSIGNMENTS:
            if (left.children[-1] if left.kind == "postfix" else left).kind not in ("name", "member", "index"):
                remedy = "Assign to a name, a member or an index. To compare, write `==`."
                raise self.document.error(left.start, "this cannot be assigned to", remedy)
            operator = self.take().text
            return self._ended("assignment", left.start, [left, self.expression()], operator)
        return left if self.token.text == "}" else self._ended("statement", left.start, [left])

    def _ended(self, kind: str, start: int, children: list[Node], text: str = "") -> Node:
        self.expect(";", "End the statement before it with `;`.")
        return self.node(kind, start, children, text)

    def _if(self) -> Node:
        start, parts = self.take().start, []
        while True:
            if self.token.text == "let" and self.peek().kind == "name":
                first, pattern = self.take(), self.expression(len(_LEVELS), head=True)
                self.expect("=", "Write `if let Some(name) = value { ... }`.")
                parts.append(self.node("let", first.start, [pattern, self.expression(head=True)]))
            else:
                parts.append(self.expression(head=True))
            parts.append(self.block())
            if not self.accept("else"):
                return self.node("if", start, parts)
            if not self.accept("if"):
                return self.node("if", start, [*parts, self.block()])

    def _match(self) -> Node:
        start, parts = self.take().start, [self.expression(head=True)]
        for _ in self.entries("{"):
            if self.token.kind not in ("string", "number", "name"):
                raise self.unexpected("a pattern or `}`", "A pattern is a string, a number, a name or `_`.")
            pattern = self.take()
            self.expect("=>", "Write each arm as `pattern => result`.")
            arm = self.block() if self.token.text == "{" and not self._has_key(1) else self.expression()
            parts.append(self.node("arm", pattern.start, [arm], pattern.text))
        return self.node("match", start, parts)

    def _try(self) -> Node:
        start, parts = self.take().start, [self.block()]
        while self.token.text == "catch" and self.peek().text == "(":
            first = self.take()
            self.take()
            caught = self.name("a name for the error")
            if self.token.kind == "name":
                caught += " " + self.take().text
            self.expect(")", "Write `catch (name)` or `catch (Type name)`.")
            parts.append(self.node("catch", first.start, [self.block()], caught))
        return self.node("try", start, parts)
