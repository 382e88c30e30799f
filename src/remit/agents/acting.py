"""Turns what a model asks for into calls, runs them side by side where that is safe, and recovers from failures."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from remit.agents import drift, gating, journal
from remit.agents.gating import Outcome
from remit.agents.improving import PastCall, PastRun
from remit.agents.models import trimming
from remit.agents.models.conversation import Asked, Told
from remit.agents.results import EndedError, Termination
from remit.agents.run import Actor, Run
from remit.agents.together import together
from remit.agents.tools.base import Ready, Tool
from remit.core import limits
from remit.core.decisions import unjudged
from remit.core.effects import Kind
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity
from remit.core.text import shorten
from remit.tools.arguments import RefusedValueError
from remit.tools.toolbox import refusal_for

# Doing these again changes nothing.
_REPEATABLE = (Kind.TOOL, Kind.READ, Kind.REQUEST, Kind.DATA_READ)
_TOO_MANY = unjudged("run.calls", f"A turn has at most {limits.RUN_CALLS_IN_A_TURN} calls", "Ask for fewer at once.")
_OPEN = unjudged("run.breaker", "This tool keeps failing, and is switched off for now", "Do without it, or say so.")
_SECRET = unjudged("label.secret", "It would read secret data, which no model may see", "Do without that file.")


class Hands:
    """One agent's tools, by the names that its model knows them under."""

    def __init__(self, run: Run, actor: Actor, tools: Mapping[str, Tool], past: PastRun | None) -> None:
        self._run, self._actor, self._tools, self._past = run, actor, tools, past
        self._room = asyncio.Semaphore(run.limits.max_concurrent_tools)

    async def act(self, calls: Sequence[Asked]) -> list[Told]:
        """A call that changes a file, or types into a terminal, runs alone and in its turn."""
        most, told = limits.RUN_CALLS_IN_A_TURN, list[Told]()
        for is_alone, group in groupby(
            enumerate(calls[:most]), lambda each: each[1].name in self._tools and self._tools[each[1].name].runs_alone
        ):
            for batch in ([each] for each in group) if is_alone else [list(group)]:
                finished = await together([self._unless_parked(*each) for each in batch])
                if None in finished:
                    raise journal.ParkedError
                told += filter(None, finished)
        if calls[most:]:
            text = gating.refused(self._run, self._actor, calls[most].name, _TOO_MANY).text
            told += (Told(each, text, True) for each in calls[most:])
        return told

    async def _unless_parked(self, position: int, asked: Asked) -> Told | None:
        """The calls beside a held one go on to their ends."""
        results = self._run.journal.results if self._run.journal else {}
        with journal.at(position) as place, contextlib.suppress(journal.ParkedError):
            if place not in results:
                try:
                    results[place] = await self._one(asked)
                except asyncio.CancelledError:
                    if self._run.journal:
                        self._run.journal.is_pausing = False
                    raise
            return Told(asked, *results[place])
        return None

    async def _one(self, asked: Asked) -> journal.Result:
        async with self._room:
            try:
                arguments = asked.arguments()
            except RemitError as error:
                outcome = gating.refused(
                    self._run, self._actor, asked.name, refusal_for(RefusedValueError(error.problem))
                )
            else:
                outcome = await self.use(asked.name, arguments)
        if self._past:
            self._past.results[asked.signature] = outcome.text
        # One result must leave room for the others.
        most = int(self._run.limits.context_token_budget * trimming.BYTES_A_TOKEN / 2)
        return journal.Result(trimming.shortened(outcome.text, most), outcome.record.status != "ran")

    async def use(self, name: str, arguments: dict[str, Any]) -> Outcome:
        """Each new try is a new call to the gate. Only a call that changes nothing is tried again by itself."""
        run, outcome = self._run, await self._try(name, arguments)
        if outcome.done is None:
            return outcome
        breaker = run.breakers.of(self._tools[name].name, run.runtime.settings.recovery)
        policy, key = breaker.settings, outcome.receipt.digest or ""
        is_repeatable = all(effect.kind in _REPEATABLE for effect in outcome.receipt.effects)
        for tries in range(1, policy.attempts if policy.strategy == "retry" and is_repeatable else 0):
            if _is_fault(outcome) and breaker.admits() and outcome.receipt.hold is None:
                await asyncio.sleep(policy.delay_seconds * 2 ** (tries - 1))
                outcome = await self._try(name, arguments)
        if not _is_fault(outcome):
            if policy.strategy == "cached" and is_repeatable and outcome.record.status == "ran":
                run.breakers.results[key] = outcome.text
            return outcome
        if policy.strategy == "escalate":
            raise EndedError(Termination.ESCALATED, f"{outcome.record.tool} failed: {outcome.record.reason}")
        if policy.strategy == "dead-letter":
            breaker.open_for_good()
            reason = f"{outcome.record.tool} failed, and is not used again in this run"
            run.record(self._actor, "dead-letter", reason, decision=outcome.receipt.id)
        elif policy.strategy == "cached" and key in run.breakers.results:
            return outcome._replace(text=f"It failed. Earlier in this run it gave:\n{run.breakers.results[key]}")
        elif policy.strategy == "fallback" and is_repeatable:
            other = await self._try(policy.fallback.replace(".", "__"), arguments)
            return other._replace(text=f"{name} failed, so {policy.fallback} was tried.\n{other.text}")
        return outcome

    async def _try(self, name: str, arguments: dict[str, Any]) -> Outcome:
        run, actor, tool = self._run, self._actor, self._tools.get(name)
        if tool is None:
            known = ", ".join(each for each, tool in self._tools.items() if tool.is_offered) or "none"
            unknown = unjudged("tool.unknown", f"There is no tool {shorten(name, 80)!r}", f"The tools are: {known}.")
            return gating.refused(run, actor, name, unknown)
        try:
            ready = tool.prepare(arguments)
            judge = await drift.judge_of(run, ready.call)
        except (RemitError, OSError) as error:
            return gating.refused(run, actor, tool.name, refusal_for(error))
        breaker = run.breakers.of(tool.name, run.runtime.settings.recovery)
        if ready.sensitivity is Sensitivity.SECRET or not breaker.admits():
            return gating.refused(run, actor, tool.name, _SECRET if ready.sensitivity is Sensitivity.SECRET else _OPEN)
        self._keep(ready)
        breaker.begin()
        outcome = await gating.carry_out(run, actor, ready, judge)
        breaker.end(is_fault=_is_fault(outcome)) if outcome.done else breaker.abandon()
        return outcome

    def _keep(self, ready: Ready) -> None:
        if self._past:
            self._past.calls.append(PastCall.of(gating.proposal_of(self._run, self._actor, ready)))


def _is_fault(outcome: Outcome) -> bool:
    return outcome.done is not None and outcome.done.is_fault and outcome.record.status != "ran"
