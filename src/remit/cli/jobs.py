"""`remit jobs`."""

import sys
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from cyclopts import App

from remit.cli import holds, served, terminal
from remit.cli.served import CHANNEL, Database, Id
from remit.cli.terminal import Json, Limit, Piece, Yes, say
from remit.core.errors import RemitError, UsageError

if TYPE_CHECKING:
    from remit.automation.holds import Held
    from remit.automation.work import Job

app = App(name="jobs", help="What `remit up` has run, is running, or waits to run, on every worker.")

_State = Literal["queued", "running", "parked", "succeeded", "failed", "uncertain", "cancelled", "skipped"]
_STYLES = {"succeeded": "green", "failed": "red", "uncertain": "bold magenta", "parked": "bold yellow"}


@app.command(name="list")
def list_jobs(
    *,
    state: _State | None = None,
    agent: str | None = None,
    limit: Limit = 20,
    database: Database = None,
    json: Json = False,
) -> None:
    """List the newest jobs.

    Parameters
    ----------
    state
        Only those in this state.
    agent
        Only this agent's.
    """
    with served.opened(database) as instance:
        show_jobs(
            instance.jobs.newest(limit or None, state=state and [state], agent=[agent] if agent else None), json=json
        )


@app.command
def show(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Show a job, its calls and its answer. The start of its id will do."""
    with served.opened(database) as instance:
        job = instance.jobs.get(instance.jobs.whole_id(name))
        waiting = instance.holds.pending(job=job.id)
    if json:
        return terminal.print_ascii_json(fields(job) | {"holds": list(map(_hold_fields, waiting))})
    say((f"Job {job.id}  ", "bold"), _state(job))
    about = {
        "agent": job.agent,
        "from": job.trigger,
        "queued": served.shown(job.created),
        "ended": served.shown(job.ended),
    }
    terminal.table([[(name, "dim"), text] for name, text in (about | {"worker": job.worker or "-"}).items()])
    for call in job.result.calls if job.result else ():
        terminal.hanging((f"  {call.status:10}", "dim"), " ".join(filter(None, (call.tool, call.what, call.reason))))
    for line in job.result.answer.split("\n") if job.result and job.result.answer else ():
        terminal.quote(line, "", "  │ ")
    if job.problem:
        say((f"{job.problem}.", "yellow"))
    for held in waiting:
        say(f"It waits to use {held.view.tool}. To review that: remit jobs approve {held.id[:8]}")
    if job.state == "uncertain":
        say(f"On its worker's machine, see what it did: remit audit inspect {job.id}")
    return None


@app.command(name="holds")
def list_holds(*, database: Database = None, json: Json = False) -> None:
    """List the calls that jobs are waiting to make."""
    with served.opened(database) as instance:
        waiting = instance.holds.pending()
    if json:
        terminal.print_ascii_json(list(map(_hold_fields, waiting)))
    elif waiting:
        rows = (
            [each.id[:8], each.agent, served.shown(each.expires), f"{each.view.tool} {each.view.summary}"]
            for each in waiting
        )
        terminal.table(rows, ["ID", "AGENT", "EXPIRES", "WHAT"])
    else:
        say("Nothing is waiting.")


@app.command
def approve(name: Id, /, *, digest: str | None = None, database: Database = None, json: Json = False) -> int:
    """Approve a job's held call, whichever machine raised it. With no --digest, it is shown and you are asked.

    Parameters
    ----------
    digest
        The digest of the call that you have read.
    """
    with served.opened(database) as instance:
        from remit.automation.holds import Answer

        held = instance.holds.get(name)
        if digest is None:
            if json or not sys.stdin.isatty():
                raise UsageError(
                    "An approval needs the call's digest", "Read `remit jobs holds --json`, then pass --digest."
                )
            say((f"Hold {held.id[:8]}: {held.agent} would use {held.view.tool}  ", "bold"), held.status)
            holds.show_call(held.view.arguments, held.view.reasons, held.view.digest)
            if not terminal.confirm("Approve this call?"):
                say(f"It is still waiting. To refuse it: remit jobs deny {held.id[:8]}")
                return 1
        instance.holds.answer(held, Answer(held.view.digest if digest is None else digest, CHANNEL))
        if json:
            terminal.print_ascii_json(_hold_fields(instance.holds.get(held.id)))
        else:
            say((f"Approved {held.id[:8]}.", "bold green"), " It runs once.")
            served.note_if_down(instance)
    return 0


@app.command
def deny(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Refuse a job's held call."""
    with served.opened(database) as instance:
        from remit.automation.holds import Answer

        instance.holds.answer(held := instance.holds.get(name), Answer(None, CHANNEL))
        terminal.print_ascii_json(_hold_fields(instance.holds.get(held.id))) if json else say(f"Denied {held.id[:8]}.")


@app.command
def cancel(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Stop a job, or take it off the queue."""
    with served.opened(database, queues=True) as instance:
        instance.legs.cancel(name := instance.jobs.whole_id(name))
        instance.record(CHANNEL, "job-cancelled", name, f"The job {name} was cancelled")
        job = instance.jobs.get(name)
    terminal.print_ascii_json(fields(job)) if json else say("Cancelled." if job.ended else "Its worker will stop it.")


@app.command
def retry(name: Id, /, *, yes: Yes = False, database: Database = None, json: Json = False) -> int:
    """Run a job that did not succeed as a new one. If it may have had effects, you are asked first."""
    with served.opened(database, queues=True) as instance:
        old = instance.jobs.get(instance.jobs.whole_id(name))
        if old.ended is None or old.state == "succeeded":
            raise RemitError(f"Job {old.id} is {old.state}", "Only one that did not succeed can be run again.")
        has_acted = old.state == "uncertain" or any(
            each.status != "refused" for each in (old.result.calls if old.result else ())
        )
        if has_acted and not terminal.agrees("What it did the first time may happen again. Run it?", yes=yes):
            return 1
        with instance.store.writing() as tx:
            name = instance.jobs.again(tx, old.id)
            instance.record(CHANNEL, "job-retried", old.id, f"The {old.state} job {old.id} is to run again")
        new = instance.jobs.get(name)
        if json:
            terminal.print_ascii_json(fields(new))
        else:
            say(f"Queued as job {new.id}.")
            served.note_if_down(instance)
    return 0


def show_jobs(jobs: list["Job"], *, json: bool) -> None:
    if json:
        terminal.print_ascii_json(list(map(fields, jobs)))
    elif jobs:
        rows = (
            [each.id[:8], served.shown(each.created), each.agent, each.trigger, _state(each), each.problem]
            for each in jobs
        )
        terminal.table(rows, ["ID", "QUEUED", "AGENT", "FROM", "STATE", "PROBLEM"])
    else:
        say("There are no jobs.")


def fields(job: "Job") -> dict[str, Any]:
    own = msgspec.structs.asdict(job)
    return {f"{name}_at": served.moment(own.pop(name)) for name in ("created", "started", "ended")} | own


def _state(job: "Job") -> Piece:
    return job.state, _STYLES.get(job.state, "")


def _hold_fields(held: "Held") -> dict[str, Any]:
    about = {"id": held.id, "job": held.job, "agent": held.agent, "status": held.status}
    return about | {"expires_at": served.moment(held.expires)} | msgspec.structs.asdict(held.view)
