"""Pins each tool's definition on first use, and says which tools are to be withheld."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from remit.authority.records import Pinned, Record
from remit.authority.store import Authority
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.redaction import recordable
from remit.gate.admin import Admin
from remit.gate.changes import AddPins, Sign
from remit.gate.gate import Gate
from remit.gate.pinning import pinned
from remit.ledger.receipts import Receipt
from remit.mcp import seen
from remit.mcp.names import tool_name
from remit.mcp.pipes import tell_user
from remit.mcp.schemapin import Checking, Signing

CHANNEL = "mcp-proxy"
CHANGED = "its definition has changed since it was pinned"
_KEY_CHANGED = "the server's SchemaPin key has changed since it was pinned"


class Change(NamedTuple):
    """Something that a server now offers in place of what was pinned. `name` is a tool's, unless it is the key."""

    kind: Pinned
    name: str
    digest: str
    difference: list[str]


def changes(authority: Authority, server: str, offered: seen.Seen) -> list[Change]:
    tools, found = pinned(authority, server, Pinned.TOOL), list[Change]()
    keys = pinned(authority, server, Pinned.KEY).get(Pinned.KEY)
    if keys and offered.key and offered.key not in keys:
        lines = ["--- SchemaPin key, as pinned", "+++ SchemaPin key, now", f"-{keys[-1]}", f"+{offered.key}"]
        found.append(Change(Pinned.KEY, Pinned.KEY, offered.key, lines))
    for name, digest in offered.tools.items():
        if name in tools and digest not in tools[name] and offered.definition(digest):
            found.append(Change(Pinned.TOOL, name, digest, offered.difference(name, tools[name][-1])))
    return found


def digest_of_changes(found: list[Change]) -> str:
    return digest_of(ascii(sorted((each.kind.value, each.name, each.digest) for each in found)))


def accept(server: str, found: list[Change], sign: Sign) -> list[Record]:
    by_kind = {kind: {each.name: each.digest for each in found if each.kind is kind} for kind in Pinned}
    return [record for kind, digests in by_kind.items() if digests for record in sign(AddPins(server, kind, digests))]


def name_of(definition: Any) -> str | None:
    """Return a tool's name, unless it is not one that can be pinned."""
    name = definition.get("name") if isinstance(definition, dict) else None
    return name if isinstance(name, str) and name.isprintable() and 0 < len(name) <= limits.MCP_TOOL_CHARS else None


class Pins:
    def __init__(self, gate: Gate, server: str, signing: Signing) -> None:
        self._gate, self._server, self._signing = gate, server, signing
        self._told: set[tuple[str, str, str]] = set()

    @property
    def unlisted(self) -> str | None:
        """Why a tool that the server does not list is withheld, if it is."""
        is_strict = self._signing.mode is Checking.STRICT
        return self._signing.trouble or ("the server shows no signed definition of it" if is_strict else None)

    def version(self) -> object:
        """Return something that changes when a pin does."""
        return self._gate.authority.current()

    def screen(self, definitions: Iterable[dict[str, Any]]) -> dict[str, str]:
        """Pin what is new, and return the reason for each tool that is withheld. Each must have a name."""
        texts, faults, key_fault = dict[str, str](), dict[str, str](), self._key_fault()
        known = pinned(self._gate.authority.current(), self._server, Pinned.TOOL)
        names = set(known)
        for definition in definitions:
            name, text = definition["name"], seen.canonical(definition)
            if len(text) > limits.MCP_DEFINITION_BYTES:
                faults[name] = f"its definition is larger than {limits.MCP_DEFINITION_BYTES:,} bytes"
            elif name not in names and len(names) >= limits.MCP_TOOLS:
                faults[name] = f"the server has offered more than {limits.MCP_TOOLS:,} tools"
            elif texts.setdefault(name, text) != text:
                faults[name] = "the server gives two definitions of it"
            elif fault := key_fault or self._signing.fault(definition):
                faults[name] = fault
            else:
                names.add(name)
        digests = {name: digest_of(text) for name, text in texts.items()}
        if new := {name: digest for name, digest in digests.items() if name not in known and name not in faults}:
            self._pin(Pinned.TOOL, new)
            known = pinned(self._gate.authority.current(), self._server, Pinned.TOOL)
        withheld = {name: CHANGED for name, digest in digests.items() if digest not in known.get(name, ())} | faults
        self._tell(withheld, self._keep(texts, faults, known), known)
        return withheld

    def _key_fault(self) -> str | None:
        if (key := self._signing.key) is None:
            return None
        self._pin(Pinned.KEY, {Pinned.KEY: key.fingerprint})
        keys = pinned(self._gate.authority.current(), self._server, Pinned.KEY)
        return None if key.fingerprint in keys[Pinned.KEY] else _KEY_CHANGED

    def _pin(self, kind: Pinned, digests: dict[str, str]) -> None:
        Admin(self._gate, CHANNEL).apply(AddPins(self._server, kind, digests, first_use=True))

    def _keep(self, texts: dict[str, str], faults: dict[str, str], known: dict[str, list[str]]) -> seen.Seen:
        # The vault's lock keeps out another proxy for the same server.
        with self._gate.vault.transaction():
            before = seen.load(self._gate.home, self._server)
            earlier = {name: digest for name, digest in before.tools.items() if name in known}
            tools = earlier | {name: digest_of(text) for name, text in texts.items()}
            wanted = {*tools.values(), *(digests[-1] for digests in known.values())}
            definitions = before.definitions | {tools[name]: text for name, text in texts.items()}
            standing = {name: fault for name, fault in before.faults.items() if name in earlier and name not in texts}
            after = seen.Seen(
                tools=tools,
                faults=standing | {name: recordable(fault) for name, fault in faults.items()},
                definitions={digest: text for digest, text in definitions.items() if digest in wanted},
                key=self._signing.key.fingerprint if self._signing.key else None,
            )
            if after != before:
                seen.save(self._gate.home, self._server, after)
        return after

    def _tell(self, withheld: dict[str, str], offered: seen.Seen, known: dict[str, list[str]]) -> None:
        news = {(name, reason, offered.tools.get(name, "")) for name, reason in withheld.items()} - self._told
        if len(self._told) > limits.MCP_TOOLS:
            self._told.clear()
        self._told |= news
        notices = []
        for name, reason, digest in sorted(news)[: limits.MCP_TOOLS]:
            sentence, tool = f"Withheld {name} of {self._server}, because {reason}", tool_name(self._server, name)
            notices.append(Receipt(kind="notice", event="withheld", tool=tool, digest=digest or None, reason=sentence))
            difference = offered.difference(name, known[name][-1]) if reason == CHANGED else []
            tell_user(f"remit: {sentence}. {remedy_for(self._server, reason)}", *difference)
        if notices:
            self._gate.ledger.append(notices)


def remedy_for(server: str, reason: str) -> str:
    if reason in (CHANGED, _KEY_CHANGED):
        return f"The user can see the difference, and accept it, with: remit mcp accept {server}"
    return "The user can see what is withheld with: remit mcp pins"
