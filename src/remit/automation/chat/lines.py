"""The open connections to chat services, which keep their tokens and keys between messages."""

from typing import TYPE_CHECKING

import httpx2

from remit.automation.chat.channels import Channel, among
from remit.automation.chat.platform import Platform
from remit.automation.chat.platforms import open_platform
from remit.automation.chat.rules import ChannelRules
from remit.core.errors import RemitError

if TYPE_CHECKING:
    from remit.automation.roster import Roster


class Lines:
    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client, self._open = client, dict[str, tuple[dict[str, str], Platform]]()

    def open(self, roster: "Roster", wanted: str) -> tuple[Channel, Platform]:
        channel = among(roster.channels, wanted)
        if not channel.is_started:
            raise RemitError(f"The channel {channel.name} is stopped")
        if channel.id not in self._open or self._open[channel.id][0] != channel.config:
            self._open[channel.id] = channel.config, open_platform(channel.platform, channel.config, self._client)
        return channel, self._open[channel.id][1]


def blocks_of(roster: "Roster", platform: str) -> list[tuple[ChannelRules, str | None]]:
    """Return the rules of each `channel` block for a platform, with its default agent."""
    blocks = roster.chat_rules.get(platform, [(ChannelRules(None), None)])
    if roster.has_unread_files or any(rules is None for rules, _ in blocks):
        raise RemitError(
            f"A `channel` block for {platform} may not have been read", "Correct what `remit up` reported."
        )
    return [(rules, agent) for rules, agent in blocks if rules]


def screened(roster: "Roster", platform: str, text: str) -> str:
    """Return what may be posted. Every block of the platform has its say, since a place may be known only by its id."""
    for rules, _ in blocks_of(roster, platform):
        if (found := rules.screen(text)).blocked:
            return f"The answer is withheld, since it holds data that may not be posted: {', '.join(found.blocked)}."
        text = found.text
    return text
