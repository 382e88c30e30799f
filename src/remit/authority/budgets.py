"""Judges spending against budgets."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from remit.authority.terms import Budget
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind


class Spent(NamedTuple):
    """What has been drawn from one budget: in this session, and today by this agent."""

    session: float = 0
    day: float = 0


def judge_spending(
    name: str, budgets: Iterable[Budget | None], spent: Spent, amount: float, effects: Iterable[Effect]
) -> list[Decision]:
    """Every budget must have room. None stands for a Grant that has no budget of this name."""
    about = tuple(replace(effect, note=f"{amount:,.2f}") for effect in effects if effect.kind is Kind.SPEND)
    for budget in budgets if amount else ():
        if budget is None:
            reason = f"It spends money, and the Grant has no budget named {name}"
        elif round(amount - (left := min(budget.session - spent.session, budget.day - spent.day)), 9) > 0:
            reason = f"It spends more than the {max(left, 0):,.2f} that is left of the budget named {name}"
        else:
            continue
        return [
            Decision(Verdict.HOLD, "budget", reason, "Do not split the payment. Ask the user to approve it.", about)
        ]
    return []
