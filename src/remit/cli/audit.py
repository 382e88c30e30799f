"""`remit audit`."""

import itertools
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from remit.cli import terminal
from remit.cli.explain import show_effects
from remit.cli.terminal import Json, Piece, say
from remit.core import times
from remit.core.decisions import Verdict
from remit.core.effects import Kind
from remit.core.errors import RemitError, UsageError
from remit.core.files import read_text
from remit.core.home import Home
from remit.core.signing import Signer
from remit.gate import upkeep
from remit.gate.requests import CHECK_SESSION
from remit.ledger.chain import LedgerError
from remit.ledger.exports import verify_export
from remit.ledger.receipts import Receipt

app = App(name="audit", help="The ledger holds a signed receipt for every decision.")

_SUMMARY_CHARS = 140


@app.command(name="list")
def list_receipts(
    *,
    limit: Annotated[int, Parameter(name=["--limit", "-n"], validator=validators.Number(gte=0))] = 30,
    verdict: Verdict | None = None,
    session: str | None = None,
    since: str | None = None,
    json: Json = False,
) -> None:
    """List the latest receipts, oldest first.

    Parameters
    ----------
    limit
        How many, or 0 for all.
    verdict
        Only calls with this verdict, or that would have had it in a lenient mode.
    session
        Only the session whose id begins with this.
    since
        Only the last while, such as 2h or 7d.
    """
    earliest = times.now() - times.parse_duration(since) if since else None
    with upkeep.open_ledger(Home.locate()) as ledger:
        recent = itertools.takewhile(
            lambda each: not (earliest and each.time and each.time < earliest), ledger.newest_first()
        )
        wanted = (
            receipt
            for receipt in recent
            if verdict in (None, receipt.advisory or receipt.verdict)
            and (receipt.session or "").startswith(session or "")
        )
        receipts = list(itertools.islice(wanted, min(limit, sys.maxsize) or None))[::-1]
    if json:
        terminal.print_json(receipts)
    elif receipts:
        show_table(receipts)
    else:
        say("No receipts match.")


def show_table(receipts: Iterable[Receipt]) -> None:
    def row(receipt: Receipt) -> list[Piece]:
        when = times.local(receipt.time)[5:] if receipt.time else ""
        outcome = terminal.verdict(receipt.verdict) if receipt.verdict else (receipt.event or "", "cyan")
        return [str(receipt.id), (when, "dim"), outcome, _summary(receipt)]

    terminal.table(map(row, receipts), ["ID", "TIME", "VERDICT", "WHAT"])


def _summary(receipt: Receipt) -> str:
    if receipt.kind == "observation":
        return f"{receipt.tool}: the call held in receipt {receipt.decision} was approved in the host"
    if receipt.session == CHECK_SESSION:
        return "remit's own test of the hook"
    refused = [effect for refusal in receipt.refusals for effect in refusal.effects]
    effects = refused or [effect for effect in receipt.effects if effect.kind is not Kind.TOOL]
    what = ", ".join(effect.target if effect.kind is Kind.EXEC else str(effect) for effect in effects)
    what = what.replace(f" {receipt.project}/", " ") or (
        "" if receipt.verdict is Verdict.ALLOW else receipt.reason or ""
    )
    what = what if len(what) <= _SUMMARY_CHARS else what[: _SUMMARY_CHARS - 3] + "..."
    rule = f" [{receipt.rule}]" if (receipt.advisory or receipt.verdict) in (Verdict.HOLD, Verdict.DENY) else ""
    waived = f" (would {receipt.advisory})" if receipt.advisory else ""
    return ": ".join(filter(None, (receipt.tool, what))) + rule + waived


@app.command
def show(number: Annotated[int, Parameter(name="ID")], /, *, json: Json = False) -> None:
    """Show one receipt in full."""
    with upkeep.open_ledger(Home.locate()) as ledger:
        receipt = ledger.get(number)
    if json:
        terminal.print_json(receipt)
        return
    fields = {name: getattr(receipt, name) for name in receipt.__struct_fields__}
    fields |= {"time": receipt.time and times.local(receipt.time), "exceptions": ", ".join(receipt.exceptions)}
    hidden = ("effects", "effects_left_out", "refusals")
    terminal.table(
        [(name.replace("_", " "), "dim"), terminal.verdict(value) if isinstance(value, Verdict) else str(value)]
        for name, value in fields.items()
        if value and name not in hidden
    )
    if receipt.effects:
        say()
        show_effects(receipt)
    if (receipt.advisory or receipt.verdict) is Verdict.HOLD:
        say()
        say(f"To stop being asked: remit allow {receipt.id} --session|--project|--always")


@app.command
def verify(
    file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    public_key: str | None = None,
    json: Json = False,
) -> int:
    """Check that no receipt was changed, removed, reordered or cut off.

    Parameters
    ----------
    file
        An export, or - for standard input. The default is this machine's ledger.
    public_key
        The key that must have signed the export, as `remit audit key` prints it, or a file that holds that.
    """
    home, wanted = Home.locate(), public_key and _read_key(public_key)
    try:
        if file is None:
            with upkeep.open_ledger(home) as ledger:
                head, key = ledger.verify(), Signer.load(home.signing_key).public_key
            if wanted and wanted != key:
                raise LedgerError("The ledger was signed with a different key")
        else:
            with open(sys.stdin.fileno() if str(file) == "-" else file, "rb") as stream:
                head, key = verify_export(stream, wanted)
    except LedgerError as error:
        terminal.print_json({"ok": False, "problem": error.problem}) if json else say(
            ("Not whole. ", "bold red"), str(error)
        )
        return 1
    is_known = bool(wanted) or key == _own_key(home)
    if json:
        terminal.print_json(
            {"ok": True, "receipts": head.receipts, "hash": head.hash, "public_key": key, "key_known": is_known}
        )
        return 0
    say(("Whole. ", "bold green"), f"{head.receipts:,} receipts, signed by {key}.")
    if not is_known:
        say("That key came from the file itself. To know who signed it, pass the key that you trust with --public-key.")
    return 0


@app.command
def export(*, json: Json = False) -> None:
    """Print the whole ledger as JSON Lines, which verify anywhere with only the public key."""
    with upkeep.open_ledger(Home.locate()) as ledger:
        sys.stdout.buffer.writelines(line + b"\n" for line in ledger.export())


@app.command
def key(*, json: Json = False) -> None:
    """Print the public key that signs this machine's receipts."""
    home = Home.locate()
    home.require_set_up()
    public_key = Signer.load(home.signing_key).public_key
    terminal.print_json({"public_key": public_key}) if json else print(public_key)


def _own_key(home: Home) -> str | None:
    try:
        return Signer.load(home.signing_key).public_key
    except (RemitError, OSError):
        return None


def _read_key(given: str) -> str:
    text = (read_text(Path(given), 1024) if Path(given).exists() else given).strip().lower()
    if not re.fullmatch(r"[0-9a-f]{64}", text):
        raise UsageError(f"{given} is not a public key", "It is the 64 hex digits that `remit audit key` prints.")
    return text
