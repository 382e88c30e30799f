"""Takes secrets out of a text that a model is to see."""

from remit.provenance.labels import surely_secret
from remit.provenance.screening import without_secrets


def screened(text: str, *known: str) -> str:
    """The longest goes first, or a secret that holds a shorter one would be left partly there."""
    return str(without_secrets(text, sorted({*known, *surely_secret(text)}, key=len, reverse=True)))
