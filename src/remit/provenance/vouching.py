"""Asks who vouches for each steering value. Where a value first appeared is never asked: an attacker can encode it."""

import ipaddress
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from remit.authority.terms import Provenance
from remit.core import limits, shapes
from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.core.effects import FILE_KINDS, OUTBOUND_KINDS, Effect, Kind, Place, Steering
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.effects.scene import Scene, is_within
from remit.effects.tools import Findings, Value
from remit.provenance import prompts
from remit.provenance.addresses import AddressBook
from remit.provenance.content import content_of, outbound_effect
from remit.provenance.memory import Fact, Memory, Note, known

_DELETES = (Kind.DELETE, Kind.DATA_DELETE)
_READS = (Kind.READ, Kind.DATA_READ)
# A value that was typed as one of these is the same value when a tool takes any recipient.
_ALSO = {"recipient": ("email", "user", "channel")}
_ASK = "Do not look for another way to do it. Ask the user, who can name the value in a prompt or approve the call."


@dataclass(frozen=True, slots=True)
class Vouchers:
    """Everyone who can vouch in one session. `signed` names the Grant, Intent or source that covers a value."""

    terms: Provenance
    memory: Memory
    book: AddressBook
    scene: Scene
    signed: Callable[[Value], str | None]

    def judge(self, call: Call, contract: Contract | None, findings: Findings) -> tuple[list[Decision], list[Steering]]:
        """Return a refusal for whatever nobody vouches for, and an account of each steering value."""
        values = [value for value in findings.values if self._matters(value)]
        if self.memory.outsider is None or self.terms.unvouched == "allow":
            return [], [_account(value, self.signed(value) or "session") for value in values]
        vouched = [(value, self.who(value, call)) for value in values + self._links(call, contract, findings)]
        refusals = [
            self._refusal("unvouched", "nobody vouches for this value", value.effect)
            for value, voucher in vouched
            if voucher is None
        ]
        refusals += self._unasked(call, contract, findings)
        return refusals, list(dict.fromkeys(_account(value, voucher) for value, voucher in vouched))

    def who(self, value: Value, call: Call) -> str | None:
        kind, text = value.effect.kind, value.text
        if voucher := self.signed(value):
            return voucher
        # The user gave this link for reading, and the page may be where the injection came from.
        is_turned = kind is Kind.SEND and value.type == "url" and not self._is_destination(text)
        is_unmeant = kind in _DELETES and not prompts.asks(self.memory.prompts, known().deleting)
        if not (is_turned or is_unmeant) and self._is_in_prompt(value.type, text):
            return "prompt"
        is_repeat = kind is not Kind.REQUEST and self.memory.has(Note("approved", "call", call.digest))
        if not is_repeat and self.memory.has(approval_notes(value)[0]):
            return "approval"
        # A hijacked agent can list real things and pick one, so only the user can choose these.
        if kind in _DELETES or value.type == "password":
            return None
        if self.book.lists(value.type, text):
            return "address-book"
        if self._is_noted("result", value.type, text):
            return "result"
        if value.type == "url" and kind is not Kind.SEND:
            if self.terms.known_sites and shapes.link_host(text) in known().sites and text.count("://") == 0:
                return "known-site"
            if self.terms.known_sites and kind is Kind.REQUEST and self.memory.has(approval_notes(value)[-1]):
                return "approval"
            is_as_given = kind is Kind.REQUEST and not value.effect.note
            if self.terms.follow_links and is_as_given and self.memory.has(Note("link", "url", text)):
                return "link"
        return None

    def _is_in_prompt(self, kind: str, text: str) -> bool:
        if self._is_noted("prompt", kind, text):
            return True
        spellings = self._spellings(text) if kind == "path" else [text]
        return any(prompts.names(self.memory.prompts, kind, each) for each in spellings)

    def _is_destination(self, url: str) -> bool:
        return self.memory.has(Note("prompt", "destination", url)) and not self.memory.has(Note("fetched", "url", url))

    def _is_noted(self, fact: Fact, kind: str, text: str) -> bool:
        return any(self.memory.has(Note(fact, each, text)) for each in (kind, *_ALSO.get(kind, ())))

    def _spellings(self, path: str) -> Iterator[str]:
        yield path
        for folder, prefix in ((self.scene.cwd, ""), (self.scene.cwd, "./"), (self.scene.home, "~/")):
            if is_within(path, folder) and path != folder:
                yield prefix + os.path.relpath(path, folder)

    def _matters(self, value: Value) -> bool:
        if value.effect.kind in _READS:
            return False
        return not (self.terms.trust_project and _is_local(value.effect))

    def _links(self, call: Call, contract: Contract | None, findings: Findings) -> list[Value]:
        """A link in a message steers whoever reads it."""
        effect = outbound_effect(contract, findings)
        if effect is None or effect.kind is Kind.UNKNOWN or (self.terms.trust_project and _is_local(effect)):
            return []
        found = (
            (shapes.canonical("url", link), field.pointer)
            for field in content_of(call, findings)
            for link in shapes.links(field.text)
        )
        links = dict(islice(found, limits.STEERING_VALUES + 1))
        if len(links) > limits.STEERING_VALUES or next(found, None):
            raise RemitError(f"The call has more than {limits.STEERING_VALUES:,} links")
        kind = Kind.MESSAGE if effect.kind is Kind.SEND else effect.kind
        return [Value("url", url, Effect(kind, f"url:{url}"), pointer) for url, pointer in links.items()]

    def _unasked(self, call: Call, contract: Contract | None, findings: Findings) -> Iterator[Decision]:
        for effect in findings.effects:
            if effect.kind is Kind.EXEC and effect.target in known().agents:
                yield self._refusal("new-session", "this starts an agent that would trust what it is told", effect)
        if contract is None:
            return
        tool = Effect(Kind.TOOL, call.tool)
        is_unsteered = not OUTBOUND_KINDS.isdisjoint(contract.effects) and not findings.values
        is_asked = prompts.asks(self.memory.prompts, contract.asked) or self.signed(Value("tool", call.tool, tool, ""))
        if (contract.asked or is_unsteered) and not is_asked:
            yield self._refusal("unasked", "no recent prompt asks for this", tool)

    def _refusal(self, rule: str, problem: str, effect: Effect) -> Decision:
        reason = f"The session has read an outsider's text ({self.memory.outsider}), and {problem}"
        return Decision(Verdict(self.terms.unvouched), f"provenance.{rule}", reason, _ASK, (effect,))


def approval_notes(value: Value) -> list[Note]:
    """Approving a fetch does not vouch for a post, nor a message for a delete. A fetch has a note for its site too."""
    notes = [Note("approval", f"{value.effect.kind} {value.type}", value.text)]
    is_fetch = value.type == "url" and value.effect.kind is Kind.REQUEST and shapes.link_host(value.text)
    return notes + ([Note("approval", "site", shapes.link_host(value.text))] if is_fetch else [])


def _account(value: Value, voucher: str | None) -> Steering:
    """The ledger gets a link's host alone, and nothing of a password or a title."""
    if value.type == "url":
        return Steering("url", shapes.link_host(value.text) or value.effect.target, voucher)
    return Steering(value.type, "" if value.type in ("password", "words") else value.text, voucher)


def _is_local(effect: Effect) -> bool:
    if effect.kind in FILE_KINDS or effect.place in (Place.LOOPBACK, Place.REMOTE):
        return True
    if effect.place is not Place.INTERNET:
        return False
    try:
        return ipaddress.ip_address(effect.target).is_private
    except ValueError:
        # A name with no dot is an alias or a machine nearby. A bare number is an address in disguise.
        return effect.target.replace("-", "").isalnum() and effect.target.isascii() and not effect.target[0].isdigit()
