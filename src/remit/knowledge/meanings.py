"""Compares a query with an agent's memories by meaning, and keeps their vectors so that each is embedded once."""

import contextlib
import hashlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from remit.core import database
from remit.knowledge.chunks import split
from remit.knowledge.embedding import Embedder

_SCHEMA = "CREATE TABLE vectors (digest BLOB PRIMARY KEY, data BLOB NOT NULL)"
# One recall embeds about this many new chunks, the latest first. The rest are found by word until their turn.
_NEW_CHUNKS = 256
_AT_ONCE = 16


def cosines(model: Embedder, query: str, texts: Sequence[str], cache: Path) -> list[float]:
    """A long text is as close as the closest part of it."""
    import numpy as np

    digests = [hashlib.sha256(f"{model.identity}\n{text}".encode()).digest() for text in texts]
    wanted = dict(zip(digests, texts, strict=True))
    with contextlib.closing(database.connect(cache, _SCHEMA, 1)) as sql:
        kept: dict[bytes, bytes] = dict(sql.execute("SELECT digest, data FROM vectors"))
        missing = ((digest, wanted[digest]) for digest in reversed(wanted) if digest not in kept)
        new, embedded = {}, 0
        while embedded < _NEW_CHUNKS and (batch := list(islice(missing, _AT_ONCE))):
            parts = {digest: split(text, model.tokens, model.window) for digest, text in batch}
            vectors = iter(model.embed([chunk.searched for chunks in parts.values() for chunk in chunks]))
            for digest, chunks in parts.items():
                new[digest] = np.array(list(islice(vectors, len(chunks))), np.float32).tobytes()
                embedded += len(chunks)
        if (stale := kept.keys() - wanted.keys()) or new:
            sql.execute("BEGIN IMMEDIATE")
            with sql:
                sql.executemany("DELETE FROM vectors WHERE digest = ?", ((each,) for each in stale))
                sql.executemany("REPLACE INTO vectors VALUES (?, ?)", new.items())
    kept |= new
    asked = np.array(model.embed([query])[0], np.float32)
    stored = (np.frombuffer(kept.get(each, b""), np.float32).reshape(-1, len(asked)) for each in digests)
    return [float((each @ asked).max(initial=0)) for each in stored]
