"""`remit task` and `remit receiver`."""

from typing import Any

from cyclopts import App

from remit.cli import records, terminal
from remit.cli.receipts import show_table
from remit.cli.records import Id
from remit.cli.terminal import Json, Piece, say
from remit.core import times
from remit.core.home import Home
from remit.gate import tasks
from remit.gate.completion import Completion
from remit.gate.index import Task
from remit.ledger.receipts import Receipt
from remit.service.receiver import Receiver

app = App(name="task", help="A task is the work done under one Intent, or else in one session.")

_STYLES = {Completion.VERIFIED: "bold green", Completion.INCOMPLETE: "bold yellow", Completion.CONFLICTING: "bold red"}


def completion(state: Completion) -> Piece:
    return state, _STYLES.get(state, "dim")


@app.command(name="list")
def list_tasks(*, limit: terminal.Limit = 20, json: Json = False) -> None:
    """List the latest tasks, and whether each was seen to be done."""
    found = []
    if Home.locate().is_set_up:
        with records.open_gate() as gate:
            tasks.look_again(gate)
            found = tasks.latest_tasks(gate, limit or None)
    if json:
        terminal.print_json(list(map(_fields, found)))
    elif found:
        rows = (
            [
                task.id[:13],
                completion(task.account.completion),
                _calls(task),
                task.purpose or f"{task.agent} in {task.project}",
            ]
            for task in found
        )
        terminal.table(rows, ["ID", "COMPLETION", "CALLS", "WHAT"])
        if any(not task.account.requirements for task in found):
            say(("Completion is unknown unless an Intent says what a task requires.", "dim"))
    else:
        say("There are no tasks yet.")


@app.command
def show(name: Id, /, *, json: Json = False) -> None:
    """Show what a task required, what was seen, and each of its receipts. The start of an id is enough."""
    task, receipts = read_task(name)
    if json:
        terminal.print_json(_fields(task) | {"receipts": receipts})
        return
    _show_account(task)
    say()
    show_table(receipts)


@app.command
def check(name: Id, /, *, json: Json = False) -> int:
    """Exit with 0 only if a task is verified."""
    task, _ = read_task(name)
    terminal.print_json(_fields(task)) if json else _show_account(task)
    return int(task.account.completion is not Completion.VERIFIED)


def receiver(*, port: terminal.Port = 8760, json: Json = False) -> None:
    """Listen on loopback, and record the digest of each POST or PUT as evidence of a delivery.

    Parameters
    ----------
    port
        The port, or 0 for any that is free.
    """

    def report(receipt: Receipt, body: bytes) -> None:
        task = f"for {receipt.task}" if receipt.task else "that no Intent requires"
        text = f"Receipt {receipt.id}: {len(body):,} bytes to {receipt.outcomes[0].target}, {task}"
        terminal.print_json(receipt) if json else say(text)

    home = Home.locate()
    home.require_set_up()
    with Receiver(home, port, report) as server:
        terminal.print_json({"url": server.url}) if json else say(f"Receiving at {server.url}. Ctrl+C stops.")
        server.serve_forever()


def read_task(name: str) -> tuple[Task, list[Receipt]]:
    with records.open_gate() as gate:
        tasks.look_again(gate)
        return tasks.read(gate, name)


def _show_account(task: Task) -> None:
    say((f"{task.id}  {task.purpose or ''}".strip(), "bold"))
    if task.reference:
        say(("Reference: ", "dim"), task.reference)
    if task.agent:
        say((f"{task.agent} in {task.project}, from {times.local(task.began)}; calls: {_calls(task)}", "dim"))
    say(completion(task.account.completion), f": {task.account.reason}.")
    if task.account.requirements:
        say()
    terminal.table(
        [completion(each.completion), each.outcome.kind, f"{each.outcome.target}: {each.reason}"]
        for each in task.account.requirements
    )


def _calls(task: Task) -> str:
    refused = [
        f"{task.verdicts[name]} {word}"
        for name, word in (("hold", "held"), ("deny", "denied"))
        if name in task.verdicts
    ]
    return f"{sum(task.verdicts.values())}" + (f" ({', '.join(refused)})" if refused else "")


def _fields(task: Task) -> dict[str, Any]:
    fields = {name: getattr(task, name) for name in task.__struct_fields__ if name not in ("account", "first", "last")}
    return fields | {name: getattr(task.account, name) for name in task.account.__struct_fields__}
