"""Translates JavaScript's expressions into Python's syntax tree, keeping only what can carry a value."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from remit.effects import marks
from remit.effects.scripts.javascript_tokens import Token, UnreadableError
from remit.effects.scripts.nodes import Binding, Closure, Pattern

_Node = TypeVar("_Node")
_END = Token("end", "", starts_line=True)
_LEVELS = ("?? ||", "&&", "| ^ &", "== != === !== < > <= >= in instanceof", "<< >> >>>", "+ -", "* / % **")
_STRENGTH = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_PREFIXES = ("!", "~", "+", "-", "++", "--", "typeof", "void", "delete")
_AFTER_A_TYPE = (*"=,;)]{}", "=>")
_CONSTANTS = {"null": None, "undefined": None, "true": True, "false": False}
_SOME_NUMBER = ast.Constant(0.5)


class ExpressionParser(ABC):
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens[::-1]

    @abstractmethod
    def block(self) -> list[ast.stmt]: ...

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[-1 - ahead] if ahead < len(self._tokens) else _END

    def word(self, ahead: int = 0) -> str:
        """Return a coming sign or name, or nothing for any other token."""
        token = self.peek(ahead)
        return token.text if token.kind in ("sign", "name") else ""

    def take(self, kind: str | None = None) -> Token:
        if not self._tokens or kind not in (None, self.peek().kind):
            raise UnreadableError
        return self._tokens.pop()

    def accept(self, *words: str) -> str:
        return self.take().text if self.word() in words else ""

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise UnreadableError

    def listed(self, closer: str, read: Callable[[], _Node]) -> list[_Node]:
        found = []
        while not self.accept(closer):
            found.append(read())
            if self.word() != closer:
                self.expect(",")
        return found

    def sequence(self) -> ast.expr:
        parts = [self.expression()]
        while self.accept(","):
            parts.append(self.expression())
        return _last(parts)

    def expression(self) -> ast.expr:
        if self.word() == "async" and (self.word(1) == "(" or self.peek(1).kind == "name"):
            self.take()
        left = self._binary(0)
        if self.accept("=>"):
            parameters = left.elts if isinstance(left, ast.Tuple) else [left]
            return Closure("", parameters, self.block() if self.word() == "{" else [ast.Return(self.expression())])
        if self.accept("?"):
            chosen = self.expression()
            self.expect(":")
            return ast.IfExp(left, chosen, self.expression())
        if self.peek().kind == "sign" and self.word().endswith("="):
            sign, right = self.take().text[:-1], self.expression()
            return Binding(left, _combined(sign, left, right) if sign else right)
        return left

    def function(self, name: str) -> Closure:
        self.expect("(")
        parameters = self.listed(")", self._element)
        self.skip_type(":")
        return Closure(name, parameters, self.block())

    def skip_type(self, introducer: str) -> bool:
        """Pass one of TypeScript's simpler annotations, if there is one."""
        if not self.accept(introducer):
            return False
        depth, is_first = 0, True
        while is_first or depth > 0 or not (self.word() in _AFTER_A_TYPE or self.peek().starts_line):
            depth += sum((sign in "<([{") - (sign in ">)]}") for sign in self.word() if self.word() != "=>")
            is_first = self.take().text in ("|", "&")
        return True

    def member(self) -> tuple[ast.expr | None, ast.expr]:
        """Read the key and the value of one member of an object or a class."""
        if self.accept("..."):
            return None, self.expression()
        while self.word() in ("static", "async", "get", "set", "*") and self.word(1) not in (*"(:,=;}",):
            self.take()
        key: ast.expr
        if self.accept("["):
            key, name = self.expression(), ""
            self.expect("]")
        else:
            key = ast.Constant(name := self.take().text)
        if self.word() == "(":
            return key, self.function("")
        if self.accept(":"):
            return key, self.expression()
        return key, Binding(ast.Name(name), self.expression()) if self.accept("=") else ast.Name(name)

    def primary(self) -> ast.expr:
        kind, text, _ = self.take()
        match kind, text:
            case "string" | "tail", _:
                return ast.Constant(text)
            case "head", _:
                return self._template(text)
            case "pattern", _:
                return Pattern(text)
            case "number", _:
                return ast.Constant(int(text)) if text.isdecimal() and len(text) < 10 else _SOME_NUMBER
            case "name", "function":
                self.accept("*")
                if self.word() != "(":
                    self.take("name")
                return self.function("")
            case "name", _:
                return _name(text)
            case "sign", "(":
                parts = self.listed(")", self._element)
                return ast.Tuple(parts) if self.word() == "=>" else _last(parts)
            case "sign", "[":
                return ast.List(self.listed("]", self._element))
            case "sign", "{":
                members = self.listed("}", self.member)
                return ast.Dict([key for key, _ in members], [value for _, value in members])
        raise UnreadableError

    def _element(self) -> ast.expr:
        if self.word() == ",":
            return ast.Constant(None)
        node = ast.Starred(self.expression()) if self.accept("...") else self.expression()
        return Binding(node, self.expression()) if self.skip_type(":") and self.accept("=") else node

    def _template(self, head: str) -> ast.expr:
        pieces: list[ast.expr] = [ast.Constant(head)]
        while True:
            pieces.append(self.sequence())
            self.expect("}")
            kind, text, _ = self.take()
            pieces.append(ast.Constant(text))
            if kind != "head":
                return ast.JoinedStr(pieces)

    def _binary(self, weakest: int) -> ast.expr:
        left = self._unary()
        while (strength := _STRENGTH.get(self.word(), -1)) >= weakest:
            left = _combined(self.take().text, left, self._binary(strength + 1))
        return left

    def _unary(self) -> ast.expr:
        if sign := self.accept(*_PREFIXES):
            operand = self._unary()
            if sign in ("++", "--"):
                return Binding(operand, _SOME_NUMBER)
            return ast.UnaryOp(ast.USub() if sign == "-" else ast.Not(), operand)
        if self.accept("yield"):
            return ast.YieldFrom(self.expression()) if self.accept("*") else ast.Yield(self.expression())
        return self._unary() if self.accept("await", "new") else self._chain(self.primary())

    def _chain(self, node: ast.expr) -> ast.expr:
        while True:
            if self.accept(".", "?.") and self.word() not in ("(", "["):
                node = ast.Attribute(node, self.take("name").text)
            elif self.accept("("):
                node = ast.Call(node, self.listed(")", self._element), [])
            elif self.accept("["):
                node = ast.Subscript(node, self.sequence())
                self.expect("]")
            elif self.peek().kind in ("head", "tail"):
                node = ast.Call(node, [self.primary()], [])
            elif (self.word(), self.word(2), self.word(3)) == ("<", ">", "("):
                del self._tokens[-3:]  # A type argument.
            elif self.peek().starts_line:
                return node
            elif self.accept("++", "--"):
                node = Binding(node, _SOME_NUMBER)
            elif not (self.accept("!") or self.skip_type("as")):
                return node


def _name(text: str) -> ast.expr:
    if text in _CONSTANTS:
        return ast.Constant(_CONSTANTS[text])
    # Where the shell put a mark among the code, it stands for a value.
    return ast.Constant(text) if marks.MARK.search(text) else ast.Name(text)


def _last(parts: list[ast.expr]) -> ast.expr:
    if not parts:
        raise UnreadableError
    return parts[0] if len(parts) == 1 else ast.Subscript(ast.List(parts), ast.Constant(-1))


def _combined(sign: str, left: ast.expr, right: ast.expr) -> ast.expr:
    if sign in ("&&", "||", "??"):
        return ast.BoolOp(ast.And() if sign == "&&" else ast.Or(), [left, right])
    # Every other operator gives a number or a truth.
    return ast.BinOp(left, ast.Add(), right) if sign == "+" else ast.Compare(left, [], [right])
