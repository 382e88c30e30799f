"""The holds of this machine, whichever agent, hook or proxy made them."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

from remit.core.home import Home
from remit.gate.admin import Admin
from remit.gate.changes import Approve, Refuse
from remit.gate.gate import Gate
from remit.gate.holds import Hold, State
from remit.gate.summaries import summary
from remit.gate.wording import why
from remit.shell.holds import Held, Waiting

CHANNEL = "shell"

_LISTED = (State.PENDING, State.DELEGATED, State.UNCERTAIN)


class LocalInbox:
    title, poll_seconds = "this machine", 0.5

    def __init__(self, home: Home) -> None:
        self._home, self._summaries = home, dict[int, str]()

    async def waiting(self) -> list[Waiting]:
        if not self._home.is_set_up:
            return []
        with self._gate() as gate:
            with gate.vault.reading():
                found = gate.holds.in_states(_LISTED)
            known = self._summaries
            self._summaries = {each.id: known.get(each.id) or summary(gate.ledger.get(each.id)) for each in found}
        return [Waiting(*_facts(each, self._summaries[each.id])) for each in found]

    async def held(self, name: str) -> Held:
        number = int(name)
        with self._gate() as gate, gate.vault.reading():
            hold = gate.holds.require(number)
            receipt, request = gate.ledger.get(number), gate.holds.request(hold)
        reasons = [why(each, effects_shown=len(each.effects)) for each in receipt.refusals]
        whole = hold.tool, hold.digest, {"session": hold.session, "folder": request.cwd}, reasons, request.arguments
        return Held(*_facts(hold, summary(receipt)), *whole)

    async def answer(self, held: Held, *, approves: bool) -> None:
        with self._gate() as gate:
            Admin(gate, CHANNEL).apply(Approve(int(held.id), held.digest) if approves else Refuse(int(held.id)))

    @contextlib.contextmanager
    def _gate(self) -> Iterator[Gate]:
        """None is kept open, since a repair or a restore may replace its files."""
        self._home.require_set_up()
        with contextlib.closing(Gate(self._home)) as gate:
            yield gate


def _facts(hold: Hold, what: str) -> tuple[str, str, str, str, datetime]:
    return str(hold.id), hold.state, hold.agent, what, hold.expires_at
