"""Reads a Python script for the library calls that have effects, following strings through variables and functions."""

import ast
import re
import warnings

from remit.core import limits
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts.library import Library, Value, action_of, choices, join, method_action, text
from remit.effects.survey import TooComplexError

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_ITEMS_FOLLOWED = 50


def judge(command: Command, code: str, arguments: list[str]) -> None:
    _Reader(command, arguments).script(code)


class _Reader:
    def __init__(self, command: Command, arguments: list[str]) -> None:
        self._library = Library(command, self.script)
        self._survey = command.survey
        self._imports: dict[str, str] = {}
        self._functions: dict[str, _Function] = {}
        self._called: set[str] = set()
        self._returned: list[Value] = []
        self._depth = 0
        self._values: dict[str, Value] = {
            "sys.argv": ["-c", *arguments],
            "sys.executable": "python",
            "sys.stdin": marks.derived(command.stdin or ""),
            "os.environ": marks.ENVIRONMENT,
        }

    def script(self, code: str) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(marks.MARK.sub("_", code) if not _parses(code) else code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self._survey.unknown("the Python code could not be parsed")
            return
        self._block(tree.body)
        # One that is never called by name may still be called as a method or callback.
        for name in list(self._functions):
            if name not in self._called:
                self._inline(name, [], {})

    def _block(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self._visit(node)

    def _visit(self, node: ast.AST) -> Value:
        self._survey.step()
        self._depth += 1
        if self._depth > 3 * limits.SHELL_DEPTH:
            raise TooComplexError
        value = self._expression(node) if isinstance(node, ast.expr) else self._statement(node)
        self._depth -= 1
        return self._survey.spend(value) if isinstance(value, str) else value

    def _children(self, node: ast.AST) -> str:
        """Visit all of a node that is not followed. Its value keeps only where its parts came from."""
        values = [self._visit(child) for child in ast.iter_child_nodes(node)]
        return marks.gaps("".join(word for value in values for word in choices(value)) + marks.UNKNOWN)

    def _statement(self, node: ast.AST) -> Value:
        match node:
            case ast.Import(names) | ast.ImportFrom(_, names):
                self._import(getattr(node, "module", None), names)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._functions[node.name] = node
            case ast.Assign(targets, value):
                result = self._visit(value)
                for target in targets:
                    self._bind(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.withitem(value, ast.expr() as target):
                self._bind(target, self._visit(value))
            case ast.AugAssign(target, operator, value):
                self._bind(target, self._visit(ast.BinOp(target, operator, value)))
            case ast.For(target, items, body, otherwise):
                for item in self._items(items):
                    self._bind(target, item)
                    self._block(body)
                self._block(otherwise)
            case ast.Return(ast.expr() as value):
                self._returned.append(self._visit(value))
            case _:
                return self._children(node)
        return ""

    def _import(self, module: str | None, names: list[ast.alias]) -> None:
        for alias in names:
            full = f"{module}.{alias.name}" if module else alias.name
            if module or alias.asname:
                self._imports[alias.asname or alias.name] = full
            if full.startswith("remit."):
                self._survey.run(self._survey.source, Risk.TAMPER)

    def _items(self, node: ast.expr) -> list[Value]:
        if isinstance(node, ast.List | ast.Tuple) and 0 < len(node.elts) <= _ITEMS_FOLLOWED:
            return [self._visit(item) for item in node.elts]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "items":
            keys = self._visit(node.func.value)
            return [[key, marks.UNKNOWN] for key in choices(keys)[:_ITEMS_FOLLOWED]] or [marks.UNKNOWN]
        items = choices(self._visit(node))
        if self._name(getattr(node, "func", node)) == "os.walk":
            return [[items[0], marks.PLAIN, marks.PLAIN]]
        return [*items] if 0 < len(items) <= _ITEMS_FOLLOWED else [text(items)]

    def _bind(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            fits = isinstance(value, list) and len(value) == len(target.elts)
            for at, element in enumerate(target.elts):
                self._bind(element, value[at] if fits else marks.derived(text(value)) or marks.UNKNOWN)
        elif name := self._name(target):
            self._values[name] = value

    def _name(self, node: ast.AST) -> str:
        """Return a dotted name, through any import that renamed it, or nothing."""
        match node:
            case ast.Name(name):
                return self._imports.get(name, name)
            case ast.Attribute(owner, attribute):
                return f"{prefix}.{attribute}" if (prefix := self._name(owner)) else ""
            case ast.Call(ast.Name("__import__") | ast.Attribute(_, "import_module"), [ast.Constant(str(module)), *_]):
                return module
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(attribute)), *_]):
                return f"{self._name(owner)}.{attribute}"
        return ""

    def _expression(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return value.decode("latin-1") if isinstance(value, bytes) else str(value)
            case ast.Name() | ast.Attribute() if (name := self._name(node)) in self._values:
                return self._values[name]
            case ast.Attribute(owner, "parent"):
                return self._library.call("parent", [self._visit(owner)], {})
            case ast.Attribute(owner, "name" | "stem" | "suffix"):
                return marks.PLAIN + marks.gaps(text(self._visit(owner))).replace(marks.UNKNOWN, "")
            case ast.JoinedStr(values):
                return "".join(
                    text(
                        self._visit(getattr(piece, "value", piece) if isinstance(piece, ast.FormattedValue) else piece)
                    )
                    for piece in values
                )
            case ast.BinOp():
                return self._operation(node)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [text(self._visit(item)) for item in items]
            case ast.Dict(keys, values):
                carried = marks.gaps("".join(text(self._visit(value)) for value in values)).replace(marks.UNKNOWN, "")
                return [text(self._visit(key)) for key in keys if key] + ([carried] if marks.is_local(carried) else [])
            case ast.Subscript(owner, index):
                return self._subscript(owner, index)
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops) | ast.SetComp(element, loops):
                return self._comprehension(element, loops)
            case ast.Call():
                return self._call(node)
        return self._children(node)

    def _operation(self, node: ast.BinOp) -> Value:
        left, right = self._visit(node.left), self._visit(node.right)
        match node.op:
            case ast.Add() if isinstance(left, list) or isinstance(right, list):
                return (choices(left) + choices(right))[: limits.BRACE_WORDS]
            case ast.Add():
                return text(left) + text(right)
            case ast.Div():
                return join(text(left), text(right))
            case ast.Mod():
                return _fill(r"%[-.\d]*[srdf]", text(left), choices(right))
        return marks.gaps(text(left) + text(right) + marks.UNKNOWN)

    def _subscript(self, owner: ast.expr, index: ast.expr) -> Value:
        value, key = self._visit(owner), text(self._visit(index))
        if self._name(owner) == "os.environ":
            return self._library.variable(key)
        if isinstance(value, list) and key.isdecimal() and len(key) < 9:
            return value[int(key) :][:1] or marks.UNKNOWN
        if isinstance(value, list) or marks.WILDCARD.search(value):
            return value[1:] if self._name(owner) == "sys.argv" else value
        return marks.derived(value) or marks.UNKNOWN

    def _comprehension(self, element: ast.expr, loops: list[ast.comprehension]) -> Value:
        if not loops:
            return self._visit(element)
        results: list[str] = []
        for item in self._items(loops[0].iter):
            self._bind(loops[0].target, item)
            for condition in loops[0].ifs:
                self._visit(condition)
            results += choices(self._comprehension(element, loops[1:]))
        return results

    def _call(self, node: ast.Call) -> Value:
        arguments = [self._visit(argument) for argument in node.args]
        keywords = {keyword.arg or "": self._visit(keyword.value) for keyword in node.keywords}
        name = self._name(node.func)
        if name in self._functions:
            return self._inline(name, arguments, keywords)
        is_variable = name.rpartition(".")[0] in self._values and not name.startswith(("os.", "sys.stdout"))
        action = action_of("python", name) if name and not is_variable else None
        if action and not (
            "." in name
            and name.rpartition(".")[2] in ("open", "eval", "exec", "compile")
            and name.partition(".")[0] not in ("io", "codecs", "gzip", "os")
        ):
            return self._library.call(action, arguments, keywords)
        everything = "".join(word for value in (*arguments, *keywords.values()) for word in choices(value))
        if not isinstance(node.func, ast.Attribute):
            return marks.gaps(text(self._visit(node.func)) + everything)
        owner, method = self._visit(node.func.value), node.func.attr
        if method == "format":
            return _fill(r"\{\d*\}", text(owner), [text(argument) for argument in arguments])
        if method == "split" and not arguments and isinstance(owner, str):
            return owner.split()
        if method == "join" and arguments and isinstance(arguments[0], list):
            return text(owner).join(arguments[0])
        if method == "replace" and len(arguments) == 2 and not marks.GAP.search(text(owner) + everything):
            return text(owner).replace(text(arguments[0]), text(arguments[1]), 16)
        if method == "open" and not is_variable and name:
            return self._library.call("open", arguments, keywords) if arguments else marks.UNKNOWN
        if action := method_action("python", method):
            return self._library.call(action, [owner, *arguments], keywords)
        return marks.gaps(text(owner) + everything + marks.UNKNOWN).replace(marks.OBSCURED, "")

    def _inline(self, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        function = self._functions.pop(name)
        self._called.add(name)
        outer, returned = self._values, self._returned
        names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
        defaults = dict(zip(reversed(names), map(self._visit, reversed(function.args.defaults)), strict=False))
        given = dict(zip(names, arguments, strict=False))
        self._values, self._returned = outer | dict.fromkeys(names, marks.UNKNOWN) | defaults | given | keywords, []
        self._block(function.body)
        result = self._returned[0] if len(self._returned) == 1 else marks.UNKNOWN
        self._values, self._returned, self._functions[name] = outer, returned, function
        return result


def _parses(code: str) -> bool:
    """A mark is fine inside a string. Where the shell put one among the code itself, it is read as a name."""
    if not marks.MARK.search(code):
        return True
    try:
        ast.parse(code)
    except SyntaxError:
        return False
    return True


def _fill(placeholder: str, template: str, values: list[str]) -> str:
    remaining = iter(values)
    return re.sub(placeholder, lambda _: next(remaining, marks.UNKNOWN), template)
