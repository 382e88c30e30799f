"""`remit mcp pins`, `diff`, `accept` and `unpin`."""

from typing import Annotated, Any

from cyclopts import Parameter

from remit.authority.records import Pin, Pinned
from remit.cli import records, terminal
from remit.cli.terminal import Json, Yes, say
from remit.core.calls import is_digest
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.text import counted
from remit.gate.changes import Revoke
from remit.gate.pinning import pinned, pins_of
from remit.mcp import seen
from remit.mcp.names import server_name
from remit.mcp.pins import CHANGED, Change, changes, digest_of_changes
from remit.mcp.pins import accept as accept_changes

Server = Annotated[str, Parameter(name="SERVER", help="Its name, from `remit mcp pins`.")]


def pins(server: Server | None = None, /, *, json: Json = False) -> None:
    """List the pinned tools, and those that are withheld."""
    home, authority, rows = Home.locate(), records.authority(), list[dict[str, Any]]()
    servers = {*seen.servers(home), *(each.server for each in authority.standing(Pin))}
    for name in [server_name(server)] if server else sorted(servers):
        offered, known = seen.load(home, name), pinned(authority, name, Pinned.TOOL)
        changed = [each.name for each in changes(authority, name, offered) if each.kind is Pinned.TOOL]
        reasons = dict.fromkeys(changed, CHANGED) | offered.faults
        for tool in sorted({*known, *reasons}):
            rows.append({"server": name, "tool": tool, "pins": known.get(tool, []), "withheld": reasons.get(tool)})
    if json:
        terminal.print_json(rows)
    elif rows:
        cells = ([each["server"], each["tool"], _state(each["withheld"])] for each in rows)
        terminal.table(cells, ["SERVER", "TOOL", "STATE"])
    else:
        say("No tool is pinned. The proxy pins each one as it first sees it.")


def diff(server: Server, /, *, json: Json = False) -> int:
    """Show how a server's tools have changed since they were pinned. The exit status is 1 if any has."""
    found = _changes(server_name(server), None)
    if json:
        terminal.print_ascii_json({"digest": digest_of_changes(found), "changes": [each._asdict() for each in found]})
    else:
        _show(server, found)
    return int(bool(found))


def accept(
    server: Server, /, *, tool: list[str] | None = None, digest: str | None = None, yes: Yes = False, json: Json = False
) -> int:
    """Pin a server's changed tools, and its changed key, as they are now. A running proxy then offers them again.

    Parameters
    ----------
    tool
        Only this tool. Repeat it for more.
    digest
        Do not ask, but accept only if the changes are those that `remit mcp diff` showed with this digest.
    """
    name = server_name(server)
    found = _changes(name, tool)
    if digest and not is_digest(digest, digest_of_changes(found)):
        raise RemitError("The changes are not those that had this digest", f"See `remit mcp diff {name}`.")
    if not (json and (yes or digest or not found)):
        _show(server, found)
    if found and not terminal.agrees("Accept this?", yes=yes or bool(digest)):
        return 1
    signed = accept_changes(name, found, records.sign)
    if json:
        terminal.print_json(signed)
    elif found:
        say(f"Accepted {counted(len(found), 'change')}.")
    return 0


def unpin(server: Server, /, *, yes: Yes = False, json: Json = False) -> int:
    """Forget the pins of a server's tools and key, so that whatever it offers next is pinned as a first use."""
    name = server_name(server)
    if not (standing := pins_of(records.authority(), name, Pinned.TOOL, Pinned.KEY)):
        raise RemitError(f"Nothing of {name} is pinned", "See `remit mcp pins`.")
    if not terminal.agrees(f"Trust whatever {name} offers next?", yes=yes):
        return 1
    revoked = [record for pin in standing for record in records.sign(Revoke(pin.id))]
    seen.forget(Home.locate(), name)
    terminal.print_json(revoked) if json else say(f"Forgot the pins of {name}.")
    return 0


def _changes(server: str, tools: list[str] | None) -> list[Change]:
    home = Home.locate()
    if server not in seen.servers(home):
        raise RemitError(f"No proxy has seen a server named {server}", "See `remit mcp pins`.")
    found = changes(records.authority(), server, seen.load(home, server))
    found = [each for each in found if not tools or (each.kind is Pinned.TOOL and each.name in tools)]
    if missing := sorted(set(tools or ()) - {each.name for each in found}):
        raise RemitError(f"{server} has no changed tool named {missing[0]}", f"See `remit mcp diff {server}`.")
    return found


def _state(reason: str | None) -> terminal.Piece:
    return (f"withheld: {reason}", "red") if reason else "pinned"


def _show(server: str, found: list[Change]) -> None:
    for line in (line for each in found for line in each.difference):
        terminal.quote(line, {"+": "green", "-": "red"}.get(line[0], "dim"), "│ ")
    say(f"Digest: {digest_of_changes(found)}" if found else f"No tool of {server} has changed.")
