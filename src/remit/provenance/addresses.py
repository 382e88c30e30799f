"""The address book: whom the user already deals with."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from remit.core import shapes
from remit.core.documents import Document
from remit.core.errors import UsageError
from remit.effects.contracts import TYPE_NAME

# A value of this type is a person or a place to send to, of whichever kind the tool takes.
_ANY_RECIPIENT = ("email", "user", "channel", "phone")


class AddressBook:
    """Entries are `(type, value)`. An email entry may be `@domain`, and a host may be `*.domain`."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._entries: dict[str, set[str]] = defaultdict(set)
        for kind, value in entries:
            self._entries[kind].add(value)

    def with_entries(self, more: Iterable[tuple[str, str]]) -> "AddressBook":
        return AddressBook([*((kind, value) for kind, values in self._entries.items() for value in values), *more])

    def lists(self, kind: str, value: str) -> bool:
        listed = self._entries.get(kind, ())
        match kind:
            case _ if value in listed:
                return not value.startswith(("@", "*"))
            case "email":
                return bool(shapes.EMAIL.fullmatch(value)) and "@" + value.partition("@")[2] in listed
            case "url":
                return self.lists("host", shapes.link_host(value))
            case "host":
                return any(f"*.{value.split('.', count)[-1]}" in listed for count in range(1, min(value.count("."), 8)))
            case "recipient":
                return any(self.lists(each, value) for each in _ANY_RECIPIENT)
        return False

    def has(self, value: str) -> bool:
        """Whether the value is listed under any type."""
        return any(self.lists(kind, shapes.canonical(kind, value)) for kind in list(self._entries))


def entry(kind: str, value: str) -> tuple[str, str]:
    """Return an entry as it is kept, or raise `UsageError` if it could never match."""
    kind, value = kind.lower(), value.strip()
    if not TYPE_NAME.fullmatch(kind):
        raise UsageError(f"{kind!r} is not a type", "Use one like email, host, url, account, user or channel.")
    if not value or not value.isprintable():
        raise UsageError("An entry must be one line of text")
    if kind == "email" and not shapes.EMAIL.fullmatch(f"a{value}" if value[0] == "@" else value):
        raise UsageError(f"{value!r} is not an email address", "Write name@example.com, or @example.com for a domain.")
    if kind == "host" and shapes.link_host(value.lower().removeprefix("*.")) != value.lower().removeprefix("*."):
        raise UsageError(f"{value!r} is not a host", "Write example.com or *.example.com, or use the type url.")
    return kind, shapes.canonical(kind, value).removeprefix("www." if kind == "host" else "")


@lru_cache(maxsize=64)
def parse_address_book(text: str, source: str) -> list[tuple[str, str]]:
    document = Document(text, source, 'Give a list for each type, like email = ["name@example.com"].')
    entries = []
    for kind in document.names():
        try:
            entries += [entry(kind, value) for value in document.read(tuple[str, ...], kind)]
        except UsageError as error:
            raise document.error((kind,), error.problem, error.remedy) from None
    return entries
