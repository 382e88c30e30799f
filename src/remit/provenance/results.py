"""What a session learns from the result of a call."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl

from remit.authority.terms import Provenance
from remit.core import fields, limits, shapes
from remit.core.calls import Call
from remit.core.effects import NETWORK_KINDS, OUTBOUND_KINDS, Effect, Kind, Place
from remit.core.files import stamp
from remit.effects.contracts import IN_ADDRESS_BOOK, Contract, Voucher
from remit.effects.tools import Findings
from remit.provenance import labels
from remit.provenance.addresses import AddressBook
from remit.provenance.memory import Labelled, Memory, Note, known

_LONGEST_VALUE = 2048
_LABELLED_AT_ONCE = 100
# With these, a program that only shows things prints text that the command itself put together.
_COMPOSING = re.compile(r"<<|[$`{]|\s(?:-[a-zA-Z]*[wqt]|--(?:write-out|jq|template|label|replace))\b|\s-r\s")


@dataclass(frozen=True)
class Result:
    """`value` is what the tool returned, or its error."""

    call: Call
    contract: Contract | None
    findings: Findings
    value: Any

    def is_outsiders(self, terms: Provenance) -> bool:
        """Whether an outsider could have written any of it."""
        contract = self.contract
        if contract is None or contract.result:
            return contract is None or contract.result == "outside"
        if contract.effects or "search" in contract.arguments.values() or not (contract.arguments or contract.place):
            return True
        return any(_brings_outside_text(effect, terms) for effect in self.findings.effects)

    def notes(self, memory: Memory, book: AddressBook, terms: Provenance, *, vouches: bool) -> Iterator[Note]:
        """Yield what the agent wrote and fetched, then whatever the result vouches for."""
        yield from (
            Note("fetched", "url", each.text) for each in self.findings.values if each.effect.kind is Kind.REQUEST
        )
        written = dict.fromkeys(islice(self._written(), limits.RESULT_VOUCHERS))
        yield from (Note("written", "", each) for each in written)
        if not vouches:
            return
        for kind, text in islice(self._vouched(book), limits.RESULT_VOUCHERS):
            is_echo = kind != "words" and (text.lower() in written or memory.has(Note("written", "", text.lower())))
            if not is_echo:
                yield Note("result", kind, text)
        if terms.follow_links and self._is_verbatim(memory):
            yield from (Note("link", "url", link) for link in islice(self._links(), limits.RESULT_VOUCHERS))

    def labelled(self, where: str) -> list[Labelled]:
        found = [
            Labelled(label, f"the {field.pointer.rpartition('/')[2] or 'result'} from {self.call.tool}", text)
            for path, label in (self.contract.labels if self.contract else {}).items()
            for field in islice(fields.select(self._structured, path), _LABELLED_AT_ONCE)
            for text in islice(shapes.strings(field.value), _LABELLED_AT_ONCE)
        ]
        # A write's result repeats the file, which the agent has read already.
        if {effect.kind for effect in self.findings.effects} != {Kind.TOOL, Kind.WRITE}:
            found += islice(labels.secrets_read(self._text, f"a secret from {where}"), _LABELLED_AT_ONCE)
        return [each for each in found if labels.is_telling(each.value) and len(each.value) <= _LONGEST_VALUE]

    @cached_property
    def _text(self) -> str:
        pieces, left = [], limits.RESULT_CHARS
        for piece in shapes.strings(self.value):
            pieces.append(piece[:left])
            left -= len(piece) + 1
            if left <= 0:
                break
        return "\n".join(pieces)

    @cached_property
    def _structured(self) -> Any:
        """Many tools return their JSON as text."""
        if isinstance(self.value, str) and self.value.lstrip()[:1] in ("[", "{"):
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(self.value)
        return self.value

    def _written(self) -> Iterator[str]:
        """Yield each value that a call hands to a service, which may hand it back as its own."""
        is_change = self.contract is None or any(effect.kind in OUTBOUND_KINDS for effect in self.findings.effects)
        if not is_change and not (self.contract and self.contract.vouches):
            return
        steering = {value.text for value in self.findings.values}
        for text in shapes.strings(self.call.arguments):
            found = {"email": shapes.emails(text), "account": shapes.accounts(text), "url": shapes.links(text)}
            values = [shapes.canonical(kind, each) for kind, listed in found.items() for each in listed]
            values += [shapes.canonical("", text)] if is_change and len(text) <= _LONGEST_VALUE else []
            # A number is as often an amount as an id, and a service assigns its own ids.
            yield from (each.lower() for each in values if not (each.isdigit() and each not in steering))

    def _vouched(self, book: AddressBook) -> Iterator[tuple[str, str]]:
        for path, voucher in (self.contract.vouchers() if self.contract else {}).items():
            for field in fields.select(self._structured, path):
                if isinstance(field.value, str | int) and _holds(voucher, field.parent, book):
                    text = field.text[: limits.RESULT_CHARS]
                    pieces = shapes.links(text) if voucher.type == "url" else [text]
                    yield from (
                        (voucher.type, each) for piece in pieces for each in shapes.split_value(voucher.type, piece)
                    )

    def _is_verbatim(self, memory: Memory) -> bool:
        """Whether the links in the result are someone else's. A hijacked agent could print one with a secret in it."""
        if memory.outsider is None:
            return True
        if self.contract and self.contract.place is Place.HOST:
            return False
        is_command = any(effect.kind is Kind.EXEC for effect in self.findings.effects)
        if is_command and any(map(_COMPOSING.search, shapes.strings(self.call.arguments))):
            return False
        for effect in self.findings.effects:
            if effect.kind is Kind.EXEC and effect.target.partition(" ")[0] not in known().viewers:
                return False
            if effect.kind is Kind.READ and (stamp(effect.target) or (0, 0))[1] / 1e9 >= memory.outsider_since:
                return False
            if effect.kind in (Kind.WRITE, Kind.UNKNOWN) and not effect.risk:
                return False
        return True

    def _links(self) -> Iterator[str]:
        said = labels.squeezed("".join(shapes.strings(self.call.arguments)))
        for found in shapes.FULL_LINK.finditer(self._text):
            link = shapes.trim_link(found[0]).partition("#")[0]
            if len(link) <= _LONGEST_VALUE and len(said) <= limits.PROMPT_CHARS:
                url = shapes.canonical("url", link)
                # A tool can be talked into repeating an address, or into adding the agent's words to one.
                parts = [url, *(value for _, value in parse_qsl(url.partition("?")[2]) if labels.is_telling(value))]
                if not any(labels.squeezed(part) in said for part in parts):
                    yield url


def _holds(voucher: Voucher, beside: dict[str, Any], book: AddressBook) -> bool:
    def fits(name: str, allowed: tuple[str, ...]) -> bool:
        value = beside.get(name)
        if not isinstance(value, str) or value == IN_ADDRESS_BOOK:
            return False
        return value in allowed or (IN_ADDRESS_BOOK in allowed and book.has(value))

    return all(fits(name, allowed) for name, allowed in voucher.when.items())


def _brings_outside_text(effect: Effect, terms: Provenance) -> bool:
    if not terms.trust_project:
        return effect.kind in (*NETWORK_KINDS, Kind.READ, Kind.EXEC, Kind.UNKNOWN)
    if effect.kind is Kind.EXEC:
        return effect.target.partition(" ")[0] in known().outside_programs
    is_elsewhere = effect.place in (Place.INTERNET, Place.OUTSIDE) and effect.kind in (*NETWORK_KINDS, Kind.READ)
    return is_elsewhere or effect.kind is Kind.UNKNOWN
