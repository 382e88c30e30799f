"""Makes a text fit to be stored, and keeps each line's number."""

import re
import unicodedata

from remit.core.redaction import MASK, redact

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)", re.DOTALL)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def plain(text: str) -> str:
    """Undo what differs between editors and systems."""
    text = _UNSTORABLE.sub("\ufffd", text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n"))
    return "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", text).split("\n"))


def masked(text: str) -> str:
    # A line at a time: `redact` is made for commands, and would take the rest of a document after a stray quote.
    text = _PRIVATE_KEY.sub(lambda key: MASK + "\n" * key[0].count("\n"), text)
    return "\n".join(map(redact, text.split("\n")))
