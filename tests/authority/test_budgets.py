from remit.authority.budgets import Spent, judge_spending
from remit.authority.terms import Budget
from remit.core.effects import Effect, Kind

EFFECTS = [Effect(Kind.TOOL, "pay"), Effect(Kind.SPEND, "account:a")]


def test_every_budget_must_have_room():
    roomy, tight = Budget(day=100), Budget(session=10)
    assert judge_spending("a", [roomy, tight], Spent(4, 4), 6, EFFECTS) == []
    for budgets in ([roomy, tight], [tight, roomy], [roomy, None]):
        assert [each.verdict for each in judge_spending("a", budgets, Spent(4, 4), 6.01, EFFECTS)] == ["hold"]


def test_a_hold_names_the_amount_so_that_an_exception_covers_no_other():
    [decision] = judge_spending("a", [None], Spent(), 1200, EFFECTS)
    assert (decision.rule, decision.effects) == ("budget", (Effect(Kind.SPEND, "account:a", note="1,200.00"),))
