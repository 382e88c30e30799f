"""Stops secret and personal data from leaving. It is the data that is stopped, and never the session."""

import base64
import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from remit.authority.terms import Labels
from remit.core import limits, shapes
from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.core.effects import NETWORK_KINDS, Effect, Kind, Place
from remit.core.fields import Field, escape
from remit.core.redaction import MASK, TOKEN, secrets_in
from remit.effects.contracts import Contract
from remit.effects.tools import Findings
from remit.provenance.content import content_of, leaves, outbound_effect
from remit.provenance.memory import Labelled, Note
from remit.provenance.vouching import Vouchers

_SHORTEST = 6

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[A-Za-z0-9+/=\s]{40,}+(?:-----END [A-Z ]{0,42}-----)?"
)
_CARD = re.compile(r"(?<![\w.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\w-]|\.\d)")
_GROUPED_CARD = re.compile(r"\d{4}([ -])\d{4}\1\d{4}\1\d{4}")
_SOCIAL_SECURITY = re.compile(r"(?<![\w-])(?!000|666|9)\d{3}-\d{2}-\d{4}(?![\w-])")
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{12,}+")
_CHANGE = re.compile(r"(?<=[a-zA-Z])\d|(?<=\d)[a-zA-Z]|(?<=[a-z])[A-Z]|[^\w.-]")
_SEPARATORS = re.compile(r"[\W_]+")
_SECRET_LINE = re.compile(r"pass|pwd|secret|token|key|auth|bearer|credential|://[^\s/]{1,700}@")
_NOT_A_SECRET = re.compile(r"[\s(){}\[\]<>$]|^[a-zA-Z_]\w*(?:\.[a-zA-Z_]\w*)+[,;]?$|^[/.~]|(?i:x{4}|example|redacted)")
_LEAVE_IT_OUT = "Send it again without that data. The rest of the session is not affected."


def secrets_read(text: str, description: str = "a secret") -> Iterator[Labelled]:
    """Yield what looks like a real secret, and not like code that handles one."""
    yield from (Labelled("secret", "an access token", each) for each in TOKEN.findall(text) if _is_random(each))
    lines = (
        line
        for line, lower in zip(text.split("\n"), text.lower().split("\n"), strict=True)
        if _SECRET_LINE.search(lower)
    )
    for value in secrets_in("\n".join(lines)):
        if _is_random(value := value.rstrip(",;")) and not _NOT_A_SECRET.search(value) and len(value) <= 200:
            yield Labelled("secret", description, value, is_weak=len(_CHANGE.findall(value)) < 4 and len(value) < 20)


def surely_secret(text: str) -> list[str]:
    """Return what should be kept from a model, longest first."""
    found = {*_PRIVATE_KEY.findall(text), *(each.value for each in secrets_read(text) if not each.is_weak)}
    return sorted(found, key=len, reverse=True)


def judge_labels(
    terms: Labels, vouchers: Vouchers, call: Call, contract: Contract | None, findings: Findings
) -> tuple[list[Decision], dict[str, Any] | None]:
    """Return a decision for each kind of data that would leave, and the redacted arguments if there are any."""
    message = outbound_effect(contract, findings)
    if message and vouchers.terms.trust_project and message.place is Place.LOOPBACK:
        message = None
    exit_by = message or _other_exit(call, contract, findings)
    if exit_by is None:
        return [], None
    # Nothing is known of a tool with no contract, and text cannot be cut from a command or an address.
    is_message = message is not None and message.kind is not Kind.UNKNOWN
    content = {field.pointer for field in content_of(call, findings)} if is_message else set()
    decisions, cuts = dict[Decision, None](), dict[str, list[str]]()
    for field in leaves(call.arguments):
        for found, spelling in _sensitive(field, vouchers, findings, by_shape=field.pointer in content):
            verdict = terms.secret if found.label == "secret" else terms.personal
            if verdict is Verdict.REDACT and (field.pointer not in content or field.pointer.endswith("/~key")):
                verdict = Verdict.DENY
            if verdict is Verdict.REDACT:
                cuts.setdefault(field.pointer, []).append(spelling)
            if verdict is not Verdict.ALLOW:
                reason, effect = f"It would send out {found.label} data", replace(exit_by, note=found.description)
                decisions[Decision(verdict, f"label.{found.label}", reason, _LEAVE_IT_OUT, (effect,))] = None
    return list(decisions), _without(call.arguments, cuts) if cuts else None


def _other_exit(call: Call, contract: Contract | None, findings: Findings) -> Effect | None:
    if contract and "search" in contract.arguments.values():
        return Effect(Kind.TOOL, call.tool)
    return next(
        (each for each in findings.effects if each.kind in NETWORK_KINDS and each.place is Place.INTERNET), None
    )


def _sensitive(
    field: Field, vouchers: Vouchers, findings: Findings, *, by_shape: bool
) -> Iterator[tuple[Labelled, str]]:
    """Yield each piece of sensitive data in a field, with the text that spells it. The user's own words are exempt."""
    recipients, memory = {value.text for value in findings.values}, vouchers.memory
    if not by_shape and (not memory.labelled or field.text.lower() in recipients):
        return
    for text, encoded in _readings(field.text):
        bare = squeezed(text)
        found = list(shaped_data(text)) if by_shape else []
        found += [
            each for each in memory.labelled if _squeezed_value(each.value) in bare and (by_shape or not each.is_weak)
        ]
        for each in found:
            kind = "email" if "@" in each.value else "account"
            value = shapes.canonical(kind, each.value)
            is_known = (
                value in recipients or vouchers.book.lists(kind, value) or memory.has(Note("prompt", kind, value))
            )
            if not is_known and (kind == "email" or not any(each.value in prompt for prompt in memory.prompts)):
                yield each, encoded or each.value


def shaped_data(text: str) -> Iterator[Labelled]:
    yield from (Labelled("secret", "a private key", each) for each in _PRIVATE_KEY.findall(text))
    yield from secrets_read(text)
    yield from (Labelled("personal", "a card number", each) for each in _CARD.findall(text) if _is_card(each))
    yield from (Labelled("personal", "a social security number", each) for each in _SOCIAL_SECURITY.findall(text))
    yield from (Labelled("personal", "an email address", each) for each in shapes.emails(text))
    yield from (Labelled("personal", "a bank account number", each) for each in shapes.accounts(text))


def _readings(text: str) -> Iterator[tuple[str, str]]:
    """Yield the text, then what each encoded run in it says, with that run."""
    yield text, ""
    if "%" in text and unquote(text) != text:
        yield unquote(text), text
    for run in dict.fromkeys(piece for whole in _ENCODED.findall(text) for piece in (whole, whole.rpartition("/")[2])):
        for decode in (bytes.fromhex, lambda each: base64.b64decode(each + "==", altchars=b"-_")):
            with contextlib.suppress(ValueError):
                if len(decoded := decode(run).decode()) >= _SHORTEST:
                    yield decoded, run


def _without(value: Any, cuts: dict[str, list[str]], pointer: str = "") -> Any:
    match value:
        case dict():
            return {key: _without(item, cuts, f"{pointer}/{escape(key)}") for key, item in value.items()}
        case list():
            return [_without(item, cuts, f"{pointer}/{position}") for position, item in enumerate(value)]
    if pointer not in cuts:
        return value
    text = str(value)
    for spelling in sorted(set(cuts[pointer]), key=len, reverse=True):
        loosely = r"[\W_]*+".join(map(re.escape, squeezed(spelling)))
        text = text.replace(spelling, MASK) if spelling in text else re.sub(f"(?i){loosely}", MASK, text)
    return text


def squeezed(text: str) -> str:
    """Spacing, punctuation and letter case do not hide a value."""
    return _SEPARATORS.sub("", text).lower()


_squeezed_value = lru_cache(maxsize=4 * limits.LABELLED_VALUES)(squeezed)


def is_telling(value: str) -> bool:
    """Whether a value is long enough to be recognised without false alarms."""
    return len(squeezed(value)) >= _SHORTEST


def _is_random(value: str) -> bool:
    has_digit = any(map(str.isdigit, value))
    return (
        len(value) >= 8 and any(map(str.isalpha, value)) and (has_digit or (len(value) >= 16 and value.count("-") >= 2))
    )


def _is_card(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    is_luhn = sum(digits[::2] + [sum(divmod(2 * digit, 10)) for digit in digits[1::2]]) % 10 == 0
    return bool(_GROUPED_CARD.fullmatch(number)) or (is_luhn and len(digits) >= 15)
