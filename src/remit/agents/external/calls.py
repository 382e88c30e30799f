"""The program's own calls. They reach the gate through its hooks, so only the ledger knows of them."""

import asyncio
import time

from remit.agents import gating
from remit.agents.external.session import HOST
from remit.agents.results import CallRecord, Event
from remit.agents.run import Actor, Run
from remit.core.decisions import Verdict
from remit.core.effects import OUTBOUND_KINDS
from remit.gate.holds import State
from remit.gate.summaries import what
from remit.gate.wording import why
from remit.ledger.receipts import Receipt

_POLL_SECONDS = 0.1


class InnerCalls:
    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._last = run, actor, run.runtime.gate.ledger.span().last
        self._records: dict[int, CallRecord] = {}
        self._unobserved: dict[int, Receipt] = {}
        self._held: list[int] = []

    async def watch(self, wait: float) -> None:
        """Show each call as it ends, and ask about each hold while its hook waits."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._catch_up()
            while self._held:
                hold = self._held.pop(0)
                await gating.wait_for_answer(self._run, hold, time.monotonic() + wait)
                if self._run.runtime.gate.hold_state(hold) is State.PENDING:
                    self._show(self._records[hold])

    def finish(self, *, was_cut_short: bool) -> list[CallRecord]:
        self._catch_up()
        for number, receipt in self._unobserved.items():
            record = self._records[number]
            record.status, record.reason = "failed", "Claude Code's own settings did not let it run"
            if was_cut_short:
                record.reason = "It was cut short, and may have had its effect"
                if any(effect.kind in OUTBOUND_KINDS for effect in receipt.effects):
                    record.status = "uncertain"
            self._show(record)
        return list(self._records.values())

    def _catch_up(self) -> None:
        for each in reversed(list(self._run.runtime.gate.ledger.newest_first("session", self._run.id, self._last))):
            self._last = each.id
            if each.agent == HOST.name and each.kind == "decision":
                self._decided(each)
            elif each.kind == "observation" and (number := each.decision or 0) in self._unobserved:
                del self._unobserved[number]
                if each.event != "ran":
                    self._records[number].status, self._records[number].reason = "failed", "It ended with an error"
                self._show(self._records[number])

    def _decided(self, receipt: Receipt) -> None:
        record = CallRecord(self._actor.name, receipt.tool or "", "ran", what(receipt), receipt=receipt.id)
        # A call that is decided again after its hold is still one call.
        self._records.pop(receipt.hold or 0, None)
        self._held = [each for each in self._held if each != receipt.hold]
        self._records[receipt.id] = record
        if receipt.lets_it_run:
            self._unobserved[receipt.id] = receipt
            return
        record.status, record.rule = "refused", receipt.rule or ""
        record.reason = next(
            (why(each) for each in receipt.refusals if each.rule == receipt.rule), receipt.reason or ""
        )
        if receipt.verdict is Verdict.HOLD:
            record.reason = f"Nobody approved it{' in time' * bool(self._run.wait)}. {record.reason}"
        if receipt.hold == receipt.id:
            self._held.append(receipt.id)
        else:
            self._show(record)

    def _show(self, record: CallRecord) -> None:
        self._run.listener(Event("call", self._actor.name, call=record))
