"""Hands secrets to a call that the gate has let through, at the moment that it runs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from remit.core import limits
from remit.core.errors import RemitError
from remit.gate.gate import Gate
from remit.gate.requests import Caller
from remit.ledger.receipts import Receipt
from remit.secrets.finding import find, open_store
from remit.secrets.masking import Masker, Sink


class Handed:
    """The values of one call, under the names that were asked for."""

    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        self._masker = Masker(values.values())

    def mask(self, value: Any) -> Any:
        """Return text, bytes or a JSON value with the secrets taken out."""
        return self._masker.mask(value)

    def masking(self, sink: Sink) -> AbstractContextManager[Callable[[bytes], None]]:
        """Mask one stream on its way to `sink`, which should not buffer. It may be called from another thread."""
        return self._masker.masking(sink)


def hand_over(gate: Gate, caller: Caller, names: Sequence[str], *, tool: str, decision: int) -> Handed:
    """Return all of `names` for the caller's agent or none, once each has a receipt that follows from `decision`."""
    wanted = list(dict.fromkeys(names))
    if len(wanted) > limits.SECRETS_IN_CALL:
        raise RemitError(f"{tool} asks for more than {limits.SECRETS_IN_CALL} secrets")
    if not wanted:
        return Handed({})
    store = open_store(gate.home)
    found = {name: find(store, caller.agent, name) for name in wanted}
    gate.ledger.append(
        [
            Receipt(
                kind="notice",
                event="secret-used",
                agent=caller.agent,
                session=caller.session,
                tool=tool,
                subject=name,
                reason=f"Took from {each.source} the value of {name}",
                decision=decision or None,
            )
            for name, each in found.items()
        ]
    )
    return Handed({name: each.value for name, each in found.items()})
