"""`remit approvals`."""

import sys
import time
from typing import Annotated, Any

from cyclopts import App, Parameter

from remit.cli import holds, records, terminal
from remit.cli.terminal import Flag, Json, say
from remit.core import times
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.gate.approvals import refusal_to_answer, require_own
from remit.gate.changes import Approve, Refuse, Scope, Settle
from remit.gate.holds import Hold, State
from remit.gate.summaries import reach
from remit.service import client

app = App(name="approvals", help="A held call waits here for a person. An approval covers one digest, once.")

_Number = Annotated[int, Parameter(name="ID", help="The number of the hold.")]
_WAITING = (State.PENDING, State.UNCERTAIN)
_WATCH_SECONDS = 0.3


@app.command(name="list")
def list_holds(*, everything: records.All = False, json: Json = False) -> None:
    """List the calls that wait for approval, and the approved ones whose result is uncertain."""
    found = holds.read_all(State if everything else _WAITING) if Home.locate().is_set_up else []
    if json:
        terminal.print_json([holds.fields(hold, receipt) for hold, receipt in found])
    elif found:
        terminal.table((holds.row(hold, receipt) for hold, receipt in found), ["ID", "STATE", "LEFT", "WHAT"])
        states = {hold.state for hold, _ in found}
        if State.PENDING in states:
            say(("Read one in full and answer it with `remit approvals approve ID`.", "dim"))
        if State.UNCERTAIN in states:
            say(
                (
                    "If an uncertain call is not still running, say what became of it: `remit approvals settle ID`.",
                    "dim",
                )
            )
    else:
        say("Nothing is waiting.")


@app.command
def show(number: _Number, /, *, json: Json = False) -> None:
    """Show the whole of a held call, with control characters made visible."""
    hold, receipt, request = holds.read(number)
    if json:
        terminal.print_ascii_json(holds.fields(hold, receipt) | {"cwd": request.cwd, "arguments": request.arguments})
        return
    holds.show(hold, receipt, request)
    if hold.state is State.PENDING and hold.is_for_team:
        say(f"Only your team can approve it. To refuse it: remit approvals deny {hold.id}")
    elif hold.state is State.PENDING:
        say(f"To approve it: remit approvals approve {hold.id} --digest {hold.digest}")
    elif hold.state is State.UNCERTAIN:
        say(f"Find out whether it ran, then: remit approvals settle {hold.id} --ran|--did-not-run")


@app.command
def approve(
    number: _Number,
    /,
    *,
    digest: str | None = None,
    session: Flag = False,
    project: Flag = False,
    expires: str | None = None,
    json: Json = False,
) -> int:
    """Approve a held call, once. With no --digest, it is shown and you are asked.

    Parameters
    ----------
    digest
        The digest of the call that you have read.
    session
        Also stop holding these exact effects in that session.
    project
        Also stop holding these exact effects in that project.
    expires
        When that addition ends. The default is 24h.
    """
    if (session and project) or (expires and not (session or project)):
        raise UsageError("Say how far the addition reaches", "Pass one of --session and --project.")
    scope: Scope | None = "session" if session else "project" if project else None
    expires_at = times.after(expires or "24h")
    if digest is None:
        hold, receipt, request = holds.read(number)
        if hold.state is not State.PENDING:
            raise refusal_to_answer(hold)
        require_own(hold)
        if json or not sys.stdin.isatty():
            raise UsageError(
                "An approval needs the call's digest", f"Read `remit approvals show {number}`, then pass --digest."
            )
        holds.show(hold, receipt, request)
        if not terminal.confirm("Approve this call?"):
            say(f"It is still waiting. To refuse it: remit approvals deny {number}")
            return 1
        digest = hold.digest
    _approve(Approve(number, digest, scope, expires_at), json=json)
    return 0


@app.command
def deny(number: _Number, /, *, json: Json = False) -> None:
    """Refuse a held call."""
    client.apply(Home.locate(), Refuse(number))
    terminal.print_json(_now(number)) if json else say(f"Denied {number}.")


@app.command
def settle(number: _Number, /, *, ran: Flag = False, did_not_run: Flag = False, json: Json = False) -> None:
    """Say what became of an uncertain call. Either way, it needs a new approval to run again.

    Parameters
    ----------
    ran
        It had its effect.
    did_not_run
        It had none.
    """
    if ran == did_not_run:
        raise UsageError("Say what happened", "Pass one of --ran and --did-not-run.")
    client.apply(Home.locate(), Settle(number, ran))
    terminal.print_json(_now(number)) if json else say(f"Settled {number}: it {'ran' if ran else 'did not run'}.")


@app.command
def watch(*, json: Json = False) -> None:
    """Show each hold as it arrives. At a terminal, answer it there. With --json, print a line for each."""
    is_asking, seen = sys.stdin.isatty() and not json, set[int]()
    Home.locate().require_set_up()
    if not json:
        say(("Waiting for holds. Ctrl+C stops.", "dim"))
    while True:
        pending = holds.read_all([State.PENDING])
        seen &= {hold.id for hold, _ in pending}
        new = next(((hold, receipt) for hold, receipt in pending if hold.id not in seen), None)
        if new is None:
            time.sleep(_WATCH_SECONDS)
            continue
        seen.add(new[0].id)
        terminal.print_json(holds.fields(*new)) if json else holds.show(*holds.read(new[0].id))
        sys.stdout.flush()
        if is_asking and not new[0].is_for_team:
            _ask(new[0])


def _ask(hold: Hold) -> None:
    answer = terminal.ask("Approve? [y] once  [s] and for this session  [n] deny  [Enter] leave it:", fresh=True)
    try:
        if answer in ("y", "yes", "s"):
            _approve(Approve(hold.id, hold.digest, "session" if answer == "s" else None), json=False)
        elif answer in ("n", "no"):
            deny(hold.id)
    except RemitError as error:
        say((str(error), "red"))
    say()


def _approve(change: Approve, *, json: bool) -> None:
    added: list[Any] = client.apply(Home.locate(), change)
    if json:
        terminal.print_json(_now(change.id) | {"exception": added[0] if added else None})
        return
    say((f"Approved {change.id}.", "bold green"), " It runs once: now if the agent is waiting, or when it tries again.")
    for each in added:
        say(f"Its effects are not held {reach(each)} until {records.expiry(each)}. Undo: remit grant revoke {each.id}")


def _now(number: int) -> dict[str, Any]:
    hold, receipt, _ = holds.read(number)
    return holds.fields(hold, receipt)
