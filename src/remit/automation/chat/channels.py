"""The chat services that are connected, who their users are, and what has happened in each."""

import re
import uuid
from datetime import datetime

from msgspec import Struct

from remit.automation.shelves import Shelf
from remit.automation.store import ConflictError, NotFoundError, Store, Tx
from remit.core import limits, times
from remit.core.errors import UsageError
from remit.core.text import shorten
from remit.gate.vault import MONTH


class Channel(Struct, frozen=True):
    """`config` has its platform's keys, and perhaps the `agent` that answers."""

    id: str
    name: str
    platform: str
    config: dict[str, str]
    is_started: bool
    created_at: datetime
    updated_at: datetime

    @property
    def status(self) -> str:
        return "running" if self.is_started else "stopped"


class User(Struct, frozen=True):
    """Someone whom an admin knows. Their words can vouch, and rules can name their roles."""

    platform_user_id: str
    symbiont_user_id: str
    display_name: str
    roles: tuple[str, ...]
    email: str | None
    created_at: datetime


class Entry(Struct, frozen=True):
    timestamp: datetime
    event_type: str
    user_id: str | None
    channel_id: str | None
    agent: str | None
    details: dict[str, str]


class Channels:
    def __init__(self, store: Store) -> None:
        self._store, self._shelf = store, Shelf(store, "channels", Channel)

    def every(self, tx: Tx) -> list[Channel]:
        return sorted(self._shelf.newest(tx), key=lambda each: each.created_at)

    def find(self, tx: Tx, wanted: str) -> Channel:
        return among(self.every(tx), wanted)

    def new(self, tx: Tx, name: str, platform: str, config: dict[str, str], *, is_started: bool) -> Channel:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
            raise UsageError("A channel's name is up to 64 letters, digits, dots, hyphens and underscores")
        others = self.every(tx)
        if any(each.name.lower() == name.lower() for each in others):
            raise ConflictError(f"There is already a channel {name}", "Choose another name.")
        if len(others) >= limits.CHANNELS:
            raise ConflictError(f"There are {limits.CHANNELS} channels already", "Remove some.")
        return Channel(str(uuid.uuid4()), name, platform.lower(), config, is_started, times.now(), times.now())

    def save(self, tx: Tx, channel: Channel) -> None:
        self._shelf.put(tx, channel.id, channel)

    def remove(self, tx: Tx, channel: Channel) -> None:
        self._shelf.remove(tx, channel.id)
        self.users(channel).clear(tx)

    def users(self, channel: Channel) -> Shelf[User]:
        return Shelf(self._store, f"users of {channel.id}", User)

    def add_user(self, tx: Tx, channel: Channel, user: User) -> None:
        if not all(0 < len(each) <= limits.NAME_CHARS for each in (user.platform_user_id, *user.roles)):
            raise UsageError(f"A user's id and each role are 1 to {limits.NAME_CHARS} characters")
        if self.users(channel).count(tx) >= limits.CHANNEL_USERS:
            raise ConflictError(f"{channel.name} has {limits.CHANNEL_USERS:,} users already", "Remove some.")
        self.users(channel).put(tx, user.platform_user_id, user)

    def log(self, channel: Channel) -> Shelf[Entry]:
        return Shelf(self._store, f"log of {channel.id}", Entry)

    def note(self, tx: Tx, channel: Channel, name: str, entry: Entry) -> None:
        self.log(channel).put(tx, name, entry, MONTH)


def among(channels: list[Channel], wanted: str) -> Channel:
    """`wanted` is an id, a name, or the platform of just one."""
    named = [each for each in channels if wanted.lower() in (each.id, each.name.lower())]
    found = named or [each for each in channels if each.platform == wanted.lower()]
    if len(found) != 1:
        problem = "There are several channels on" if found else "There is no channel"
        raise NotFoundError(f"{problem} {shorten(wanted, 80)!r}", "See `remit chat status`.")
    return found[0]
