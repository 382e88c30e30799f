"""A call that a host's hook has brought through the gate, and that then reaches the MCP proxy.

The hook's decision stands for it, once, if the hook saw every effect that the proxy sees. So nobody is asked twice,
and the session that heard the user's prompts is the one that vouches.
"""

from datetime import timedelta

from msgspec.structs import replace

from remit.core import times
from remit.core.decisions import Verdict
from remit.core.redaction import recordable_effect
from remit.effects.tools import survey_call
from remit.gate.gate import Gate
from remit.gate.holds import HOLD_SECONDS
from remit.gate.requests import Proposal
from remit.gate.turn import Turn, receipt_about, scene_of
from remit.ledger.receipts import Receipt

_RECEIPTS_SEARCHED = 2000


def claim_decision(gate: Gate, proposal: Proposal, host: str, digest: str) -> bool:
    """Use up the host's decision on the call with `digest`, and say whether there was one that covers `proposal`."""
    with gate.turn() as turn:
        decision = _unused_decision(turn, host, digest)
        if decision is None:
            return False
        memory = turn.memory(proposal.caller)
        memory.meet_outsider(f"a session of {host}, which the proxy cannot see")
        project = decision.project or memory.session.project
        effects = survey_call(
            proposal.call, proposal.contracts, scene_of(proposal.caller, project, turn.guarded)
        ).effects
        if not set(map(recordable_effect, effects)) <= set(decision.effects):
            return False
        reason = f"Passed on a call that was decided for {host} in receipt {decision.id}"
        notice = replace(receipt_about(proposal, project), kind="notice", event="relayed", reason=reason)
        turn.commit.add(replace(notice, digest=digest, decision=decision.id))
        return True


def _unused_decision(turn: Turn, host: str, digest: str) -> Receipt | None:
    used, since = set[int | None](), times.now() - timedelta(seconds=HOLD_SECONDS)
    for receipt in turn.ledger.newest_first("digest", digest, after=turn.commit.next_id - _RECEIPTS_SEARCHED):
        if receipt.time is None or receipt.time < since:
            break
        if receipt.kind != "decision":
            used.add(receipt.decision)
        elif receipt.agent == host and receipt.id not in used:
            # A host passes on a call that its own prompt asked about only if the user agreed.
            was_asked = receipt.verdict is Verdict.HOLD and receipt.delegated_to is not None
            return receipt if receipt.verdict is Verdict.ALLOW or was_asked else None
    return None
