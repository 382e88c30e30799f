"""Verifies an exported ledger, and makes extracts for sharing. Both take constant memory."""

import codecs
import hashlib
import secrets
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from remit.core import limits
from remit.core.effects import Effect
from remit.core.signing import Signer
from remit.ledger import chain
from remit.ledger.chain import Header, LedgerError, Whole
from remit.ledger.receipts import Receipt


def verify_export(file: BinaryIO, public_key: str | None) -> Whole:
    """With no `public_key`, the key is the one in the file's header."""
    lines = _lines(file)
    header = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    public_key = public_key or chain.read_header(header).public_key
    last = next(lines, b"")

    def all_but_last() -> Iterator[bytes]:
        nonlocal last
        for line in lines:
            yield last
            last = line

    whole = chain.verify(header, all_but_last(), public_key)
    chain.compare(whole, chain.read_checkpoint(last, public_key))
    return whole


def extract(receipts: Iterable[Receipt], signer: Signer) -> Iterator[bytes]:
    """Yield a signed chain of these receipts, with what they say of this machine and its people taken out."""
    line = msgspec.json.encode(Header("remit-extract/1", secrets.token_hex(16), signer.public_key))
    head, mask = chain.head_at(0, line), _Mask()
    yield line
    for number, receipt in enumerate(receipts, 1):
        line = chain.receipt_line(replace(mask.receipt(receipt), id=number, previous=head.hash), None)
        head = chain.head_at(number, line)
        yield line
    yield chain.checkpoint_line(head, signer)


class _Mask:
    """Equal values get equal marks. The key is thrown away, so a mark cannot be matched with a guess."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)

    def text(self, value: str) -> str:
        return value and "#" + hashlib.blake2b(value.encode(), key=self._key, digest_size=6).hexdigest()

    def effect(self, effect: Effect) -> Effect:
        return Effect(effect.kind, self.text(effect.target), effect.place, effect.risk)

    def receipt(self, receipt: Receipt) -> Receipt:
        """Only the fields that are named here get out, so one that is added later cannot leak."""
        kept = "time kind channel agent tool verdict advisory rule mode paused delegated_to hold decision event labels"
        masked = "session project task digest result"
        return Receipt(
            **{name: getattr(receipt, name) for name in kept.split()},
            **{name: self.text(value) for name in masked.split() if (value := getattr(receipt, name))},  # type: ignore[arg-type]
            original=receipt.id,
            effects=tuple(map(self.effect, receipt.effects)),
            effects_left_out=receipt.effects_left_out,
            steering=tuple(replace(each, value=self.text(each.value)) for each in receipt.steering),
            outcomes=tuple(
                replace(each, target=self.text(each.target), digest=each.digest and self.text(each.digest))
                for each in receipt.outcomes
            ),
        )


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(limits.RECEIPT_BYTES + 1):
        if len(line) > limits.RECEIPT_BYTES:
            raise LedgerError(f"A line is longer than {limits.RECEIPT_BYTES:,} bytes")
        if line.strip():
            yield line.strip()
