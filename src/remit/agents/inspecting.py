"""Tells from a run's receipts alone what ran, what did not, and what nobody knows."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from remit.gate.summaries import what
from remit.ledger.receipts import Receipt


class Step(Struct):
    receipt: int
    agent: str
    tool: str
    what: str
    state: Literal["ran", "failed", "not-run", "uncertain"]
    reason: str


class Inspection(Struct):
    """`termination` is None if the run's end was never recorded."""

    run_id: str
    state: Literal["complete", "running", "needs-reconciliation", "reconciled"]
    termination: str | None
    steps: list[Step]


def inspect_run(name: str, receipts: Sequence[Receipt], *, is_running: bool) -> Inspection:
    observed = {each.decision: each for each in receipts if each.kind == "observation"}
    # A hold that was answered is told of by the decision that followed it.
    last_of_hold = {each.hold: each.id for each in receipts if each.kind == "decision" and each.hold}
    steps = []
    for each in receipts:
        # An answer is no effect, and has no result to wait for.
        is_answer = each.tool == "respond" and each.action == "respond" and each.lets_it_run
        if each.kind != "decision" or is_answer or last_of_hold.get(each.hold or 0, each.id) != each.id:
            continue
        step = Step(
            each.id, each.delegate or each.agent or "", each.tool or "", what(each) if each.effects else "", "ran", ""
        )
        if not each.lets_it_run:
            step.state, step.reason = "not-run", f"{each.reason} [{each.rule}]"
        elif each.id not in observed:
            step.state, step.reason = "uncertain", "It was allowed, and no result was recorded"
        elif observed[each.id].event == "failed":
            step.state = "failed"
        steps.append(step)
    events = {each.event: each for each in receipts if each.kind == "notice"}
    termination = events["run-ended"].rule if "run-ended" in events else None
    found = Inspection(name, "complete", termination, steps)
    is_running |= [each.event for each in receipts if (each.event or "").startswith("run")][-1:] == ["run-parked"]
    if termination is None or any(step.state == "uncertain" for step in steps):
        found.state = "running" if is_running else "reconciled" if "reconciled" in events else "needs-reconciliation"
    return found
