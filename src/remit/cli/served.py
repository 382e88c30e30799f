"""What the commands around `remit up` share. They work on its database, whether or not it is running."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from remit.agents.project import AgentProject
from remit.cli.terminal import say
from remit.core import extras, times
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.tools.project import root_of

if TYPE_CHECKING:
    from remit.automation.instance import Instance
    from remit.automation.roster import Roster

CHANNEL = "command-line"

Database = Annotated[
    str | None, Parameter(name="--database", help="The PostgreSQL URL. The default is REMIT_DATABASE_URL, or SQLite.")
]
Id = Annotated[str, Parameter(name="ID", help="Its id from the list, or the start of that.")]


def project_here() -> AgentProject:
    extras.require("up", "dbos", "cronsim", "opentelemetry", "jwt", "websockets")
    project = AgentProject(root_of("."))
    if not (project.files or any(name in project.texts for name in ("remit.toml", "symbiont.toml"))):
        raise RemitError(f"There is no agent project in {project.root}", "Start one with `remit init`.")
    project.export_secrets()
    return project


def database_url(given: str | None) -> str | None:
    """It never comes from `.env`, which is not signed: whoever chooses the database chooses the jobs."""
    return given or os.environ.get("REMIT_DATABASE_URL") or None


@contextlib.contextmanager
def opened(database: str | None, *, queues: bool = False) -> Iterator["Instance"]:
    project = project_here()
    from remit.automation.instance import Instance

    with contextlib.closing(Instance(Home.locate(), project.root, database_url(database))) as instance:
        if queues:
            instance.queue.set_up()
        yield instance


def agent_in(roster: "Roster", wanted: str) -> str:
    """The roster's own error names no other agent, since it may go to a key that is not for them."""
    try:
        return roster.find(wanted).name
    except RemitError as error:
        raise RemitError(error.problem, f"Use one of: {', '.join(roster.agents) or 'none'}.") from None


def note_if_down(instance: "Instance") -> None:
    if not instance.living_workers():
        say(("Nothing runs until `remit up` does.", "yellow"))


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def shown(seconds: float | None) -> str:
    return "-" if (found := moment(seconds)) is None else times.local(found)
