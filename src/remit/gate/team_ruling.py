"""Adds a team's answers to this machine's own. That comes last, so no mode, pause or exception can touch them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from typing import Any

from msgspec.structs import replace

from remit.core.calls import freeze
from remit.core.decisions import Decision, Verdict, strictest, unjudged
from remit.core.effects import Effect, Risk
from remit.core.errors import RemitError
from remit.effects.scene import Scene
from remit.gate import quarantine
from remit.gate.deciding import Judgement
from remit.gate.membership import Team
from remit.gate.requests import Proposal
from remit.gate.sessions import Memory
from remit.gate.team_judge import TEAM_RULE, TeamJudge
from remit.ledger.receipts import Receipt, TeamVerdict

_ASK = "Do not try another way. Tell the user, who can ask the team."
_UNREDACTED = unjudged(f"{TEAM_RULE}redaction", "The team's Grant and another would redact it differently", _ASK)


def first_use_of(bundle: str | None, tool: str) -> str:
    """How a session remembers that a tool with no contract was approved under one bundle."""
    return f"{bundle} {tool}"


@dataclass(slots=True)
class Ruling:
    """`arguments` are those to run with, if anyone redacts. `spending` is drawn from the team's budgets."""

    decision: Decision
    receipt: Receipt
    arguments: dict[str, Any] | None
    is_for_team: bool = False
    is_first_use: bool = False
    spending: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Case:
    """`proposed` is as the entry point sent it, and `known` has the contract that this machine's judges read it by."""

    team: Team
    proposed: Proposal
    known: Proposal
    scene: Scene
    memory: Memory
    has_intent: bool

    def rule(self, own: Ruling, effects: tuple[Effect, ...]) -> Ruling:
        """`own` is this machine's answer, and `effects` are those that it found."""
        caller, ruling = self.proposed.caller, replace_fields(own, spending={})
        stop = quarantine.refusal(self.team, self.proposed, effects, self.memory.session.skills)
        enforced, advised, verdicts = [stop] if stop else [], list[Decision](), []
        for judge in self.team.covering(caller.agent, *self.proposed.delegates):
            refusals, policy = list(self._refusals(judge, ruling)), judge.policy
            (enforced if judge.is_enforced else advised).extend(refusals)
            worst = strictest(refusals or [Decision(Verdict.ALLOW, "", "")])
            verdicts.append(TeamVerdict(policy.id, policy.mode, worst.verdict, worst.rule, worst.reason))
            ruling.is_for_team |= judge.is_enforced and policy.approvals == "team" and worst.verdict is Verdict.HOLD
        receipt = replace(own.receipt, bundle=self.team.digest, team=tuple(verdicts))
        if enforced:
            # What a mode or a pause has waived here is no reason for the answer.
            kept = () if receipt.advisory else receipt.refusals
            ruling.decision = final = strictest([*enforced, *([] if receipt.advisory else [own.decision])])
            receipt = replace(receipt, verdict=final.verdict, advisory=None, refusals=(*enforced, *kept))
        elif advised and receipt.verdict is Verdict.ALLOW and not receipt.advisory:
            ruling.decision = final = strictest(advised)
            mode = next(each.mode for each in verdicts if each.verdict is final.verdict)
            receipt = replace(receipt, advisory=final.verdict, mode=mode, paused=False, refusals=tuple(advised))
        ruling.receipt = replace(receipt, rule=ruling.decision.rule, reason=ruling.decision.reason)
        return ruling

    def _refusals(self, judge: TeamJudge, ruling: Ruling) -> Iterator[Decision]:
        if judge.terms and judge.terms.intent == "required" and not self.has_intent:
            reason = "The team's Grant needs an Intent, and this session has none"
            yield judge.named(unjudged("intent.missing", reason, "The user can bind one: remit intent issue"))
        proposal = replace_fields(self.proposed, contracts=judge.contracts_for(self.proposed))
        contract, tool = proposal.contracts.get(proposal.call.tool), proposal.call.tool
        # A local contract can show the team more of what a call does, and so can a local redaction. Neither hides any.
        others = [self.known] if contract is None and tool in self.known.contracts else []
        others += [replace_fields(proposal, call=freeze(tool, ruling.arguments))] if ruling.arguments else []
        try:
            judgement = self._judge(judge, proposal)
            more = [each for other in others for each in self._judge(judge, other).refusals]
        except RemitError as error:
            yield judge.named(unjudged("gate.error", error.problem, error.remedy))
            return
        yield from dict.fromkeys([*judgement.refusals, *(each for each in more if not each.verdict.lets_it_run)])
        if contract and contract.spends and judgement.findings.amount:
            ruling.spending[judge.budget(contract.spends.budget)] = judgement.findings.amount
        if judge.is_enforced:
            ruling.is_first_use |= any(each.risk is Risk.NO_CONTRACT for each in judgement.findings.effects)
            if judgement.arguments is not None and ruling.arguments not in (None, judgement.arguments):
                yield _UNREDACTED
            ruling.arguments = ruling.arguments or judgement.arguments

    def _judge(self, judge: TeamJudge, proposal: Proposal) -> Judgement:
        tool = proposal.call.tool
        approved = [tool] * (first_use_of(self.team.digest, tool) in self.memory.session.approved_tools)
        return judge.judge(proposal, self.scene, self.memory, self.memory.spent, approved)
