"""What the reader needs besides Python's own syntax tree, into which JavaScript is translated too."""

import ast
from dataclasses import dataclass, field


@dataclass(eq=False)
class Closure(ast.expr):
    """A function. Each parameter is an assignment target, and one with no name is always taken to be called."""

    name: str
    parameters: list[ast.expr]
    body: list[ast.stmt]
    # The parameter that takes the remaining keywords.
    rest: str = ""
    # Its defaults and annotations, which Python works out as it is defined.
    heading: list[ast.expr] = field(default_factory=list)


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
        return Closure("", parameters, [ast.Return(node.body)], rest, may_act(*given.defaults, *given.kw_defaults))
    annotations = (each.annotation for each in (*positional, given.vararg, *given.kwonlyargs, given.kwarg) if each)
    heading = may_act(*given.defaults, *given.kw_defaults, *annotations, node.returns)
    return Closure("" if node.decorator_list else node.name, parameters, node.body, rest, heading)


def may_act(*nodes: ast.expr | None) -> list[ast.expr]:
    """Leave out those that cannot hold a call, which are most."""
    return [node for node in nodes if node and not isinstance(node, ast.Constant | ast.Name)]


def _parameter(parameter: ast.arg, default: ast.expr | None) -> ast.expr:
    name = ast.Name(parameter.arg)
    return Binding(name, default) if default else name
