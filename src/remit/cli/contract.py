"""`remit contract`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from remit.authority.records import Contracts
from remit.cli import holds, records, terminal
from remit.cli.terminal import Json, Yes, say
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.core.files import read_text
from remit.core.text import counted
from remit.effects import drafting, schemas
from remit.effects.contracts import contracts_text, parse_contracts
from remit.gate.changes import AcceptContracts
from remit.gate.projects import known_in

app = App(name="contract", help="A contract says what a tool does, and which of its arguments steer it.")
app.command(records.revoker("accepted contracts", Contracts), help="Take back contracts that you accepted.")

_HEADING = """\
# Drafted from names alone. Check each effect and steering argument, then run: remit contract accept FILE
# Nothing here vouches for a value. Add `vouches` only for result fields that no outsider can write.
"""


@app.command
def draft(
    file: Path | None = None, /, *, hold: int | None = None, server: str | None = None, json: Json = False
) -> None:
    """Print a draft, for you to check and accept.

    Parameters
    ----------
    file
        JSON that describes tools: an MCP server's answer to tools/list, or Anthropic or OpenAI tool definitions.
    hold
        In place of a file: the tool of this held call.
    server
        Name each tool as a host does for this MCP server: mcp__SERVER__TOOL.
    """
    if file and hold is None:
        tools = schemas.read_tools(read_text(file, limits.REQUEST_BYTES), str(file))
    elif hold is not None and not file:
        held, _, request = holds.read(hold)
        tools = [schemas.Tool(held.tool, schemas.schema_of(request.arguments), {})]
    else:
        raise UsageError("Say what to draft from", "Pass a file of tool schemas, or --hold ID.")
    prefix = f"mcp__{server}__" if server else ""
    text = _HEADING + contracts_text({prefix + tool.name: drafting.draft(tool) for tool in tools})
    terminal.print_json({"terms": text}) if json else terminal.print_document(text)


@app.command
def accept(file: Path, /, *, project: Path | None = None, yes: Yes = False, json: Json = False) -> int:
    """Sign the contracts in a TOML file. They stand in place of any earlier ones for the same tools.

    Parameters
    ----------
    file
        The contracts, as `remit contract draft` prints them.
    project
        For the project that this folder is in alone.
    """
    terms = read_text(file, limits.DOCUMENT_BYTES)
    tools = parse_contracts(terms, str(file))
    change = AcceptContracts(terms, records.project_of(project) if project else None)
    if not yes:
        terminal.print_document(terms)
        if not terminal.agrees("Accept this?"):
            return 1
    [record] = records.sign(change)
    terminal.print_json(record) if json else say(f"Accepted {record.id}, for {counted(len(tools), 'tool')}.")
    return 0


@app.command(name="list")
def list_contracts(*, json: Json = False) -> None:
    """List the tools that have a contract here, besides each host's own."""
    known = known_in(records.authority(), records.project_of())
    if json:
        terminal.print_json(
            [{"tool": name, "from": known.origins[name], "contract": each} for name, each in known.contracts.items()]
        )
    elif known.contracts:
        rows = (
            [
                name,
                known.origins[name],
                ", ".join(dict.fromkeys([*each.effects, *each.arguments.values(), *each.fixed.values()])),
            ]
            for name, each in sorted(known.contracts.items())
        )
        terminal.table(rows, ["TOOL", "FROM", "DOES"])
    else:
        say("No contracts have been accepted. Start from `remit contract draft`.")


@app.command
def show(
    name: Annotated[str, Parameter(name="TOOL", help="A tool's name, or an id.")], /, *, json: Json = False
) -> None:
    """Print the contract of a tool, or all that were accepted under one id."""
    authority = records.authority()
    record, contract = authority.by_id.get(name), known_in(authority, records.project_of()).contracts.get(name)
    if contract is not None:
        terms = contracts_text({name: contract})
    elif isinstance(record, Contracts):
        terms = record.terms
    else:
        raise RemitError(f"No contract has been accepted for {name}", "See `remit contract list`.")
    terminal.print_json({"terms": terms}) if json else terminal.print_document(terms)
