"""The gate: the stores that every call goes through, and the order in which they are written.

Each piece of work is one transaction of the vault around one commit of the ledger. So a receipt is on disk before
the state that follows from it, and both are before any answer leaves.
"""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import remit
from remit.authority.store import AuthorityStore
from remit.core import limits
from remit.core.decisions import Verdict, unjudged
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.redaction import recordable
from remit.core.signing import Signer
from remit.effects.repository import find_project
from remit.gate import attribution, quarantine
from remit.gate.holds import Holds, State
from remit.gate.membership import BundleError, team_of
from remit.gate.observing import observe
from remit.gate.policies import PolicySets
from remit.gate.proposing import answer, refuse
from remit.gate.raw import RawContent
from remit.gate.requests import Announcement, Answer, Caller, Proposal, Report, Unreadable
from remit.gate.sessions import note_lost_result
from remit.gate.turn import Turn
from remit.gate.vault import Vault
from remit.ledger.receipts import Receipt, redacted_decision
from remit.ledger.store import Commit, Ledger
from remit.policy.cedar import Question

log = logging.getLogger(__name__)


def own_paths(home: Home) -> tuple[str, ...]:
    """Return what an agent must not change if remit is to stay sound. The state folder comes first."""
    package = Path(remit.__file__).parent
    paths = [home.root, package, Path(sys.executable), *package.parent.glob("remit-*.dist-info")]
    if (Path(sys.prefix) / "bin" / "remit").exists():
        paths.append(Path(sys.prefix) / "bin" / "remit")
    return tuple(dict.fromkeys(name for path in paths for name in (os.path.realpath(path), str(path))))


class Gate:
    def __init__(self, home: Home) -> None:
        signer = Signer.load(home.signing_key)
        self.home = home
        self.ledger = Ledger(home.ledger, home.checkpoint, signer)
        self.authority = AuthorityStore(home.authority, signer)
        self.policies = PolicySets(home.policies)
        self.vault = Vault.of_sessions(home)
        self.raw = RawContent(home)
        self.holds = Holds(self.vault)
        # Hosts add the settings files that call remit.
        self.guarded = own_paths(home)

    def close(self) -> None:
        self.ledger.close()
        self.vault.close()
        self.raw.close()

    @contextmanager
    def turn(self) -> Iterator[Turn]:
        with self.raw.saving(), self.vault.transaction(), self.ledger.appending() as commit:
            yield self._turn(commit)

    def begin(self, caller: Caller, *, has_history: bool = False, project: str | None = None) -> None:
        """Fix a session's project. One that has a history that the gate never saw may have read anything."""
        with self.vault.transaction():
            memory = self._turn(Commit(0)).memory(caller, project)
            if has_history and memory.is_new:
                memory.meet_outsider("an earlier session that this one continues")

    def hear(self, caller: Caller, prompt: str, skill: Announcement | None = None) -> None:
        """Take in the user's words, which can vouch, and may call for a Skill."""
        with self.vault.transaction():
            memory = self._turn(Commit(0)).memory(caller)
            memory.hear(prompt)
            if skill:
                memory.bind(attribution.loaded(self.authority.current(), skill))
                with suppress(BundleError):
                    memory.bind(dict.fromkeys(quarantine.announced(team_of(self.home), skill), "announced"))

    def overhear(self, caller: Caller, where: str) -> None:
        """Note that someone other than the user has spoken to the agent."""
        with self.vault.transaction():
            self._turn(Commit(0)).memory(caller).meet_outsider(where)

    def outsider_of(self, caller: Caller) -> str | None:
        """Return what first gave a session an outsider's text, if anything has."""
        with self.vault.transaction():
            return self._turn(Commit(0)).memory(caller).outsider

    def pass_labels(self, sender: Caller, recipient: Caller) -> None:
        """What one agent tells another may hold anything that the first has read."""
        with self.vault.transaction():
            earlier = self._turn(Commit(0)).memory(sender)
            outsider, labelled = earlier.outsider, earlier.labelled
            memory = self._turn(Commit(0)).memory(recipient)
            memory.label(labelled, is_outsiders=outsider is not None)
            if outsider:
                memory.meet_outsider(outsider)

    def withdraw(self, number: int) -> None:
        """Take a hold out of the inbox, once nothing is left that could run its call."""
        with self.vault.transaction():
            if (hold := self.holds.get(number)) and hold.state in (State.PENDING, State.APPROVED):
                self.holds.move(hold, State.VOID)

    def decide(self, proposals: Sequence[Proposal | Unreadable]) -> list[Answer]:
        """Judge the calls in order and record them in one commit. If that fails, all are denied."""
        try:
            with self.turn() as turn:
                answers = [answer(turn, proposal) for proposal in proposals]
                reloads, self.policies.reloads = self.policies.reloads, []
                for reload in reloads:
                    turn.commit.add(Receipt(kind="notice", event="policies", reason=reload.text))
        except RemitError as error:
            log.error("%s", error)
            refusal = unjudged("gate.store", error.problem, error.remedy)
            # If it is the vault that failed, the ledger can still say so.
            with suppress(RemitError), self.ledger.appending() as commit:
                for proposal in proposals:
                    refuse(commit, proposal, refusal)
            return [Answer(Verdict.DENY, redacted_decision(refusal), Receipt(kind="decision")) for _ in proposals]
        notices = tuple(recordable(reload.text, limits.PATH_CHARS) for reload in reloads if reload.failed)
        return [replace(each, notices=notices) for each in answers] if notices else answers

    def rehearse(self, proposal: Proposal) -> Answer:
        """Judge a call in its session, and record nothing."""
        with self.vault.transaction(keep=False):
            return answer(self._turn(Commit(-1)), proposal)

    def would_allow(self, proposal: Proposal) -> bool:
        """Whether the policies, as they stand, let a call through without a person. Nothing is recorded."""
        sets = (*self.policies.for_project(find_project(proposal.caller.cwd)), *proposal.policies)
        question = Question(proposal.call, proposal.caller.agent, action=proposal.action, context=proposal.context)
        return all(each.verdict is Verdict.ALLOW for policies in sets for each in policies.judge(question))

    def observe(self, report: Report) -> list[str]:
        """Learn from a call's result, and record that it ran. Return any secrets to keep from the model."""
        try:
            with self.turn() as turn:
                return observe(turn, report)
        except Exception:
            note_lost_result(self.home)
            raise

    def hold_state(self, number: int) -> State:
        with self.vault.reading():
            hold = self.holds.get(number)
        return hold.state if hold else State.EXPIRED

    def _turn(self, commit: Commit) -> Turn:
        stores = self.vault, self.holds, self.raw, self.authority, self.policies
        return Turn(self.home, self.ledger, commit, *stores, self.guarded)
