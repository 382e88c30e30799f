"""Shows receipts."""

from collections.abc import Iterable

from remit.cli import terminal
from remit.cli.terminal import Piece, say
from remit.core import times
from remit.core.decisions import Verdict
from remit.core.effects import Effect, Kind
from remit.gate.requests import CHECK_SESSION
from remit.ledger.receipts import Receipt

_SUMMARY_CHARS = 140
_OBSERVED = {
    "ran": "says that it ran",
    "failed": "says that it failed",
    "unauthorised": "ran although it was refused",
}


def is_routine(receipt: Receipt) -> bool:
    """Whether a receipt only says that an allowed call gave a result."""
    return receipt.kind == "observation" and not receipt.hold and receipt.event != "unauthorised"


def show_table(receipts: Iterable[Receipt]) -> None:
    def row(receipt: Receipt) -> list[Piece]:
        when = times.local(receipt.time)[5:] if receipt.time else ""
        outcome = terminal.verdict(receipt.verdict) if receipt.verdict else (receipt.event or "", "cyan")
        return [str(receipt.id), (when, "dim"), outcome, summary(receipt)]

    terminal.table(map(row, receipts), ["ID", "TIME", "VERDICT", "WHAT"])


def summary(receipt: Receipt) -> str:
    match receipt.kind:
        case "observation" if receipt.channel == "host-prompt":
            return f"{receipt.tool}: the call held in receipt {receipt.decision} was approved in the host"
        case "observation":
            decision = f" (decision {receipt.decision})" if receipt.decision else ""
            return f"{receipt.tool} {_OBSERVED[receipt.event or 'ran']}{decision}"
        case "approval":
            return f"{receipt.tool}: hold {receipt.hold}, through the {receipt.channel}"
        case "evidence":
            return f"{receipt.outcomes[0].target}, seen by the {receipt.channel}"
    if receipt.session == CHECK_SESSION:
        return "remit's own test of the hook"
    refused = [effect for refusal in receipt.refusals for effect in refusal.effects]
    effects = [effect for effect in dict.fromkeys(refused or receipt.effects) if effect.kind is not Kind.TOOL]
    what = ", ".join(effect.target if effect.kind is Kind.EXEC else str(effect) for effect in effects)
    what = what.replace(f" {receipt.project}/", " ") or ("" if receipt.lets_it_run else receipt.reason or "")
    what = what if len(what) <= _SUMMARY_CHARS else what[: _SUMMARY_CHARS - 3] + "..."
    is_notable = (receipt.advisory or receipt.verdict) not in (None, Verdict.ALLOW) or receipt.hold
    rule = f" [{receipt.rule}]" if is_notable else ""
    waived = f" (would {receipt.advisory})" if receipt.advisory else ""
    return ": ".join(filter(None, (receipt.tool, what))) + rule + waived


def show_receipt(receipt: Receipt) -> None:
    fields = {name: getattr(receipt, name) for name in receipt.__struct_fields__}
    fields |= {
        "time": receipt.time and times.local(receipt.time),
        "exceptions": ", ".join(receipt.exceptions),
        "labels": ", ".join(receipt.labels),
        "outcomes": "; ".join(f"{each.kind} {each.target} {each.digest or ''}".strip() for each in receipt.outcomes),
    }
    hidden = ("effects", "effects_left_out", "refusals", "steering")
    terminal.table(
        [(name.replace("_", " "), "dim"), terminal.verdict(value) if isinstance(value, Verdict) else str(value)]
        for name, value in fields.items()
        if value and name not in hidden
    )
    if receipt.effects:
        say()
        show_effects(receipt)
    if receipt.steering:
        say()
        rows = ([each.voucher or ("nobody", "yellow"), each.type, each.value] for each in receipt.steering)
        terminal.table(rows, ["VOUCHED FOR BY", "TYPE", "VALUE"])


def show_effects(receipt: Receipt) -> None:
    refused = {effect: refusal for refusal in reversed(receipt.refusals) for effect in refusal.effects}

    def row(effect: Effect) -> list[Piece]:
        refusal = refused.get(effect)
        traits = ", ".join(filter(None, (effect.place, effect.risk)))
        target = str(effect).removeprefix(f"{effect.kind} ")
        return [terminal.verdict(refusal.verdict if refusal else "allow"), effect.kind, (traits, "dim"), target]

    effects = [effect for effect in receipt.effects if effect.kind is not Kind.TOOL or effect in refused]
    terminal.table(map(row, dict.fromkeys([*(effects or receipt.effects), *refused])))
    if receipt.effects_left_out:
        say(f"There are {receipt.effects_left_out:,} more effects, all of which were judged.")
