"""Says in a line what a receipt or a record is about."""

from itertools import pairwise

from remit.authority.records import Exemption
from remit.core.decisions import Verdict
from remit.core.effects import Effect, Kind, Risk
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


def summary(receipt: Receipt) -> str:
    match receipt.kind:
        case "observation" if receipt.channel == "host-prompt":
            return f"{receipt.tool}: the call held in receipt {receipt.decision} was approved in the host"
        case "observation":
            decision = f" (decision {receipt.decision})" if receipt.decision else ""
            return f"{receipt.tool} {_OBSERVED[receipt.event or 'ran']}{decision}"
        case "approval":
            return f"{receipt.tool}: hold {receipt.hold}, through the {receipt.channel}"
        case "authority" if receipt.event == "resume":
            return "Ended a pause early"
        case "evidence":
            return f"{receipt.outcomes[0].target}, seen by the {receipt.channel}"
    if receipt.session == CHECK_SESSION:
        return "remit's own test of the hook"
    is_notable = (receipt.advisory or receipt.verdict) not in (None, Verdict.ALLOW) or receipt.hold
    rule = f" [{receipt.rule}]" if is_notable else ""
    waived = f" (would {receipt.advisory})" if receipt.advisory else ""
    return ": ".join(filter(None, (receipt.tool, what(receipt)))) + rule + waived


def what(receipt: Receipt) -> str:
    """Return a call's effects, or only those that were refused."""
    refused = [effect for refusal in receipt.refusals for effect in refusal.effects]
    effects = [effect for effect in dict.fromkeys(refused or receipt.effects) if effect.kind is not Kind.TOOL]
    repeated = _repeated(receipt, effects)
    told = (each for each in effects if each.kind is not Kind.EXEC or each.target not in repeated)
    text = ", ".join(dict.fromkeys(each.target if each.kind is Kind.EXEC else str(each) for each in told))
    text = text.replace(f" {receipt.project}/", " ") or ("" if receipt.lets_it_run else receipt.reason or "")
    return text if len(text) <= _SUMMARY_CHARS else text[: _SUMMARY_CHARS - 3] + "..."


def _repeated(receipt: Receipt, shown: list[Effect]) -> set[str]:
    """Return the programs and commands that a longer command among those shown already spells out."""
    commands = {each.target for each in shown if each.kind is Kind.EXEC}
    found = {each.partition(" ")[0] for each in commands if " " in each}
    # What `sudo` runs is the next program. Some other word of its line, as in `sudo echo reboot`, is not.
    for outer, inner in pairwise(each for each in receipt.effects if each.kind is Kind.EXEC):
        if outer.risk is Risk.PRIVILEGE and outer.target in commands:
            run = (each for each in commands - {outer.target} if each.partition(" ")[0] == inner.target)
            found.update(each for each in run if f" {each} " in f"{outer.target} ")
    return found


def reach(exemption: Exemption) -> str:
    if exemption.session:
        return f"in session {exemption.session}"
    return f"in {exemption.project}" if exemption.project else "anywhere"
