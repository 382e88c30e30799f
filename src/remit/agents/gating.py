"""Takes one prepared call to the gate, waits for a person if it is held, and has it run if it may."""

import asyncio
import contextlib
import secrets
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

from remit.agents import journal
from remit.agents.drift import DriftJudge
from remit.agents.results import CallRecord, Event
from remit.agents.run import Actor, Run
from remit.agents.screening import screened
from remit.agents.tools.base import Done, Ready
from remit.core import limits
from remit.core.calls import freeze
from remit.core.decisions import Decision, Verdict, unjudged
from remit.core.effects import OUTBOUND_KINDS
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.gate.holds import State
from remit.gate.proposing import refuse
from remit.gate.requests import Answer, Proposal
from remit.gate.reserving import Reserved, reserve
from remit.gate.summaries import what
from remit.gate.wording import notice_text, why
from remit.ledger.receipts import Receipt
from remit.policy.cedar import Judge, Question

_POLL_SECONDS = 0.1
_NO_POLICY = Decision(
    Verdict.DENY,
    "cedar:default-deny",
    "The project has no policies, so no tool may be used",
    "The user can permit it in policies/default.cedar, and run `remit trust`.",
)
_UNTRUSTED = unjudged("project.trust", "The project's Trust has been revoked", "Stop, and tell the user.")
_UNCERTAIN = unjudged("run.uncertain", "This call may already have had its effect", "Do not repeat it in any form.")


class Outcome(NamedTuple):
    """`text` is for the model. `done` is None if the call did not run."""

    record: CallRecord
    text: str
    receipt: Receipt
    done: Done | None = None


@dataclass(frozen=True, slots=True)
class _Own:
    """An agent's inline rules are about that agent, whoever it has delegated to."""

    principal: str
    rules: Judge

    def judge(self, question: Question) -> list[Decision]:
        return self.rules.judge(question) if question.agent == self.principal else []


class _Unpermitted:
    def judge(self, question: Question) -> list[Decision]:
        return [] if question.action == "respond" else [_NO_POLICY]


def proposal_of(run: Run, actor: Actor, ready: Ready, *more: Judge) -> Proposal:
    policies = run.runtime.policies
    judges: tuple[Judge, ...] = (
        policies if policies.policies else _Unpermitted(),
        *(_Own(each.principal, each.rules) for each in actor.chain),
    )
    if ready.is_ordered:
        judges = (run.runtime.forbids,)
    context = {"agent": actor.name, "invocation_id": run.id, "data_label": str(run.sensitivity)}
    facts = {"turn": run.turns, "calls_made": len(run.calls), "delegation_depth": len(actor.delegates)}
    return Proposal(
        actor.caller,
        ready.call,
        {ready.call.tool: ready.contract},
        secrets.token_hex(8),
        "inbox",
        min(run.wait, limits.PARKED_SECONDS if run.journal else limits.WAIT_SECONDS),
        # Redaction would change values that have been checked, so such a call is denied instead.
        can_rewrite=False,
        resolved=ready.resolved,
        policies=(*judges, *run.policies, *more),
        action=ready.action,
        context=context | facts,
        delegates=actor.delegates,
    )


def refused(run: Run, actor: Actor, tool: str, refusal: Decision) -> Outcome:
    """Deny, on the record, a call that never became one that the gate could judge."""
    call = freeze(tool[: limits.NAME_CHARS], {})
    with run.runtime.gate.turn() as turn:
        answer = refuse(turn.commit, Proposal(actor.caller, call, {}, delegates=actor.delegates), refusal)
    return _refusal(run, actor, answer)


async def permission(run: Run, actor: Actor, proposal: Proposal) -> Reserved | Outcome:
    if run.runtime.trust is None or proposal.call.digest in run.uncertain:
        return refused(run, actor, proposal.call.tool, _UNCERTAIN if run.runtime.trust else _UNTRUSTED)
    if run.before_acting and proposal.action != "respond":
        await run.before_acting()
    answer = _reserve_or_park(run, run.journal, proposal) if run.journal else await _reserve_or_wait(run, proposal)
    for line in filter(None, notice_text(answer.answer if isinstance(answer, Reserved) else answer).split("\n")):
        run.note(actor, line)
    return answer if isinstance(answer, Reserved) else _refusal(run, actor, answer)


def _reserve_or_park(run: Run, kept: journal.Journal, proposal: Proposal) -> Reserved | Answer:
    place = f"{journal.here()} {proposal.call.digest}"
    wait = kept.waits.pop(place, None)
    answer = reserve(run.runtime.gate, replace(proposal, resumes=wait and wait.hold))
    if isinstance(answer, Answer) and answer.waits_in_inbox:
        hold, until = answer.receipt.hold or 0, wait.until if wait else time.time() + run.wait
        if time.time() < until:
            kept.waits[place] = journal.Wait(hold, until)
            raise journal.ParkedError
        run.runtime.gate.withdraw(hold)
    return answer


async def _reserve_or_wait(run: Run, proposal: Proposal) -> Reserved | Answer:
    gate = run.runtime.gate
    answer, deadline = reserve(gate, proposal), time.monotonic() + run.wait
    while isinstance(answer, Answer) and answer.waits_in_inbox:
        hold, is_answered = answer.receipt.hold or 0, False
        try:
            is_answered = await wait_for_answer(run, hold, deadline)
        finally:
            if not is_answered:
                gate.withdraw(hold)
        if not is_answered:
            break
        answer = reserve(gate, replace(proposal, resumes=hold))
    return answer


async def carry_out(run: Run, actor: Actor, ready: Ready, drift: DriftJudge | None = None) -> Outcome:
    reserved = await permission(run, actor, proposal_of(run, actor, ready, *filter(None, [drift])))
    if isinstance(reserved, Outcome):
        reserved.record.drift = drift.distance if drift else None
        return reserved
    receipt = reserved.answer.receipt
    record = CallRecord(actor.name, receipt.tool or "", "uncertain", what(receipt), receipt=receipt.id)
    record.drift = drift.distance if drift else None
    run.calls.append(record)
    began = time.monotonic()
    try:
        done = await ready.run(reserved)
    except (RemitError, OSError) as error:
        done = Done(str(error), failed=True, is_fault=True)
    except asyncio.CancelledError:
        _observe(run, actor, reserved, record, Done("Its run was stopped.", failed=True, was_cut_short=True))
        raise
    except journal.ParkedError:
        # Only a delegation can park as it runs. It is proposed again when the run goes on.
        run.runtime.gate.observe(reserved.report("It waits for a person.", failed=True))
        run.calls.remove(record)
        raise
    record.seconds = round(time.monotonic() - began, 4)
    return Outcome(record, _observe(run, actor, reserved, record, done), receipt, done)


def _observe(run: Run, actor: Actor, reserved: Reserved, record: CallRecord, done: Done) -> str:
    """Return what the model may be told. A call whose outcome nobody knows is not observed, and stays uncertain."""
    receipt, hidden = reserved.answer.receipt, list[str]()
    if done.was_cut_short and any(effect.kind in OUTBOUND_KINDS for effect in receipt.effects):
        run.uncertain.add(receipt.digest or "")
        text = record.reason = "It was cut short, and may have had its effect. Do not repeat it."
    else:
        run.take(actor, done.label)
        hidden = run.runtime.gate.observe(
            reserved.report(done.text if done.value is None else done.value, failed=done.failed)
        )
        keys = [model.key for model in run.usage if len(model.key) > 7]
        text = screened(done.text, *hidden, *keys)
        record.status = "failed" if done.failed else "ran"
        record.reason = recordable(" ".join((done.problem or text).split())) if done.failed else ""
    run.listener(Event("call", actor.name, call=record))
    return text


def _refusal(run: Run, actor: Actor, answer: Answer) -> Outcome:
    decision, receipt = answer.decision, answer.receipt
    reason = why(decision)
    if answer.verdict is Verdict.HOLD:
        reason = f"Nobody approved it{' in time' * bool(run.wait)}. {reason}"
    summary = what(receipt) if receipt.effects else ""
    record = CallRecord(actor.name, receipt.tool or "", "refused", summary, reason, decision.rule, receipt.id)
    run.calls.append(record)
    run.listener(Event("call", actor.name, call=record))
    return Outcome(record, f"remit refused this call, and it has not run. {reason}\n{decision.remedy}".strip(), receipt)


async def wait_for_answer(run: Run, hold: int, deadline: float) -> bool:
    async def ask() -> None:
        async with run.asking:
            if run.asker and run.runtime.gate.hold_state(hold) is State.PENDING:
                await run.asker(hold)

    if time.monotonic() >= deadline:
        return False
    asking = asyncio.create_task(ask())
    try:
        with run.waiting_for_a_person():
            while run.runtime.gate.hold_state(hold) is State.PENDING:
                if time.monotonic() >= deadline:
                    return False
                await asyncio.sleep(_POLL_SECONDS)
        return True
    finally:
        asking.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asking
