import pytest

from remit.authority.store import Authority
from remit.authority.terms import Terms
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind
from remit.gate.hindsight import rejudge
from remit.ledger.receipts import Receipt


@pytest.mark.parametrize(
    ("rule", "verdict", "now"),
    [("contract.approval", "hold", "hold"), ("sandbox.host", "deny", "deny"), ("default", "deny", "allow")],
)
def test_a_wider_grant_lifts_only_what_a_grant_refused(rule, verdict, now):
    effects = (Effect(Kind.TOOL, "greet"),)
    receipt = Receipt(
        kind="decision",
        agent="tools",
        project="/p",
        tool="greet",
        effects=effects,
        refusals=(Decision(Verdict(verdict), rule, "", "", effects),),
    )
    assert rejudge(receipt, Authority([]), Terms(default="allow"), lambda _: [], "/home").decision.verdict == now
