"""A call that a host's hook has brought through the gate, and that then reaches the MCP proxy.

The hook's decision stands for it, once, if the hook saw every effect that the proxy sees. So nobody is asked twice,
and the session that heard the user's prompts is the one that vouches.
"""

from collections.abc import Collection, Mapping
from datetime import timedelta

from msgspec.structs import replace

from remit.core import times
from remit.core.decisions import Verdict
from remit.core.redaction import recordable_effect
from remit.effects.tools import survey_call
from remit.gate import quarantine
from remit.gate.gate import Gate
from remit.gate.holds import HOLD_SECONDS
from remit.gate.membership import BundleError, team_of
from remit.gate.requests import Proposal
from remit.gate.turn import Turn, receipt_about, scene_of
from remit.ledger.receipts import Receipt

_RECEIPTS_SEARCHED = (20, 2000)


def claim_decision(gate: Gate, host: str, readings: Mapping[str, Proposal]) -> bool:
    """Use up the host's decision on a call, and say whether there was one that covers it.

    `readings` has each digest that the hook may have given the call, with the call as the proxy would judge it.
    """
    with gate.turn() as turn:
        decision = _unused_decision(turn, host, readings)
        if decision is None:
            return False
        proposal = readings[decision.digest or ""]
        if not _team_agrees(turn, decision, proposal):
            return False
        memory = turn.memory(proposal.caller)
        memory.meet_outsider(f"a session of {host}, which the proxy cannot see")
        project = decision.project or memory.session.project
        effects = survey_call(
            proposal.call, proposal.contracts, scene_of(proposal.caller, project, turn.home, turn.guarded)
        ).effects
        if not set(map(recordable_effect, effects)) <= set(decision.effects):
            return False
        reason = f"Passed on a call that was decided for {host} in receipt {decision.id}"
        notice = replace(receipt_about(proposal, project), kind="notice", event="relayed", reason=reason)
        turn.commit.add(replace(notice, digest=decision.digest, decision=decision.id))
        return True


def _team_agrees(turn: Turn, decision: Receipt, proposal: Proposal) -> bool:
    """The decision must be under the bundle that stands now, and by every policy that covers the proxy."""
    try:
        team = team_of(turn.home)
    except BundleError:
        return False
    covering = {each.policy.id for each in team.enforcing(proposal.caller.agent)}
    is_covered = decision.bundle == team.digest and covering <= {each.policy for each in decision.team}
    return is_covered and quarantine.refusal(team, proposal, (), ()) is None


def _unused_decision(turn: Turn, host: str, digests: Collection[str]) -> Receipt | None:
    """The decision is nearly always among the very latest, and a search that finds nothing takes a while."""
    found = (_search(turn, host, digest, depth) for depth in _RECEIPTS_SEARCHED for digest in digests)
    return next(filter(None, found), None)


def _search(turn: Turn, host: str, digest: str, depth: int) -> Receipt | None:
    used, since = set[int | None](), times.now() - timedelta(seconds=HOLD_SECONDS)
    for receipt in turn.ledger.newest_first("digest", digest, after=turn.commit.next_id - depth):
        if receipt.time is None or receipt.time < since:
            break
        if receipt.kind != "decision":
            used.add(receipt.decision)
        elif receipt.agent == host and receipt.id not in used:
            # A host passes on a call that its own prompt asked about only if the user agreed.
            was_asked = receipt.verdict is Verdict.HOLD and receipt.delegated_to is not None
            return receipt if receipt.verdict is Verdict.ALLOW or was_asked else None
    return None
