"""`remit audit prune` and `remit audit retain`."""

from remit.authority.records import Retention
from remit.cli import records, terminal
from remit.cli.terminal import Json, Yes, say
from remit.core import times
from remit.core.text import counted
from remit.gate import retention
from remit.gate.changes import Retain


def prune(*, older_than: str, yes: Yes = False, json: Json = False) -> int:
    """Delete old receipts. A signed anchor takes their place, so the rest still verify.

    Parameters
    ----------
    older_than
        Such as 90d. Receipts that a hold or an Intent in force still needs are kept, and so is everything after them.
    """
    with records.open_gate() as gate:
        old = retention.prunable(gate, times.now() - times.parse_duration(older_than))
        if old and not yes and not terminal.confirm(f"Delete {counted(len(old), 'receipt')} for good?"):
            say("Nothing was changed. To keep a copy first: remit audit export > ledger.jsonl")
            return 1
        retention.prune(gate, old, "command-line")
    terminal.print_json({"pruned": len(old)}) if json else say(f"Pruned {counted(len(old), 'receipt')}.")
    return 0


def retain(keep: str | None = None, /, *, json: Json = False) -> None:
    """Show or set how long receipts are kept. The service prunes older ones, about once a day.

    Parameters
    ----------
    keep
        Such as 180d, or `forever`.
    """
    if keep is not None:
        records.sign(Retain(None if keep.lower() == "forever" else times.parse_duration(keep)))
    record = records.authority().latest(Retention, times.now())
    if json:
        terminal.print_json({"keep_seconds": record and int(record.keep.total_seconds())})
    else:
        say(f"Receipts are kept for {times.spell(record.keep) if record else 'ever'}.")
