"""`remit improve`."""

import asyncio
import sys
from typing import Annotated, Any

import msgspec
from cyclopts import App, Parameter, validators

from remit.agents import improving
from remit.agents.improving import Change, Trial
from remit.agents.project import AgentProject
from remit.cli import records, terminal
from remit.cli.records import All, Id
from remit.cli.terminal import Json, say
from remit.core.calls import is_digest
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import counted, diff_lines
from remit.tools.project import root_of

app = App(name="improve", help="An agent may propose a change to its instructions or policy. Only a person makes it.")


@app.command(name="list")
def list_changes(*, everything: All = False, json: Json = False) -> None:
    """List the changes that this project's agents have proposed."""
    found = [
        each for each in improving.changes(Home.locate(), str(root_of("."))) if everything or each.state == "proposed"
    ]
    if json:
        terminal.print_json(list(map(_fields, found)))
    elif found:
        rows = (
            [each.id, each.state, "yes" if each.trial else "no", f"{each.agent}: its {each.target}"] for each in found
        )
        terminal.table(rows, ["ID", "STATE", "TESTED", "WHAT"])
    else:
        say("No change is waiting. Agents can propose one if remit.toml has [improvement] enabled = true.")


@app.command
def show(name: Id, /, *, json: Json = False) -> None:
    """Show a proposed change, and how it did in its test."""
    change = improving.load(Home.locate(), name)
    terminal.print_json(_fields(change)) if json else _show(change)


@app.command(name="test")
def try_out(
    name: Id, /, *, runs: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100))] = 5, json: Json = False
) -> None:
    """Try a change on the agent's past runs. No tool runs.

    Parameters
    ----------
    runs
        For instructions, how many runs to play again with the model. That costs tokens.
    """
    # The other commands start sooner without the loop.
    from remit.agents.runtime import Runtime
    from remit.agents.trials import try_change

    async def trial() -> Trial:
        try:
            return await try_change(runtime, change, runs)
        finally:
            await runtime.close()

    change = improving.load(home := Home.locate(), name)
    runtime = Runtime(home, _project(change))
    change.trial = asyncio.run(trial())
    improving.store(home, change)
    terminal.print_json(_fields(change)) if json else _show(change)


@app.command
def approve(name: Id, /, *, digest: str | None = None, json: Json = False) -> int:
    """Make a change that has been tested, and sign it. With no --digest, it is shown and you are asked.

    Parameters
    ----------
    digest
        The digest of the change that you have read.
    """
    change = improving.load(Home.locate(), name)
    if digest is None and (json or not sys.stdin.isatty()):
        raise UsageError(
            "An approval needs the change's digest", f"Read `remit improve show {name}`, then pass --digest."
        )
    if digest is None:
        _show(change)
        if change.trial and not terminal.agrees("Make this change?"):
            return 1
    elif not is_digest(digest, change.digest):
        raise RemitError(f"That is not the digest of {change.id}", f"Read it with `remit improve show {change.id}`.")
    with records.open_gate() as gate:
        improving.approve(gate, change, _project(change))
    terminal.print_json(_fields(change)) if json else say(f"Changed {change.file}, from the next run on.")
    return 0


@app.command
def reject(name: Id, /, *, json: Json = False) -> None:
    """Turn a change down."""
    change = improving.load(Home.locate(), name)
    if change.state != "proposed":
        raise RemitError(f"{change.id} has been {change.state} already")
    with records.open_gate() as gate:
        improving.decide(gate, change, "rejected")
    terminal.print_json(_fields(change)) if json else say(f"Rejected {change.id}.")


def _project(change: Change) -> AgentProject:
    return AgentProject(root_of(change.project))


def _fields(change: Change) -> dict[str, Any]:
    return dict(msgspec.to_builtins(change)) | {"digest": change.digest}


def _show(change: Change) -> None:
    say((f"{change.id}: {change.agent} proposes a change to its {change.target}", "bold"), f" ({change.state})")
    if change.label.outsider:
        say((f"It had read an outsider's text ({change.label.outsider}), which may have steered it.", "bold yellow"))
    for line in change.reason.split("\n"):
        terminal.quote(line, "italic", "  │ ")
    say()
    for line in diff_lines(change.before, change.after, change.file):
        terminal.quote(line, {"+": "green", "-": "red"}.get(line[0], "dim"), "  │ ")
    say()
    if change.trial is None:
        say(f"It has not been tested. Run `remit improve test {change.id}`.")
    else:
        findings = change.trial.findings
        say(f"Tested on {counted(change.trial.runs, 'past run')}, with {counted(len(findings), 'difference')}.")
        terminal.table([each.run[:8], (each.kind, "yellow"), each.text] for each in findings)
    say(("Digest: ", "bold"), change.digest)
