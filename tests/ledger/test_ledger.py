import contextlib
import hashlib
import io
import json
import shutil
import sqlite3

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given
from hypothesis import strategies as st

from remit.core.signing import Signer
from remit.ledger.chain import LedgerError
from remit.ledger.exports import verify_export
from remit.ledger.receipts import Receipt
from remit.ledger.store import Ledger

SIGNER = Signer(bytes(32))


def notes(count):
    return [Receipt(kind="notice", reason=f"note {number}") for number in range(count)]


@pytest.fixture
def reopen(tmp_path):
    (tmp_path / "ledger").mkdir()
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(
            contextlib.closing(Ledger(tmp_path / "ledger", tmp_path / "checkpoint", SIGNER))
        )


@pytest.fixture
def ledger(reopen):
    made = reopen()
    for count in (1, 3, 1):
        made.append(notes(count))
    return made


def verify(lines, key=SIGNER.public_key):
    return verify_export(io.BytesIO(b"\n".join(lines) + b"\n"), key)


def test_an_export_verifies_by_the_documented_steps_alone(ledger):
    """This is the verifier of docs/ledger.md. It shares no code with remit."""
    header, *receipts, checkpoint = ledger.export()
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(json.loads(header)["public_key"]))
    previous = hashlib.sha256(header).hexdigest()
    for number, line in enumerate(receipts, 1):
        receipt = json.loads(line)["receipt"]
        assert (receipt["id"], receipt["previous"]) == (number, previous)
        previous = hashlib.sha256(line).hexdigest()
    signed, signature = checkpoint.removeprefix(b'{"checkpoint":').removesuffix(b'"}').rsplit(b',"signature":"', 1)
    key.verify(bytes.fromhex(signature.decode()), b"remit-checkpoint/1\n" + signed)
    assert json.loads(signed) == {"format": "remit-checkpoint/1", "receipts": 5, "hash": previous}


def test_an_export_survives_being_saved_on_windows(ledger):
    text = b"\xef\xbb\xbf" + b"\r\n".join(ledger.export()) + b"\r\n\r\n"
    assert verify_export(io.BytesIO(text), None).receipts == 5


def test_changing_any_byte_of_an_export_shows(ledger):
    data = b"\n".join(ledger.export())
    for at in range(len(data)):
        with pytest.raises(LedgerError):
            verify_export(io.BytesIO(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]), None)


@given(order=st.lists(st.integers(0, 6), max_size=8) | st.permutations(range(7)))
def test_any_other_choice_or_order_of_lines_shows(ledger, order):
    lines = list(ledger.export())
    if list(order) == list(range(7)):
        assert verify(lines).receipts == 5
    else:
        with pytest.raises(LedgerError):
            verify([lines[position] for position in order])


def test_cutting_an_export_off_anywhere_shows(ledger):
    data = b"\n".join(ledger.export())
    for length in range(len(data)):
        with pytest.raises(LedgerError):
            verify_export(io.BytesIO(data[:length]), None)


def test_another_key_is_refused(ledger):
    with pytest.raises(LedgerError, match="different key"):
        verify(ledger.export(), Signer(b"\1" * 32).public_key)


@pytest.mark.parametrize("number", range(1, 6))
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE lines SET line = replace(line, 'note', 'edit') WHERE id = {}",
        "DELETE FROM lines WHERE id = {}",
        "DELETE FROM lines WHERE id >= {}",
        "UPDATE lines SET id = 6 WHERE id = {}",
        "UPDATE lines SET id = -1 WHERE id = {}",
    ],
)
def test_changing_the_store_shows(ledger, tmp_path, statement, number):
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger/receipts.db", isolation_level=None)) as connection:
        connection.execute(statement.format(number))
    with pytest.raises(LedgerError):
        ledger.verify()


@pytest.mark.parametrize("name", ["ledger/*", "checkpoint"])
def test_removing_the_store_or_its_checkpoint_shows_even_while_it_is_open(ledger, tmp_path, name):
    for path in tmp_path.glob(name):
        path.unlink()
    for attempt in (lambda: ledger.append(notes(1)), ledger.verify):
        with pytest.raises(LedgerError):
            attempt()


def test_a_checkpoint_left_behind_by_a_crash_catches_up(ledger, reopen, tmp_path):
    shutil.copy(tmp_path / "checkpoint", tmp_path / "earlier")
    ledger.append(notes(2))
    shutil.copy(tmp_path / "earlier", tmp_path / "checkpoint")
    assert verify(reopen().export()).receipts == 7


def test_an_unsigned_receipt_cannot_be_added(ledger, tmp_path):
    forged = json.dumps(
        {"receipt": {"id": 6, "previous": ledger.verify().hash, "kind": "notice"}}, separators=(",", ":")
    )
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger/receipts.db", isolation_level=None)) as connection:
        connection.execute("INSERT INTO lines VALUES (6, ?)", (forged,))
    with pytest.raises(LedgerError, match="not signed"):
        ledger.verify()


def test_two_writers_share_one_chain(ledger, reopen):
    other = reopen()
    assert [writer.append(notes(1))[0].id for writer in (other, ledger, other)] == [6, 7, 8]
    assert ledger.verify().receipts == 8
