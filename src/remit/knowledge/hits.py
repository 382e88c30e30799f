"""What a search finds, and the one formula that orders it."""

from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.labels import Label

MOST_HITS = 100


class Hit(Struct, frozen=True):
    """`score` is from 0 to 1, and compares only with those of the same search."""

    text: str
    source: str
    line: int
    score: float
    label: Label


def check_query(query: str, count: int) -> None:
    if len(query) > limits.KNOWLEDGE_QUERY_CHARS:
        raise RemitError(f"The query is longer than {limits.KNOWLEDGE_QUERY_CHARS:,} characters", "Shorten it.")
    if not 1 <= count <= MOST_HITS:
        raise RemitError(f"A search gives from 1 to {MOST_HITS} results, not {count}")


def blend(cosine: float, keyword: float, weights: tuple[float, float]) -> float:
    by_meaning, by_word = weights
    mixed = by_meaning * min(max(0.0, cosine), 1.0) + by_word * min(max(0.0, keyword), 1.0)
    return mixed / (by_meaning + by_word)
