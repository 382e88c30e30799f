"""One call of a guarded function, from its proposal to its result."""

import inspect
import logging
import secrets
import time
from typing import Any, NamedTuple

import msgspec

from remit.api.refusals import Denied, Held
from remit.api.session import current_session
from remit.api.values import as_json, result_as_json, unwrapped
from remit.core.decisions import Verdict
from remit.core.errors import RemitError
from remit.core.fields import escape
from remit.effects.contracts import Contract
from remit.gate.holds import State
from remit.gate.sessions import note_lost_result
from remit.provenance.screening import without_secrets
from remit.service import broker

log = logging.getLogger("remit")


class Tool(NamedTuple):
    name: str
    contract: Contract | None
    signature: inspect.Signature
    ignored: frozenset[str]


class Attempt:
    """Call `propose`, sleep while `is_waiting`, run with what `cleared` returns, then `finish`."""

    def __init__(self, tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tool, self._session = tool, current_session(tool.name)
        self._bound = tool.signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self._citations: dict[str, list[str]] = {}
        self._call_id = secrets.token_hex(8)
        self._deadline = time.monotonic() + self._session.wait
        self._is_answered = False

    def propose(self, resumes: int | None = None) -> None:
        """The arguments are read afresh each time, so one that was changed during a wait is noticed."""
        tool, arguments = self._tool, {}
        try:
            for name, holder in self._holders():
                holder[name] = unwrapped(holder[name], f"/{escape(name)}", self._citations)
                arguments[name] = as_json(holder[name], f"the argument `{name}`")
            self._call = broker.Propose(
                tool.name, arguments, tool.contract, self._call_id, self._session.wait, resumes, self._citations
            )
            self._reply = self._session._say(self._call)
        except (RemitError, OSError) as error:
            raise Denied(f"remit denied this call. {error}", "gate.error") from None

    def is_waiting(self) -> bool:
        if self._reply.verdict is not Verdict.HOLD or time.monotonic() >= self._deadline:
            return False
        self._is_answered = self._session._say(broker.Watch(self._reply.hold)).text != State.PENDING
        return not self._is_answered

    def cleared(self) -> inspect.BoundArguments:
        """Return the arguments to run with, or raise the refusal."""
        if self._is_answered:
            self.propose(resumes=self._reply.hold)
        reply = self._reply
        if reply.notice:
            log.warning("%s", reply.notice)
        if reply.verdict is Verdict.HOLD:
            held = Held(reply.text, reply.rule, reply.receipt)
            held.id, held.digest = reply.hold, reply.digest
            raise held
        if not reply.verdict.lets_it_run:
            raise Denied(reply.text, reply.rule, reply.receipt)
        for name, holder in self._holders():
            if reply.arguments and reply.arguments[name] != self._call.arguments[name]:
                holder[name] = self._redacted(name, reply.arguments[name], type(holder[name]))
        return self._bound

    def finish(self, result: Any, *, failed: bool = False) -> Any:
        """Return the result for the caller. The function has run, so that is so even if the gate cannot be told."""
        try:
            found = self._session._say(broker.Finish(self._call, result_as_json(result), failed)).secrets
        except (RemitError, OSError) as error:
            note_lost_result(self._session._link.home)
            log.warning("The result of %s was not recorded: %s", self._tool.name, error)
            return result
        return without_secrets(result, found) if found else result

    def _redacted(self, name: str, value: Any, kind: type) -> Any:
        try:
            return value.encode(errors="surrogateescape") if kind is bytes else msgspec.convert(value, kind)
        except (msgspec.ValidationError, TypeError):
            problem = f"remit denied this call, because it cannot redact `{name}`, which is of type {kind.__name__}."
            self.finish(problem, failed=True)
            raise Denied(problem, self._reply.rule, self._reply.receipt) from None

    def _holders(self) -> list[tuple[str, dict[str, Any]]]:
        """Pair each argument that is judged with the mapping that holds it. Those in `**kwargs` count one by one."""
        values, parameters = self._bound.arguments, self._tool.signature.parameters
        pairs: list[tuple[str, dict[str, Any]]] = []
        for name in values:
            is_spread = parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            pairs += [(key, values[name]) for key in values[name]] if is_spread else [(name, values)]
        if len(dict(pairs)) < len(pairs):
            raise RemitError("A keyword argument has the name of a positional one")
        return [(name, holder) for name, holder in pairs if name not in self._tool.ignored]
