"""`remit schemapin`, which as in Symbiont pins a server's entry in a config. The proxy checks signatures."""

import json as jsonlib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from remit.authority.records import Pin, Pinned
from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, say
from remit.core import times
from remit.core.calls import digest_of
from remit.core.errors import RemitError, UsageError
from remit.gate.changes import AddPins, Revoke
from remit.gate.pinning import pinned, pins_of
from remit.hosts.mcp_configs import Location, McpConfig
from remit.mcp.pipes import tell_user

app = App(name="schemapin", help="Pin an MCP server's entry in a config, and find out later whether it has changed.")

_Server = Annotated[str, Parameter(help="The server's name in the config.")]
_Config = Annotated[Path, Parameter(help="The config, in JSON, TOML or YAML.")]
_DEFAULT = Path(".mcp.json")


@app.command
def verify(*, mcp_server: _Server | None = None, config: _Config = _DEFAULT, json: Json = False) -> int:
    """Check one server, or all of them. The exit status is 1 if any fails, and 2 if the config cannot be read."""
    authority, rows = records.authority(), []
    for name, digest in _digests(config, mcp_server).items():
        known = pinned(authority, name, Pinned.CONFIG).get(Pinned.CONFIG)
        state = "unpinned" if not known else "verified" if digest in known else "changed"
        rows.append({"server_name": name, "config_hash": digest.removeprefix("sha256:"), "state": state})
        if state == "unpinned":
            tell_user(f"remit: no signature is pinned for {name}. Run: remit schemapin pin --mcp-server {name}")
        elif state == "changed":
            tell_user(
                f"remit: verification failed for {name}: its entry has changed. Read it, then pin it with --force."
            )
        elif not json:
            say(f"{name} is as it was pinned.")
    if json:
        terminal.print_json(rows)
    elif not rows:
        say(f"{config} has no MCP servers.")
    return int(any(row["state"] != "verified" for row in rows))


@app.command
def pin(*, mcp_server: _Server, config: _Config = _DEFAULT, force: Flag = False, json: Json = False) -> None:
    """Pin a server's entry as it is now.

    Parameters
    ----------
    force
        Replace a pin that differs.
    """
    digest = _digests(config, mcp_server)[mcp_server]
    record = next(reversed(pins_of(records.authority(), mcp_server, Pinned.CONFIG)), None)
    if record is None or record.digests[Pinned.CONFIG] != digest:
        if record and not force:
            raise RemitError(f"{mcp_server} has changed since it was pinned", "Read its entry, then pass --force.")
        records.sign(AddPins(mcp_server, Pinned.CONFIG, {Pinned.CONFIG: digest}))
        record = pins_of(records.authority(), mcp_server, Pinned.CONFIG)[-1]
    terminal.print_json(_row(record)) if json else say(f"Pinned {mcp_server}, as {digest}.")


@app.command(name="list")
def list_pins(*, json: Json = False) -> None:
    """List the pinned entries."""
    standing = [each for each in records.authority().standing(Pin) if each.kind is Pinned.CONFIG]
    if json:
        terminal.print_json(list(map(_row, standing)))
    elif standing:
        rows = ([each.server, times.local(each.issued_at), each.digests[Pinned.CONFIG]] for each in standing)
        terminal.table(rows, ["SERVER", "PINNED", "DIGEST"])
    else:
        say("No entry is pinned. For the pins of tools, see `remit mcp pins`.")


@app.command
def unpin(*, mcp_server: _Server, json: Json = False) -> None:
    """Forget the pin of a server's entry."""
    if not (standing := pins_of(records.authority(), mcp_server, Pinned.CONFIG)):
        raise RemitError(f"{mcp_server} is not pinned", "See `remit schemapin list`.")
    revoked = [record for each in standing for record in records.sign(Revoke(each.id))]
    terminal.print_json(revoked) if json else say(f"Unpinned {mcp_server}.")


def _digests(config: Path, server: str | None) -> dict[str, str]:
    """A name that a file has in several projects gets one digest, of all its entries."""
    entries: dict[str, list[Any]] = {}
    try:
        for entry in McpConfig(Location(config)).entries():
            entries.setdefault(entry.name, []).append(entry.fields)
        texts = {name: _canonical(each[0] if len(each) == 1 else each) for name, each in entries.items()}
    except RemitError as error:
        raise UsageError(error.problem, error.remedy) from None
    except (TypeError, ValueError):
        raise UsageError(f"{config} has an entry that JSON cannot hold", "Put its keys in quotes.") from None
    if server is not None and server not in texts:
        raise RemitError(f"{config} has no server named {server}", f"See `remit mcp list --config {config}`.")
    return {name: digest_of(text) for name, text in texts.items() if server in (None, name)}


def _canonical(value: Any) -> str:
    return jsonlib.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str)


def _row(record: Pin) -> dict[str, Any]:
    digest = record.digests[Pinned.CONFIG].removeprefix("sha256:")
    return {"server_name": record.server, "config_hash": digest, "pinned_at": record.issued_at}
