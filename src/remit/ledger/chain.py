"""The lines of a ledger, and their verification. Nothing here does any I/O.

Each receipt names the hash of the whole line before it, signature included. So the one signature of a checkpoint
vouches for every byte before it, and verifying costs a hash for each receipt.
"""

import hashlib
from collections.abc import Iterable
from typing import Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from remit.core.errors import RemitError
from remit.core.signing import Domain, Signer, is_signed
from remit.ledger.receipts import Receipt

T = TypeVar("T")


class LedgerError(RemitError):
    """The ledger is not whole."""


class Header(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["remit-ledger/1"]
    chain: str
    public_key: str


class Head(Struct, frozen=True, forbid_unknown_fields=True):
    """How far a chain reaches: the number of receipts, and the hash of the last line."""

    format: Literal["remit-checkpoint/1"]
    receipts: int
    hash: str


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


def read_header(line: bytes) -> Header:
    return _decode(line, Header, "The first line is not the header of a remit ledger")


def read_receipt(line: bytes) -> Receipt:
    return _decode(_decode(line, _ReceiptLine, "A receipt is damaged").receipt, Receipt, "A receipt is damaged")


def read_checkpoint(line: bytes, public_key: str) -> Head:
    outer = _decode(line, _CheckpointLine, "The checkpoint is missing or damaged, so receipts may have been cut off")
    is_exact = msgspec.json.encode(outer) == line
    if not (is_exact and is_signed(public_key, Domain.CHECKPOINT, bytes(outer.checkpoint), outer.signature)):
        raise LedgerError("The checkpoint's signature does not match")
    return _decode(outer.checkpoint, Head, "The checkpoint is damaged")


def is_sealed(line: bytes, public_key: str) -> bool:
    """Whether this receipt ends a commit, with a good signature."""
    outer = _decode(line, _ReceiptLine, "A receipt is damaged")
    is_exact = msgspec.json.encode(outer) == line
    return is_exact and is_signed(public_key, Domain.RECEIPT, bytes(outer.receipt), outer.signature or "")


def verify(header: bytes, receipts: Iterable[bytes], public_key: str) -> Head:
    """Follow the chain and return its head, which the caller must still compare with a checkpoint."""
    if read_header(header).public_key != public_key:
        raise LedgerError("The ledger was signed with a different key")
    head = head_at(0, header)
    for position, line in enumerate(receipts, 1):
        problem = f"Receipt {position} is damaged"
        link = _decode(_decode(line, _ReceiptLine, problem).receipt, _Link, problem)
        if link.id != position:
            raise LedgerError(f"Receipt {position} is missing or out of order: {link.id} stands in its place")
        if link.previous != head.hash:
            earlier = f"receipt {position - 1}" if position > 1 else "the header"
            raise LedgerError(f"Receipt {position} does not follow from {earlier}, so one of them was changed")
        head = head_at(position, line)
    return head


def compare(head: Head, checkpoint: Head) -> None:
    if head.receipts != checkpoint.receipts:
        raise LedgerError(f"There are {head.receipts:,} receipts, but the checkpoint says {checkpoint.receipts:,}")
    if head.hash != checkpoint.hash:
        raise LedgerError(f"Receipt {head.receipts} is not the one that the checkpoint was signed for")


def _decode(data: bytes | Raw, shape: type[T], problem: str) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise LedgerError(problem) from None
