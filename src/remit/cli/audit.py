"""`remit audit`."""

import itertools
import os
import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from remit.cli import terminal
from remit.cli.receipts import show_receipt, show_table
from remit.cli.terminal import Json, say
from remit.core import times
from remit.core.decisions import Verdict
from remit.core.errors import RemitError, UsageError
from remit.core.files import read_text
from remit.core.home import Home
from remit.core.signing import Signer
from remit.core.text import counted
from remit.gate import upkeep
from remit.gate.summaries import is_routine
from remit.gate.team_judge import TEAM_RULE
from remit.ledger.chain import LedgerError
from remit.ledger.exports import extract, verify_export

app = App(name="audit", help="The ledger holds a signed receipt for every decision.")
app.command("remit.cli.runs:inspect", name="inspect", help="Tell what a run did, did not do, and may have done.")
app.command("remit.cli.runs:reconcile", name="reconcile", help="Record that a person has accounted for a run.")
app.command("remit.cli.retention:prune", name="prune", help="Delete old receipts, and leave a ledger that verifies.")
app.command("remit.cli.retention:retain", name="retain", help="Show or set how long receipts are kept.")


@app.command(name="list")
def list_receipts(
    *,
    limit: terminal.Limit = 30,
    verdict: Verdict | None = None,
    session: str | None = None,
    since: str | None = None,
    everything: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
    json: Json = False,
) -> None:
    """List the latest receipts, oldest first.

    Parameters
    ----------
    verdict
        Only calls with this verdict, or that would have had it in a lenient mode.
    session
        Only the session whose id begins with this.
    since
        Only the last while, such as 2h or 7d.
    everything
        Include the receipts that only say that an allowed call gave a result.
    """
    earliest = times.now() - times.parse_duration(since) if since else None
    if not (Home.locate().is_set_up or "REMIT_SANDBOX" in os.environ):
        return terminal.print_json([]) if json else say("There are no receipts yet. Start with `remit protect`.")
    with upkeep.open_ledger(Home.locate()) as ledger:
        recent = itertools.takewhile(
            lambda each: not (earliest and each.time and each.time < earliest), ledger.newest_first()
        )
        wanted = (
            receipt
            for receipt in recent
            if verdict in (None, receipt.advisory or receipt.verdict)
            and (receipt.session or "").startswith(session or "")
            and (everything or not is_routine(receipt))
        )
        receipts = list(itertools.islice(wanted, min(limit, sys.maxsize) or None))[::-1]
    if json:
        terminal.print_json(receipts)
    elif receipts:
        show_table(receipts)
        if not (everything or verdict or session) and receipts[-1].id - receipts[0].id >= len(receipts):
            say(("Ordinary results are left out, and --all shows them.", "dim"))
    else:
        say("No receipts match.")
    return None


@app.command
def show(number: Annotated[int, Parameter(name="ID", help="Its number.")], /, *, json: Json = False) -> None:
    """Show one receipt in full."""
    with upkeep.open_ledger(Home.locate()) as ledger:
        receipt = ledger.get(number)
    if json:
        terminal.print_json(receipt)
        return
    show_receipt(receipt)
    is_teams = any(each.rule.startswith(TEAM_RULE) for each in receipt.refusals)
    if (receipt.advisory or receipt.verdict) is Verdict.HOLD and not is_teams:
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
    home, wanted = Home.locate(), public_key and read_key(public_key)
    try:
        if file is None:
            with upkeep.open_ledger(home) as ledger:
                whole = ledger.verify()
            if wanted and wanted != whole.header.public_key:
                raise LedgerError("The ledger was signed with a different key")
        else:
            with open(sys.stdin.fileno() if str(file) == "-" else file, "rb") as stream:
                whole = verify_export(stream, wanted)
    except LedgerError as error:
        terminal.print_json({"ok": False, "problem": error.problem}) if json else say(
            ("Not whole. ", "bold red"), str(error)
        )
        return 1
    key, count = whole.header.public_key, whole.receipts - whole.pruned
    is_known, is_extract = bool(wanted) or key == _own_key(home), whole.header.format == "remit-extract/1"
    if json:
        found = {"ok": True, "receipts": count, "pruned": whole.pruned, "extract": is_extract, "hash": whole.hash}
        terminal.print_json(found | {"public_key": key, "key_known": is_known})
        return 0
    say(("Whole. ", "bold green"), f"{counted(count, 'receipt')}, signed by {key}.")
    if whole.pruned:
        say(f"A signed anchor stands for the {whole.pruned:,} before them, which were pruned.")
    if is_extract:
        say("This is a redacted extract of one task, and not a ledger.")
    if not is_known:
        say("That key came from the file itself. To know who signed it, pass the key that you trust with --public-key.")
    return 0


@app.command
def export(*, task: str | None = None, json: Json = False) -> None:
    """Print the whole ledger as JSON Lines, which verify anywhere with only the public key.

    Parameters
    ----------
    task
        Only this task, redacted for sharing: with no paths, commands, addresses or names of projects.
    """
    home = Home.locate()
    with upkeep.open_ledger(home) as ledger:
        lines = ledger.export()
        if task:
            from remit.cli.task import read_task  # It brings the whole gate.

            lines = extract(read_task(task)[1], Signer.load(home.signing_key))
        sys.stdout.buffer.writelines(line + b"\n" for line in lines)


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


def read_key(given: str) -> str:
    text = (read_text(Path(given), 1024) if Path(given).exists() else given).strip().lower()
    if not re.fullmatch(r"[0-9a-f]{64}", text):
        raise UsageError(f"{given} is not a public key", "It is the 64 hex digits that `remit audit key` prints.")
    return text
