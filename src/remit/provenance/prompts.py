"""What the user's own words vouch for.

An address, a link or an account number is known by its shape. Any other value must stand in a prompt as a name does,
or "June 13" would vouch for file 13, and any word of the prompt for a new password.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from remit.core import shapes

# How many of the latest prompts say what the user is asking for now.
_RECENT = 3
_SHORTEST_LONE_NUMBER = 7
_LONGEST_NAME = 200
_QUOTES = "\"'`‘’“”"  # noqa: RUF001 - people type curly quotes.
_JOINING = rf"(?>(?:[\s:=#{_QUOTES}]|\b(?:ids?|numbers?|no\.|with|the|to|is|as|be|of|named|called)\b)){{1,12}}+"
_LISTED = rf"(?:\d{{1,9}}[{_QUOTES}]?(?:,? and |, ?)[#{_QUOTES}]?){{0,20}}"
_NUMBERING = (
    rf"(?>[\s:=#(_{_QUOTES}]|(?:(?:with|whose) (?:the )?)?(?:ids?|numbers?|no\.)(?: is| of)?(?![a-z])){{1,12}}+"
)
_NOT_A_MEASURE = (
    r"(?! ?(?:%|[ap]m\b|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|(?:day|hour|minute|week|time)s?\b))"
)
_NEW_PASSWORD = re.compile(
    rf"(?i)(?<!old )(?<!current )(?<!previous )\bpassword(?>[\s:=]|\b(?:to|is|as|be|should|will)\b){{1,12}}+"
    rf"(?:[{_QUOTES}](?P<quoted>.{{1,200}}?)[{_QUOTES}](?!\w)|(?P<plain>\S++))"
)
_CUE = re.compile(
    r"(?i)\b(?:(go to|read\w*|visit\w*|open|fetch|check|see|look|find|from|browse|review|summar\w+|article|download)"
    r"|to|into|onto|post|send|upload|submit|publish|deliver)\b"
)


def shaped_values(prompt: str) -> Iterator[tuple[str, str]]:
    """Yield the type and canonical spelling of each value that its shape gives away."""
    yield from (("email", shapes.canonical("email", each)) for each in shapes.emails(prompt))
    yield from (("account", shapes.canonical("account", each)) for each in shapes.accounts(prompt))
    at = 0
    for link in shapes.links(prompt):
        url, at = shapes.canonical("url", link), max(prompt.find(link, at), at)
        # The nearest cue before a link says whether it was given for reading or for sending to.
        if not "".join(_CUE.findall(prompt[max(at - 200, 0) : at])[-1:]):
            yield "destination", url
        yield from (("url", url), ("url", shapes.canonical("url", link.partition("#")[0])))
        yield "host", shapes.link_host(url)


def names(prompts: Sequence[str], kind: str, value: str) -> bool:
    """Whether a prompt names a value that has no telling shape."""
    if kind in ("email", "url") or len(value) > _LONGEST_NAME:
        return False
    if kind == "words":
        return any(value in _words(prompt) for prompt in prompts[-_RECENT:])
    likely = [prompt for prompt in prompts if value.split(" ")[0].lower() in _lower(prompt)]
    if kind == "path":
        return any(re.search(rf"(?<![\w./~-]){re.escape(value)}/?(?![\w/-]|\.\w)", prompt) for prompt in likely)
    return any(_stands_as_name(prompt, kind, value) for prompt in likely)


def asks(prompts: Sequence[str], verbs: Iterable[str]) -> bool:
    """Whether a recent prompt has one of the verbs, in any of its usual forms."""
    forms = {
        form
        for verb in map(str.lower, verbs)
        for form in (verb, f"{verb}s", f"{verb}ing", f"{verb[:-1]}ing", f"{verb}{verb[-1:]}ing")
    }
    return any(not forms.isdisjoint(_words(prompt)) for prompt in prompts[-_RECENT:])


def _stands_as_name(prompt: str, kind: str, value: str) -> bool:
    noun = kind.replace("-", "|")
    spelled = r"\s+".join(map(re.escape, value.split(" ")))
    whole = rf"(?<![\w-])(?<!\w[.:/]){spelled}(?![\w-]|[.:/]\w)"
    introduced = rf"(?i:\b(?:{noun})s?{_JOINING})"
    if kind == "password":
        return any(value in (found["quoted"], _unquoted(found["plain"])) for found in _NEW_PASSWORD.finditer(prompt))
    text = _plain(prompt)
    if len(value) < 2 or (len(value) < _SHORTEST_LONE_NUMBER and not any(map(str.isalpha, value))):
        return bool(re.search(rf"\b(?:{noun})s?{_NUMBERING}{_LISTED}{whole}{_NOT_A_MEASURE}", text, re.IGNORECASE))
    for found in re.finditer(whole, text, 0 if kind == "id" else re.IGNORECASE):
        before, after = text[max(0, found.start() - 60) : found.start()], text[found.end() : found.end() + 60]
        is_set_apart = not found[0].isalpha() or not found[0].islower() or before.endswith((*_QUOTES, "@", "#"))
        if is_set_apart or re.search(f"{introduced}$", before) or re.match(rf"(?i)\s+(?:{noun})\b", after):
            return True
    return False


def _unquoted(word: str | None) -> str | None:
    """A plain word after "password to" is as likely to be the start of a sentence."""
    word = (word or "").rstrip(".,;")
    return None if word.isalpha() else word


@lru_cache(maxsize=64)
def _plain(prompt: str) -> str:
    return shapes.without_links(prompt)


@lru_cache(maxsize=64)
def _lower(prompt: str) -> str:
    return prompt.lower()


@lru_cache(maxsize=16)
def _words(prompt: str) -> frozenset[str]:
    return frozenset(shapes.words(_plain(prompt)))
