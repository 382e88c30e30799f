"""`remit allow`, `remit pause` and `remit resume`."""

from datetime import datetime

from remit.authority.records import Exemption
from remit.cli import terminal
from remit.cli.explain import rehearse_command
from remit.cli.terminal import Flag, Json, say
from remit.core import times
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.admin import check_pause
from remit.gate.changes import Allow, Scope, Suspend
from remit.gate.summaries import reach
from remit.service import client


def allow(
    id: int | None = None,  # noqa: A002 - the name that users see.
    /,
    *,
    session: Flag = False,
    project: Flag = False,
    always: Flag = False,
    command: str | None = None,
    expires: str | None = None,
    json: Json = False,
) -> None:
    """Turn a hold into a standing exception, for exactly the effects that were held.

    Parameters
    ----------
    id
        The number that the hold printed.
    session
        For that session alone, and for 24 hours unless you pass --expires.
    project
        For every session in that project.
    always
        For every project.
    command
        In place of an id: allow whatever would be held if this command ran here.
    expires
        End the exception after a while, such as 8h or 30d.
    """
    flags: dict[Scope, bool] = {"session": session, "project": project, "always": always}
    scopes = [scope for scope, is_given in flags.items() if is_given]
    if len(scopes) != 1:
        raise UsageError("Say how far the exception reaches", "Pass one of --session, --project and --always.")
    if (id is None) == (command is None) or (command and session):
        raise UsageError("Say what to allow", "Pass the id of a hold, or --command with --project or --always.")
    home, expires_at = Home.locate(), times.after(expires)
    with upkeep.open_ledger(home) as ledger:
        held = ledger.get(id) if id is not None else rehearse_command(home, command or "").receipt
    [record] = client.apply(home, Allow(held, scopes[0], expires_at))
    if json:
        terminal.print_json(record)
    elif isinstance(record, Exemption):
        say(f"No longer held {reach(record)}{_until(record.expires_at)}:")
        for _, effect in record.held:
            say(f"  {effect}")
        say(f"Undo this with `remit grant revoke {record.id}`.")


def pause(duration: str, /, *, json: Json = False) -> None:
    """Let calls through for a while. They are still recorded, and tampering is still denied.

    Parameters
    ----------
    duration
        Such as 15m or 2h, and 24h at most.
    """
    record = client.apply(Home.locate(), Suspend(check_pause(times.parse_duration(duration))))[-1]
    if json:
        terminal.print_json({"paused_until": record.expires_at})
    else:
        say(
            ("Paused", "bold yellow"), f"{_until(record.expires_at)}. Calls are still recorded. `remit resume` ends it."
        )


def resume(*, json: Json = False) -> None:
    """End a pause."""
    was_paused = bool(client.apply(Home.locate(), Suspend(None)))
    if json:
        terminal.print_json({"was_paused": was_paused})
    else:
        say("Resumed." if was_paused else "remit was not paused.")


def _until(moment: datetime | None) -> str:
    return f" until {times.local(moment)}" if moment else ""
