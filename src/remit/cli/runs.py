"""`remit audit inspect` and `remit audit reconcile`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from remit.agents import invocations
from remit.agents.inspecting import Inspection, inspect_run
from remit.cli import terminal
from remit.cli.audit import read_key
from remit.cli.terminal import Json, Piece, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.gate import upkeep
from remit.ledger import chain
from remit.ledger.chain import LedgerError
from remit.ledger.exports import verify_export
from remit.ledger.receipts import Receipt

_STYLES = {"ran": "green", "failed": "red", "not-run": "yellow", "uncertain": "bold magenta"}


def inspect(
    name: Annotated[str | None, Parameter(name="RUN")] = None,
    /,
    *,
    run_id: str | None = None,
    public_key: str | None = None,
    json: Json = False,
) -> int:
    """Verify the ledger, and tell what a run did, what it did not do, and what it may have done.

    The exit status is 0 if all is accounted for, 1 if it does not verify, and 2 if a person has to find out.

    Parameters
    ----------
    name
        An invocation id, or with --run-id, an export. The default is the latest run.
    run_id
        The invocation id, when an export is given.
    public_key
        The key that must have signed it.
    json
        Print JSON, as it also does when the output is no terminal.
    """
    json, key = json or not sys.stdout.isatty(), public_key and read_key(public_key)
    try:
        if name and (run_id or os.path.isfile(name)):
            found = _from_export(Path(name), run_id, key)
        else:
            found = _from_ledger(Home.locate(), name or run_id, key)
    except LedgerError as error:
        terminal.print_json({"verified": False, "problem": error.problem}) if json else say(
            ("Not whole. ", "bold red"), str(error)
        )
        return 1
    terminal.print_json({"verified": True} | msgspec.to_builtins(found)) if json else _show(found)
    return 2 if found.state in ("running", "needs-reconciliation") else 0


def reconcile(name: Annotated[str, Parameter(name="RUN")], /, *, note: str, json: Json = False) -> None:
    """Record that you have found out what became of a run. Its id still never runs again.

    Parameters
    ----------
    name
        Its invocation id.
    note
        What you found.
    """
    home = Home.locate()
    found = _from_ledger(home, name, None)
    if found.state != "needs-reconciliation":
        raise RemitError(f"The run {found.run_id} is {found.state}, so there is nothing to reconcile")
    with upkeep.open_ledger(home) as ledger:
        receipt = Receipt(kind="notice", channel="command-line", event="reconciled", session=found.run_id, reason=note)
        [receipt] = ledger.append([receipt])
    invocations.mark_reconciled(home, found.run_id)
    terminal.print_json(receipt) if json else say(f"Reconciled {found.run_id}.")


def _from_ledger(home: Home, name: str | None, key: str | None) -> Inspection:
    with upkeep.open_ledger(home) as ledger:
        name = (
            invocations.checked_id(name)
            if name
            else next((each.session for each in ledger.newest_first("event", "run")), None)
        )
        if name is None:
            raise RemitError("No agent has been run yet")
        # Asked first, so that a run which ends meanwhile is not taken for one that crashed.
        is_running = invocations.is_running(home, name)
        if key not in (None, ledger.verify().header.public_key):
            raise LedgerError("The ledger was signed with a different key")
        receipts, pruned = list(ledger.newest_first("session", name))[::-1], ledger.span().pruned
    if not (receipts or (home.invocations / name).exists()):
        raise RemitError(f"There is no run {name}", "See `remit task list`.")
    if pruned and not any(each.event == "run" for each in receipts):
        raise RemitError(f"The start of the run {name} is not in the ledger, and may have been pruned")
    return inspect_run(name, receipts, is_running=is_running)


def _from_export(path: Path, name: str | None, key: str | None) -> Inspection:
    if name is None:
        raise UsageError("Say which run of the export", "Pass --run-id.")
    name = invocations.checked_id(name)
    with path.open("rb") as file:
        verify_export(file, key)
        file.seek(0)
        lines = (line.strip() for line in file if name.encode() in line)
        receipts = [each for each in map(chain.read_receipt, lines) if each.session == name]
    if not any(each.event == "run" for each in receipts):
        raise RemitError(f"The start of the run {name} is not in {path}")
    return inspect_run(name, receipts, is_running=False)


def _show(found: Inspection) -> None:
    ending = f"It ended as {found.termination}." if found.termination else "Its end was never recorded."
    say((found.run_id, "bold"), "  ", "It is still running." if found.state == "running" else ending)
    rows: list[list[Piece]] = [
        [
            str(each.receipt),
            (each.state, _STYLES[each.state]),
            each.tool,
            ". ".join(filter(None, (each.what, each.reason))),
        ]
        for each in found.steps
    ]
    terminal.table(rows, ["ID", "STATE", "TOOL", "WHAT"]) if rows else say("It made no calls.")
    if found.state == "needs-reconciliation":
        say(f"Nothing else ran. Check what is uncertain, then: remit audit reconcile {found.run_id} --note TEXT")
    elif found.state == "reconciled":
        say("A person has reconciled it.")
