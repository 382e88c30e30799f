"""What the reader needs besides Python's own syntax tree, into which JavaScript is translated too."""

import ast
from dataclasses import dataclass


@dataclass(eq=False)
class Closure(ast.expr):
    """A function. Each parameter is an assignment target, and one with no name is always taken to be called."""

    name: str
    parameters: list[ast.expr]
    body: list[ast.stmt]
    # The parameter that takes the remaining keywords.
    rest: str = ""


@dataclass(eq=False)
class Binding(ast.expr):
    """An assignment that has a value. Inside a target, it gives a default."""

    target: ast.expr
    value: ast.expr
    declares: bool = False


@dataclass(eq=False)
class Block(ast.stmt):
    """Statements with a scope of their own."""

    body: list[ast.stmt]


@dataclass(eq=False)
class Pattern(ast.expr):
    """A regular expression."""

    source: str


def closure(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Closure:
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + [*given.defaults]
    parameters = list(map(_parameter, positional, defaults))
    if given.vararg:
        parameters.append(ast.Starred(ast.Name(given.vararg.arg)))
    parameters += map(_parameter, given.kwonlyargs, given.kw_defaults)
    rest = given.kwarg.arg if given.kwarg else ""
    if isinstance(node, ast.Lambda):
        return Closure("", parameters, [ast.Return(node.body)], rest)
    return Closure("" if node.decorator_list else node.name, parameters, node.body, rest)


def _parameter(parameter: ast.arg, default: ast.expr | None) -> ast.expr:
    name = ast.Name(parameter.arg)
    return Binding(name, default) if default else name
