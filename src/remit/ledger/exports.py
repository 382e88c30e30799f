"""Verifies an exported ledger, in constant memory."""

import codecs
from collections.abc import Iterator
from typing import BinaryIO

from remit.core import limits
from remit.ledger import chain
from remit.ledger.chain import Head, LedgerError


def verify_export(file: BinaryIO, public_key: str | None) -> tuple[Head, str]:
    """Return the head and the key that signed it. With no `public_key`, that is the one in the file's header."""
    lines = _lines(file)
    header = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    public_key = public_key or chain.read_header(header).public_key
    last = next(lines, b"")

    def all_but_last() -> Iterator[bytes]:
        nonlocal last
        for line in lines:
            yield last
            last = line

    head = chain.verify(header, all_but_last(), public_key)
    chain.compare(head, chain.read_checkpoint(last, public_key))
    return head, public_key


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(limits.RECEIPT_BYTES + 1):
        if len(line) > limits.RECEIPT_BYTES:
            raise LedgerError(f"A line is longer than {limits.RECEIPT_BYTES:,} bytes")
        if line.strip():
            yield line.strip()
