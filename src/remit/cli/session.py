"""`remit session`."""

import os
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from remit.authority.records import ANY_AGENT, Context, Origin, Record, SkillContext, Source
from remit.cli import records, terminal
from remit.cli.terminal import Json, say
from remit.core import times
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.effects.scene import is_within
from remit.gate import attribution
from remit.gate.changes import RunAsSkill, SignContext, SignSource
from remit.gate.requests import CHECK_SESSION, Caller
from remit.gate.sessions import SHELF, Memory, Session
from remit.gate.standing import standing_of

app = App(name="session", help="A session is one conversation of an agent.")
app.command(
    records.revoker("a context or a source", Context, SkillContext, Source),
    help="End a trusted context, a Skill context or a source.",
)

_Session = Annotated[str, Parameter(name="SESSION", help="Its id, from `remit session list`.")]
_Agent = Annotated[str | None, Parameter(help="Whose session it is, if several agents use that id.")]
_Expires = Annotated[str, Parameter(help="How long it lasts.")]


@app.command(name="list")
def list_sessions(*, limit: terminal.Limit = 20, json: Json = False) -> None:
    """List the latest sessions. One is forgotten after a month without a call."""
    sessions = _sessions()[-limit:]
    if json:
        terminal.print_json(list(map(_fields, sessions)))
    elif sessions:
        rows = ([each.name, each.agent, times.local(_began(each))[5:-3], each.project] for each in sessions)
        terminal.table(rows, ["ID", "AGENT", "BEGAN", "PROJECT"])
    else:
        say("remit has seen no sessions.")


@app.command
def show(session: _Session, /, *, agent: _Agent = None, json: Json = False) -> None:
    """Show a session's authority, and what it has read and spent."""
    agent = agent_of(session, agent)
    found = next((each for each in _sessions() if (each.agent, each.name) == (agent, session)), None)
    if found is None:
        raise RemitError(f"remit has not seen a session {session}", "See `remit session list`.")
    with records.open_gate() as gate, gate.vault.transaction(keep=False):
        memory = Memory(gate.vault, gate.home, Caller(agent, session, found.project))
        outsider, labels = memory.outsider, Counter(each.label for each in memory.labelled)
    known, now = records.authority(), times.now()
    standing = standing_of(known, found)
    signed = {
        "grant": standing.grant,
        "intent": standing.intent,
        "context": standing.context,
        "skill": standing.skill_context,
    }
    fault = standing.fault(known, found, now) or attribution.bound(known, found.skills, now).fault
    if json:
        ids = {name: record and record.id for name, record in signed.items()}
        terminal.print_json(
            _fields(found) | ids | {"skills": found.skills, "outsider": outsider, "labelled": labels, "fault": fault}
        )
        return
    rows = {"agent": agent, "project": found.project, "began": times.local(_began(found))}
    rows |= {name: f"{each.id} ({known.state(each, now)})" for name, each in signed.items() if each}
    rows["Skills"] = ", ".join(f"{folder} ({how})" for folder, how in found.skills.items())
    rows["outsider's text"] = f"first from {outsider}" if outsider else "none read"
    rows["labelled values"] = ", ".join(f"{count} {label}" for label, count in labels.items())
    rows["spent"] = ", ".join(f"{amount:,.2f} of {budget}" for budget, amount in found.spent.items())
    terminal.table([(name, "dim"), value] for name, value in rows.items() if value)
    if fault:
        say(("Every call is denied: ", "bold red"), f"{fault.reason}. {fault.remedy}")


@app.command
def context(
    session: _Session,
    /,
    *,
    workspace: Path = Path(),
    digest: str | None = None,
    agent: _Agent = None,
    expires: _Expires = "8h",
    json: Json = False,
) -> None:
    """Sign a trusted context: where a session works, whatever its host reports.

    Parameters
    ----------
    workspace
        The folder that counts as its project. It must be within the one that it began in.
    digest
        For the one call with this digest.
    """
    if not workspace.is_dir():
        raise UsageError(f"{workspace} is not a folder")
    for each in _sessions():
        if each.name == session and not is_within(os.path.realpath(workspace), each.project):
            raise UsageError(f"That session began in {each.project}", "A context can only narrow that folder.")
    change = SignContext(agent_of(session, agent), session, os.path.realpath(workspace), _end(expires), digest)
    _report(records.sign(change)[0], f"the session works in {change.workspace}", json=json)


@app.command
def skill(
    session: _Session, /, *, grant: str, agent: _Agent = None, expires: _Expires = "8h", json: Json = False
) -> None:
    """Sign that a session runs as a Skill. Its calls must then pass the Skill's Grant as well as the agent's.

    Parameters
    ----------
    grant
        The id that `remit grant issue --skill FOLDER` gave.
    """
    [record] = records.sign(RunAsSkill(agent_of(session, agent), session, grant, _end(expires)))
    _report(record, f"the session runs under {grant} as well", json=json)


@app.command
def source(
    session: _Session,
    value: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    origin: Origin = Origin.USER,
    intent: str | None = None,
    agent: _Agent = None,
    expires: _Expires = "8h",
    json: Json = False,
) -> None:
    """Sign where a value came from. A program cites it as remit.Sourced(value, ID).

    Parameters
    ----------
    value
        The value, exactly as the program will pass it.
    origin
        Only user, system and directory are trusted by default.
    intent
        For this task alone.
    """
    change = SignSource(agent_of(session, agent), session, origin, digest_of_value(value), _end(expires), intent)
    _report(records.sign(change)[0], f"that value came from: {origin}", json=json)


def agent_of(session: str, named: str | None) -> str:
    """Return whose session this is, if that is known."""
    if named:
        return records.agent_named(named)
    agents = sorted({each.agent for each in _sessions() if each.name == session})
    if len(agents) > 1:
        raise UsageError(f"Several agents have a session {session}", f"Pass --agent with one of: {', '.join(agents)}.")
    return agents[0] if agents else ANY_AGENT


def _sessions() -> list[Session]:
    if not Home.locate().is_set_up:
        return []
    with records.open_gate() as gate, gate.vault.transaction():
        found = gate.vault.on_shelf(SHELF, Session)
    return sorted((each for each in found if each.name != CHECK_SESSION), key=_began)


def _began(session: Session) -> datetime:
    return datetime.fromtimestamp(session.began, UTC)


def _end(duration: str) -> datetime:
    return times.now() + times.parse_duration(duration)


def _fields(session: Session) -> dict[str, Any]:
    fields = {"id": session.name, "agent": session.agent, "project": session.project, "began": _began(session)}
    return fields | {"outsider": session.outsider, "spent": session.spent}


def _report(record: Record, what: str, *, json: bool) -> None:
    terminal.print_json(record) if json else say(f"Signed {record.id}, until {records.expiry(record)}: {what}.")
