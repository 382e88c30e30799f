"""What a knowledge base asks of LanceDB or Qdrant.

A store ranks numbered chunks, and nothing more. Their texts and labels are in the catalogue, so whoever can write to a
store can change the order of results but not what they say or how far they are trusted.
"""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from remit.knowledge.embedding import Vector


class Row(Struct, frozen=True):
    id: int
    vector: Vector
    terms: Sequence[str]


class Candidate(Struct, frozen=True):
    """`keyword` is on the store's own scale, and 0 for a chunk that was found by meaning."""

    id: int
    cosine: float
    keyword: float = 0.0


class Store(Protocol):
    def create(self, dimensions: int) -> None:
        """Make whatever is missing."""

    def add(self, rows: Sequence[Row]) -> None: ...

    def delete(self, ids: Sequence[int]) -> None: ...

    def tidy(self) -> None:
        """Bring the indexes up to date. Searches are right without this, but slower."""

    def nearest(self, vector: Vector, count: int) -> list[Candidate]: ...

    def matching(self, terms: Sequence[str], vector: Vector, count: int) -> list[Candidate]: ...

    def drop(self) -> None:
        """Delete what is kept outside the base's folder."""

    def close(self) -> None: ...
