"""`remit grant`."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import msgspec
from cyclopts import App, Parameter

from remit.authority.records import Exemption, Grant, Record
from remit.authority.store import Authority
from remit.authority.terms import Profile, parse_terms, profile_text, with_mode
from remit.cli import records, terminal
from remit.cli.records import Id
from remit.cli.terminal import Json, say
from remit.core import limits, times
from remit.core.errors import RemitError, UsageError
from remit.core.files import read_text
from remit.core.home import Home
from remit.core.text import visible
from remit.gate import upkeep
from remit.gate.changes import Issue, Revoke
from remit.gate.summaries import reach
from remit.service import client

app = App(name="grant", help="A Grant is the signed standing permission of an agent.")

app.command("remit.cli.hindsight:suggest", name="suggest", help="Draft the least Grant that covers what was observed.")


@app.command(name="list")
def list_grants(*, everything: Annotated[bool, Parameter(name="--all")] = False, json: Json = False) -> None:
    """List Grants, and the exceptions that `remit allow` made.

    Parameters
    ----------
    everything
        Include those that were replaced or revoked, and exceptions that have expired.
    """
    authority, now = records.authority(), times.now()
    shown = [
        record
        for record in authority.records
        if isinstance(record, Grant | Exemption)
        and (everything or record in authority.grants or authority.state(record, now) == "active")
    ]
    if json:
        terminal.print_json([_fields(record, authority) for record in shown])
    elif not shown:
        say("There are no Grants. `remit protect` or `remit grant issue` makes one.")
    else:
        rows = ([each.id, authority.state(each, now), records.expiry(each), _summary(each)] for each in shown)
        terminal.table(rows, ["ID", "STATE", "EXPIRES", "WHAT"])


@app.command
def show(name: Id | None = None, /, *, json: Json = False) -> None:
    """Print a Grant as TOML that `remit grant issue --file` accepts.

    Parameters
    ----------
    name
        A Grant, an exception, or a profile: coding, read-only or agent. The default is the Grant in force here.
    """
    if name in get_args(Profile):
        terms = profile_text(cast(Profile, name))
        return terminal.print_json({"terms": terms}) if json else terminal.print_document(terms)
    authority = upkeep.read_authority(Home.locate())
    record = authority.find(name) if name else _in_force_here(authority)
    if json:
        return terminal.print_json(_fields(record, authority) | msgspec.to_builtins(record))
    state = f"{record.id}: {authority.state(record, times.now())}, expires {records.expiry(record)}"
    if isinstance(record, Grant):
        return terminal.print_document(f"# {state}; {_summary(record)}\n{record.terms}")
    return say(f"{state}; {_summary(record)}")


@app.command
def issue(
    *,
    profile: Profile | None = None,
    file: Path | None = None,
    mode: records.ModeChoice = None,
    agent: str | None = None,
    project: Path | None = None,
    skill: Path | None = None,
    expires: str | None = None,
    json: Json = False,
) -> None:
    """Sign a new Grant. It replaces any other for the same agent, project and Skill.

    Parameters
    ----------
    profile
        Start from this profile. The default is coding.
    file
        Use this TOML file, such as an edited copy of `remit grant show`.
    mode
        Enforce the Grant, only warn, or only record.
    agent
        For one agent alone, such as claude-code or python:mailer.
    project
        For the project that this folder is in alone.
    skill
        For the Skill in this folder, as it is now. It applies to sessions that use the Skill.
    expires
        End it after a while, such as 8h or 30d. Its calls are then denied.
    """
    if profile and file:
        raise UsageError("A Grant comes from a profile or from a file", "Pass only one of them.")
    terms = read_text(file, limits.DOCUMENT_BYTES) if file else profile_text(profile or "coding")
    parse_terms(terms, str(file))
    change = Issue(
        terms=with_mode(terms, mode) if mode else terms,
        origin=visible(file.name) if file else profile or "coding",
        agent=agent and records.agent_named(agent),
        project=records.project_of(project) if project else None,
        expires_at=times.after(expires),
        skill=os.path.realpath(skill) if skill else None,
    )
    _issue(change, json)


@app.command
def edit(name: Id | None = None, /, *, json: Json = False) -> None:
    """Open a Grant in $EDITOR, and sign the result in its place.

    Parameters
    ----------
    name
        The default is the Grant in force here.
    """
    authority = upkeep.read_authority(Home.locate())
    grant = authority.find(name) if name else _in_force_here(authority)
    if not isinstance(grant, Grant):
        raise RemitError(f"{name} is not a Grant", "An exception cannot be edited, only revoked.")
    descriptor, draft = tempfile.mkstemp(prefix="remit-grant-", suffix=".toml")
    with open(descriptor, "wb") as file:
        file.write(grant.terms.encode())
    editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
    try:
        if subprocess.run([*editor, draft]).returncode:
            raise RemitError("The editor failed")
        terms = read_text(Path(draft), limits.DOCUMENT_BYTES)
        parse_terms(terms, draft)
    except RemitError as error:
        kept = f"Your edit is kept: sign it with `remit grant issue --file {draft}`."
        raise RemitError(error.problem, f"{error.remedy} {kept}".strip()) from None
    if terms == grant.terms:
        say("Nothing was changed.")
    else:
        origin = grant.origin.removesuffix(", edited") + ", edited"
        _issue(Issue(terms, origin, grant.agent, grant.project, grant.expires_at, grant.skill), json)
    os.unlink(draft)


@app.command
def revoke(name: Id, /, *, json: Json = False) -> None:
    """End a Grant or an exception, from the next call on."""
    home = Home.locate()
    [record] = client.apply(home, Revoke(name))
    if json:
        return terminal.print_json(record)
    rest = "" if upkeep.read_authority(home).agents_grants else " No Grant is left, so every call is denied."
    return say(f"Revoked {name}.{rest}")


def _issue(change: Issue, json: bool) -> None:
    [record] = records.sign(change)
    if json:
        terminal.print_json(_fields(record, Authority([record])))
    else:
        say(f"Issued {record.id}: {_summary(record)}. It expires {records.expiry(record)}.")


def _in_force_here(authority: Authority) -> Grant:
    grant = authority.grant_for("claude-code", records.project_of())
    if grant is None:
        raise RemitError("No Grant is in force here", "Run `remit grant issue`.")
    return grant


def _summary(record: Record) -> str:
    if isinstance(record, Grant):
        scope = f"{record.agent or 'every agent'} in {record.project or 'every project'}"
        scope = f"the Skill in {record.skill}" if record.skill else scope
        return f"{record.origin}, in {parse_terms(record.terms).mode} mode, for {scope}"
    if isinstance(record, Exemption):
        return f"{'; '.join(str(effect) for _, effect in record.held)}, {reach(record)}"
    return type(record).__name__.lower()


def _fields(record: Record, authority: Authority) -> dict[str, Any]:
    fields = records.fields(record, authority)
    if isinstance(record, Grant):
        fields["mode"] = parse_terms(fields.pop("terms")).mode
    return fields
