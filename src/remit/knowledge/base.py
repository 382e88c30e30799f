"""A project's knowledge base: documents, cut into chunks and searched by meaning and by word."""

import contextlib
import hashlib
import os
import secrets
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from remit.core import extras
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.labels import Label, Sensitivity
from remit.knowledge import catalogue, keywords, models, reading
from remit.knowledge.catalogue import Build, Catalogue, Document
from remit.knowledge.chunks import Chunk, split
from remit.knowledge.cleaning import masked, plain
from remit.knowledge.embedding import Embedder, embedder
from remit.knowledge.hits import Hit, blend, check_query
from remit.knowledge.lance import LanceStore
from remit.knowledge.qdrant import QdrantStore, is_remote
from remit.knowledge.reading import Skipped
from remit.knowledge.settings import KnowledgeSettings
from remit.knowledge.store import Row, Store

_BATCH = 512
_CANDIDATES = 40
_AFRESH = "Change the setting back, or run `remit knowledge remove --all` and add the documents again."


class Source(Struct, frozen=True):
    source: str
    chunks: int
    label: Label


class Added(Struct):
    """`removed` are the files that have gone from a folder since it was last added."""

    added: list[Source] = []
    relabelled: list[Source] = []
    unchanged: list[Source] = []
    removed: list[Source] = []
    skipped: list[Skipped] = []


class Knowledge:
    """Any number of threads and processes may search while one adds or removes."""

    def __init__(self, home: Home, root: Path, settings: KnowledgeSettings) -> None:
        self._home, self._root, self._settings = home, root.resolve(), settings
        self._key = hashlib.sha256(bytes(self._root)).hexdigest()[:32]
        self._folder = home.knowledge / self._key
        self._catalogue = self._folder / "catalogue.db"
        self._open: tuple[Build, Store] | None = None
        self._opening = threading.Lock()

    @property
    def exists(self) -> bool:
        return self._catalogue.is_file()

    @property
    def is_remote(self) -> bool:
        """Whether documents and queries leave this machine, as vectors."""
        return is_remote(self._settings.url)

    def check_label(self, label: Label) -> None:
        if label.sensitivity is Sensitivity.SECRET:
            raise RemitError("No model may see secret text, so it cannot be added", "Keep it with `remit secrets`.")
        if label.sensitivity is Sensitivity.CONFIDENTIAL and self.is_remote:
            raise RemitError(
                f"Confidential text is not sent to {self._settings.url}", "Use LanceDB, or a Qdrant on this machine."
            )

    def add(self, path: Path, label: Label, progress: Callable[[int, int], None] | None = None) -> Added:
        """Add a file or a folder. A document's sensitivity is never lowered: for that, remove it first.

        `progress` is told how many files have been read, and how many there are.
        """
        self.check_label(label)
        files, skipped = reading.find(self._home, path)
        report = Added(skipped=[Skipped(self._name(each.source), each.reason) for each in skipped])
        if not files and not self.exists:
            return report
        model = self._embedder()
        with self._locked("writing"):
            self._home.knowledge.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with catalogue.opened(self._catalogue) as record:
                store = self._prepare(record, model)
                known, batch, waiting = record.documents(), [], 0
                for position, file in enumerate(files, 1):
                    if change := self._change(record, model, file, label, known.get(str(file)), report):
                        batch.append(change)
                        waiting += len(change[1])
                    if waiting >= _BATCH or position == len(files):
                        _insert(record, store, model, batch)
                        batch, waiting = [], 0
                    if progress:
                        progress(position, len(files))
                gone = [each for each in _under(known, path.resolve()) if not os.path.lexists(each.path)]
                record.end(each.path for each in gone)
                report.removed += map(self._source, gone)
                _sweep(record, store)
        return report

    def search(self, query: str, count: int = 5, label: Label | None = None) -> list[Hit]:
        """`label` is the query's own. A confidential one is not sent to a Qdrant on another machine."""
        check_query(query, count)
        if label and label.sensitivity is not Sensitivity.PUBLIC and self.is_remote:
            raise RemitError(f"A {label.sensitivity} query is not sent to {self._settings.url}")
        query = masked(plain(query)).strip()
        if not query or not self.exists:
            return []
        with catalogue.opened(self._catalogue) as record:
            build = record.build()
            if build is None or record.is_empty():
                return []
            model = self._embedder()
            self._check_build(build, model)
            store, weights, most = self._store(build), self._settings.weights, max(_CANDIDATES, 2 * count)
            [vector], wanted = model.embed([query]), keywords.terms(query)
            near = store.nearest(vector, most) if weights[0] else []
            matching = store.matching(wanted, vector, most) if weights[1] and wanted else []
            cosines = {each.id: each.cosine for each in (*near, *matching)}
            found = record.look_up(cosines)
        by_word = {each.id: each.keyword for each in matching if each.id in found}
        if by_word:
            best, _, _ = found[max(by_word, key=by_word.__getitem__)]
            by_word = keywords.scaled(by_word, wanted, keywords.terms(best.searched))
        scores = {key: blend(cosines[key], by_word.get(key, 0), weights) for key in found}
        ranked = ((scores[key], *found[key]) for key in sorted(scores, key=lambda key: (-scores[key], key))[:count])
        return [Hit(chunk.text, self._name(path), chunk.line, score, kept) for score, chunk, path, kept in ranked]

    def sources(self) -> list[Source]:
        if not self.exists:
            return []
        with catalogue.opened(self._catalogue) as record:
            return list(map(self._source, record.documents().values()))

    def remove(self, source: str | Path) -> list[Source]:
        """Remove a document, or all those in a folder. A relative name is taken from the project's root."""
        with self._locked("writing"):
            if self.exists:
                with catalogue.opened(self._catalogue) as record:
                    known, build, path = record.documents(), record.build(), self._root / source
                    chosen = _under(known, Path(os.path.abspath(path))) or _under(known, path.resolve())
                    record.end(each.path for each in chosen)
                    if chosen and build and self._is_same_store(build) and (build.url or len(chosen) < len(known)):
                        _sweep(record, self._store(build))
                if chosen:
                    if len(chosen) == len(known):
                        self._erase()
                    return list(map(self._source, chosen))
        raise RemitError(f"{source} is not in the knowledge base", "See `remit knowledge list`.")

    def clear(self) -> list[Source]:
        """Remove everything, even from a base that is damaged or whose server has gone."""
        with self._locked("writing"):
            listed = []
            with contextlib.suppress(RemitError):
                listed = self.sources()
            if self.exists:
                self._erase()
            return listed

    def close(self) -> None:
        with self._opening:
            if self._open:
                self._open[1].close()
            self._open = None

    def _change(
        self, record: Catalogue, model: Embedder, file: Path, label: Label, old: Document | None, report: Added
    ) -> tuple[Document, list[Chunk]] | None:
        """Note in `report` what becomes of a file, and return it if it has to be embedded."""
        try:
            text = reading.read(file)
        except reading.UnreadableError as error:
            report.skipped.append(Skipped(self._name(str(file)), str(error)))
            return None
        if old:
            label |= Label(old.label.sensitivity)
        digest = hashlib.sha256(text.encode()).hexdigest()
        if old and old.digest == digest:
            if label != old.label:
                record.relabel(old.path, label)
            same = Source(self._name(old.path), old.chunks, label)
            (report.unchanged if label == old.label else report.relabelled).append(same)
            return None
        chunks = split(masked(text), model.tokens, model.window)
        document = Document(str(file), digest, label, len(chunks))
        report.added.append(self._source(document))
        return document, chunks

    def _prepare(self, record: Catalogue, model: Embedder) -> Store:
        build, settings = record.build(), self._settings
        if build is None or (record.is_empty() and not (self._is_same_store(build) and _suits(build, model))):
            build = Build(
                f"remit-{secrets.token_hex(12)}", settings.store, settings.url, settings.model, model.identity
            )
            record.begin(build)
        self._check_build(build, model)
        store = self._store(build)
        store.create(model.dimensions)
        return store

    def _check_build(self, build: Build, model: Embedder) -> None:
        if not self._is_same_store(build):
            before, now = (f"{each.store} {each.url}".strip() for each in (build, self._settings))
            raise RemitError(f"This knowledge base is kept in {before}, not {now}", _AFRESH)
        if not _suits(build, model):
            raise RemitError(
                f"This knowledge base was built with another model ({build.model}, as it was then)", _AFRESH
            )

    def _is_same_store(self, build: Build) -> bool:
        return (build.store, build.url) == (self._settings.store, self._settings.url)

    def _embedder(self) -> Embedder:
        self._check_extra()
        return embedder(models.located(self._settings.model, self._root))

    def _check_extra(self) -> None:
        module, extra = ("qdrant_client", "qdrant") if self._settings.store == "qdrant" else ("lancedb", "knowledge")
        extras.require(extra, module, "fastembed")

    def _store(self, build: Build) -> Store:
        with self._opening:
            if self._open is None or self._open[0] != build:
                self._check_extra()
                folder = self._folder / build.name
                store: Store = (
                    QdrantStore(build.url, build.name, folder, lambda: self._locked("qdrant"))
                    if build.store == "qdrant"
                    else LanceStore(folder)
                )
                self._open = build, store
            return self._open[1]

    def _erase(self) -> None:
        # Only the server in the settings is asked, since the key is meant for that one.
        with contextlib.suppress(RemitError), catalogue.opened(self._catalogue) as record:
            if (build := record.build()) and build.url and self._is_same_store(build):
                self._store(build).drop()
        self.close()
        # Renamed first, so that a crash cannot leave half of a base in use.
        doomed = self._folder.with_suffix(".removed")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(self._folder.rename(doomed))

    def _locked(self, purpose: str) -> contextlib.AbstractContextManager[None]:
        return self._home.locked(f"knowledge-{self._key}-{purpose}")

    def _name(self, path: str) -> str:
        return path.removeprefix(os.path.join(self._root, ""))

    def _source(self, document: Document) -> Source:
        return Source(self._name(document.path), document.chunks, document.label)


def _suits(build: Build, model: Embedder) -> bool:
    return build.identity == model.identity


def _under(known: dict[str, Document], path: Path) -> list[Document]:
    inside = os.path.join(path, "")
    return [each for name, each in known.items() if name == str(path) or name.startswith(inside)]


def _insert(record: Catalogue, store: Store, model: Embedder, batch: Sequence[tuple[Document, list[Chunk]]]) -> None:
    documents, ids = record.enter(batch)
    texts = [chunk.searched for _, chunks in batch for chunk in chunks]
    for start in range(0, len(ids), 2 * _BATCH):
        part = slice(start, start + 2 * _BATCH)
        store.add(list(map(Row, ids[part], model.embed(texts[part]), map(keywords.terms, texts[part]))))
    record.make_live(documents)


def _sweep(record: Catalogue, store: Store) -> None:
    """Delete what was replaced or removed, and what a crash left half added."""
    dead = record.dead_chunks()
    for start in range(0, len(dead), 8 * _BATCH):
        store.delete(dead[start : start + 8 * _BATCH])
    record.forget_dead()
    store.tidy()
