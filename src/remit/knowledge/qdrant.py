"""The Qdrant store: a dense vector for the meaning of each chunk, a sparse one for its words, and no payload."""

import contextlib
import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from remit.core.addresses import is_loopback
from remit.core.errors import RemitError
from remit.knowledge.embedding import Vector, cosine
from remit.knowledge.keywords import saturated
from remit.knowledge.store import Candidate, Row

if TYPE_CHECKING:
    from qdrant_client import QdrantClient
    from qdrant_client.models import SparseVector

_MEANING, _WORDS = "meaning", "words"
_USUAL_TERMS = 80
_SECONDS = 30


def is_remote(url: str) -> bool:
    return bool(url) and not is_loopback(urlsplit(url).hostname)


class QdrantStore:
    """With no `url` the collection is in `folder`, which one process at a time may open, under `lock`."""

    def __init__(self, url: str, name: str, folder: Path, lock: Callable[[], AbstractContextManager[None]]) -> None:
        self._url, self._name, self._folder, self._lock = url, name, folder, lock
        self._server = _connect(url) if url else None

    def create(self, dimensions: int) -> None:
        from qdrant_client import models

        with self._client() as client:
            if not client.collection_exists(self._name):
                client.create_collection(
                    self._name,
                    vectors_config={_MEANING: models.VectorParams(size=dimensions, distance=models.Distance.COSINE)},
                    sparse_vectors_config={_WORDS: models.SparseVectorParams(modifier=models.Modifier.IDF)},
                )

    def add(self, rows: Sequence[Row]) -> None:
        from qdrant_client.models import PointStruct

        points = [
            PointStruct(id=row.id, vector={_MEANING: list(row.vector), _WORDS: _sparse(row.terms)}) for row in rows
        ]
        with self._client() as client:
            client.upload_points(self._name, points, batch_size=256, wait=True)

    def delete(self, ids: Sequence[int]) -> None:
        with self._client() as client:
            client.delete(self._name, list(ids), wait=True)

    def tidy(self) -> None:
        """Qdrant keeps its own indexes."""

    def nearest(self, vector: Vector, count: int) -> list[Candidate]:
        with self._client() as client:
            found = client.query_points(self._name, list(vector), using=_MEANING, limit=count, with_payload=False)
        return [Candidate(each.id, each.score) for each in found.points if isinstance(each.id, int)]

    def matching(self, terms: Sequence[str], vector: Vector, count: int) -> list[Candidate]:
        with self._client() as client:
            found = client.query_points(
                self._name, _sparse(terms), using=_WORDS, limit=count, with_payload=False, with_vectors=[_MEANING]
            )
        return [
            Candidate(each.id, cosine(_dense(each.vector), vector), each.score)
            for each in found.points
            if isinstance(each.id, int)
        ]

    def drop(self) -> None:
        if self._server:
            with self._client() as client:
                client.delete_collection(self._name)

    def close(self) -> None:
        if self._server:
            self._server.close()

    @contextlib.contextmanager
    def _client(self) -> Iterator["QdrantClient"]:
        from qdrant_client import QdrantClient
        from qdrant_client.common.client_exceptions import QdrantException
        from qdrant_client.http.exceptions import ApiException

        try:
            if self._server:
                yield self._server
            else:
                with self._lock(), contextlib.closing(QdrantClient(path=str(self._folder))) as client:
                    yield client
        except (ApiException, QdrantException, RuntimeError, ValueError) as error:
            # The server's own words are left out: they would reach an agent with no label.
            raise RemitError(
                f"Qdrant failed at {self._url or self._folder} ({getattr(error, 'status_code', type(error).__name__)})",
                "Check `url` and QDRANT_API_KEY. If its data is lost, run `remit knowledge remove --all`.",
            ) from error


def _connect(url: str) -> "QdrantClient":
    from qdrant_client import QdrantClient

    key = os.environ.get("QDRANT_API_KEY") or None
    if key and is_remote(url) and urlsplit(url).scheme != "https":
        raise RemitError(f"QDRANT_API_KEY would be sent to {url} unencrypted", "Use an https address.")
    with warnings.catch_warnings(action="ignore"):
        # A proxy must not see what is meant for this machine.
        return QdrantClient(url=url, api_key=key, timeout=_SECONDS, check_compatibility=False, trust_env=is_remote(url))


def _sparse(terms: Sequence[str]) -> "SparseVector":
    """Qdrant multiplies these weights by each term's rarity, which makes BM25."""
    from qdrant_client.models import SparseVector

    counts = Counter(int.from_bytes(hashlib.sha256(term.encode()).digest()[:4]) >> 1 for term in terms)
    return SparseVector(
        indices=list(counts), values=[saturated(count, len(terms), _USUAL_TERMS) for count in counts.values()]
    )


def _dense(vectors: Any) -> Vector:
    found = vectors.get(_MEANING) if isinstance(vectors, dict) else None
    return found if isinstance(found, list) and all(isinstance(each, float) for each in found) else ()
