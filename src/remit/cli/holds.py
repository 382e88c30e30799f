"""Reads held calls, and shows them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from remit.cli import records, terminal
from remit.cli.terminal import Piece, say
from remit.core import times
from remit.gate.holds import Hold, Request, State
from remit.gate.summaries import summary
from remit.gate.wording import why
from remit.ledger.receipts import Receipt

_STYLES = {State.PENDING: "bold yellow", State.UNCERTAIN: "bold magenta"}


def read(number: int) -> tuple[Hold, Receipt, Request]:
    with records.open_gate() as gate, gate.vault.transaction():
        hold = gate.holds.require(number)
        return hold, gate.ledger.get(hold.id), gate.holds.request(hold)


def read_all(states: Iterable[State]) -> list[tuple[Hold, Receipt]]:
    with records.open_gate() as gate:
        with gate.vault.transaction():
            found = gate.holds.in_states(states)
        return [(hold, gate.ledger.get(hold.id)) for hold in found]


def fields(hold: Hold, receipt: Receipt) -> dict[str, Any]:
    names = ("id", "digest", "state", "agent", "session", "project", "task", "tool", "reason", "held_at", "expires_at")
    more = {"rule": receipt.rule, "refusals": receipt.refusals, "for_team": hold.is_for_team}
    return {name: getattr(hold, name) for name in names} | more


def row(hold: Hold, receipt: Receipt) -> list[Piece]:
    state = "with the team" if hold.is_for_team and hold.state is State.PENDING else hold.state
    return [str(hold.id), (state, _STYLES.get(hold.state, "dim")), _time_left(hold), summary(receipt)]


def show(hold: Hold, receipt: Receipt, request: Request) -> None:
    """Nothing is left out, and every line of the agent's text is behind a bar, so that it cannot pass for ours."""
    left = _time_left(hold)
    state = (hold.state, _STYLES.get(hold.state, "dim"))
    say((f"Hold {hold.id}: {hold.tool}  ", "bold"), state, f", {left} left" if left else "")
    terminal.table([[("agent", "dim"), f"{hold.agent}, session {hold.session}"], [("folder", "dim"), request.cwd]])
    show_call(request.arguments, (why(each, effects_shown=len(each.effects)) for each in receipt.refusals), hold.digest)


def show_call(arguments: Mapping[str, Any], reasons: Iterable[str], digest: str) -> None:
    say()
    for name, value in arguments.items():
        is_text = isinstance(value, str)
        terminal.quote(name if name.isidentifier() else json.dumps(name), "cyan", "")
        for line in (value if is_text else json.dumps(value, indent=2, ensure_ascii=False)).split("\n"):
            terminal.quote(line, "", "  │ ")
    say()
    for reason in reasons:
        say(("Why: ", "bold"), reason)
    say(("Digest: ", "bold"), digest)


def _time_left(hold: Hold) -> str:
    seconds = int((hold.expires_at - times.now()).total_seconds())
    return f"{seconds // 60}m{seconds % 60:02}s" if hold.state in (State.PENDING, State.APPROVED) else ""
