import contextlib
import hashlib
import io
import json
import sqlite3

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.core.effects import Effect, Kind, Outcome, Steering
from remit.core.errors import RemitError
from remit.core.signing import Signer
from remit.ledger import store
from remit.ledger.chain import LedgerError
from remit.ledger.exports import extract, verify_export
from remit.ledger.receipts import Receipt
from remit.ledger.store import Ledger

SIGNER = Signer(bytes(32))


def notes(count):
    return [Receipt(kind="notice", reason=f"note {number}.") for number in range(count)]


def opened(folder):
    return contextlib.closing(Ledger(folder, folder / "checkpoint", SIGNER))


def verify(lines):
    return verify_export(io.BytesIO(b"\n".join(lines)), SIGNER.public_key)


@pytest.fixture
def pruned(tmp_path):
    with opened(tmp_path) as ledger:
        ledger.append(notes(6))
        ledger.prune(3)
        yield ledger


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 25)), min_size=1, max_size=6))
def test_any_appending_and_pruning_leaves_a_whole_ledger(tmp_path_factory, monkeypatch, steps):
    monkeypatch.setattr(store, "_PRUNED_AT_ONCE", 3)
    folder, last, gone = tmp_path_factory.mktemp("ledger"), 0, 0
    for count, up_to in steps:
        with opened(folder) as ledger:
            last += len(ledger.append(notes(count)))
            ledger.prune(up_to)
            gone = max(gone, min(up_to, last - 1))
            for whole in (ledger.verify(), verify(ledger.export())):
                assert (whole.receipts, whole.pruned) == (last, gone)
            kept = list(range(gone + 1, last + 1))
            assert (
                [each.id for each in ledger.newest_first()][::-1]
                == [each.id for each in ledger.several(range(1, last + 9))]
                == kept
            )
            assert all(ledger.verify_one(each) >= each for each in kept)


def test_the_anchor_is_as_documented(pruned):
    header, anchor, first, *_ = pruned.export()
    body, signature = anchor.removeprefix(b'{"anchor":').removesuffix(b'"}').rsplit(b',"signature":"', 1)
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(SIGNER.public_key)).verify(
        bytes.fromhex(signature.decode()), b"remit-anchor/1\n" + body
    )
    previous = json.loads(first)["receipt"]["previous"]
    assert json.loads(body) == {
        "format": "remit-anchor/1",
        "header": hashlib.sha256(header).hexdigest(),
        "receipts": 3,
        "hash": previous,
    }


def test_what_was_pruned_is_gone_and_said_to_be(pruned, tmp_path):
    with pytest.raises(RemitError, match="Receipt 3 has been pruned"):
        pruned.get(3)
    pruned.close()
    assert b"note 1." not in (tmp_path / "receipts.db").read_bytes()


def test_no_byte_or_line_of_a_pruned_export_can_change(pruned):
    lines = list(pruned.export())
    data = b"\n".join(lines)
    for at in range(len(data)):
        with pytest.raises(LedgerError):
            verify([data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]])
    for at in range(len(lines)):
        with pytest.raises(LedgerError):
            verify(lines[:at] + lines[at + 1 :])


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM lines WHERE id = 3",
        "DELETE FROM lines WHERE id = 4",
        "DELETE FROM lines WHERE id = 4; UPDATE lines SET id = 4 WHERE id = 3",
    ],
)
def test_pruning_without_the_key_shows(pruned, tmp_path, statement):
    with contextlib.closing(sqlite3.connect(tmp_path / "receipts.db")) as database:
        database.executescript(statement)
    with pytest.raises(LedgerError):
        pruned.verify()


def test_an_extract_verifies_and_names_nothing_private():
    effect = Effect(Kind.WRITE, "/private/a", resolved="/private/b", note="private")
    texts = dict.fromkeys(
        ("session", "project", "task", "call_id", "reason", "reference", "subject", "digest", "result"), "private"
    )
    receipt = Receipt(
        id=7,
        kind="decision",
        verdict="deny",
        effects=(effect,),
        steering=(Steering("path", "/private/a"),),
        outcomes=(Outcome(Kind.WRITE, "private", "private"),),
        **texts,
    )
    lines = list(extract([receipt, receipt], SIGNER))
    assert (verify(lines).receipts, verify(lines).header.format) == (2, "remit-extract/1")
    assert b"private" not in b"".join(lines)
    shared = json.loads(lines[1])["receipt"]
    assert (shared["original"], shared["verdict"], shared["effects"][0]["target"]) == (
        7,
        "deny",
        shared["steering"][0]["value"],
    )
    assert shared["project"].encode() not in b"".join(extract([receipt], SIGNER))
    with pytest.raises(LedgerError):
        verify([lines[0].replace(b"extract", b"ledger"), *lines[1:]])
