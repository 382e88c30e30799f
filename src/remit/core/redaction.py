"""The one place where secrets are taken out of text, by the name beside them and by their shape."""

import re
from functools import lru_cache

from msgspec.structs import replace

from remit.core import limits
from remit.core.effects import Effect
from remit.core.text import shorten, visible

MASK = "[redacted]"

_NAME = (
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|signature|sig|auth"
    r"|(?:api|access|private|secret|account|license|master|session)[-_]?key)"
)
_VALUE = r"""(?P<secret>"[^"]*"?|'[^']*'?|[^\s&;'"]+)"""

# Secrets that are known by their shape alone.
TOKEN = re.compile(
    r"\b(?P<secret>(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|sk-|[sr]k_(?:live|test)_|npm_|pypi-"
    r"|hf_|hvs\.|AIza|ya29\.|SG\.|dop_v1_|whsec_|dckr_pat_)[\w.-]{16,}|A[KS]IA[0-9A-Z]{16}|eyJ[\w.-]{30,})"
)

# Each quantifier is bounded or ends the match, which keeps the search linear.
_PATTERNS = tuple(
    re.compile(pattern, flags)
    for pattern, flags in (
        (r"(?P<secret>-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*)", re.DOTALL),
        (r"://[^\s/:@]{0,200}:(?P<secret>[^\s/]{1,500})@", 0),
        (r"://(?P<secret>[\w-]{20,500})@", 0),
        (r"(?:authorization|cookie): {0,3}(?:(?:bearer|basic|token) )?(?P<secret>[^'\"\n]+)", re.IGNORECASE),
        (r"\bbearer (?P<secret>[\w.~+/=-]{8,})", re.IGNORECASE),
        (rf"{_NAME}(?:[-_]\w{{1,20}})?['\"]? ?(?:=|: ?) ?{_VALUE}", re.IGNORECASE),
        (rf"(?:[_?&]key=|--(?:[a-z]{{1,20}}-){{0,3}}{_NAME} (?!-)){_VALUE}", re.IGNORECASE),
        (rf"\b(?:\w{{1,30}}_{_NAME}|identified by|with password) {_VALUE}", re.IGNORECASE),
        (r"(?:\s-u|--user|--proxy-user)[ =]?['\"]?[^\s:]{0,200}:(?P<secret>[^\s'\"]+)", 0),
        (rf"\b(?:mysql\w{{0,10}}|mariadb[\w-]{{0,10}})\b[^\n|;&]{{0,300}}?\s-p{_VALUE}", 0),
        (rf"\b(?:sshpass|login|mongo\w{{0,10}})\b[^\n|;&]{{0,300}}?\s-p ?{_VALUE}", 0),
        (rf"\b(?:redis-cli[^\n|;&]{{0,300}}?\s-a|sqlcmd[^\n|;&]{{0,300}}?\s-P) {_VALUE}", 0),
        (TOKEN.pattern, 0),
        (r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<secret>[\w/-]+)", 0),
    )
)


def redact(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(_mask, text)
    return text


def secrets_in(text: str) -> list[str]:
    """Return what `redact` would take out."""
    return [found["secret"].strip("'\"") for pattern in _PATTERNS for found in pattern.finditer(text)]


def _mask(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start("secret")] + MASK + match.string[match.end("secret") : match.end()]


def recordable(text: str, limit: int = limits.TARGET_CHARS) -> str:
    """Return text as it may be stored or shown: redacted, visible and short."""
    return _recordable(shorten(text, limits.PATH_CHARS), limit)


@lru_cache(maxsize=1024)
def _recordable(text: str, limit: int) -> str:
    return shorten(visible(redact(text)), limit)


def recordable_effect(effect: Effect) -> Effect:
    return replace(
        effect,
        target=recordable(effect.target),
        resolved=effect.resolved and recordable(effect.resolved),
        note=effect.note and recordable(effect.note),
    )
