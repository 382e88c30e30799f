"""`remit chat`."""

import asyncio
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from remit.cli import served, terminal
from remit.cli.served import CHANNEL, Database
from remit.cli.terminal import Flag, Json, say
from remit.core import times
from remit.core.errors import RemitError

if TYPE_CHECKING:
    from remit.automation.chat.channels import Channel

app = App(name="chat", help="Let people talk to this project's agents in Slack, Teams or Mattermost.")

_Channel = Annotated[str, Parameter(help="The channel's name, or its platform.")]
_User = Annotated[str, Parameter(help="Their id on the platform.")]


@Parameter(name="*", group="Credentials, each of which may be vault://NAME or env:VARIABLE")
@dataclass
class Credentials:
    """
    Parameters
    ----------
    token
        The bot's token, for Slack and Mattermost.
    signing_secret
        For Slack.
    tenant_id
        For Teams.
    client_id
        For Teams.
    client_secret
        For Teams.
    bot_id
        For Teams.
    server_url
        For Mattermost.
    webhook_secret
        The token of Mattermost's outgoing webhook.
    """

    token: str | None = None
    signing_secret: str | None = None
    tenant_id: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    bot_id: str | None = None
    server_url: str | None = None
    webhook_secret: str | None = None


@app.command
def connect(
    platform: Literal["slack", "teams", "mattermost"],
    /,
    *,
    credentials: Credentials | None = None,
    agent: str | None = None,
    name: str | None = None,
    setting: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False)] = (),
    port: Annotated[int | None, Parameter(show=False)] = None,
    database: Database = None,
    json: Json = False,
) -> None:
    """Try a bot's credentials, and keep them, encrypted. `remit docs chat-platforms` says how to get them.

    Parameters
    ----------
    platform
        Where the bot is.
    agent
        The agent that answers, unless a `channel` block names one.
    name
        What to call this channel. The default is its platform.
    setting
        Another of the platform's keys, as KEY=VALUE.
    """
    given = {key: value for key, value in (asdict(credentials or Credentials()) | {"agent": agent}).items() if value}
    given |= {key.strip(): value for key, _, value in (each.partition("=") for each in setting)}
    with served.opened(database) as instance:
        from remit.automation.chat import connecting
        from remit.automation.chat.platforms import open_platform
        from remit.automation.roster import Roster
        from remit.automation.sending import new_client

        async def check_and_keep(roster: Roster) -> tuple["Channel", str]:
            async with new_client() as client:
                who = await open_platform(platform, connecting.resolved(roster, platform, given), client).check()
                return connecting.connect(instance, roster, name or platform, platform, given, client), who

        channel, who = asyncio.run(check_and_keep(Roster(instance)))
        if json:
            return terminal.print_json(_fields(channel) | {"bot": who})
        say(
            f"Connected as {who}. Have {platform} send its messages to /chat/{channel.name} on the port for HTTP input."
        )
        return served.note_if_down(instance)


@app.command
def status(*, check: Flag = False, database: Database = None, json: Json = False) -> int:
    """List the channels.

    Parameters
    ----------
    check
        Also try each one's credentials.
    """
    with served.opened(database) as instance, instance.store.reading() as tx:
        channels = instance.channels.every(tx)
        rows = [_fields(each) | {"users": instance.channels.users(each).count(tx)} for each in channels]
    for row, channel in zip(rows, channels, strict=True) if check else ():
        row |= asyncio.run(_checked(channel))
    if json:
        terminal.print_json(rows)
    elif rows:
        names = ("name", "platform", "status", "agent", "users", *["check"] * check)
        terminal.table(([str(row[name] or "-") for name in names] for row in rows), [name.upper() for name in names])
    else:
        say("No channel is connected. See `remit chat connect --help`.")
    return int(not all(row.get("ok", True) for row in rows))


@app.command
def disconnect(name: _Channel, /, *, database: Database = None, json: Json = False) -> None:
    """Forget a channel, with its credentials and users."""
    with served.opened(database) as instance, instance.store.writing() as tx:
        instance.registry.revise(tx)
        instance.channels.remove(tx, channel := instance.channels.find(tx, name))
        instance.record(CHANNEL, "channel", channel.name, f"Removed the {channel.platform} channel {channel.name}")
    terminal.print_json(_fields(channel)) if json else say(f"Disconnected {channel.name}.")


@app.command(name="map")
def map_user(
    name: _Channel,
    user: _User,
    person: str,
    /,
    *,
    role: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    database: Database = None,
    json: Json = False,
) -> None:
    """Say who a channel's user is. Their words then count as a user's, and not as an outsider's.

    Parameters
    ----------
    person
        What you know them as.
    role
        A role that a `channel` block's rules can name. Give it again for more.
    """
    with served.opened(database) as instance, instance.store.writing() as tx:
        from remit.automation.chat.channels import User

        channel, mapped = instance.channels.find(tx, name), User(user, person, person, role, None, times.now())
        instance.channels.add_user(tx, channel, mapped)
        instance.record(CHANNEL, "channel", channel.name, f"Mapped the user {user} of {channel.name}")
    terminal.print_json(mapped) if json else say(f"{user} in {channel.name} is {person}.")


@app.command
def unmap(name: _Channel, user: _User, /, *, database: Database = None, json: Json = False) -> None:
    """Make a channel's user an outsider again."""
    with served.opened(database) as instance, instance.store.writing() as tx:
        channel = instance.channels.find(tx, name)
        if not instance.channels.users(channel).remove(tx, user):
            raise RemitError(f"{user} is not mapped in {channel.name}")
        instance.record(CHANNEL, "channel", channel.name, f"Unmapped the user {user} of {channel.name}")
    terminal.print_json({"platform_user_id": user}) if json else say(f"{user} is no longer mapped in {channel.name}.")


async def _checked(channel: "Channel") -> dict[str, Any]:
    from remit.automation.chat.platforms import open_platform
    from remit.automation.sending import new_client

    try:
        async with new_client() as client:
            return {"ok": True, "check": await open_platform(channel.platform, channel.config, client).check()}
    except RemitError as error:
        return {"ok": False, "check": str(error)}


def _fields(channel: "Channel") -> dict[str, Any]:
    return {name: getattr(channel, name) for name in ("id", "name", "platform", "status")} | {
        "agent": channel.config.get("agent")
    }
