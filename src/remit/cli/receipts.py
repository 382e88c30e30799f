"""Shows receipts."""

from collections.abc import Iterable

from remit.cli import terminal
from remit.cli.terminal import Piece, say
from remit.core import times
from remit.core.decisions import Verdict
from remit.core.effects import Effect, Kind
from remit.gate.summaries import summary
from remit.ledger.receipts import Receipt


def show_table(receipts: Iterable[Receipt]) -> None:
    def row(receipt: Receipt) -> list[Piece]:
        when = times.local(receipt.time)[5:] if receipt.time else ""
        outcome = terminal.verdict(receipt.verdict) if receipt.verdict else (receipt.event or "", "cyan")
        return [str(receipt.id), (when, "dim"), outcome, summary(receipt)]

    terminal.table(map(row, receipts), ["ID", "TIME", "VERDICT", "WHAT"])


def show_receipt(receipt: Receipt) -> None:
    fields = {name: getattr(receipt, name) for name in receipt.__struct_fields__}
    fields |= {
        "time": receipt.time and times.local(receipt.time),
        "exceptions": ", ".join(receipt.exceptions),
        "team": "; ".join(f"{each.policy}: {each.verdict} in {each.mode} mode" for each in receipt.team),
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

    def is_repeated(plain: Effect) -> bool:
        """A risky command is also the plain program, which adds nothing if it is refused for the same reason."""
        risky = (each for each in refused if each.risk and each.kind is plain.kind is Kind.EXEC and not plain.risk)
        return any(
            refused[each] is refused.get(plain) and f"{each.target} ".startswith(f"{plain.target} ") for each in risky
        )

    effects = [effect for effect in receipt.effects if effect.kind is not Kind.TOOL or effect in refused]
    terminal.table(
        row(each) for each in dict.fromkeys([*(effects or receipt.effects), *refused]) if not is_repeated(each)
    )
    if receipt.effects_left_out:
        say(f"There are {receipt.effects_left_out:,} more effects, all of which were judged.")
