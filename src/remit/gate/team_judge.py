"""One of a team's policies as a judge. Nothing that was set on this machine is an input to it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from remit.authority.budgets import Spent
from remit.authority.bundles import TeamPolicy
from remit.authority.judge import SIGN_IN_RULE
from remit.authority.terms import Labels, Provenance, Terms, parse_terms
from remit.core import limits
from remit.core.decisions import Decision, Mode, Verdict, strictest
from remit.core.errors import RemitError
from remit.core.globs import match_name
from remit.effects.contracts import Contract, parse_contracts
from remit.effects.scene import Scene
from remit.gate.deciding import Judgement, Rules, judge
from remit.gate.projects import Known, contract_in
from remit.gate.requests import Proposal
from remit.policy.cedar import Policies
from remit.policy.sources import Policy, parse_policies, permit_all
from remit.provenance.addresses import AddressBook, parse_address_book
from remit.provenance.memory import Memory

# Every rule of a team's begins with this.
TEAM_RULE = "team:"

_NO_GRANT = Terms(default="allow", provenance=Provenance("allow"), labels=Labels(Verdict.ALLOW, Verdict.ALLOW))
_PASSES = Decision(Verdict.ALLOW, "", "")


def terms_of(policy: TeamPolicy) -> Terms | None:
    return parse_terms(policy.grant, "grant") if policy.grant.strip() else None


def cedar_of(policy: TeamPolicy) -> list[Policy]:
    if len(policy.cedar) > limits.POLICY_BYTES:
        raise RemitError(f"cedar is larger than {limits.POLICY_BYTES:,} bytes")
    return parse_policies(policy.cedar, Path("cedar"))


def contracts_of(policy: TeamPolicy) -> dict[str, Contract]:
    return parse_contracts(policy.contracts, "contracts") if policy.contracts.strip() else {}


def addresses_of(policy: TeamPolicy) -> list[tuple[str, str]]:
    return parse_address_book(policy.address_book, "address book")


@dataclass(frozen=True, slots=True, eq=False)
class TeamJudge:
    policy: TeamPolicy
    terms: Terms | None
    cedar: tuple[Policies, ...]
    contracts: dict[str, Contract]
    addresses: list[tuple[str, str]]
    book: AddressBook

    @classmethod
    def of(cls, policy: TeamPolicy) -> "TeamJudge":
        cedar, addresses = cedar_of(policy), addresses_of(policy)
        if cedar and all(each.is_forbid for each in cedar):
            cedar.append(permit_all())
        sets = (Policies(cedar),) if cedar else ()
        return cls(policy, terms_of(policy), sets, contracts_of(policy), addresses, AddressBook(addresses))

    @property
    def is_enforced(self) -> bool:
        return self.policy.mode is Mode.BLOCK

    def covers(self, agents: Iterable[str]) -> bool:
        patterns = self.policy.agents or ("*",)
        return any(match_name(pattern.lower(), agent.lower()) for agent in agents for pattern in patterns)

    def contracts_for(self, proposal: Proposal) -> Mapping[str, Contract]:
        """Its own contract for the tool, or else the entry point's."""
        if own := contract_in(self.contracts, proposal.call.tool):
            return {proposal.call.tool: own}
        return proposal.contracts if proposal.shipped is None else proposal.shipped

    def budget(self, name: str) -> str:
        """What is spent is counted apart for each policy, since each reads the amount by its own contract."""
        return f"{TEAM_RULE}{self.policy.id}:{name}"

    def judge(
        self,
        proposal: Proposal,
        scene: Scene,
        memory: Memory,
        spent: Callable[[str], Spent] = lambda _: Spent(),
        approved_tools: Collection[str] = (),
    ) -> Judgement:
        """The tool is read by `proposal.contracts`. What the gate refuses whatever the policy is left out."""
        rules = Rules(
            self.terms or _NO_GRANT,
            self.cedar,
            approved_tools=tuple(approved_tools),
            book=self.book,
            memory=memory,
            spent=lambda name: spent(self.budget(name)),
        )
        judgement = judge(replace_fields(proposal, citations={}, policies=(), confined_to=None), scene, rules)
        has_contract = contract_in(self.contracts, proposal.call.tool) is not None
        others = {SIGN_IN_RULE, *(() if has_contract else ("tampering", "contract.approval"))}
        others |= set() if self.terms else {"budget"}
        refusals = tuple(self.named(each) for each in judgement.refusals if each.rule not in others)
        return replace_fields(judgement, decision=strictest(refusals or [_PASSES]), refusals=refusals)

    def named(self, decision: Decision) -> Decision:
        if decision.rule.startswith("cedar:") and decision.verdict is Verdict.DENY and not decision.firm:
            reason = f"Your team's policy {self.policy.name} does not allow it"
            decision = replace(
                decision, reason=reason, remedy="Do not work around it. Only the user's team can change that."
            )
        return replace(decision, rule=f"{TEAM_RULE}{self.policy.name}:{decision.rule}")


def with_lent(known: Known, *judges: TeamJudge) -> Known:
    """Add the team's contracts and addresses for this machine's judges. A local contract stands over theirs."""
    if not (lenders := tuple(each for each in judges if each.contracts or each.addresses)):
        return known
    contracts = {tool: contract for each in lenders for tool, contract in each.contracts.items()}
    origins = {tool: f"{TEAM_RULE}{each.policy.name}" for each in lenders for tool in each.contracts}
    return Known(contracts | known.contracts, _joined(known.book, lenders), origins | known.origins)


@lru_cache(maxsize=16)
def _joined(book: AddressBook, lenders: tuple[TeamJudge, ...]) -> AddressBook:
    return book.with_entries(entry for each in lenders for entry in each.addresses)
