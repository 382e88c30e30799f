"""The lines of a ledger, and their verification. Nothing here does any I/O.

Each receipt names the hash of the whole line before it, signature included. So the one signature of a checkpoint
vouches for every byte before it, and verifying costs a hash for each receipt.
"""

import hashlib
import itertools
from collections.abc import Iterable
from typing import Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from remit.core.errors import RemitError
from remit.core.formats import refuse_newer
from remit.core.signing import Domain, Signer, is_signed
from remit.ledger.receipts import Receipt

T = TypeVar("T")


class LedgerError(RemitError):
    """The ledger is not whole."""


class Header(Struct, frozen=True, forbid_unknown_fields=True):
    """An extract is a chain of its own, made from some of a ledger's receipts."""

    format: Literal["remit-ledger/1", "remit-extract/1"]
    chain: str
    public_key: str


class Head(Struct, frozen=True, forbid_unknown_fields=True):
    """How far a chain reaches: the number of receipts, and the hash of the last line."""

    format: Literal["remit-checkpoint/1"]
    receipts: int
    hash: str


class Anchor(Struct, frozen=True, forbid_unknown_fields=True):
    """Stands for the receipts that were pruned: how many, and the hashes of the last of them and of the header."""

    format: Literal["remit-anchor/1"]
    header: str
    receipts: int
    hash: str


class Whole(Struct, frozen=True):
    """What a verification found. `receipts` and `hash` are those of the head, so `receipts` counts the pruned."""

    receipts: int
    hash: str
    pruned: int
    header: Header


class _AnchorLine(Struct, forbid_unknown_fields=True):
    anchor: Raw
    signature: str


class _ReceiptLine(Struct, omit_defaults=True, forbid_unknown_fields=True):
    receipt: Raw
    signature: str | None = None


class _CheckpointLine(Struct, forbid_unknown_fields=True):
    checkpoint: Raw
    signature: str


class _Link(Struct):
    id: int
    previous: str


def head_at(receipts: int, line: bytes) -> Head:
    return Head("remit-checkpoint/1", receipts, hashlib.sha256(line).hexdigest())


def receipt_line(receipt: Receipt, signer: Signer | None) -> bytes:
    body = msgspec.json.encode(receipt)
    return msgspec.json.encode(_ReceiptLine(Raw(body), signer.sign(Domain.RECEIPT, body) if signer else None))


def checkpoint_line(head: Head, signer: Signer) -> bytes:
    body = msgspec.json.encode(head)
    return msgspec.json.encode(_CheckpointLine(Raw(body), signer.sign(Domain.CHECKPOINT, body)))


def anchor_line(header: bytes, last_pruned: Head, signer: Signer) -> bytes:
    body = msgspec.json.encode(
        Anchor("remit-anchor/1", head_at(0, header).hash, last_pruned.receipts, last_pruned.hash)
    )
    return msgspec.json.encode(_AnchorLine(Raw(body), signer.sign(Domain.ANCHOR, body)))


def is_anchor(line: bytes) -> bool:
    return line.startswith(b'{"anchor":')


def read_header(line: bytes) -> Header:
    refuse_newer(line, "The ledger", LedgerError)
    return _decode(line, Header, "The first line is not the header of a remit ledger")


def read_receipt(line: bytes) -> Receipt:
    return _decode(_decode(line, _ReceiptLine, "A receipt is damaged").receipt, Receipt, "A receipt is damaged")


def read_checkpoint(line: bytes, public_key: str) -> Head:
    refuse_newer(line, "The checkpoint", LedgerError)
    outer = _decode(line, _CheckpointLine, "The checkpoint is missing or damaged, so receipts may have been cut off")
    is_exact = msgspec.json.encode(outer) == line
    if not (is_exact and is_signed(public_key, Domain.CHECKPOINT, bytes(outer.checkpoint), outer.signature)):
        raise LedgerError("The checkpoint's signature does not match")
    return _decode(outer.checkpoint, Head, "The checkpoint is damaged")


def is_sealed(line: bytes, public_key: str) -> bool:
    """Whether this receipt ends a commit, with a good signature."""
    outer = _decode(line, _ReceiptLine, "A receipt is damaged")
    if outer.signature is None or msgspec.json.encode(outer) != line:
        return False
    return is_signed(public_key, Domain.RECEIPT, bytes(outer.receipt), outer.signature)


def verify(header: bytes, lines: Iterable[bytes], public_key: str) -> Whole:
    """Follow the chain to its head, which the caller must still compare with a checkpoint."""
    if read_header(header).public_key != public_key:
        raise LedgerError("The ledger was signed with a different key")
    head, rest = head_at(0, header), iter(lines)
    first = list(itertools.islice(rest, 1))
    if first and is_anchor(first[0]):
        head = _anchored(first.pop(), head, public_key)
    start = head.receipts
    head = follow(head, itertools.chain(first, rest))
    return Whole(head.receipts, head.hash, start, read_header(header))


def follow(head: Head, receipts: Iterable[bytes]) -> Head:
    for position, line in enumerate(receipts, head.receipts + 1):
        problem = f"Receipt {position} is damaged"
        link = _decode(_decode(line, _ReceiptLine, problem).receipt, _Link, problem)
        if link.id != position:
            raise LedgerError(f"Receipt {position} is missing or out of order: {link.id} stands in its place")
        if link.previous != head.hash:
            earlier = f"receipt {position - 1}" if position > 1 else "the header"
            raise LedgerError(f"Receipt {position} does not follow from {earlier}, so one of them was changed")
        head = head_at(position, line)
    return head


def _anchored(line: bytes, header: Head, public_key: str) -> Head:
    outer = _decode(line, _AnchorLine, "The anchor is damaged")
    is_exact = msgspec.json.encode(outer) == line
    if not (is_exact and is_signed(public_key, Domain.ANCHOR, bytes(outer.anchor), outer.signature)):
        raise LedgerError("The anchor's signature does not match")
    anchor = _decode(outer.anchor, Anchor, "The anchor is damaged")
    if anchor.header != header.hash:
        raise LedgerError("The anchor was signed for another header")
    return Head("remit-checkpoint/1", anchor.receipts, anchor.hash)


def compare(head: Head | Whole, checkpoint: Head) -> None:
    if head.receipts != checkpoint.receipts:
        raise LedgerError(f"There are {head.receipts:,} receipts, but the checkpoint says {checkpoint.receipts:,}")
    if head.hash != checkpoint.hash:
        raise LedgerError(f"Receipt {head.receipts} is not the one that the checkpoint was signed for")


def _decode(data: bytes | Raw, shape: type[T], problem: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise LedgerError(problem) from None
