"""Takes in a tool's account of a call: what the session has now read, and which decision it follows from."""

import dataclasses
import json
from typing import Any

from msgspec.structs import replace

from remit.authority.terms import Terms, parse_terms
from remit.core import times
from remit.core.calls import digest_of
from remit.core.decisions import Mode, Verdict
from remit.core.effects import NETWORK_KINDS, Kind
from remit.core.redaction import recordable
from remit.effects.scene import Scene
from remit.effects.tools import Findings, survey_call
from remit.gate import evidence
from remit.gate.holds import Hold, Request, State
from remit.gate.membership import team_of
from remit.gate.projects import known_in
from remit.gate.requests import Proposal, Report
from remit.gate.sessions import Memory, latest
from remit.gate.standing import Standing, standing_of
from remit.gate.team_judge import TeamJudge, with_lent
from remit.gate.team_ruling import first_use_of
from remit.gate.turn import Turn, receipt_about, scene_of, with_contracts
from remit.ledger.receipts import Receipt
from remit.provenance.memory import Note
from remit.provenance.results import Result

# How far back a result's decision is looked for. A reservation is found however old it is.
_RECEIPTS_SEARCHED = 5000


def observe(turn: Turn, report: Report) -> list[str]:
    """Return the secrets that the Grant wants taken out of the result.

    An observation proves nothing. The result of a call that was refused is read, and vouches for nothing.
    """
    memory, authority = turn.memory(report.proposal.caller), turn.authority.current()
    session = memory.session
    judges = team_of(turn.home).enforcing(session.agent, *report.proposal.delegates)
    known, standing = with_lent(known_in(authority, session.project), *judges), standing_of(authority, session)
    proposal = with_contracts(report.proposal, known)
    grant = parse_terms(standing.grant.terms) if standing.grant else Terms()
    call, terms = proposal.call, grant.provenance

    decision = turn.ledger.get(report.decision) if report.decision else _decision_for(turn, proposal)
    if decision is None and (original := memory.original_of(call.digest)):
        decision = _decision_for(turn, dataclasses.replace(proposal, call=replace(call, digest=original)))
    hold = turn.holds.get(decision.hold) if decision and decision.hold else None
    was_asked = hold is not None and hold.recorded_state is State.DELEGATED
    if hold and (was_asked or _is_reservation(hold, decision)):
        turn.holds.move(hold, State.COMPLETED)
        # The host's user can edit a call before approving it, and has then not approved what was held.
        if not was_asked or hold.digest == call.digest:
            _follow_approval(memory, hold, turn.holds.request(hold), failed=report.failed)
    was_refused = decision is not None and not decision.lets_it_run and not decision.delegated_to

    scene = scene_of(proposal.caller, session.project, turn.home, turn.guarded, session)
    findings = survey_call(call, proposal.contracts, scene)
    result = Result(call, proposal.contracts.get(call.tool), findings, report.result)
    is_outsiders, labelled = result.is_outsiders(terms), result.labelled(_where(call.tool, findings))
    vouches = not (was_refused or report.failed)
    notes = list(result.notes(memory, known.book, terms, vouches=vouches))
    # A session has one memory, so it takes the more wary of this machine's reading and each team Grant's.
    for judge in judges:
        if judge.terms:
            theirs = _read_by(judge, report, scene)
            is_outsiders |= theirs.is_outsiders(judge.terms.provenance)
            labelled += theirs.labelled(_where(call.tool, findings))
            notes = _agreed(notes, list(theirs.notes(memory, judge.book, judge.terms.provenance, vouches=vouches)))
    memory.add(notes)
    memory.label(labelled, is_outsiders=is_outsiders)
    if is_outsiders:
        memory.meet_outsider(_where(call.tool, findings))
    digest = _digest(report.result)
    if not report.failed:
        _check_inputs(memory, standing, findings, digest)

    evidence.look_at_files(turn, standing.intent, standing.binding)
    observation = replace(
        receipt_about(proposal, session.project),
        kind="observation",
        event="unauthorised" if was_refused else "failed" if report.failed else "ran",
        channel="host-prompt" if was_asked else None,
        task=standing.binding and standing.binding.intent,
        decision=decision and decision.id,
        hold=hold and hold.id,
        result=digest,
        labels=(*(["outsider"] if is_outsiders else []), *sorted({each.label for each in labelled})),
    )
    turn.raw.keep(authority, turn.commit.add(observation), report.result)
    redacts = grant.labels.secret is Verdict.REDACT and grant.mode is Mode.BLOCK and not authority.pauses(times.now())
    redacts |= any(each.terms and each.terms.labels.secret is Verdict.REDACT for each in judges)
    return sorted({each.value for each in labelled if redacts and each.label == "secret"}, key=len, reverse=True)


def _read_by(judge: TeamJudge, report: Report, scene: Scene) -> Result:
    call, contracts = report.proposal.call, judge.contracts_for(report.proposal)
    return Result(call, contracts.get(call.tool), survey_call(call, contracts, scene), report.result)


def _agreed(ours: list[Note], theirs: list[Note]) -> list[Note]:
    """What vouches must be in both. What casts doubt may be in either."""
    both = set(ours) & set(theirs)
    return [each for each in (*ours, *theirs) if each in both or each.fact in ("written", "fetched")]


def _follow_approval(memory: Memory, hold: Hold, request: Request, *, failed: bool) -> None:
    """Its values are vouched for only now. Until a call is known to have run, a reworded retry could repeat it."""
    if not failed:
        memory.add((*request.notes, Note("approved", "call", hold.digest)))
    for budget, amount in request.spending.items() if hold.reservation is None else ():
        memory.spend(budget, amount)
    if request.is_first_use and times.now() < hold.expires_at:
        names = [hold.tool, *([first_use_of(hold.bundle, hold.tool)] if hold.bundle else [])]
        memory.update(approved_tools=latest(memory.session.approved_tools, names))


def _decision_for(turn: Turn, proposal: Proposal) -> Receipt | None:
    """Return the latest decision that let this call run and has no observation yet, or else its latest refusal."""
    hold = turn.holds.of_call(proposal)
    if hold and hold.state is State.UNCERTAIN and hold.reservation and hold.call_id == proposal.call_id:
        return turn.ledger.get(hold.reservation)
    field, value = ("call_id", proposal.call_id) if proposal.call_id else ("digest", proposal.call.digest)
    caller = recordable(proposal.caller.agent), recordable(proposal.caller.session)
    observed, refusal = set[int | None](), None
    for receipt in turn.ledger.newest_first(field, value, after=turn.commit.next_id - _RECEIPTS_SEARCHED):
        if (receipt.agent, receipt.session) != caller or receipt.id in observed:
            continue
        if receipt.kind == "observation":
            observed.add(receipt.decision)
        elif receipt.lets_it_run or (receipt.delegated_to and receipt.verdict is Verdict.HOLD):
            return receipt
        elif receipt.kind == "decision" and not observed:
            refusal = refusal or receipt
    return refusal


def _is_reservation(hold: Hold, decision: Receipt | None) -> bool:
    return hold.state is State.UNCERTAIN and decision is not None and hold.reservation == decision.id


def _check_inputs(memory: Memory, standing: Standing, findings: Findings, digest: str) -> None:
    if standing.intent and (terms := standing.intent_terms):
        fetched = {value.text for value in findings.values if value.effect.kind is Kind.REQUEST}
        for each in terms.committed(standing.intent.project):
            if each.target in fetched and each.digest != digest:
                memory.update(changed_input=each.target)


def _where(tool: str, findings: Findings) -> str:
    source = next((each.target for each in findings.effects if each.kind in (*NETWORK_KINDS, Kind.READ)), None)
    return recordable(f"{tool}: {source}" if source else tool, 80)


def _digest(result: Any) -> str:
    return digest_of(result if isinstance(result, str) else json.dumps(result, separators=(",", ":")))
