"""What remit needs of a chat service. A platform only translates, and decides nothing."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

# Stands for the name of a direct conversation with the bot. No channel can be called this.
DIRECT = "@direct"


class Place(Struct, frozen=True):
    """Where a message is posted. `server` is for a platform that says with each message where to answer it."""

    channel: str
    thread: str = ""
    server: str = ""


class Heard(Struct, frozen=True, kw_only=True):
    """A person's message to the bot, with the mention taken out.

    `id` is the same each time that the platform delivers it. `place` is its thread, which it may itself begin.
    `workspaces` and `channels` have every id and name that those are known by.
    """

    id: str
    user: str
    text: str
    place: Place
    workspaces: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()


class Received(NamedTuple):
    """`answer` is the JSON that the platform is to get back, once `heard` is on disk."""

    heard: Heard | None = None
    answer: Mapping[str, Any] = {}


class Platform(Protocol):
    """Every method may raise `NotNowError` if nothing happened, and `CutShortError` if nobody knows."""

    # The longest text that `post` takes.
    most_chars: int

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        """Raise `ForgedError` unless the platform sent this, lately. The names in `headers` are in lower case."""

    def address(self, place: Place) -> str:
        """Return the URL that `post` would send to."""

    async def post(self, place: Place, text: str) -> None:
        """Post it once, as text that can mention nobody and makes the platform fetch nothing."""

    async def check(self) -> str:
        """Try the credentials, and return who the bot is."""
