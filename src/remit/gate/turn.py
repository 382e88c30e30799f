"""What one piece of the gate's work has to hand, while it holds the locks."""

import os
from dataclasses import dataclass, field, replace

from remit.authority.store import Authority, AuthorityStore
from remit.core.home import Home, users_home
from remit.effects.scene import Scene
from remit.gate.holds import Holds
from remit.gate.membership import Team, team_of
from remit.gate.policies import PolicySets
from remit.gate.projects import Known
from remit.gate.raw import RawContent
from remit.gate.requests import Caller, Proposal
from remit.gate.sessions import Memory, Session
from remit.gate.vault import Vault
from remit.ledger.receipts import Receipt
from remit.ledger.store import Commit, Ledger
from remit.policy.cedar import Policies

_RECENT_RECEIPTS = 2000


@dataclass(frozen=True, slots=True)
class Turn:
    """Every call of a turn had arrived before it began, so what is in force is looked up once for them all."""

    home: Home
    ledger: Ledger
    commit: Commit
    vault: Vault
    holds: Holds
    raw: RawContent
    authority: AuthorityStore
    policies: PolicySets
    guarded: tuple[str, ...]
    _in_force: list[tuple[Authority, Team]] = field(default_factory=list)
    _sets: dict[str, list[Policies]] = field(default_factory=dict)

    def in_force(self) -> tuple[Authority, Team]:
        if not self._in_force:
            self._in_force.append((self.authority.current(), team_of(self.home)))
        return self._in_force[0]

    def policies_for(self, project: str) -> list[Policies]:
        if project not in self._sets:
            self._sets[project] = self.policies.for_project(project)
        return self._sets[project]

    def memory(self, caller: Caller, project: str | None = None) -> Memory:
        """A session that the ledger knows and the vault has lost, to damage or a clock, may have read anything."""
        memory = Memory(self.vault, self.home, caller, project)
        if memory.is_new and (earlier := self._last_seen(caller)):
            memory.update(project=earlier.project)
            memory.meet_outsider("a part of this session that remit has forgotten")
        return memory

    def _last_seen(self, caller: Caller) -> Receipt | None:
        recent = self.ledger.newest_first("session", caller.session, after=self.ledger.span().last - _RECENT_RECEIPTS)
        # A run's own receipts come before its session begins, so only a judged call shows that there was one.
        calls = (each for each in recent if each.kind in ("decision", "observation") and each.project)
        return next((each for each in calls if each.agent == caller.agent), None)


def scene_of(
    caller: Caller, project: str, home: Home, remit_paths: tuple[str, ...], session: Session | None = None
) -> Scene:
    return Scene(
        project=project,
        home=users_home(caller.environment).rstrip("/") or "/",
        cwd=caller.cwd,
        environment=caller.environment,
        remit_paths=remit_paths,
        remit_pid=os.getpid(),
        is_remits_port=home.is_own_port,
        downloads=session.downloads if session else (),
        new_remotes=session.new_remotes if session else (),
        typed=session.typed if session else {},
    )


def with_contracts(proposal: Proposal, known: Known) -> Proposal:
    """The entry point's own contracts come first, so that no file can redefine a host's shell."""
    tool = proposal.call.tool
    contract = None if tool in proposal.contracts else known.contract_for(tool)
    return proposal if contract is None else replace(proposal, contracts={tool: contract})


def receipt_about(proposal: Proposal, project: str | None) -> Receipt:
    caller, call = proposal.caller, proposal.call
    return Receipt(
        kind="decision",
        agent=caller.agent,
        delegate=proposal.delegates[-1] if proposal.delegates else None,
        session=caller.session,
        project=project,
        tool=call.tool,
        action=proposal.action,
        call_id=proposal.call_id,
        digest=call.digest,
    )
