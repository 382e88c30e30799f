"""An agent's memory: a Markdown file that a person can read and edit, in which each entry keeps its label.

The file is in the project, where an agent or an outsider may change it. So an entry has the label that it states only
if remit signed it for this agent and project. Any other is an outsider's text, as sensitive as the agent's most.
"""

import contextlib
import hashlib
import json
import os
import sqlite3
from datetime import datetime, timedelta
from pathlib import Path

from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_text, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.core.labels import Label, Sensitivity
from remit.core.signing import Domain, Signer, is_signed
from remit.knowledge import entries, keywords, meanings, models
from remit.knowledge.cleaning import masked, plain
from remit.knowledge.embedding import embedder, is_at_hand
from remit.knowledge.entries import Entry, Seal
from remit.knowledge.hits import Hit, blend, check_query
from remit.knowledge.settings import DEFAULT_MODEL, MEMORY_FILE

UNSIGNED = "a memory that remit did not sign"


class Memory:
    def __init__(self, home: Home, root: Path, path: str, agent: str, retention: timedelta) -> None:
        if agent in ("", ".", "..") or "/" in agent or "\0" in agent + path:
            raise RemitError(f"{agent!r} in {path!r} cannot name a folder for memory")
        self._home, self._root, self._agent, self._retention = home, root.resolve(), agent, retention
        self._written = self._root / path / agent
        key = hashlib.sha256(json.dumps([str(self._root), agent]).encode()).hexdigest()[:32]
        self._state = home.knowledge / "memory" / key
        self._confidential = self._state / "confidential"
        self._file()

    def remember(self, text: str, label: Label) -> None:
        if label.sensitivity is Sensitivity.SECRET:
            raise RemitError("No model may see secret text, so it cannot be remembered")
        if len(text) > limits.MEMORY_ENTRY_CHARS:
            raise RemitError(f"A memory can have at most {limits.MEMORY_ENTRY_CHARS:,} characters", "Shorten it.")
        if not (text := plain(masked(plain(text))).strip()):
            raise RemitError("There is nothing to remember")
        if label.outsider:
            label = Label(label.sensitivity, plain(label.outsider[: limits.NAME_CHARS]) or "an outsider")
        signer = Signer.load(self._home.signing_key)
        with self._home.locked("memory"):
            file, now = self._file(), times.now().replace(microsecond=0)
            seal = Seal(label, signer.sign(Domain.MEMORY, self._signed(now, label, text)))
            kept = list(filter(self._is_kept, _read(file)))
            data = entries.join(kept, entries.write(now, seal, text)).encode()
            if len(data) > limits.MEMORY_BYTES:
                raise RemitError(
                    f"{file} would be larger than {limits.MEMORY_BYTES:,} bytes",
                    "Delete some entries, or shorten the retention.",
                )
            # Noted first, so that no crash leaves a confidential entry that an edit could make public.
            if label.sensitivity is Sensitivity.CONFIDENTIAL and not self._confidential.exists():
                self._make_state()
                write_atomically(self._confidential, b"remit-memory/1\n")
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, data)

    def recall(
        self, query: str, count: int = 5, weights: tuple[float, float] = (0.7, 0.3), model: str | None = None
    ) -> list[Hit]:
        """An empty query gives the latest. Meaning counts only if the model is here already: none is downloaded."""
        check_query(query, count)
        file, query = self._file(), plain(query).strip()
        found = [each for each in self._current(file) if each.text]
        if not found:
            return []
        texts = [each.text[: 2 * limits.MEMORY_ENTRY_CHARS] for each in found]
        scores = self._score(query, texts, weights, model) if query else dict.fromkeys(range(len(found)), 0.0)
        best = sorted(scores, key=lambda at: (scores[at], at), reverse=True)[:count]
        source, key = str(file.relative_to(self._root)), Signer.load(self._home.signing_key).public_key
        return [Hit(texts[at], source, found[at].line, scores[at], self._label(found[at], key)) for at in best]

    def _score(self, query: str, texts: list[str], weights: tuple[float, float], model: str | None) -> dict[int, float]:
        wanted, words = keywords.terms(query), list(map(keywords.terms, texts))
        if by_word := keywords.bm25(wanted, words):
            by_word = keywords.scaled(by_word, wanted, words[max(by_word, key=by_word.__getitem__)])
        model = models.located(model or DEFAULT_MODEL, self._root)
        if not weights[0] or not is_at_hand(model):
            return by_word
        cache = self._state / "vectors.db"
        self._make_state()
        with self._home.locked(f"memory-{self._state.name}"):
            try:
                cosines = meanings.cosines(embedder(model), query, texts, cache)
            except (sqlite3.Error, UnicodeDecodeError):
                # It is only a cache.
                cache.unlink(missing_ok=True)
                return by_word
        scores = {at: blend(cosine, by_word.get(at, 0), weights) for at, cosine in enumerate(cosines)}
        return {at: score for at, score in scores.items() if score > 0}

    def _current(self, file: Path) -> list[Entry]:
        """Read the entries, and take those that have expired out of the file."""
        found = _read(file)
        if not all(map(self._is_kept, found)):
            # A project that cannot be written to can still be recalled from.
            with contextlib.suppress(OSError), self._home.locked("memory"):
                write_atomically(file, entries.join(list(filter(self._is_kept, _read(file)))).encode())
                found = _read(file)
        return list(filter(self._is_kept, found))

    def _is_kept(self, entry: Entry) -> bool:
        return entry.time is None or times.now() - entry.time <= self._retention

    def _label(self, entry: Entry, public_key: str) -> Label:
        seal = entry.seal or Seal(Label(), "")
        if entry.time and is_signed(
            public_key, Domain.MEMORY, self._signed(entry.time, seal.label, entry.text), seal.signature
        ):
            return seal.label
        is_public = seal.label.sensitivity is Sensitivity.PUBLIC and not self._confidential.exists()
        return Label(Sensitivity.PUBLIC if is_public else Sensitivity.CONFIDENTIAL, UNSIGNED)

    def _signed(self, time: datetime, label: Label, text: str) -> bytes:
        facts = [str(self._root), self._agent, time.isoformat(), label.sensitivity, label.outsider, text]
        return json.dumps(facts).encode()

    def _file(self) -> Path:
        """Look again at each use, since a link may have been made meanwhile."""
        file = Path(os.path.realpath(self._written)) / MEMORY_FILE
        if not file.is_relative_to(self._root):
            raise RemitError(f"The memory {self._written} leads outside the project", "Give it a path inside.")
        if os.path.islink(file):
            raise RemitError(f"The memory {file} is a link", "Replace it with a file.")
        return file

    def _make_state(self) -> None:
        self._home.knowledge.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)


def _read(file: Path) -> list[Entry]:
    try:
        text = plain(read_text(file, limits.MEMORY_BYTES))
    except FileNotFoundError:
        text = entries.TITLE
    for name in entries.formats_in(text):
        refuse_newer(name.encode(), file)
    return entries.parse(text)
