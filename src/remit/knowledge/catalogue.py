"""The record of a knowledge base: its documents, their labels and their chunks.

A document's chunks are entered here, then put in the store, and only then made live, in the same commit that ends its
previous version. A search shows only live chunks, so a crash at any point leaves the old version or the new.
"""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from remit.core import database
from remit.core.errors import RemitError
from remit.core.labels import Label
from remit.knowledge.chunks import Chunk

# A search takes no lock, so it and the first `add` may both find the file new.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS build (facts BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL, digest TEXT NOT NULL, label BLOB NOT NULL,
    chunks INTEGER NOT NULL, live INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS documents_by_path ON documents (path);
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER NOT NULL, text TEXT NOT NULL, line INTEGER NOT NULL,
    headings TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS chunks_by_document ON chunks (document)
"""


class Build(Struct, frozen=True):
    """What a base was made with. `name` is random, and names its collection."""

    name: str
    store: str
    url: str
    model: str
    identity: str


class Document(Struct, frozen=True):
    path: str
    digest: str
    label: Label
    chunks: int


class Catalogue:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection

    def build(self) -> Build | None:
        row = self._sql.execute("SELECT facts FROM build").fetchone()
        return msgspec.json.decode(row[0], type=Build) if row else None

    def begin(self, build: Build) -> None:
        self._sql.execute("REPLACE INTO build (rowid, facts) VALUES (1, ?)", (msgspec.json.encode(build),))

    def is_empty(self) -> bool:
        return self._sql.execute("SELECT 1 FROM documents WHERE live LIMIT 1").fetchone() is None

    def documents(self) -> dict[str, Document]:
        rows = self._sql.execute("SELECT path, digest, label, chunks FROM documents WHERE live ORDER BY path")
        return {path: Document(path, digest, _label(label), chunks) for path, digest, label, chunks in rows}

    def enter(self, batch: Iterable[tuple[Document, Sequence[Chunk]]]) -> tuple[list[int], list[int]]:
        """Return the numbers of the documents, and of all their chunks in order."""
        documents, ids = [], []
        with self._transaction():
            for each, chunks in batch:
                values = (each.path, each.digest, msgspec.json.encode(each.label), each.chunks)
                number = self._insert("INSERT INTO documents (path, digest, label, chunks) VALUES (?, ?, ?, ?)", values)
                documents.append(number)
                statement = "INSERT INTO chunks (document, text, line, headings) VALUES (?, ?, ?, ?)"
                ids += [self._insert(statement, (number, chunk.text, chunk.line, chunk.headings)) for chunk in chunks]
        return documents, ids

    def make_live(self, documents: Iterable[int]) -> None:
        with self._transaction():
            self._sql.executemany(
                "UPDATE documents SET live = (id = :id) WHERE path = (SELECT path FROM documents WHERE id = :id)",
                ({"id": each} for each in documents),
            )

    def relabel(self, path: str, label: Label) -> None:
        self._sql.execute("UPDATE documents SET label = ? WHERE path = ?", (msgspec.json.encode(label), path))

    def end(self, paths: Iterable[str]) -> None:
        with self._transaction():
            self._sql.executemany("UPDATE documents SET live = 0 WHERE path = ?", ((each,) for each in paths))

    def dead_chunks(self) -> list[int]:
        rows = self._sql.execute("SELECT id FROM chunks WHERE document IN (SELECT id FROM documents WHERE NOT live)")
        return [each for (each,) in rows]

    def forget_dead(self) -> None:
        self._sql.execute("PRAGMA secure_delete = ON")
        with self._transaction():
            self._sql.execute("DELETE FROM chunks WHERE document IN (SELECT id FROM documents WHERE NOT live)")
            self._sql.execute("DELETE FROM documents WHERE NOT live")

    def look_up(self, ids: Iterable[int]) -> dict[int, tuple[Chunk, str, Label]]:
        """Return each live chunk with its document's path and label."""
        rows = self._sql.execute(
            "SELECT chunks.id, text, line, headings, path, label FROM chunks JOIN documents ON documents.id = document"
            " WHERE live AND chunks.id IN (SELECT value FROM json_each(?))",
            (str(list(ids)),),
        )
        return {key: (Chunk(text, line, above), path, _label(label)) for key, text, line, above, path, label in rows}

    def _insert(self, statement: str, values: Sequence[object]) -> int:
        return self._sql.execute(statement, values).lastrowid or 0

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._sql.execute("BEGIN IMMEDIATE")
        with self._sql:
            yield


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Catalogue]:
    try:
        with contextlib.closing(database.connect(path, _SCHEMA, 1)) as connection:
            yield Catalogue(connection)
    except (sqlite3.Error, UnicodeDecodeError, msgspec.DecodeError) as error:
        remedy = "If it is damaged, run `remit knowledge remove --all` and add the documents again."
        raise RemitError(f"The knowledge base {path} failed: {error}", remedy) from error


def _label(stored: bytes) -> Label:
    return msgspec.json.decode(stored, type=Label)
