"""The ledger on disk: receipts in SQLite, and a checkpoint kept apart so that cutting them off shows."""

import contextlib
import fcntl
import itertools
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from remit.core import database, times
from remit.core.errors import REPAIR, DamagedError, RemitError
from remit.core.redaction import recordable
from remit.core.signing import Signer
from remit.ledger import chain
from remit.ledger.chain import Head, Header, LedgerError, Whole
from remit.ledger.receipts import Receipt, redacted

# Line 0 is the header. Once the ledger has been pruned, the anchor is in place of the last receipt that went.
_SCHEMA = "CREATE TABLE IF NOT EXISTS lines (id INTEGER PRIMARY KEY, line BLOB NOT NULL)"
# A damaged page can hold a value of any type.
_LINE = "CAST(ifnull(line, '') AS BLOB)"
_SELECT = f"SELECT id, {_LINE} FROM lines"  # noqa: S608
# The checkpoint is rewritten in place, which is atomic while it fits in one sector.
_CHECKPOINT_BYTES = 512
_PAGE = 100
_PRUNED_AT_ONCE = 500


class Span(NamedTuple):
    """The ledger holds the receipts after `pruned`, up to `last`."""

    chain: str
    pruned: int
    last: int


class Commit:
    """Receipts that will reach the disk together. Each has its id from the moment that it is added."""

    def __init__(self, last: int) -> None:
        self.receipts: list[Receipt] = []
        self._last, self._time = last, times.now()

    @property
    def next_id(self) -> int:
        return self._last + len(self.receipts) + 1

    def add(self, receipt: Receipt) -> Receipt:
        self.receipts.append(replace(redacted(receipt), id=self.next_id, time=self._time))
        return self.receipts[-1]


class Ledger:
    """Several processes may append: each takes a lock on the checkpoint and continues the one chain."""

    def __init__(self, folder: Path, checkpoint: Path, signer: Signer) -> None:
        self._path = folder / "receipts.db"
        self._checkpoint_path = checkpoint
        self._signer = signer
        self._connection: sqlite3.Connection | None = None
        self._identity: object = None
        self._trusted: tuple[Head, bytes] | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._trusted = None

    def append(self, receipts: Sequence[Receipt]) -> list[Receipt]:
        """Commit the receipts together, and return them as recorded. They are on disk when this returns."""
        with self.appending() as commit:
            return [commit.add(receipt) for receipt in receipts]

    @contextmanager
    def appending(self) -> Iterator[Commit]:
        """Whatever is added inside is on disk when the block ends, or else none of it is."""
        with self._locked() as (connection, checkpoint):
            head = self._checked_head(connection, checkpoint)
            commit, rows = Commit(head.receipts), []
            yield commit
            for receipt in commit.receipts:
                signer = self._signer if receipt is commit.receipts[-1] else None
                line = chain.receipt_line(replace(receipt, previous=head.hash), signer)
                head = chain.head_at(receipt.id, line)
                rows.append((receipt.id, line))
            if rows:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    connection.executemany("INSERT INTO lines VALUES (?, ?)", rows)
                self._write_checkpoint(checkpoint, head)

    def verify(self) -> Whole:
        """Check every receipt, raising `LedgerError` unless the ledger is whole."""
        with self._locked() as (connection, checkpoint):
            sealed = self._checked_head(connection, checkpoint)
        lines = self._lines(sealed.receipts)
        whole = chain.verify(next(lines, b""), lines, self._signer.public_key)
        chain.compare(whole, sealed)
        return whole

    def check_pages(self) -> None:
        """Every receipt can be whole in a file that is too damaged to take another."""
        with self._reading() as connection:
            database.check(connection)

    def verify_one(self, number: int) -> int:
        """Follow the chain from one receipt to the signature that ends its commit, and return that receipt's id."""
        with self._reading() as connection, contextlib.closing(connection.cursor()) as rows:
            head = None
            for position, line in rows.execute(f"{_SELECT} WHERE id >= ? ORDER BY id", (number,)):
                if head is None and not position == chain.read_receipt(line).id == number:
                    break
                head = chain.follow(head, [line]) if head else chain.head_at(number, line)
                if chain.is_sealed(line, self._signer.public_key):
                    return head.receipts
        raise LedgerError(f"No signature covers receipt {number}")

    def head(self) -> Head:
        with self._locked() as (connection, checkpoint):
            return self._checked_head(connection, checkpoint)

    def hash_at(self, receipts: int) -> str | None:
        """Return the hash that the head had at this count, unless that line was pruned or is not there."""
        with self._reading() as connection:
            row = connection.execute(f"{_SELECT} WHERE id = ?", (min(max(receipts, -1), 2**62),)).fetchone()
        return None if row is None or chain.is_anchor(row[1]) else chain.head_at(*row).hash

    def span(self) -> Span:
        with self._reading() as connection:
            rows = connection.execute(f"{_SELECT} ORDER BY id LIMIT 2").fetchall()
            last = connection.execute("SELECT max(id) FROM lines").fetchone()[0]
        pruned = rows[1][0] if rows[1:] and chain.is_anchor(rows[1][1]) else 0
        return Span(chain.read_header(rows[0][1]).chain if rows else "", pruned, last or 0)

    def prune(self, last: int) -> None:
        """Delete the receipts up to `last`, and leave an anchor. The newest receipt always stays.

        Verify first, or an anchor could hide damage. It goes in small steps, so that no call waits for long.
        """
        while True:
            with self._locked() as (connection, checkpoint):
                head, pruned = self._checked_head(connection, checkpoint), self.span().pruned
                if (step := min(last, head.receipts - 1, pruned + _PRUNED_AT_ONCE)) <= pruned:
                    return
                # A checkpoint that a crash left behind must still find its receipt.
                os.fsync(checkpoint)
                header, gone = connection.execute(f"{_SELECT} WHERE id IN (0, ?) ORDER BY id", (step,)).fetchall()
                anchor = chain.anchor_line(header[1], chain.head_at(*gone), self._signer)
                connection.execute("PRAGMA secure_delete = ON")
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    connection.execute("DELETE FROM lines WHERE id BETWEEN 1 AND ?", (step,))
                    connection.execute("INSERT INTO lines VALUES (?, ?)", (step, anchor))
            time.sleep(0.002)

    def copy_to(self, folder: Path, checkpoint: Path) -> None:
        """Write a ledger that is this one as it stands now. Calls go on meanwhile."""
        with self._reading() as connection, contextlib.closing(sqlite3.connect(folder / self._path.name)) as copy:
            try:
                with self._locked() as (_, descriptor):
                    line = chain.checkpoint_line(self._checked_head(connection, descriptor), self._signer)
                    # This begins the snapshot, while nobody can append.
                    connection.execute("BEGIN")
                    connection.execute(f"{_SELECT} LIMIT 1").fetchall()
                connection.backup(copy)
            finally:
                self.close()
        checkpoint.write_bytes(line + b"\n")

    def export(self) -> Iterator[bytes]:
        """Yield the header, every receipt and the checkpoint."""
        with self._locked() as (connection, checkpoint):
            head = self._checked_head(connection, checkpoint)
        yield from self._lines(head.receipts)
        yield chain.checkpoint_line(head, self._signer)

    def get(self, number: int) -> Receipt:
        with self._reading() as connection:
            row = connection.execute(f"{_SELECT} WHERE id = ? AND id > 0", (min(abs(number), 2**62),)).fetchone()
        if row is None or number < 0 or chain.is_anchor(row[1]):
            is_pruned = 0 < number <= self.span().pruned
            problem = f"Receipt {number} has been pruned" if is_pruned else f"There is no receipt {number}"
            raise RemitError(problem, "See `remit audit list`.")
        return chain.read_receipt(row[1])

    def several(self, numbers: Iterable[int]) -> Iterator[Receipt]:
        """Yield those of these receipts that are there, in the order given."""
        wanted = iter(numbers)
        query = f"SELECT {_LINE} FROM json_each(?) CROSS JOIN lines ON lines.id = value ORDER BY key"  # noqa: S608
        while page := list(itertools.islice(wanted, 10 * _PAGE)):
            with self._reading() as connection:
                rows = connection.execute(query, (msgspec.json.encode(page).decode(),)).fetchall()
            yield from (chain.read_receipt(line) for (line,) in rows if not chain.is_anchor(line))

    def newest_first(self, field: str = "", value: str = "", after: int = 0, before: int = 2**62) -> Iterator[Receipt]:
        """Yield every receipt, or those in which `field` has this text. Only those are decoded."""
        needle = msgspec.json.encode({field: recordable(value)})[1:-1] if field else b""
        query = f"{_SELECT} WHERE id > ? AND id < ? AND instr(CAST(line AS BLOB), ?) ORDER BY id DESC LIMIT ?"
        # No query is left open while the caller works, and a search goes no further back than it is asked to.
        page = 1 if field else _PAGE
        while True:
            with self._reading() as connection:
                rows = connection.execute(query, (max(after, 0), before, needle, page)).fetchall()
            yield from (chain.read_receipt(line) for _, line in rows if not chain.is_anchor(line))
            if len(rows) < page:
                return
            before = rows[-1][0]

    def _lines(self, last: int) -> Iterator[bytes]:
        with self._reading() as connection:
            rows = connection.execute(f"{_SELECT} WHERE id <= ? ORDER BY id", (last,))
            position = 0
            for number, line in rows:
                if number != position and not (position == 1 and chain.is_anchor(line)):
                    raise LedgerError(f"Receipt {position} is missing or out of order")
                position = number + 1
                yield line

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            # A file that was deleted or swapped would swallow receipts, so the one at the path is always used.
            if self._connection is None or database.identity(self._path) != self._identity:
                self.close()
                self._connection = database.connect(self._path, _SCHEMA, version=1)
                self._identity = database.identity(self._path)
            yield self._connection
        except database.FAILURES as error:
            found = database.failure("The ledger", self._path, error)
            self.close()
            raise LedgerError(found.problem, REPAIR) if isinstance(found, DamagedError) else found from None

    @contextmanager
    def _locked(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        with self._reading() as connection:
            checkpoint = os.open(self._checkpoint_path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(checkpoint, fcntl.LOCK_EX)
                yield connection, checkpoint
            finally:
                os.close(checkpoint)

    def _checked_head(self, connection: sqlite3.Connection, checkpoint: int) -> Head:
        """Return the head, if it is what was last signed. Appending to any other would hide the damage."""
        written = os.pread(checkpoint, _CHECKPOINT_BYTES, 0).strip()
        last = connection.execute(f"{_SELECT} ORDER BY id DESC LIMIT 1").fetchone()
        if last is None and not written:
            header = Header("remit-ledger/1", secrets.token_hex(16), self._signer.public_key)
            last = 0, msgspec.json.encode(header)
            connection.execute("INSERT INTO lines VALUES (?, ?)", last)
        head = chain.head_at(*last or (0, b""))
        if self._trusted == (head, written):
            return head
        try:
            if written or head.receipts:
                self._compare(connection, head, chain.read_checkpoint(written, self._signer.public_key))
        except LedgerError as error:
            raise LedgerError(error.problem, error.remedy or REPAIR) from None
        self._write_checkpoint(checkpoint, head)
        os.fsync(checkpoint)
        return head

    def _compare(self, connection: sqlite3.Connection, head: Head, signed: Head) -> None:
        if head.receipts <= signed.receipts:
            chain.compare(head, signed)
            return
        # A crash can leave the checkpoint behind. Then the last commit's own signature vouches for the rest.
        rows = connection.execute(
            f"{_SELECT} WHERE id IN (?, ?) ORDER BY id", (signed.receipts, head.receipts)
        ).fetchall()
        chain.compare(chain.head_at(*rows[0]), signed)
        if not chain.is_sealed(rows[-1][1], self._signer.public_key):
            raise LedgerError(f"Receipt {head.receipts} is not signed")

    def _write_checkpoint(self, checkpoint: int, head: Head) -> None:
        line = chain.checkpoint_line(head, self._signer)
        os.pwrite(checkpoint, line.ljust(_CHECKPOINT_BYTES - 1) + b"\n", 0)
        self._trusted = head, line
