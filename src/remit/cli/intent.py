"""`remit intent`."""

import uuid
from pathlib import Path

from cyclopts import App

from remit.authority.intents import parse_intent
from remit.authority.records import Binding, Intent
from remit.cli import records, terminal
from remit.cli.records import All, Id
from remit.cli.session import agent_of
from remit.cli.terminal import Json, say
from remit.core import limits, times
from remit.core.data import shipped_text
from remit.core.files import read_text
from remit.gate.binding import check_unbound
from remit.gate.changes import Bind, IssueIntent

app = App(name="intent", help="An Intent is signed authority for one task. It narrows the Grant of a session.")
app.command(records.revoker("an Intent", Intent), help="End an Intent. The calls of its sessions are then denied.")


@app.command
def example(*, json: Json = False) -> None:
    """Print an Intent to start from."""
    terms = shipped_text("remit.authority", "intent.toml")
    terminal.print_json({"terms": terms}) if json else terminal.print_document(terms)


@app.command
def issue(
    file: Path, /, *, session: str | None = None, agent: str | None = None, expires: str = "8h", json: Json = False
) -> None:
    """Sign an Intent for this project, and perhaps bind a session to it.

    Parameters
    ----------
    file
        TOML, as `remit intent example` prints it.
    session
        The id of a session to bind, or `new` to have one made up.
    agent
        Whose session it is, if several agents use that id.
    expires
        How long it lasts.
    """
    terms = read_text(file, limits.DOCUMENT_BYTES)
    parse_intent(terms, str(file))
    is_new = session == "new"
    session = str(uuid.uuid4()) if is_new else session
    if session:
        agent = agent_of(session, agent)
        check_unbound(records.authority(), agent, session)
    [intent] = records.sign(IssueIntent(terms, records.project_of(), times.now() + times.parse_duration(expires)))
    if agent and session:
        records.sign(Bind(agent, session, intent.id))
    if json:
        terminal.print_json(records.fields(intent, records.authority()) | {"session": session})
        return
    say(f"Issued {intent.id}, until {records.expiry(intent)}.")
    if not session:
        say(f"It applies to no session yet. Bind one with: remit intent bind {intent.id} --session ID")
    elif is_new:
        say(f"Start its session with `claude --session-id {session}`, or pass that id to remit.Session.")
    else:
        say(f"The session {session} is bound to it.")


@app.command
def bind(name: Id, /, *, session: str, agent: str | None = None, grant: str | None = None, json: Json = False) -> None:
    """Bind a session to an Intent. It can never swap or drop it.

    Parameters
    ----------
    session
        Its id, from `remit session list`.
    agent
        Whose session it is, if several agents use that id.
    grant
        Also pin the session to this Grant, so that it ends if that is replaced.
    """
    agent = agent_of(session, agent)
    [record] = records.sign(Bind(agent, session, name, grant))
    terminal.print_json(record) if json else say(f"The session {session} is bound to {name}.")


@app.command(name="list")
def list_intents(*, everything: All = False, json: Json = False) -> None:
    """List Intents."""
    found = records.listed(Intent, everything=everything)
    none = "There are no Intents. Start from `remit intent example`."
    records.show_list(found, lambda each: parse_intent(each.terms).purpose, none, json=json)


@app.command
def show(name: Id, /, *, json: Json = False) -> None:
    """Print an Intent, and the sessions that are bound to it."""
    intent, known = records.find(name, Intent, "an Intent"), records.authority()
    bound = [each for each in known.records if isinstance(each, Binding) and each.intent == intent.id]
    if json:
        terminal.print_json(records.fields(intent, known) | {"bindings": bound})
        return
    say(f"# {intent.id}: {known.state(intent, times.now())}, expires {records.expiry(intent)}; in {intent.project}")
    for each in bound:
        say(f"# Bound: the session {each.session}")
    terminal.print_document(intent.terms)
