"""The gate: judges each call, and has its receipt on disk before any answer leaves."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

import remit
from remit.authority.store import AuthorityStore
from remit.authority.terms import parse_terms
from remit.core import limits, times
from remit.core.decisions import Decision, Mode, Verdict, unjudged
from remit.core.errors import REPAIR, RemitError
from remit.core.home import Home
from remit.core.redaction import recordable
from remit.core.signing import Signer
from remit.effects.repository import find_project
from remit.effects.scene import Scene, is_within
from remit.gate.deciding import Judgement, Rules, judge
from remit.gate.policies import PolicySets
from remit.gate.requests import Answer, Caller, Proposal, Unreadable
from remit.gate.sessions import Hold, Session, Sessions
from remit.ledger.receipts import Receipt, redacted, redacted_decision
from remit.ledger.store import Ledger

HOLD_SECONDS = 600

log = logging.getLogger(__name__)


def own_paths(home: Home) -> tuple[str, ...]:
    """Return what an agent must not change if remit is to stay sound. The state folder comes first."""
    package = Path(remit.__file__).parent
    paths = [home.root, package, Path(sys.executable), *package.parent.glob("remit-*.dist-info")]
    if (Path(sys.prefix) / "bin" / "remit").exists():
        paths.append(Path(sys.prefix) / "bin" / "remit")
    return tuple(dict.fromkeys(name for path in paths for name in (os.path.realpath(path), str(path))))


def scene_of(caller: Caller, session: Session, remit_paths: tuple[str, ...]) -> Scene:
    return Scene(
        project=session.project,
        home=(caller.environment.get("HOME") or os.path.expanduser("~")).rstrip("/") or "/",
        cwd=caller.cwd,
        environment=caller.environment,
        remit_paths=remit_paths,
        remit_pid=os.getpid(),
        downloads=session.downloads,
        new_remotes=session.new_remotes,
    )


def new_session(cwd: str) -> Session:
    return Session(find_project(os.path.realpath(cwd)))


class Gate:
    def __init__(self, home: Home) -> None:
        signer = Signer.load(home.signing_key)
        self.ledger = Ledger(home.ledger, home.checkpoint, signer)
        self.authority = AuthorityStore(home.authority, signer)
        self.policies = PolicySets(home.policies)
        self.sessions = Sessions(home)
        # Hosts add the settings files that call remit.
        self.guarded = own_paths(home)

    def close(self) -> None:
        self.ledger.close()
        self.sessions.close()

    def begin(self, caller: Caller) -> Session:
        """Return the caller's session. Its project is fixed by the folder in which it is first seen."""
        session = self.sessions.get(caller.agent, caller.session)
        if session is None:
            session = new_session(caller.cwd)
            self.sessions.put(caller.agent, caller.session, session)
        return session

    def decide(self, proposals: Sequence[Proposal | Unreadable]) -> list[Answer]:
        """Judge the calls and record them in one commit. If that fails, all are denied."""
        judged = [self._judge_or_deny(proposal, is_real=True) for proposal in proposals]
        reloads, self.policies.reloads = self.policies.reloads, []
        receipts = [Receipt(kind="notice", event="policies", reason=reload.text) for reload in reloads]
        try:
            recorded = self.ledger.append(receipts + [receipt for _, receipt in judged])[len(reloads) :]
            for proposal, receipt in zip(proposals, recorded, strict=True):
                if receipt.verdict is Verdict.HOLD and isinstance(proposal, Proposal):
                    self._note_hold(proposal, receipt)
        except RemitError as error:
            log.error("%s", error)
            refusal = redacted_decision(unjudged("gate.ledger", error.problem, error.remedy))
            return [Answer(Verdict.DENY, refusal, Receipt(kind="decision")) for _ in proposals]
        notices = tuple(recordable(reload.text, limits.PATH_CHARS) for reload in reloads if reload.failed)
        return [_answer(decision, receipt, notices) for (decision, _), receipt in zip(judged, recorded, strict=True)]

    def rehearse(self, proposal: Proposal) -> Answer:
        """Judge a call as the first of a new session, and record nothing."""
        decision, receipt = self._judge_or_deny(proposal, is_real=False)
        return _answer(decision, redacted(receipt), ())

    def observe(self, proposal: Proposal, *, failed: bool) -> None:
        """Note that a call ran. If it was held, then the host's user approved it, and that is recorded."""
        caller, call = proposal.caller, proposal.call
        session = self.begin(caller)
        hold = next(
            (hold for hold in session.holds if (hold.digest, hold.call_id) == (call.digest, proposal.call_id)), None
        )
        if hold is None:
            return
        receipt = Receipt(kind="observation", event="failed" if failed else "ran", decision=hold.receipt)
        self.ledger.append([_about(receipt, proposal, session.project, channel="host-prompt")])
        session = replace(session, holds=tuple(other for other in session.holds if other != hold))
        if call.tool not in proposal.contracts and time.time() - hold.at < HOLD_SECONDS:
            session = replace(session, approved_tools=_with(session.approved_tools, [call.tool]))
        self.sessions.put(caller.agent, caller.session, session)

    def _judge_or_deny(self, proposal: Proposal | Unreadable, *, is_real: bool) -> tuple[Decision, Receipt]:
        receipt = Receipt(kind="decision")
        if isinstance(proposal, Unreadable):
            refusal = unjudged("gate.input", proposal.reason, "Send a smaller or simpler call.")
            return refusal, _decided(replace(receipt, agent=proposal.agent), refusal)
        try:
            return self._judge(proposal, is_real)
        except RemitError as error:
            refusal = unjudged("gate.error", error.problem, error.remedy)
        except Exception as error:  # A call that cannot be judged is denied, whatever the cause.
            log.exception("A call could not be judged")
            # Only the type is given: the message may quote a secret from the call.
            refusal = unjudged("gate.error", f"remit failed ({type(error).__name__})", f"See `remit logs`. {REPAIR}")
        return refusal, _decided(_about(receipt, proposal, None), refusal)

    def _judge(self, proposal: Proposal, is_real: bool) -> tuple[Decision, Receipt]:
        caller, now = proposal.caller, times.now()
        session = self.begin(caller) if is_real else new_session(caller.cwd)
        authority = self.authority.current()
        grant = authority.grant_for(caller.agent, session.project)
        receipt = _about(Receipt(kind="decision", grant=grant.id if grant else None), proposal, session.project)
        if grant is None or grant.has_expired(now):
            reason = f"The Grant {grant.id} has expired" if grant else f"No Grant covers {caller.agent} here"
            refusal = unjudged("gate.grant", reason, "The user can issue one with `remit grant issue`.")
            return refusal, _decided(receipt, refusal)

        terms = parse_terms(grant.terms)
        exemptions = authority.exemptions_for(
            caller.agent, recordable(session.project), recordable(caller.session), now
        )
        rules = Rules(terms, self.policies.for_project(session.project), exemptions, session.approved_tools)
        scene = scene_of(caller, session, self.guarded)
        judgement = judge(proposal, scene, rules)
        receipt = judged_receipt(receipt, judgement, terms.mode, is_paused=bool(authority.pauses(now)))
        if is_real and receipt.verdict is not Verdict.DENY:
            self._note_findings(caller, session, judgement, scene)
        return judgement.decision, receipt

    def _note_findings(self, caller: Caller, session: Session, judgement: Judgement, scene: Scene) -> None:
        findings = judgement.findings
        # An archive unpacked over the project, the home folder or /tmp does not make all of that a download.
        shared = (session.project, scene.home, "/tmp")
        downloads = [
            path
            for path in findings.downloads
            if not any(is_within(own, path) for own in shared) and not os.path.isdir(path)
        ]
        if downloads or findings.new_remotes:
            remotes = _with(session.new_remotes, findings.new_remotes)
            session = replace(session, downloads=_with(session.downloads, downloads), new_remotes=remotes)
            self.sessions.put(caller.agent, caller.session, session)

    def _note_hold(self, proposal: Proposal, receipt: Receipt) -> None:
        caller = proposal.caller
        session = self.begin(caller)
        hold = Hold(proposal.call.digest, proposal.call_id, receipt.id, time.time())
        self.sessions.put(caller.agent, caller.session, replace(session, holds=(hold, *session.holds[:31])))


def judged_receipt(receipt: Receipt, judgement: Judgement, mode: Mode, *, is_paused: bool) -> Receipt:
    decision = judgement.decision
    is_waived = decision.verdict is not Verdict.ALLOW and not decision.firm and (is_paused or mode is not Mode.BLOCK)
    return replace(
        _decided(receipt, decision),
        verdict=Verdict.ALLOW if is_waived else decision.verdict,
        advisory=decision.verdict if is_waived else None,
        mode=mode,
        paused=is_paused,
        delegated_to="host" if decision.verdict is Verdict.HOLD and not is_waived else None,
        exceptions=judgement.exceptions,
        effects=judgement.findings.effects,
        refusals=judgement.refusals,
    )


def _decided(receipt: Receipt, decision: Decision) -> Receipt:
    return replace(receipt, verdict=decision.verdict, rule=decision.rule, reason=decision.reason)


def _about(receipt: Receipt, proposal: Proposal, project: str | None, channel: str | None = None) -> Receipt:
    caller, call = proposal.caller, proposal.call
    return replace(
        receipt,
        channel=channel,
        agent=caller.agent,
        session=caller.session,
        project=project,
        tool=call.tool,
        call_id=proposal.call_id,
        digest=call.digest,
    )


def _answer(decision: Decision, receipt: Receipt, notices: tuple[str, ...]) -> Answer:
    return Answer(receipt.verdict or Verdict.DENY, redacted_decision(decision), receipt, notices)


def _with(known: tuple[str, ...], more: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*known, *more)))[-limits.SESSION_NOTES :]
