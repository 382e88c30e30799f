"""Answers one proposal: checks its authority, judges it, rechecks any hold, and adds its receipt."""

import json
import logging
import os
from datetime import timedelta

from msgspec.structs import replace

from remit.authority.records import ANY_AGENT, Source
from remit.authority.terms import parse_terms
from remit.core import fields, limits, times
from remit.core.calls import freeze
from remit.core.decisions import Decision, Mode, Verdict, unjudged
from remit.core.effects import Risk
from remit.core.errors import REPAIR, RemitError
from remit.core.redaction import recordable
from remit.effects.scene import Scene, is_within
from remit.gate import attribution, evidence
from remit.gate.deciding import Judgement, Rules, judge
from remit.gate.holds import HOLD_SECONDS, Hold, Request, State, is_overtaken, marks_of
from remit.gate.membership import BundleError
from remit.gate.projects import Known, known_in
from remit.gate.recheck import recheck
from remit.gate.requests import CHECK_SESSION, Answer, Proposal, Unreadable
from remit.gate.sessions import latest, own_prompt_note
from remit.gate.standing import Standing, standing_of
from remit.gate.team_judge import TEAM_RULE, with_lent
from remit.gate.team_ruling import Case, Ruling
from remit.gate.turn import Turn, receipt_about, scene_of, with_contracts
from remit.ledger.receipts import Receipt, redacted_decision
from remit.ledger.store import Commit
from remit.provenance.vouching import approval_notes

_APPROVED = Decision(Verdict.ALLOW, "approval", "A person approved this call")
_INBOX_FULL = unjudged(
    "hold.inbox-full", f"{limits.PENDING_HOLDS:,} calls are already waiting for approval", "Stop, and tell the user."
)

log = logging.getLogger(__name__)


def answer(turn: Turn, proposal: Proposal | Unreadable) -> Answer:
    if isinstance(proposal, Unreadable):
        return refuse(turn.commit, proposal, unjudged("gate.input", proposal.reason, "Send a smaller or simpler call."))
    try:
        return _Proposed(turn, proposal).answer()
    except BundleError as error:
        refusal = unjudged(f"{TEAM_RULE}bundle", error.problem, error.remedy)
    except RemitError as error:
        refusal = unjudged("gate.error", error.problem, error.remedy)
    except Exception as error:  # A call that cannot be judged is denied, whatever the cause.
        log.exception("A call could not be judged")
        # Only the type is given: the message may quote a secret from the call.
        refusal = unjudged("gate.error", f"remit failed ({type(error).__name__})", f"See `remit logs`. {REPAIR}")
    return refuse(turn.commit, proposal, refusal)


def refuse(commit: Commit, proposal: Proposal | Unreadable, refusal: Decision) -> Answer:
    receipt = (
        receipt_about(proposal, None)
        if isinstance(proposal, Proposal)
        else Receipt(kind="decision", agent=proposal.agent)
    )
    return Answer(Verdict.DENY, redacted_decision(refusal), commit.add(_decided(receipt, refusal)))


class _Proposed:
    def __init__(self, turn: Turn, proposal: Proposal) -> None:
        self._turn, self._now = turn, times.now()
        self._memory = turn.memory(proposal.caller)
        self._authority, self._team = turn.in_force()
        session = self._memory.session
        self._standing: Standing = standing_of(self._authority, session, proposal.call.digest, proposal.delegates)
        lenders = self._team.enforcing(session.agent, *proposal.delegates)
        self._known: Known = with_lent(known_in(self._authority, session.project), *lenders)
        self._proposed, self._proposal = proposal, with_contracts(proposal, self._known)
        self._ids = (*self._standing.ids, *filter(None, [self._team.digest]))

    def answer(self) -> Answer:
        turn, proposal, standing = self._turn, self._proposal, self._standing
        evidence.look_at_files(turn, standing.intent, standing.binding)
        ruling, judgement = self._rule()
        decision, receipt, arguments = ruling.decision, ruling.receipt, ruling.arguments
        hold = turn.holds.of_call(proposal) if proposal.resumes is None else turn.holds.get(proposal.resumes)
        if hold and hold.state is State.APPROVED and is_overtaken(hold, turn.ledger):
            hold = turn.holds.move(hold, State.VOID)
        refused = marks_of(receipt.refusals) if hold or receipt.verdict is Verdict.HOLD else frozenset()
        step = recheck(hold, proposal, receipt.verdict or Verdict.DENY, self._ids, refused)

        if hold and step.state is State.VOID:
            turn.holds.move(hold, State.VOID)
        if step.denial:
            decision = step.denial
            receipt = replace(_decided(receipt, decision), advisory=None, hold=hold and hold.id)
        elif hold and step.state is State.UNCERTAIN:
            decision = replace(_APPROVED, verdict=Verdict.REDACT) if arguments else _APPROVED
            receipt = replace(_decided(receipt, decision), advisory=None, hold=hold.id)
            turn.holds.move(hold, State.UNCERTAIN, call_id=proposal.call_id, reservation=turn.commit.next_id)
            self._spend(turn.holds.request(hold).spending)
        elif hold and step.state is State.PENDING:
            receipt = replace(receipt, hold=hold.id)
        elif judgement and receipt.verdict is Verdict.HOLD:
            decision, receipt = self._hold(judgement, ruling, refused)
        elif judgement and receipt.lets_it_run:
            budget = self._budget(judgement)
            self._spend(ruling.spending | ({budget: judgement.findings.amount} if budget else {}))

        verdict = receipt.verdict or Verdict.DENY
        if judgement and verdict is not Verdict.DENY:
            self._remember(judgement, runs=verdict.lets_it_run)
        kept = arguments if verdict is not Verdict.DENY else None
        if kept is not None and proposal.call_id is None:
            self._memory.note_rewritten(freeze(proposal.call.tool, kept).digest, proposal.call.digest)
        recorded = turn.commit.add(receipt)
        turn.raw.keep(self._authority, recorded, proposal.call.arguments)
        return Answer(verdict, redacted_decision(decision), recorded, (), kept, ruling.is_for_team)

    def _rule(self) -> tuple[Ruling, Judgement | None]:
        decision, receipt, judgement = self._judge()
        own = Ruling(decision, receipt, judgement.arguments if judgement and receipt.advisory is None else None)
        if self._team.digest is None:
            return own, judgement
        # A trusted context is signed here, so it does not move the project for the team.
        turn, session = self._turn, self._memory.session
        scene = scene_of(self._proposal.caller, session.project, turn.home, turn.guarded, session)
        case = Case(self._team, self._proposed, self._proposal, scene, self._memory, bool(self._standing.binding))
        return case.rule(own, judgement.findings.effects if judgement else ()), judgement

    def _spend(self, amounts: dict[str, float]) -> None:
        for budget, amount in amounts.items():
            self._memory.spend(budget, amount)

    def _judge(self) -> tuple[Decision, Receipt, Judgement | None]:
        standing, session = self._standing, self._memory.session
        receipt = replace(
            receipt_about(self._proposal, session.project),
            task=standing.binding and standing.binding.intent,
            grant=standing.grant and standing.grant.id,
            context=standing.context and standing.context.id,
            skill=standing.skill_context and standing.skill_context.id,
        )
        bound = attribution.bound(self._authority, session.skills, self._now)
        fault = standing.fault(self._authority, session, self._now) or bound.fault
        if fault or standing.grant is None:
            decision = fault or unjudged("gate.grant", "There is no Grant", REPAIR)
            return decision, _decided(receipt, decision), None

        terms = parse_terms(standing.grant.terms)
        rules = Rules(
            terms,
            self._turn.policies_for(session.project),
            self._authority.exemptions_for(
                session.agent, recordable(session.project), recordable(session.name), self._now
            ),
            session.approved_tools,
            skills=[
                parse_terms(each.terms)
                for each in (standing.skill, *bound.grants, *standing.delegated.values())
                if each
            ],
            intent=standing.intent_terms,
            intent_project=standing.intent.project if standing.intent else "",
            book=self._known.book,
            memory=self._memory,
            spent=self._memory.spent,
            source=self._source,
        )
        judgement = judge(self._proposal, self._scene(), rules)
        if loading := attribution.loaded(self._authority, self._proposal.skill, judgement.findings.effects):
            bound = attribution.bound(self._authority, session.skills | loading, self._now)
            if bound.fault:
                return bound.fault, _decided(receipt, bound.fault), None
            self._memory.bind(loading)
        receipt = replace(receipt, skills=bound.uses)
        is_paused = bool(self._authority.pauses(self._now))
        return judgement.decision, judged_receipt(receipt, judgement, terms.mode, is_paused=is_paused), judgement

    def _scene(self) -> Scene:
        session, context = self._memory.session, self._standing.context
        project = context.workspace if context else session.project
        return scene_of(self._proposal.caller, project, self._turn.home, self._turn.guarded, session)

    def _source(self, name: str) -> Source | None:
        source, caller, binding = self._authority.by_id.get(name), self._proposal.caller, self._standing.binding
        source = source or self._memory.reported(name)
        if not isinstance(source, Source) or self._authority.state(source, self._now) != "active":
            return None
        is_this_task = source.intent in (None, binding and binding.intent)
        is_this_session = source.agent in (ANY_AGENT, caller.agent) and source.session == caller.session
        return source if is_this_task and is_this_session else None

    def _budget(self, judgement: Judgement) -> str | None:
        contract = self._proposal.contracts.get(self._proposal.call.tool)
        return contract.spends.budget if contract and contract.spends and judgement.findings.amount else None

    def _hold(self, judgement: Judgement, ruling: Ruling, refused: frozenset[str]) -> tuple[Decision, Receipt]:
        proposal, holds, findings, receipt = self._proposal, self._turn.holds, judgement.findings, ruling.receipt
        if proposal.caller.session == CHECK_SESSION:
            # Nobody is to be asked about a test, and no hook is to wait.
            return replace(ruling.decision, verdict=Verdict.DENY), replace(receipt, verdict=Verdict.DENY)
        is_delegated = proposal.approvals == "host" and not ruling.is_for_team
        if not is_delegated and holds.is_inbox_full():
            return _INBOX_FULL, _decided(receipt, _INBOX_FULL)
        hold = Hold(
            id=self._turn.commit.next_id,
            digest=proposal.call.digest,
            agent=proposal.caller.agent,
            session=proposal.caller.session,
            project=self._memory.session.project,
            tool=recordable(proposal.call.tool),
            reason=recordable(ruling.decision.reason),
            held_at=self._now,
            expires_at=self._now + timedelta(seconds=max(HOLD_SECONDS, proposal.wait + 60)),
            recorded_state=State.DELEGATED if is_delegated else State.PENDING,
            task=receipt.task,
            authority=self._ids,
            refused=refused,
            call_id=proposal.call_id,
            bundle=self._team.digest,
            is_for_team=ruling.is_for_team,
        )
        notes = (note for value in findings.values if value.text.isprintable() for note in approval_notes(value))
        request = Request(
            json.dumps(proposal.call.arguments),
            proposal.caller.cwd,
            notes=tuple(dict.fromkeys(notes)),
            budget=self._budget(judgement),
            amount=findings.amount,
            is_first_use=ruling.is_first_use or any(effect.risk is Risk.NO_CONTRACT for effect in findings.effects),
            team_spending=ruling.spending,
        )
        holds.open(hold, request)
        return ruling.decision, replace(receipt, hold=hold.id, delegated_to="host" if is_delegated else None)

    def _remember(self, judgement: Judgement, *, runs: bool) -> None:
        memory, findings, call = self._memory, judgement.findings, self._proposal.call
        contract, session = self._proposal.contracts.get(call.tool), memory.session
        for name in (name for name, role in contract.arguments.items() if role == "prompt") if contract else ():
            memory.add(own_prompt_note(field.text) for field in fields.select(call.arguments, name))
        if findings.typed and runs:
            others = {name: text for name, text in session.typed.items() if name != findings.typed[0]}
            memory.update(typed=dict(latest(others.items(), [findings.typed], limits.TYPED_PROCESSES)))
        if findings.downloads or findings.new_remotes:
            # An archive unpacked over the project, the home folder or /tmp does not make all of that a download.
            shared = (session.project, self._scene().home, "/tmp")
            downloads = (
                path
                for path in findings.downloads
                if not any(is_within(own, path) for own in shared) and not os.path.isdir(path)
            )
            memory.update(
                downloads=latest(session.downloads, downloads),
                new_remotes=latest(session.new_remotes, findings.new_remotes),
            )


def judged_receipt(receipt: Receipt, judgement: Judgement, mode: Mode, *, is_paused: bool) -> Receipt:
    decision = judgement.decision
    is_waived = decision.verdict is not Verdict.ALLOW and not decision.firm and (is_paused or mode is not Mode.BLOCK)
    return replace(
        _decided(receipt, decision),
        verdict=Verdict.ALLOW if is_waived else decision.verdict,
        advisory=decision.verdict if is_waived else None,
        mode=mode,
        paused=is_paused,
        exceptions=judgement.exceptions,
        effects=judgement.findings.effects,
        refusals=judgement.refusals,
        steering=judgement.steering,
        amount=judgement.findings.amount,
    )


def _decided(receipt: Receipt, decision: Decision) -> Receipt:
    return replace(receipt, verdict=decision.verdict, rule=decision.rule, reason=decision.reason)
