"""`remit cron`."""

import contextlib
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from cyclopts import App, Parameter

from remit.agents.language.blocks import SESSION_MODES
from remit.cli import jobs, served, terminal
from remit.cli.served import CHANNEL, Database, Id
from remit.cli.terminal import Flag, Json, Limit, Piece, say
from remit.core import times
from remit.core.errors import RemitError, UsageError

if TYPE_CHECKING:
    from remit.automation.instance import Instance
    from remit.automation.schedules import Schedule
    from remit.automation.store import Tx

app = App(name="cron", help="Schedules, which `remit up` runs. ID is a name, or the start of an id.")

_Many = Annotated[tuple[str, ...], Parameter(show_default=False)]
_STYLES = {"Active": "green", "DeadLetter": "bold red", "Failed": "red"}


@app.command(name="list")
def list_schedules(*, dead: Flag = False, database: Database = None, json: Json = False) -> None:
    """List the schedules.

    Parameters
    ----------
    dead
        Only the dead-letter list: those that kept failing, and wait for `resume`.
    """
    with served.opened(database) as instance:
        found = [each for each in _every(instance) if each.status == "DeadLetter" or not dead]
    if json:
        terminal.print_ascii_json(list(map(_fields, found)))
    elif found:
        rows = (
            [each.id[:8], each.terms.name, each.terms.agent, _status(each), served.shown(each.next_run), _when(each)]
            for each in found
        )
        terminal.table(rows, ["ID", "NAME", "AGENT", "STATUS", "NEXT", "WHEN"])
    else:
        say(
            "No schedule is in the dead-letter list."
            if dead
            else "There are no schedules. See `remit cron add --help`."
        )


@app.command
def add(
    *,
    name: str,
    agent: str,
    cron: str | None = None,
    at: str | None = None,
    tz: str = "UTC",
    task: Annotated[str, Parameter(name=["--input", "-i"], allow_leading_hyphen=True, show_default=False)] = "",
    deliver: _Many = (),
    policy: _Many = (),
    one_shot: Flag = False,
    jitter: str | None = None,
    max_concurrent: int = 1,
    overlap: Literal["skip", "wait"] = "skip",
    missed: Literal["once", "skip", "all"] = "once",
    max_retries: int = 3,
    session_mode: Literal["summary", "shared", "fresh"] = "summary",
    database: Database = None,
    json: Json = False,
) -> None:
    """Add a schedule.

    Parameters
    ----------
    name
        What to call it.
    agent
        The agent that it runs.
    cron
        Five fields, or six with seconds first, or seven with the year last.
    at
        Run once at this time, such as 2030-01-31T09:00, in place of --cron.
    tz
        The time zone, such as Europe/Paris.
    task
        The agent's task.
    deliver
        Where the answer goes: stdout, file:PATH, a URL, mailto:ADDRESS or slack://CHANNEL. Give it again for more.
    policy
        A `policy` block or a folder of policies/ that its calls must pass as well.
    one_shot
        Run only at the first tick.
    jitter
        Start each run up to this much later, such as 30s.
    max_concurrent
        How many of its runs may be open at once.
    overlap
        What a tick does when that many are.
    missed
        What to do about ticks that passed while nothing was up.
    max_retries
        How many failures in a row put it in the dead-letter list.
    session_mode
        What a run is told of earlier ones: the last answer, the last twenty, or nothing.
    """
    with served.opened(database) as instance:
        from remit.automation.destinations import Delivery, parse_destination
        from remit.automation.roster import Roster
        from remit.automation.schedules import Terms

        roster = Roster(instance)
        if any(each.terms.name == name for each in _every(instance)):
            raise RemitError(f"There is already a schedule {name}", "Choose another name, or remove that one.")
        agent = roster.runnable(served.agent_in(roster, agent))
        given: dict[str, Any] = {"name": name, "agent": agent, "cron": cron, "at": at, "timezone": tz}
        given |= {"input": task, "policies": policy, "one_shot": one_shot, "session_mode": SESSION_MODES[session_mode]}
        given |= {"max_concurrent": max_concurrent, "overlap": overlap, "missed": missed, "max_retries": max_retries}
        seconds = 0 if jitter is None or jitter == "0" else int(times.parse_seconds(jitter))
        try:
            terms = Terms(**given, jitter=seconds, delivery=Delivery(tuple(map(parse_destination, deliver))))
        except ValueError as error:
            raise UsageError(str(error)) from None
        roster.judges(policy)
        with instance.store.writing() as tx:
            made = instance.schedules.add(tx, str(uuid.uuid4()), terms, CHANNEL)
            instance.record(CHANNEL, "schedule", made.id, f"Added the schedule {name}, for {terms.agent}")
        if json:
            return terminal.print_ascii_json(_fields(made))
        say(f"Added {name}, as {made.id[:8]}. It first runs at {served.shown(made.next_run)}, by this machine's clock.")
        try:
            roster.check_delivery(terms.delivery)
        except RemitError as error:
            say((f"It cannot deliver yet. {error}", "yellow"))
        return served.note_if_down(instance)


@app.command
def status(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Show a schedule, and its next runs."""
    with served.opened(database) as instance:
        found = _find(instance, name)
    if json:
        return terminal.print_ascii_json(_fields(found) | {"next_runs": list(map(served.moment, found.next_runs(5)))})
    terms, next_runs = found.terms, ", ".join(map(served.shown, found.next_runs(3)))
    say((f"{terms.name}  ", "bold"), _status(found))
    about = {"id": found.id, "agent": terms.agent, "when": _when(found), "next": next_runs, "input": terms.input}
    about |= {
        "delivers to": ", ".join(each.title for each in terms.delivery.channels),
        "policies": ", ".join(terms.policies),
    }
    about |= {
        "runs": f"{found.runs:,}",
        "last ended": served.shown(found.last_run),
        "failures in a row": str(found.failures),
    }
    terminal.table([[(key, "dim"), text] for key, text in about.items() if text])
    if found.status == "DeadLetter":
        say(f"See why in `remit cron history`, and revive it with `remit cron resume {found.id[:8]}`.")
    return None


@app.command
def pause(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Stop a schedule from running until it is resumed."""
    with _changing(name, database, "Paused", json=json) as (instance, tx, found):
        instance.schedules.pause(tx, found)


@app.command
def resume(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Resume a schedule, or revive it from the dead-letter list."""
    with _changing(name, database, "Resumed", json=json) as (instance, tx, found):
        instance.schedules.resume(tx, found)


@app.command
def remove(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Remove a schedule. Its past jobs are kept."""
    with _changing(name, database, "Removed", json=json) as (instance, tx, found):
        instance.schedules.remove(tx, found)


@app.command
def run(name: Id, /, *, database: Database = None, json: Json = False) -> None:
    """Queue a run of a schedule now, as well as its usual ones."""
    with served.opened(database, queues=True) as instance:
        found = _find(instance, name)
        with instance.store.writing() as tx:
            job = instance.ticker.trigger(tx, instance.schedules.locked(tx, found.id))
            instance.record(CHANNEL, "schedule", found.id, f"Triggered the schedule {found.terms.name}")
        if json:
            return terminal.print_ascii_json(jobs.fields(instance.jobs.get(job)))
        say(f"Queued. Follow it with `remit jobs show {job[:8]}`.")
        return served.note_if_down(instance)


@app.command
def history(job: str | None = None, *, limit: Limit = 20, database: Database = None, json: Json = False) -> None:
    """List the newest runs of schedules.

    Parameters
    ----------
    job
        Only those of this schedule.
    """
    with served.opened(database) as instance:
        own = [_find(instance, job).id] if job else None
        jobs.show_jobs(instance.jobs.newest(limit or None, trigger=["schedule"], schedule=own), json=json)


@contextlib.contextmanager
def _changing(
    name: str, database: str | None, what: str, *, json: bool
) -> Iterator[tuple["Instance", "Tx", "Schedule"]]:
    with served.opened(database) as instance:
        found = _find(instance, name)
        with instance.store.writing() as tx:
            yield instance, tx, instance.schedules.locked(tx, found.id)
            instance.record(CHANNEL, "schedule", found.id, f"{what} the schedule {found.terms.name}")
            found = found if what == "Removed" else instance.schedules.locked(tx, found.id)
    terminal.print_ascii_json(_fields(found)) if json else say(f"{what} {found.terms.name}.")


def _every(instance: "Instance") -> list["Schedule"]:
    with instance.store.reading() as tx:
        return instance.schedules.every(tx)


def _find(instance: "Instance", name: str) -> "Schedule":
    every = _every(instance)
    found = [each for each in every if each.terms.name == name]
    found = found or [each for each in every if len(name) >= 4 and each.id.startswith(name.lower())]
    if len(found) != 1:
        problem = f"Several schedules fit {name}" if found else f"There is no schedule {name}"
        raise RemitError(problem, "See `remit cron list`. A `schedule` block is loaded when `remit up` starts.")
    return found[0]


def _when(schedule: "Schedule") -> str:
    terms = schedule.terms
    return f"{terms.cron or terms.at} {terms.timezone}{', once' * terms.is_once}"


def _status(schedule: "Schedule") -> Piece:
    return schedule.status, _STYLES.get(schedule.status, "dim")


def _fields(schedule: "Schedule") -> dict[str, Any]:
    """A destination is given only as far as it may be shown."""
    terms = msgspec.structs.asdict(schedule.terms) | {
        "delivery": [each.title for each in schedule.terms.delivery.channels]
    }
    counts = {
        "status": schedule.status,
        "origin": schedule.origin,
        "runs": schedule.runs,
        "failures": schedule.failures,
    }
    moments = {name: served.moment(getattr(schedule, name)) for name in ("next_run", "last_run")}
    return {"id": schedule.id, **terms, **counts, **moments}
