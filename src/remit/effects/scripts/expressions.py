"""Follows the expressions of a script, and the names that they are assigned to."""

import ast
from abc import abstractmethod
from collections.abc import Sequence
from functools import cache, partial

from remit.core import limits
from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts import strings
from remit.effects.scripts.calls import ENVIRONMENTS, Calls
from remit.effects.scripts.library import UNSET, action_of
from remit.effects.scripts.nodes import Binding, Closure, Pattern, closure, may_act
from remit.effects.scripts.values import (
    NOTHING,
    SOME_NUMBER,
    Function,
    Items,
    Number,
    Scope,
    Table,
    Thing,
    Value,
    options,
    some,
    whole_number,
)
from remit.effects.survey import TooComplexError


class Expressions(Calls):
    def __init__(self, language: str, command: Command, arguments: list[str]) -> None:
        super().__init__(language, command, arguments)
        self.scope = Scope()
        # Where a name that the script does not define may come from.
        self.namespaces = ["builtins" if language == "python" else "globalThis"]
        # Each function is converted once, however often its definition is reached.
        self.closure = cache(closure)
        self._depth = 0

    @abstractmethod
    def statement(self, node: ast.AST) -> None: ...

    @abstractmethod
    def define(self, node: Closure) -> Function: ...

    def visit(self, node: ast.AST) -> Value:
        self.survey.step()
        self._depth += 1
        if self._depth > 3 * limits.SHELL_DEPTH:
            raise TooComplexError
        value: Value = NOTHING
        if isinstance(node, ast.expr):
            value = self._expression(node)
        else:
            self.statement(node)
        self._depth -= 1
        return value

    def bind(self, target: ast.expr, value: Value, *, declares: bool = False) -> None:
        self.survey.step()
        match target:
            case ast.Name(name):
                is_local = declares or (self.language == "python" and name not in self.scope.shared)
                holder = self.scope if is_local else self._holder(name) or self._outermost()
                self.branches.store(holder.values, name, value)
            case ast.Tuple(targets) | ast.List(targets):
                self._unpack(targets, value, declares=declares)
            case ast.Dict(keys, targets):
                for key, inner in zip(keys, targets, strict=True):
                    part = self.attribute(value, self.values.text(self.visit(key))) if key else value
                    is_absent = isinstance(part, Thing) and isinstance(part.receiver, Table)
                    self.bind(inner, NOTHING if is_absent else part, declares=declares)
            case Binding(inner, default):
                given = [option for option in options(value) if option is not NOTHING and option is not UNSET]
                is_known = given and not marks.GAP.search(self.values.text(value))
                self.bind(
                    inner, value if is_known else self.values.either([*given, self.visit(default)]), declares=True
                )
            case ast.Attribute(owner, name):
                self._put(self.visit(owner), name, value)
            case ast.Subscript(owner, index):
                self._put(self.visit(owner), self.values.text(self.visit(index)), value)

    def _put(self, owner: Value, key: str, value: Value) -> None:
        for option in options(owner):
            if isinstance(option, Thing) and option.name in ENVIRONMENTS:
                self.branches.store(self.library.environment, key, value)
            self.containers.put(option, key, value)

    def _unpack(self, targets: list[ast.expr], value: Value, *, declares: bool) -> None:
        rows = [self.values.elements(option) for option in options(value)]
        star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), len(targets))
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                stop = str(at + 1 - len(targets)) if at + 1 < len(targets) else None
                rest = [self.containers.sliced(row, str(at), stop) for row in rows]
                self.bind(target.value, self.values.either(rest), declares=declares)
            else:
                index = str(at if at < star else at - len(targets))
                self.bind(target, self.values.either([self.containers.item(r, index) for r in rows]), declares=declares)

    def _holder(self, name: str) -> Scope | None:
        scope: Scope | None = self.scope
        while scope and name not in scope.values:
            scope = scope.parent
        return scope

    def _outermost(self) -> Scope:
        scope = self.scope
        while scope.parent:
            scope = scope.parent
        return scope

    def _lookup(self, name: str) -> Value:
        self.mentioned.add(name)
        if holder := self._holder(name):
            return holder.values[name]
        self.survey.step(len(self.namespaces))
        names = [f"{namespace}.{name[:100]}" for namespace in self.namespaces]
        known = (full for full in names[1:] if full in self.provided or action_of(self.language, full))
        return self.named(next(known, names[0]))

    def _expression(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return _constant(value)
            case ast.Name(name):
                return self._lookup(name)
            case ast.Attribute(owner, name):
                return self.attribute(self.visit(owner), name)
            case ast.Call():
                return self._invocation(node)
            case ast.Subscript(owner, ast.Slice(start, stop, step)):
                whole = self.visit(owner)
                bounds = [self.visit(bound) if bound else None for bound in (start, stop, step)]
                return self.values.each(lambda option: self._sliced(option, bounds), whole)
            case ast.Subscript(owner, index):
                return self.item(self.visit(owner), self.visit(index))
            case ast.JoinedStr(pieces):
                return self.values.joined([self.visit(piece) for piece in pieces])
            case ast.FormattedValue(inner, _, ast.JoinedStr(pieces)):
                for piece in may_act(*pieces):
                    self.visit(piece)
                return self.visit(inner)
            case ast.FormattedValue(inner) | ast.Await(inner):
                return self.visit(inner)
            case ast.BinOp(left, operator, right):
                return self.values.each(partial(self._operation, operator), self.visit(left), self.visit(right))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._spread(items)
            case ast.Dict(keys, values):
                return self._table(keys, values)
        return self._compound(node)

    def _compound(self, node: ast.expr) -> Value:
        match node:
            case Binding(target, value) | ast.NamedExpr(target, value):
                result = self.visit(value)
                self.bind(target, result, declares=isinstance(node, Binding) and node.declares)
                return result
            case Closure() | ast.Lambda():
                return self.define(node if isinstance(node, Closure) else self.closure(node))
            case Pattern(source):
                return Thing("RegExp", address=source)
            case ast.IfExp(test, body, otherwise):
                self.visit(test)
                return self.values.either([self.branches.maybe(partial(self.visit, way)) for way in (body, otherwise)])
            case ast.BoolOp(operator, [first, *others]):
                *tried, last = [self.visit(first), *(self.branches.maybe(partial(self.visit, way)) for way in others)]
                kept = [option for value in tried for option in options(value) if option is not UNSET]
                return last if isinstance(operator, ast.And) else self.values.either([*kept, last])
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return _constant(-number)
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops) | ast.SetComp(element, loops):
                return self._comprehension(element, loops)
            case ast.DictComp(key, value, loops):
                return self.containers.merge(Table({}), self._comprehension(ast.Tuple([key, value]), loops))
            case ast.Yield() | ast.YieldFrom():
                self.statement(node)
                return marks.UNKNOWN
        parts = [self.visit(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return SOME_NUMBER if isinstance(node, ast.Compare | ast.UnaryOp) else self.values.gaps(*parts)

    def _spread(self, nodes: Sequence[ast.expr]) -> Items:
        result = Items([])
        for node in nodes:
            if isinstance(node, ast.Starred):
                more = self.values.elements(self.visit(node.value))
                result = Items(result.items, result.is_exact and more.is_exact)
                result.items += more.items
            else:
                result.items.append(self.visit(node))
        return result

    def _table(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> Table:
        table = Table({}, is_object=self.language == "javascript")
        for key, value in zip(keys, values, strict=True):
            if key is None:
                self.containers.merge(table, self.visit(value))
            else:
                names, item = self.values.texts(self.visit(key)), self.visit(value)
                for name in names:
                    self.containers.put(table, name, item)
        return table

    def _invocation(self, node: ast.Call) -> Value:
        callee, arguments = self.visit(node.func), self._spread(node.args).items
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            is_spread = keyword.arg is None and isinstance(value, Table)
            more = value.entries if is_spread and isinstance(value, Table) else {keyword.arg or "": value}
            self.survey.step(len(more) // 4)
            keywords |= more
        return self.call(callee, arguments, keywords)

    def _sliced(self, whole: Value, bounds: list[Value | None]) -> Value:
        start, stop, step = bounds
        if isinstance(whole, Items):
            return (
                self.containers.sliced(whole, start, stop) if step is None else some(*self.values.elements(whole).items)
            )
        return strings.sliced(self.values.text(whole), start, stop, step)

    def _operation(self, operator: ast.operator, left: Value, right: Value) -> Value:
        values = self.values
        if isinstance(left, Number) and isinstance(right, Number):
            first, second = whole_number(left), whole_number(right)
            is_sum = isinstance(operator, ast.Add)
            return Number(first + second) if is_sum and first is not None and second is not None else SOME_NUMBER
        match operator:
            case ast.Add() | ast.BitOr() | ast.Sub() if isinstance(left, Items):
                parts = [values.elements(left), Items([]) if isinstance(operator, ast.Sub) else values.elements(right)]
                is_exact = isinstance(operator, ast.Add) and all(part.is_exact for part in parts)
                return Items(parts[0].items + parts[1].items, is_exact)
            case ast.BitOr() if isinstance(left, Table):
                return self.containers.merge(self.containers.merge(Table({}), left), right)
            case ast.Add():
                return values.joined([left, right])
            case ast.Div():
                return strings.join(values.text(left), values.text(right))
            case ast.Mod() if isinstance(left, str):
                given = right.items if isinstance(right, Items) else [right]
                return self.strings.percent(values.text(left), given, right.entries if isinstance(right, Table) else {})
        return values.gaps(left, right)

    def _comprehension(self, element: ast.expr, loops: list[ast.comprehension]) -> Items:
        results, outer = some(), self.scope
        self.scope = Scope(parent=outer)
        self._gather(element, loops, results.items)
        self.scope = outer
        return results

    def _gather(self, element: ast.expr, loops: list[ast.comprehension], results: list[Value]) -> None:
        if not loops:
            results.append(self.visit(element))
            return
        for item in self.values.elements(self.visit(loops[0].iter)).items or [marks.UNKNOWN]:
            self.bind(loops[0].target, item)
            for condition in loops[0].ifs:
                self.visit(condition)
            self._gather(element, loops[1:], results)


def _constant(value: object) -> Value:
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode("latin-1")
    if value is None:
        return NOTHING
    # Python refuses to spell a very long number.
    return Number(value) if isinstance(value, int) and value.bit_length() < 64 else SOME_NUMBER
