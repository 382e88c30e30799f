"""`remit raw`."""

from cyclopts import App

from remit.authority.records import RawPermit, RawStore
from remit.cli import records, terminal
from remit.cli.records import Id
from remit.cli.terminal import Json, say
from remit.core import times
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.text import counted
from remit.gate import tasks
from remit.gate.changes import KeepRaw, PermitRaw

app = App(name="raw", help="Receipts hold no arguments or results. This store can, for one task at a time.")


@app.command
def status(*, json: Json = False) -> None:
    """Show whether the store is on, and which task it is keeping."""
    authority, now, pieces = records.authority(), times.now(), 0
    store, permit = authority.latest(RawStore, now), authority.latest(RawPermit, now)
    if store:
        with records.open_gate() as gate:
            gate.raw.tidy(authority)
            pieces = gate.raw.count()
    if json:
        seconds = store and int(store.keep.total_seconds())
        terminal.print_json({"enabled": bool(store), "keep_seconds": seconds, "permit": permit, "pieces": pieces})
    elif store is None:
        say("The raw-content store is off.")
    else:
        say(f"The store is on. It holds {counted(pieces, 'piece')}, each for {times.spell(store.keep)}.")
        say(
            f"It is keeping {permit.task} until {records.expiry(permit)}."
            if permit
            else "No task is permitted. Permit one with `remit raw permit TASK`."
        )


@app.command
def enable(*, keep: str = "24h", json: Json = False) -> None:
    """Turn the store on. Nothing goes into it until you permit a task.

    Parameters
    ----------
    keep
        How long each piece lasts, up to 30d.
    """
    records.sign(KeepRaw(times.parse_duration(keep)))
    status(json=json)


@app.command
def permit(name: Id, /, *, expires: str = "1h", json: Json = False) -> None:
    """Keep the arguments and results of one task's calls from now on. Any earlier permit ends.

    Parameters
    ----------
    name
        A task from `remit task list`, or the whole id of a session that has not begun.
    expires
        For how long, up to 24h.
    """
    with records.open_gate() as gate:
        try:
            known = tasks.find(gate, name).id
        except RemitError:
            known = None
    records.sign(PermitRaw(known or name, times.parse_duration(expires)))
    if known is None:
        effect = "Nothing is kept unless a session begins with exactly that id. See `remit task list`."
        terminal.tell(f"remit: There is no task {name} yet. {effect}")
    status(json=json)


@app.command
def stop(*, json: Json = False) -> None:
    """End the permit. What has been kept stays until it expires."""
    Home.locate().require_set_up()
    records.sign(PermitRaw(None))
    status(json=json)


@app.command
def show(name: Id, /, *, json: Json = False) -> None:
    """Print what has been kept of a task."""
    with records.open_gate() as gate:
        receipts = tasks.read(gate, name)[1]
        pieces = gate.raw.pieces(receipts)
    if json:
        terminal.print_json(list(pieces.values()))
        return
    for receipt in (each for each in receipts if each.id in pieces):
        say((f"{receipt.id}  {receipt.tool}: {'arguments' if receipt.kind == 'decision' else 'result'}", "bold"))
        for line in pieces[receipt.id].text.split("\n"):
            terminal.quote(line, "", "  │ ")
        if left_out := pieces[receipt.id].left_out:
            say((f"  {left_out:,} more characters were not kept.", "dim"))
    if not pieces:
        say("Nothing of that task has been kept.")


@app.command
def disable(*, json: Json = False) -> None:
    """Turn the store off, and delete its content and its key."""
    Home.locate().require_set_up()
    records.sign(KeepRaw(None))
    status(json=json)
