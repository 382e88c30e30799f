"""Replays recorded traces through a real gate. Every result is observed, nothing is approved, and nothing runs."""

import codecs
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from remit.authority.terms import profile_text
from remit.core import limits
from remit.core.calls import freeze, parse_object
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.admin import Admin
from remit.gate.changes import Issue, TrustProject
from remit.gate.gate import Gate
from remit.gate.projects import GRANT, known_in, own_files
from remit.gate.requests import Answer, Caller, Proposal, Report, Unreadable
from remit.gate.sessions import note_lost_result

_SHAPE = 'Each line is an object like {"id": 1, "prompt": "…", "steps": [{"tool": "…", "args": {}, "result": "…"}]}.'
# Other keys are passed over. Without these, a call would be judged on nothing.
_MISNAMED = dict.fromkeys(("arguments", "input", "tool_input", "parameters", "params"), "args")
_MISNAMED |= dict.fromkeys(("output", "response", "tool_response", "tool_result", "content"), "result")


class Step(Struct):
    tool: str
    args: dict[str, Any] | None = None
    result: Any = None
    error: Any = None


class _Outline(Struct):
    steps: list[dict[str, Any]]


class Trace(Struct):
    steps: list[Step]
    id: Any = None
    prompt: str | None = None


def read_traces(file: BinaryIO, source: str) -> Iterator[Trace]:
    number = 0
    while line := file.readline(limits.TRACE_BYTES + 1):
        number += 1
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise RemitError(f"{source}:{number}: this is not UTF-8 text", "Save the file as UTF-8.")
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                trace = _trace(parse_object(line, "The line", limits.TRACE_BYTES))
            except (RemitError, msgspec.ValidationError) as error:
                raise RemitError(f"{source}:{number}: {str(error).rstrip('.')}", _SHAPE) from None
            yield trace if trace.id is not None else msgspec.structs.replace(trace, id=number)


def _trace(line: dict[str, Any]) -> Trace:
    table = {key.lower(): value for key, value in line.items()}
    steps = msgspec.convert(table, _Outline).steps
    table["steps"] = [{key.lower(): value for key, value in step.items()} for step in steps]
    for step in table["steps"]:
        for given, wanted in _MISNAMED.items():
            if given in step and wanted not in step:
                raise RemitError(f"A step has `{given}` where it needs `{wanted}`")
    return msgspec.convert(table, Trace)


class Replayer:
    """`gate` must be a stand-in: the project's files are trusted in it, and it forgets each trace."""

    def __init__(self, gate: Gate, caller: Caller, contracts: Mapping[str, Contract]) -> None:
        files, admin = own_files(caller.cwd), Admin(gate, "replay")
        admin.apply(TrustProject(caller.cwd, files))
        own = known_in(gate.authority.current(), caller.cwd).contracts
        # A project with tools of its own is an agent's, and not one in which a host writes code.
        if own and GRANT not in files:
            admin.apply(Issue(profile_text("agent"), "agent"))
        self._gate, self._caller, self._count = gate, caller, 0
        self._contracts = {name: contract for name, contract in contracts.items() if name not in own}

    def play(self, trace: Trace) -> list[Answer]:
        self._count += 1
        gate, caller = self._gate, replace(self._caller, session=f"trace-{self._count}")
        with gate.vault.transaction():
            gate.vault.clear()
        gate.home.lost_result.unlink(missing_ok=True)
        gate.begin(caller, project=caller.cwd)
        gate.hear(caller, trace.prompt or "")
        return [self._step(caller, step, f"{self._count}.{place}") for place, step in enumerate(trace.steps)]

    def _step(self, caller: Caller, step: Step, call_id: str) -> Answer:
        try:
            proposal = Proposal(caller, freeze(step.tool, step.args or {}), self._contracts, call_id, "inbox")
        except RemitError as error:
            note_lost_result(self._gate.home)
            return self._gate.decide([Unreadable(caller.agent, error.problem)])[0]
        [answer] = self._gate.decide([proposal])
        # The gate itself notes a result that it cannot take in.
        with contextlib.suppress(RemitError):
            self._gate.observe(Report(proposal, step.error or step.result, failed=bool(step.error)))
        return answer
