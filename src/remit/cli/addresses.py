"""`remit addresses`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from remit.authority.records import Address
from remit.cli import records, terminal
from remit.cli.terminal import Json, say
from remit.gate.changes import AddAddress
from remit.gate.projects import known_in
from remit.provenance.addresses import entry

app = App(name="addresses", help="The address book vouches for those whom you already deal with.")
app.command(
    records.revoker("an entry of the address book", Address), name="remove", help="Take an entry out, by its id."
)

_USUAL_TYPES = ("email", "host", "url", "account", "user", "channel", "phone", "recipient")


@app.command
def add(
    kind: Annotated[str, Parameter(name="TYPE")], /, *values: str, project: Path | None = None, json: Json = False
) -> None:
    """Add entries, such as: email ana@example.com @example.org, or host docs.example.com '*.example.net'.

    Parameters
    ----------
    kind
        A steering type, such as email, host, url, account, user or channel.
    values
        The addresses, hosts or names.
    project
        For the project that this folder is in alone.
    """
    scope = records.project_of(project) if project else None
    contracts = known_in(records.authority(), records.project_of(project)).contracts.values()
    if kind.lower() not in (*_USUAL_TYPES, *(name for each in contracts for name in each.steering.values())):
        usual = ", ".join(_USUAL_TYPES)
        terminal.tell(f"remit: No contract here has the type {kind!r}. The usual ones are: {usual}.")
    entries = [entry(kind, value) for value in values or [""]]
    added = [records.sign(AddAddress(*each, scope))[0] for each in entries]
    if json:
        terminal.print_json(added)
    for record, (name, value) in () if json else zip(added, entries, strict=True):
        say(f"Added {record.id}: {name} {value}")


@app.command(name="list")
def list_addresses(*, everything: records.All = False, json: Json = False) -> None:
    """List the entries that you added. A project's own are in its .remit/address-book.toml."""
    records.show_list(
        records.listed(Address, everything=everything),
        lambda each: f"{each.kind} {each.value}" + (f", in {each.project}" if each.project else ""),
        "The address book is empty. See `remit addresses add --help`.",
        json=json,
    )
