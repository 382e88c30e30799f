"""Starts a run, and sees it to its end: whatever that is, it is recorded and reported."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from remit.agents import improving, invocations, loop, teams
from remit.agents.external import executor
from remit.agents.journal import Journal, ParkedError
from remit.agents.models.conversation import Said
from remit.agents.models.costs import cost_of
from remit.agents.project import Definition
from remit.agents.results import EndedError, Listener, RunResult, Termination
from remit.agents.run import Actor, Asker, Run
from remit.agents.runtime import Runtime
from remit.agents.screening import screened
from remit.agents.settings import RunLimits
from remit.agents.tools.base import Tool
from remit.agents.tools.offering import Offer
from remit.core import limits
from remit.core.calls import digest_of, digest_of_value
from remit.core.errors import RemitError, UsageError
from remit.core.labels import Label, Sensitivity
from remit.policy.cedar import Judge


@dataclass(frozen=True)
class Request:
    """A result is saved only for an `invocation_id` that the caller gave. `limits` stand in place of the project's.

    `outsider` says where the input came from, if it is not the user's words. `carried` is the label of the `earlier`
    turns. `policies` must pass as well as the project's. `work` is done in place of a conversation.

    With a `journal`, a held call raises `ParkedError`, and it is for the caller to see that the id runs once.
    It is told through `before_acting`, which is awaited before any call goes to the gate.
    """

    agents: tuple[str, ...]
    input: str
    pattern: teams.Pattern | None = None
    rounds: int = 2
    label: Sensitivity = Sensitivity.PUBLIC
    protocol: str | None = None
    invocation_id: str | None = None
    limits: RunLimits | None = None
    wait: float = 0
    asker: Asker | None = None
    listener: Listener = lambda _: None
    options: dict[str, Any] = field(default_factory=dict)
    outsider: str | None = None
    earlier: tuple[Said, ...] = ()
    carried: Label = field(default_factory=Label)
    tools: tuple[Tool, ...] = ()
    policies: tuple[Judge, ...] = ()
    work: Callable[[Run, Actor], Awaitable[str]] | None = None
    journal: Journal | None = None
    before_acting: Callable[[], Awaitable[None]] | None = None


async def run_agents(runtime: Runtime, request: Request) -> tuple[RunResult, bool]:
    """Return the result, and whether it is a saved one. What is wrong with the project is raised, and uses no id."""
    if len(request.input) > limits.RUN_INPUT_CHARS:
        raise RemitError(f"The input is longer than {limits.RUN_INPUT_CHARS:,} characters", "Put it in a file.")
    definitions = _definitions(runtime, request)
    name = invocations.checked_id(request.invocation_id or str(uuid.uuid4()))
    run = _new_run(runtime, name, request)
    actors = [Actor((each,), runtime.caller(each, name)) for each in definitions]
    if request.journal:
        _check(run, actors, request)
        with invocations.marked_running(runtime.home, name):
            return await _carry_out(run, actors, request), False
    asked = [str(runtime.project.root), [each.name for each in definitions], request.input, request.pattern]
    if not (runtime.home.invocations / name).exists():
        _check(run, actors, request)
    with invocations.claimed(runtime.gate, name, digest_of_value([*asked, request.label, request.protocol])) as saved:
        if saved:
            return saved, True
        result = await _carry_out(run, actors, request)
        if request.invocation_id:
            invocations.save(runtime.gate, result)
        return result, False


def _new_run(runtime: Runtime, name: str, request: Request) -> Run:
    label, bounds = Label(request.label) | request.carried, request.limits or runtime.settings.run
    run = Run(runtime, name, screened(request.input), bounds, loop.converse, request.listener, label.sensitivity)
    run.wait, run.asker, run.options = request.wait, request.asker, request.options
    run.earlier = tuple(Said(*map(screened, each)) for each in request.earlier)
    run.tools, run.policies = request.tools, request.policies
    run.journal, run.before_acting = request.journal, request.before_acting
    if run.journal and (before := run.journal.so_far):
        run.sensitivity, run.turns, run.calls = before.label, before.turns, list(before.calls)
        run.uncertain, run.messages = run.journal.uncertain, run.journal.messages
    return run


def _definitions(runtime: Runtime, request: Request) -> list[Definition]:
    count = len(request.agents)
    if (count > 1) != bool(request.pattern) or not 0 < count <= limits.RUN_AGENTS:
        remedy = f"Name one, or 2 to {limits.RUN_AGENTS} with one of --chain, --parallel, --race and --debate."
        raise UsageError("Say which agents to run, and how", remedy)
    return list(map(runtime.project.definition, request.agents))


def _check(run: Run, actors: list[Actor], request: Request) -> None:
    """Whatever can stop a run before any model is asked does so here."""
    if request.protocol:
        run.monitor = run.runtime.project.monitor(request.protocol)
    for actor in actors:
        actor.definition.check_rules()
        run.runtime.ensure_grant(actor.definition)
        if actor.definition.agent.has_body and not executor.is_external(actor.definition):
            run.note(actor, f"{actor.definition.file} has a body. It is shown to the model, and is not executed.")
        if request.work:
            continue
        if executor.is_external(actor.definition):
            if request.pattern:
                raise UsageError(f"{actor.name} has an external executor, and can only be run by itself")
            executor.check(run, actor)
            run.converse = executor.converse
        else:
            if not run.journal:
                run.offers[actor.name] = offer = Offer(run, actor)
                for note in offer.notes:
                    run.note(actor, note)
            if run.sensitivity is Sensitivity.PUBLIC:
                run.runtime.router.choose(run.sensitivity)
    if run.task != request.input:
        run.note(actors[0], "A secret in the input was masked, since no model may see one.")


async def _carry_out(run: Run, actors: list[Actor], request: Request) -> RunResult:
    began, first, names = time.monotonic(), actors[0], [each.name for each in actors]
    result = RunResult(invocation_id=run.id, agents=names, termination=Termination.COMPLETED)
    how = f" as a {request.pattern}" * bool(request.pattern)
    before = run.journal and run.journal.so_far
    reason = f"{'Resumed' if before else 'Started'} {', '.join(names)}{how}"
    run.record(first, "run", reason, subject=run.runtime.trust, digest=digest_of(request.input))
    try:
        for actor in actors:
            _hear(run, actor, request)
        if run.before_acting and run.converse is executor.converse:
            await run.before_acting()
        # An agent's own timeout, or an external executor's, stands in place of the project's usual one.
        has_own = len(actors) == 1 and (first.definition.agent.timeout or executor.is_external(first.definition))
        left = run.limits.timeout_seconds - (before.seconds if before else 0)
        async with run.within(None if has_own and not request.options.get("seconds") else left):
            if request.work:
                result.answer = await request.work(run, first)
            elif request.pattern:
                result.answer = await teams.play(run, request.pattern, actors, request.rounds)
            else:
                result.answer = await run.converse(run, first, run.task)
        if run.monitor and run.monitor.state != "complete":
            raise EndedError(
                Termination.POLICY_DENIAL, f"It ended before the protocol {request.protocol} had", result.answer
            )
    except ParkedError:
        _park(run, first, result, time.monotonic() - began)
        raise
    except EndedError as error:
        result.termination, result.problem, result.answer = error.termination, error.problem, error.answer
    except (RemitError, OSError) as error:
        result.termination, result.problem = Termination.ERROR, str(error).rstrip(".")
    except asyncio.CancelledError:
        if run.journal and run.journal.is_pausing and run.converse is loop.converse and not request.work:
            _park(run, first, result, time.monotonic() - began)
            raise ParkedError from None
        result.termination, result.problem = Termination.CANCELLED, "It was stopped"
    _sum_up(run, result, time.monotonic() - began)
    with contextlib.suppress(RemitError):
        result.outsider = "a session that could not be read"
        result.outsider = next(filter(None, (run.label_of(each).outsider for each in actors)), None)
    if uncertain := result.calls_that("uncertain"):
        unknown = f"Nobody knows whether {', '.join(dict.fromkeys(each.tool for each in uncertain))} had its effect"
        result.termination = Termination.UNCONFIRMED_EFFECTS
        result.problem = f"{result.problem}. {unknown}" if result.problem else unknown
    reason = f"Ended as {result.termination}{f': {result.problem}' * bool(result.problem)}"
    run.record(first, "run-ended", reason, rule=result.termination, result=digest_of(result.answer))
    improving.keep(run)
    return result


def _hear(run: Run, actor: Actor, request: Request) -> None:
    """An outsider's words vouch for nothing. Nor do earlier turns, since an outsider may have had a part in them."""
    gate = run.runtime.gate
    if not request.outsider:
        gate.hear(actor.caller, run.task)
    if outsider := request.outsider or request.carried.outsider:
        gate.overhear(actor.caller, outsider)
        if run.converse is executor.converse:
            executor.overhear(run, outsider, is_the_task=bool(request.outsider))


def _park(run: Run, first: Actor, result: RunResult, seconds: float) -> None:
    if run.journal:
        _sum_up(run, result, seconds)
        result.outsider = run.label_of(first).outsider
        run.journal.so_far, run.journal.uncertain, run.journal.messages = result, run.uncertain, run.messages
        holds, run.journal.is_pausing = (
            ", ".join(sorted({str(each.hold) for each in run.journal.waits.values()})),
            False,
        )
        why = f"to wait for an answer to hold {holds}" if holds else "while its worker stops"
        run.record(first, "run-parked", f"Parked, {why}")


def _sum_up(run: Run, result: RunResult, seconds: float) -> None:
    result.answer = result.answer.encode(errors="replace").decode()
    result.label, result.turns, result.calls, result.seconds = run.sensitivity, run.turns, run.calls, round(seconds, 3)
    result.models = [model.title for model in run.usage]
    result.input_tokens = sum(each.input for each in run.usage.values())
    result.output_tokens = sum(each.output for each in run.usage.values())
    result.cached_tokens = sum(each.cache_read for each in run.usage.values())
    costs = [cost_of(model, usage) for model, usage in run.usage.items()]
    if before := run.journal and run.journal.so_far:
        result.models, costs = list(dict.fromkeys([*before.models, *result.models])), [*costs, before.cost]
        for name in ("input_tokens", "output_tokens", "cached_tokens", "seconds"):
            setattr(result, name, getattr(result, name) + getattr(before, name))
    result.cost = None if None in costs else round(sum(filter(None, costs)), 6)
