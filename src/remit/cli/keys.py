"""`remit keys`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from remit.cli import served, terminal
from remit.cli.served import Database
from remit.cli.terminal import Json, say
from remit.core import times

if TYPE_CHECKING:
    from remit.automation.keys import Key

app = App(name="keys", help="The keys to this project's `remit up`. Only the digest of each is kept.")


@app.command
def create(
    name: str,
    /,
    *,
    role: Literal["admin", "operator", "approver", "viewer", "sender"] = "operator",
    agent: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    expires: str | None = None,
    database: Database = None,
    json: Json = False,
) -> None:
    """Make a key, and print it once.

    Parameters
    ----------
    name
        What to call it.
    role
        A viewer reads, an operator also runs, an approver reads and answers holds, and a sender has only HTTP input.
    agent
        Limit it to this agent. Give it again for more.
    expires
        When it stops working, such as 90d.
    """
    with served.opened(database) as instance:
        from remit.automation.keys import Keys
        from remit.automation.roster import Roster

        agents = [served.agent_in(Roster(instance), each) for each in agent]
        key, token = Keys(instance.store).create(name, role, agents, times.after(expires))
    if json:
        return terminal.print_json(_fields(key) | {"key": token})
    terminal.tell(f"The {role} key {name}, which is not shown again:")
    return print(token)


@app.command(name="list")
def list_keys(*, database: Database = None, json: Json = False) -> None:
    """List the keys."""
    with served.opened(database) as instance:
        from remit.automation.keys import Keys

        keys = Keys(instance.store).stored()
    if json:
        terminal.print_json(list(map(_fields, keys)))
    elif keys:
        ends = (times.local(each.expires_at) if each.expires_at else "never" for each in keys)
        rows = (
            [each.id, each.name, each.role, end, ", ".join(each.agents) or "all"]
            for each, end in zip(keys, ends, strict=True)
        )
        terminal.table(rows, ["ID", "NAME", "ROLE", "EXPIRES", "AGENTS"])
    else:
        say("There are no keys. Make one with `remit keys create NAME`.")


@app.command
def revoke(
    name: Annotated[str, Parameter(help="Its name or id.")], /, *, database: Database = None, json: Json = False
) -> None:
    """Revoke a key. Every worker refuses it from its next request."""
    with served.opened(database) as instance:
        from remit.automation.keys import Keys

        key = Keys(instance.store).revoke(name)
    terminal.print_json(_fields(key)) if json else say(f"Revoked the key {key.name}.")


@app.command
def identity(*, database: Database = None, json: Json = False) -> None:
    """Print the public key by which other instances know this one's messages."""
    with served.opened(database) as instance:
        key = instance.store.signer.public_key
    terminal.print_json({"public_key": key}) if json else print(key)


def _fields(key: "Key") -> dict[str, Any]:
    return {name: getattr(key, name) for name in key.__struct_fields__ if name != "digest"}
