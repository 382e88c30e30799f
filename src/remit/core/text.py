"""Making other people's text safe to show."""

import hashlib


def visible(text: str) -> str:
    """Spell out control and invisible characters, so that text cannot repaint a terminal or hide part of itself."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def shorten(text: str, limit: int) -> str:
    """Cut text to `limit`. It ends in a digest of the whole, so that different texts stay different."""
    if len(text) <= limit:
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{text[: limit - 36]}... {digest}"
