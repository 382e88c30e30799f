"""The LanceDB store: a full-text index, and an IVF index once reading every vector is slow."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from remit.core.errors import RemitError
from remit.knowledge.embedding import Vector, cosine
from remit.knowledge.store import Candidate, Row

INDEXED_FROM = 8192

_TABLE = "chunks"
_PROBES = 24
# Long enough for a search in another process to finish with the files that it has open.
_OLD_FILES_KEPT = timedelta(minutes=1)


class LanceStore:
    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("LANCEDB_LOG", "off")
        import lancedb

        self._folder = folder
        # Each search sees what other processes have added.
        self._database = lancedb.connect(folder, read_consistency_interval=timedelta(0))

    @cached_property
    def _table(self) -> Any:
        return self._database.open_table(_TABLE)

    def create(self, dimensions: int) -> None:
        import pyarrow as pa
        from lancedb.index import FTS

        schema = pa.schema({"id": pa.int64(), "vector": pa.list_(pa.float32(), dimensions), "terms": pa.string()})
        with self._explained():
            self._database.create_table(_TABLE, schema=schema, exist_ok=True)
            if not any(each.columns == ["terms"] for each in self._table.list_indices()):
                as_given = FTS(
                    base_tokenizer="whitespace",
                    max_token_length=None,
                    stem=False,
                    remove_stop_words=False,
                    ascii_folding=False,
                )
                self._table.create_index("terms", config=as_given)

    def add(self, rows: Sequence[Row]) -> None:
        import numpy as np
        import pyarrow as pa

        vectors = np.array([row.vector for row in rows], dtype=np.float32)
        columns = {
            "id": [row.id for row in rows],
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            "terms": [" ".join(row.terms) for row in rows],
        }
        with self._explained():
            self._table.add(pa.table(columns))

    def delete(self, ids: Sequence[int]) -> None:
        with self._explained():
            self._table.delete(f"id IN ({','.join(f'{each:d}' for each in ids)})")

    def tidy(self) -> None:
        from lancedb.index import IvfSq

        with self._explained():
            self._table.optimize(cleanup_older_than=_OLD_FILES_KEPT)
            rows = self._table.count_rows()
            # The name holds the size that it was trained at, so it is trained again each time the table doubles.
            wanted = f"vectors_{rows.bit_length()}" if rows >= INDEXED_FROM else None
            present = [each.name for each in self._table.list_indices() if each.columns == ["vector"]]
            if wanted and wanted not in present:
                config = IvfSq(distance_type="cosine", num_partitions=math.isqrt(rows) // 2, sample_rate=128)
                self._table.create_index("vector", config=config, name=wanted)
            for name in set(present) - {wanted}:
                self._table.drop_index(name)

    def nearest(self, vector: Vector, count: int) -> list[Candidate]:
        with self._explained():
            query = self._table.search(list(vector), vector_column_name="vector").distance_type("cosine")
            found = query.nprobes(_PROBES).refine_factor(1).select(["id", "_distance"]).limit(count).to_list()
        return [Candidate(each["id"], 1 - each["_distance"]) for each in found]

    def matching(self, terms: Sequence[str], vector: Vector, count: int) -> list[Candidate]:
        from lancedb.query import MatchQuery

        match = MatchQuery(" ".join(terms), "terms")  # type: ignore[call-arg]  # mypy misses its defaults.
        with self._explained():
            query = self._table.search(match, query_type="fts")
            found = query.select(["id", "vector", "_score"]).limit(count).to_list()
        return [Candidate(each["id"], cosine(each["vector"], vector), each["_score"]) for each in found]

    def drop(self) -> None:
        """Everything is in the base's folder."""

    def close(self) -> None:
        """LanceDB keeps nothing locked."""

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, ValueError, OSError) as error:
            raise RemitError(
                f"LanceDB failed in {self._folder}: {str(error)[:200]}",
                "If it is damaged, run `remit knowledge remove --all` and add the documents again.",
            ) from error
