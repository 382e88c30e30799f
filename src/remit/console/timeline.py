"""Reads a task's receipts as a story: each call with its result, where its values came from, and where data went."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from remit.authority.records import TRUSTED_ORIGINS
from remit.console.words import words
from remit.core.effects import NETWORK_KINDS, Kind
from remit.gate.index import is_destination
from remit.gate.summaries import is_routine
from remit.ledger.receipts import Receipt

_MOST_SHOWN = 40


@dataclass(slots=True)
class Step:
    receipt: Receipt
    observation: Receipt | None = None


@dataclass(slots=True)
class Use:
    """A value or a destination, with the verdicts on the calls that had it, and the first of those calls."""

    kind: str
    value: str
    tool: str
    receipt: int
    verdicts: Counter[str] = field(default_factory=Counter)

    @property
    def was_stopped(self) -> bool:
        return bool(self.verdicts["deny"] or self.verdicts["hold"])


class Source(NamedTuple):
    title: str
    tone: str
    uses: list[Use]
    more: int


class Trace(NamedTuple):
    """`outsider` is the call that first gave the task an outsider's text."""

    sources: list[Source]
    destinations: list[Use]
    more_destinations: int
    outsider: int | None


def steps(receipts: Iterable[Receipt]) -> list[Step]:
    found: dict[int | None, Step] = {}
    for receipt in receipts:
        if is_routine(receipt) and (step := found.get(receipt.decision)) and not step.observation:
            step.observation = receipt
        else:
            found[receipt.id] = Step(receipt)
    return list(found.values())


def trace(receipts: Iterable[Receipt]) -> Trace:
    values: dict[str | None, dict[tuple[str, ...], Use]] = {}
    destinations: dict[tuple[str, ...], Use] = {}
    outsider = None
    for receipt in receipts:
        if outsider is None and "outsider" in receipt.labels:
            outsider = receipt.decision or receipt.id
        for each in receipt.steering:
            _count(values.setdefault(each.voucher, {}), each.type, each.value, receipt)
        for effect in {(each.kind, each.target): each for each in receipt.effects if is_destination(each)}.values():
            _count(destinations, effect.kind, effect.target, receipt)
    sources = [_source(voucher, list(uses.values())) for voucher, uses in values.items()]
    sources.sort(key=lambda each: ("bad", "warn", "good", "plain").index(each.tone))
    # What was sent matters more than what was fetched.
    ranked = sorted(destinations.values(), key=lambda each: (each.kind == Kind.REQUEST, not each.was_stopped))
    return Trace(sources, ranked[:_MOST_SHOWN], max(0, len(ranked) - _MOST_SHOWN), outsider)


def _count(uses: dict[tuple[str, ...], Use], kind: str, value: str, receipt: Receipt) -> None:
    tool = receipt.tool or ""
    shown = value if kind in NETWORK_KINDS else value.removeprefix(f"{receipt.project}/")
    uses.setdefault((kind, value, tool), Use(kind, shown, tool, receipt.id)).verdicts[str(receipt.verdict)] += 1


def _source(voucher: str | None, uses: list[Use]) -> Source:
    origin = voucher.removeprefix("source:") if voucher and voucher.startswith("source:") else None
    is_untrusted = origin is not None and origin not in TRUSTED_ORIGINS
    tone = "bad" if voucher is None else "warn" if is_untrusted else "plain" if voucher == "session" else "good"
    title = words().vouchers.get(voucher, voucher) if voucher else "Nobody vouches for it"
    uses.sort(key=lambda each: not each.was_stopped)
    return Source(title, tone, uses[: _MOST_SHOWN // 4], max(0, len(uses) - _MOST_SHOWN // 4))
