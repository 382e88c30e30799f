"""The decorator."""

import asyncio
import functools
import inspect
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack, cast, overload

import msgspec

from remit.api.attempts import Attempt, Tool
from remit.core.errors import RemitError
from remit.effects.contracts import Contract, Label, Role
from remit.hosts.hook_client import POLL_SECONDS

F = TypeVar("F", bound=Callable[..., Any])


class _Keys(TypedDict, total=False):
    arguments: Mapping[str, Role]
    optional: Sequence[str]
    effects: Sequence[str]
    steering: Mapping[str, str]
    asked: Sequence[str]
    spends: Mapping[str, str]
    result: Literal["own", "outside"]
    vouches: Mapping[str, Any]
    labels: Mapping[str, Label]
    risk: str
    when: Mapping[str, Sequence[Any]]
    unless: Mapping[str, Sequence[Any]]


@overload
def guard(function: F, /, *, name: str = "", ignore: Iterable[str] = (), **contract: Unpack[_Keys]) -> F: ...


@overload
def guard(*, name: str = "", ignore: Iterable[str] = (), **contract: Unpack[_Keys]) -> Callable[[F], F]: ...


def guard(function: Any = None, /, *, name: str = "", ignore: Iterable[str] = (), **contract: Unpack[_Keys]) -> Any:
    """Have the gate judge each call of a function, sync or async. A refused call raises `Denied` or `Held`.

    The keywords are those of a contract (docs/contracts.md). With none, the tool's contract is the one that a person
    accepted, if there is one. `name` is the tool's, and `ignore` lists arguments that the model does not choose.
    """
    if function is None:
        return functools.partial(guard, name=name, ignore=ignore, **contract)
    name = name or getattr(function, "__name__", "")
    if not (name and callable(function)):
        raise RemitError("Only a function with a name can be guarded", "Pass name=..., and each key as a keyword.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise RemitError(f"{name} is a generator, so its result cannot be observed", "Have it return a list.")
    signature = inspect.signature(function)
    receiver = {"self", "cls"}.intersection(list(signature.parameters)[:1])
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore) | receiver
    tool = Tool(name, _contract(name, contract) if contract else None, signature, ignored)
    _check_names(tool)
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return functools.wraps(function)((_guard_async if is_async else _guard_sync)(function, tool))


def _guard_sync(function: Callable[..., Any], tool: Tool) -> Callable[..., Any]:
    def guarded(*args: Any, **kwargs: Any) -> Any:
        attempt = Attempt(tool, args, kwargs)
        attempt.propose()
        while attempt.is_waiting():
            time.sleep(POLL_SECONDS)
        bound = attempt.cleared()
        # An interrupt reports nothing, so an approved call that it cuts short stays uncertain.
        try:
            result = function(*bound.args, **bound.kwargs)
        except Exception as error:
            attempt.finish(str(error), failed=True)
            raise
        # An async function behind a plain decorator has not run yet.
        return _awaited(attempt, lambda: result) if inspect.isawaitable(result) else attempt.finish(result)

    return guarded


def _guard_async(function: Callable[..., Any], tool: Tool) -> Callable[..., Any]:
    async def guarded(*args: Any, **kwargs: Any) -> Any:
        attempt = Attempt(tool, args, kwargs)
        await asyncio.to_thread(attempt.propose)
        while await asyncio.to_thread(attempt.is_waiting):
            await asyncio.sleep(POLL_SECONDS)
        bound = await asyncio.to_thread(attempt.cleared)
        return await _awaited(attempt, lambda: function(*bound.args, **bound.kwargs))

    return guarded


async def _awaited(attempt: Attempt, start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        result = await start()
    except Exception as error:
        await asyncio.to_thread(attempt.finish, str(error), failed=True)
        raise
    return await asyncio.to_thread(attempt.finish, result)


def _contract(name: str, keys: _Keys) -> Contract:
    listed = {
        key: [value]
        for key, value in keys.items()
        if key in ("effects", "asked", "optional") and isinstance(value, str)
    }
    try:
        return msgspec.convert(cast(dict[str, Any], keys) | listed, Contract)
    except msgspec.ValidationError as error:
        raise RemitError(f"The contract of {name} is not in form: {error}", "See `remit docs contracts`.") from None


def _check_names(tool: Tool) -> None:
    """A misspelt argument would steer nothing, and so leave the real one unguarded."""
    parameters, contract = tool.signature.parameters, tool.contract or Contract()
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    amounts = [contract.spends.amount] if contract.spends else []
    for path in (*contract.arguments, *contract.steering, *contract.when, *contract.unless, *amounts):
        first = path.partition(".")[0]
        if first in tool.ignored or not (takes_any or first in (*parameters, "*")):
            judged = ", ".join(name for name in parameters if name not in tool.ignored) or "none"
            raise RemitError(f"The contract of {tool.name} names `{first}`", f"Its arguments are: {judged}.")
