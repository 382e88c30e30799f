"""The raw-content store: the arguments and results of the one task that a person has permitted.

It is a vault with a key of its own. Each time that it is turned on it gets a new key, and turning it off deletes that.
"""

import contextlib
import json
import logging
import shutil
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from remit.authority.records import RawPermit, RawStore
from remit.authority.store import Authority
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import create_secret, stamp
from remit.core.home import Home
from remit.core.redaction import redact
from remit.gate.requests import task_of
from remit.gate.vault import Vault
from remit.ledger.receipts import Receipt

_SHELF = "piece"
_START_AGAIN = "Empty it with `remit raw disable`, then run `remit raw enable`."

log = logging.getLogger(__name__)


class Piece(Struct, frozen=True):
    """A decision's arguments, or an observation's result. `left_out` counts the characters that did not fit."""

    receipt: int
    text: str
    left_out: int
    expires_at: datetime


class RawContent:
    def __init__(self, home: Home) -> None:
        self._home, self._path = home, home.raw / "raw.db"
        self._opened: tuple[object, Vault] | None = None
        self._due: list[tuple[Receipt, Any, RawStore]] | None = None

    def close(self) -> None:
        if self._opened:
            self._opened[1].close()
        self._opened = None

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """What is kept inside is written once the block has ended well. Failing to keep it changes no verdict."""
        due: list[tuple[Receipt, Any, RawStore]] = []
        self._due = due
        try:
            yield
        finally:
            self._due = None
        try:
            if due:
                self._save(due)
        except (RemitError, OSError) as error:
            log.warning("Raw content was not kept: %s", error)

    def keep(self, authority: Authority, receipt: Receipt, content: Any) -> None:
        if self._due is None or not authority.standing(RawPermit):
            return
        now = times.now()
        store, permit = authority.latest(RawStore, now), authority.latest(RawPermit, now)
        # A clock that was set back must not revive a permit.
        if store and permit and permit.issued_at <= now and permit.task == task_of(receipt):
            self._due.append((receipt, content, store))

    def pieces(self, receipts: list[Receipt]) -> dict[int, Piece]:
        if (vault := self._vault()) is None:
            return {}
        with vault.reading():
            found = (vault.get(_name(receipt), Piece) for receipt in receipts)
            return {each.receipt: each for each in found if each and times.now() < each.expires_at}

    def count(self) -> int:
        return vault.count(_SHELF) if (vault := self._vault()) else 0

    def check(self) -> None:
        if vault := self._vault():
            vault.check()

    def tidy(self, authority: Authority) -> None:
        """Make the store if it is on, and delete what has expired. If it is off, delete all of it."""
        if authority.latest(RawStore, times.now()) is None:
            self.erase()
            return
        if not self._home.raw_key.exists():
            self.erase()
            self._home.raw.mkdir(mode=0o700)
            create_secret(self._home.raw_key)
        if vault := self._vault():
            with vault.transaction():
                vault.sweep()

    def erase(self) -> None:
        self.close()
        self._home.raw_key.unlink(missing_ok=True)
        shutil.rmtree(self._home.raw, ignore_errors=True)

    def _save(self, due: list[tuple[Receipt, Any, RawStore]]) -> None:
        vault = self._vault()
        if vault is None:
            raise RemitError("Its key is missing", "Run `remit raw enable`.")
        if (stamp(self._path) or (0, 0, 0))[2] > limits.RAW_BYTES:
            raise RemitError("The store is full", "Empty it with `remit raw disable`.")
        with vault.transaction():
            for receipt, content, store in due:
                whole = content if isinstance(content, str) else _as_text(content)
                text = redact(whole[: limits.RAW_CHARS]).encode(errors="backslashreplace").decode()
                piece = Piece(receipt.id, text, max(0, len(whole) - limits.RAW_CHARS), times.now() + store.keep)
                vault.put(_name(receipt), piece, store.keep.total_seconds(), _SHELF)

    def _vault(self) -> Vault | None:
        """Another process may have erased the store, or made a new one, since it was last used."""
        key = stamp(self._home.raw_key)
        if self._opened and self._opened[0] != key:
            self.close()
        if key and not self._opened:
            self._opened = key, Vault(self._path, self._home.raw_key, "The raw-content store", _START_AGAIN)
        return self._opened[1] if self._opened else None


def _name(receipt: Receipt) -> tuple[str, ...]:
    """A ledger that was restored or started afresh uses the same ids again, but not at the same times."""
    return str(receipt.id), str(receipt.time)


def _as_text(content: Any) -> str:
    """Text stays as it was written, under its name, so that it is easy to read and its secrets are recognised."""
    if not isinstance(content, dict):
        return _as_json(content)
    texts = ((name, each if isinstance(each, str) else _as_json(each)) for name, each in content.items())
    return "\n".join(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts)


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=repr)
