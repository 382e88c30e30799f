"""Follows the statements and functions of a Python or JavaScript script, without running any of it."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts.expressions import Expressions
from remit.effects.scripts.nodes import Binding, Block, Closure, may_act
from remit.effects.scripts.values import NOTHING, Function, Items, Keywords, Scope, Table, Thing, Value, some

# Returns the statements of some code, or None after dealing with code that it cannot parse.
Parse = Callable[[str], list[ast.stmt] | None]

# With these, a function can be called without its name being spelled.
_REFLECTION = frozenset(["globals", "locals", "vars", "getattr", "globalThis", "global"])
_REENTRIES = 2


@dataclass(slots=True)
class _Frame:
    returned: list[Value] = field(default_factory=list)
    yielded: list[Value] = field(default_factory=list)


class Reader(Expressions):
    def __init__(self, language: str, command: Command, arguments: list[str], parse: Parse) -> None:
        super().__init__(language, command, arguments)
        self._parse = parse
        self._frame = _Frame()
        self._breaks = 0
        self._uncalled: dict[ast.expr, Function] = {}
        # How many calls of each function are under way. One that was ever called has an entry.
        self._active: Counter[ast.expr] = Counter()

    def read(self, code: str) -> None:
        self.script(code)
        # A function that was handed on may be called from anywhere, with anything.
        while due := [function for function in self._uncalled.values() if self._may_be_called(function)]:
            self.survey.step(len(self._uncalled) // 4)
            for function in due:
                if function.node in self._uncalled:
                    self.enter(function, [], {}, marks.UNKNOWN)

    def script(self, code: str) -> None:
        self._block(self._parse(code) or [])

    def define(self, node: Closure) -> Function:
        self._block(node.heading)
        function = Function(node, self.scope)
        if node not in self._active:
            self._uncalled[node] = function
        return function

    def enter(self, function: Function, arguments: Sequence[Value], keywords: Keywords, missing: Value) -> Value:
        node = function.node
        self._uncalled.pop(node, None)
        if self._active[node] >= _REENTRIES:
            # What recursion adds is nearly always more of a listing.
            return some(marks.PLAIN)
        self._active[node] += 1
        outer = self.scope, self._frame
        self.scope, self._frame = Scope(parent=function.scope), _Frame()
        if function.instance and self.language == "javascript":
            self.scope.values["this"] = function.instance
        elif function.instance and node.parameters and _name_of(node.parameters[0]) in ("self", "cls"):
            arguments = [function.instance, *arguments]
        self._receive(node, arguments, keywords, missing)
        self._block(node.body)
        frame = self._frame
        self.scope, self._frame = outer
        self._active[node] -= 1
        return some(*frame.yielded) if frame.yielded else self.values.either(frame.returned or [NOTHING])

    def statement(self, node: ast.AST) -> None:
        match node:
            case ast.Expr(value):
                self.visit(value)
            case ast.Assign(targets, value):
                result = self.visit(value)
                for target in targets:
                    self.bind(target, result)
            case ast.AnnAssign(target, annotation, given):
                self._block(may_act(annotation))
                self.bind(target, self.visit(given) if given else marks.UNKNOWN)
            case ast.withitem(value, ast.expr() as target):
                self.bind(target, self.visit(value))
            case ast.AugAssign(target, operator, value):
                self.bind(target, self.visit(ast.BinOp(target, operator, value)))
            case ast.Return(ast.expr() as value):
                self._frame.returned.append(self.visit(value))
            case ast.Yield(ast.expr() as value):
                self._frame.yielded.append(self.visit(value))
            case ast.YieldFrom(value):
                self._frame.yielded += self.values.elements(self.visit(value)).items
            case ast.Global(names) | ast.Nonlocal(names):
                self.survey.step(len(names) // 4)
                self.scope.shared.update(names)
            case _:
                self._control(node)

    def _control(self, node: ast.AST) -> None:
        match node:
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                self.visit(test)
                self.branches.one_of(partial(self._block, way) for way in (body, otherwise))
            case ast.For() | ast.AsyncFor():
                self._loop(node)
            case ast.Break() | ast.Continue():
                self._breaks += 1
            case ast.Try(body, handlers, otherwise, final):
                self.branches.attempt(partial(self._block, body + otherwise), partial(self._block, handlers))
                self._block(final)
            case ast.ExceptHandler(type=condition, body=body) | ast.match_case(guard=condition, body=body):
                self.branches.maybe(partial(self._block, [*may_act(condition), *body]))
            case Block(body):
                self._scoped(body)
            case ast.Import(names) | ast.ImportFrom(_, names):
                for alias in names:
                    self._import(getattr(node, "module", None), alias)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._block(node.decorator_list)
                self.bind(ast.Name(node.name), self.define(self.closure(node)))
            case ast.ClassDef():
                self._class(node)
            case _:
                self._block(list(ast.iter_child_nodes(node)))

    def _block(self, nodes: Sequence[ast.AST]) -> None:
        for node in nodes:
            self.visit(node)

    def _scoped(self, body: list[ast.stmt]) -> Scope:
        outer = self.scope
        inner = self.scope = Scope(parent=outer)
        self._block(body)
        self.scope = outer
        return inner

    def _loop(self, node: ast.For | ast.AsyncFor) -> None:
        items, breaks = self.values.elements(self.visit(node.iter)), self._breaks

        def turn(item: Value) -> None:
            self.bind(node.target, item, declares=True)
            self._block(node.body)

        # A list that seems empty may have been filled in a way that is not followed.
        for item in (items.items if items.is_exact else self.values.distinct(items.items)) or [marks.UNKNOWN]:
            if items.is_exact and breaks == self._breaks:
                turn(item)
            else:
                self.branches.maybe(partial(turn, item))
        self.branches.maybe(partial(self._block, node.orelse))

    def _import(self, module: str | None, alias: ast.alias) -> None:
        self.survey.step()
        found = self.module(f"{module}.{alias.name}" if module else alias.name)
        if alias.name == "*":
            self.namespaces.append(str(module)[:100])
        elif module or alias.asname:
            self.bind(ast.Name(alias.asname or alias.name), found)
        else:
            root = alias.name.partition(".")[0]
            self.bind(ast.Name(root), self.module(root))

    def _class(self, node: ast.ClassDef) -> None:
        kind = Table({}, is_object=True, is_class=True)
        self._block(may_act(*node.decorator_list, *(keyword.value for keyword in node.keywords)))
        bases = [self.visit(base) for base in node.bases]
        for base in bases:
            if isinstance(base, Table):
                self.containers.merge(kind, base)
        members = self._scoped(node.body).values
        for name, member in members.items():
            if isinstance(member, Function):
                # A method does not see its class's names, and a library calls those of a class that extends its own.
                member.scope, member.instance = self.scope, kind
                if name.startswith("__") or any(isinstance(base, Thing) for base in bases):
                    self.mentioned.add(name)
        kind.entries |= members
        self.bind(ast.Name(node.name), kind, declares=True)

    def _receive(self, node: Closure, arguments: Sequence[Value], keywords: Keywords, missing: Value) -> None:
        left, named = list(reversed(arguments)), dict(keywords)
        for parameter in node.parameters:
            value: Value
            if isinstance(parameter, ast.Starred):
                parameter, value, left = parameter.value, Items(left[::-1]), []
            elif left:
                value = left.pop()
            else:
                value = named.pop(_name_of(parameter), NOTHING if isinstance(parameter, Binding) else missing)
            is_given = isinstance(parameter, Binding) and value is not NOTHING and self.language == "python"
            self.bind(
                parameter.target if isinstance(parameter, Binding) and is_given else parameter, value, declares=True
            )
        if node.rest:
            self.scope.values[node.rest] = Table(named)

    def _may_be_called(self, function: Function) -> bool:
        name = function.node.name
        return not name or name in self.mentioned or not _REFLECTION.isdisjoint(self.mentioned)


def _name_of(parameter: ast.expr) -> str:
    target = parameter.target if isinstance(parameter, Binding) else parameter
    return target.id if isinstance(target, ast.Name) else "?"
