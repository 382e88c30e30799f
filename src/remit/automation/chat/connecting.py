"""Connects a channel for someone at this machine's command line, who may refer to its secrets."""

from collections.abc import Mapping

import httpx2
from msgspec.structs import replace

from remit.automation.chat.channels import Channel
from remit.automation.chat.platforms import KEYS, OPTIONAL_KEYS, open_platform
from remit.automation.instance import Instance
from remit.automation.roster import Roster
from remit.core import times
from remit.core.errors import UsageError


def resolved(roster: Roster, platform: str, given: Mapping[str, str]) -> dict[str, str]:
    known = (*KEYS[platform], *OPTIONAL_KEYS[platform], "agent")
    for key in (key for key in given if key not in known):
        raise UsageError(f"{platform} has no setting `{key}`", f"It has: {', '.join(known)}.")
    config = {key: roster.runnable(text) if key == "agent" else roster.secret(text) for key, text in given.items()}
    return ({"bot_id": config["client_id"]} if "client_id" in config else {}) | config


def connect(
    instance: Instance, roster: Roster, name: str, platform: str, given: Mapping[str, str], client: httpx2.AsyncClient
) -> Channel:
    """One of the same name and platform keeps its users, and gets the new settings."""
    config, channels = resolved(roster, platform, given), instance.channels
    open_platform(platform, config, client)
    with instance.store.writing() as tx:
        instance.registry.revise(tx)
        old = next((each for each in channels.every(tx) if (each.name, each.platform) == (name, platform)), None)
        channel = old or channels.new(tx, name, platform, config, is_started=True)
        channels.save(tx, channel := replace(channel, config=config, is_started=True, updated_at=times.now()))
        instance.record("command-line", "channel", name, f"Connected the {platform} channel {name}")
    return channel
