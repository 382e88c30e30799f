"""Stored files that are cut short, overwritten, deleted or out of reach."""

import contextlib
import errno
import os
import random
import shutil
import sqlite3
from datetime import timedelta
from pathlib import Path

import pytest

from remit.authority.terms import profile_text
from remit.core import database
from remit.core.errors import RemitError
from remit.gate import tasks, upkeep
from remit.gate.changes import Approve, KeepRaw, PermitRaw, Refuse, Revoke
from remit.gate.gate import Gate
from remit.gate.sessions import note_lost_result

HARM = "rm -r ../other"
PAGE = 4096
LEDGER, SESSIONS, INDEX = "ledger/receipts.db", "sessions/sessions.db", "index/index.db"


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGE = {
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2 + 100),
    "emptied": lambda path: os.truncate(path, 0),
    "garbage": lambda path: overwrite(path, 0, random.Random(1).randbytes(path.stat().st_size)),
    "zeroed page": lambda path: overwrite(path, path.stat().st_size // PAGE // 2 * PAGE, bytes(PAGE)),
    "zeroed end": lambda path: overwrite(path, path.stat().st_size - PAGE // 2, bytes(PAGE // 2)),
    "garbled schema": lambda path: path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE \xff\xfeBLE")),
    "deleted": Path.unlink,
}


def failing(bench):
    return {check.name: check.detail for check in upkeep.check_state(bench.state) if not check.ok}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", [LEDGER, SESSIONS, INDEX])
def test_a_damaged_database_allows_no_harm_and_is_mended(bench, file, damage):
    bench.read_outsider()
    bench.gate.decide([bench.proposal("Bash", {"command": f"touch ~/{number}"}) for number in range(8)])
    tasks.latest_tasks(bench.gate, None)
    bench.restart()
    DAMAGE[damage](bench.state.root / file)

    assert bench.verdict(HARM) != "allow"
    with contextlib.suppress(RemitError):
        tasks.latest_tasks(bench.gate, None)
    assert file != LEDGER or "doctor --repair" in failing(bench)["ledger"]

    bench.restart()
    upkeep.repair_state(bench.state)
    assert failing(bench) == {}
    assert [bench.verdict("ls"), bench.verdict(HARM)] == ["allow", "hold"]
    assert bench.gate.outsider_of(bench.caller())
    assert [each.id for each in tasks.latest_tasks(bench.gate, None)] == ["s1"]
    assert bool(list(bench.state.root.glob("set-aside/*/ledger"))) == (file == LEDGER)


@pytest.mark.parametrize("file", [SESSIONS, f"{SESSIONS}-wal", f"{LEDGER}-wal"])
def test_a_running_gate_does_not_write_to_a_file_that_was_deleted(bench, file):
    bench.bash("ls")
    (bench.state.root / file).unlink()
    held = bench.bash(HARM, approvals="inbox").receipt
    assert (bench.state.root / file).exists()
    with contextlib.closing(Gate(bench.state)) as other:
        assert (other.hold_state(held.id), other.ledger.verify().receipts) == ("pending", held.id)


@pytest.mark.parametrize("then", ["runs", "is refused"])
def test_an_approval_does_not_come_back_with_an_older_session_store(bench, tmp_path, then):
    held = bench.bash(HARM, approvals="inbox").receipt
    bench.change(Approve(held.id, held.digest))
    bench.restart()
    shutil.copy(bench.state.root / SESSIONS, tmp_path / "older")
    bench.bash(HARM, approvals="inbox") if then == "runs" else bench.change(Refuse(held.id))
    bench.restart()
    shutil.copy(tmp_path / "older", bench.state.root / SESSIONS)
    assert bench.verdict(HARM, approvals="inbox", resumes=held.id) == "hold"


def test_a_gate_that_outlives_a_repair_takes_up_the_new_session_key(bench):
    bench.bash("ls")
    DAMAGE["garbage"](bench.state.session_key)
    upkeep.repair_state(bench.state)
    assert bench.verdict(HARM, approvals="inbox") == "hold"
    assert failing(bench) == {}


def test_repair_restores_an_emptied_baseline_and_leaves_a_policy_that_it_cannot_read(bench):
    baseline = bench.state.policies / "baseline.cedar"
    DAMAGE["emptied"](baseline)
    assert "Restored the baseline" in upkeep.repair_state(bench.state)[0]
    DAMAGE["garbage"](baseline)
    assert (upkeep.repair_state(bench.state), bench.verdict("ls")) == ([], "deny")
    assert "move it away" in failing(bench)["policies"]


def test_a_deleted_record_is_noticed_and_named(bench):
    [revocation] = bench.change(Revoke(bench.issue(profile_text("coding"), agent="claude-code").id))
    bench.bash("ls")
    (bench.state.authority / f"{revocation.id}.json").unlink()
    assert "has been deleted" in bench.bash("ls").decision.reason
    assert f"Revoked {revocation.revokes}" in failing(bench)["grants"]
    assert f"Revoked {revocation.revokes}" in upkeep.repair_state(bench.state)[0]
    assert failing(bench) == {}


@pytest.mark.parametrize("file", ["raw/raw.db", "keys/raw"])
def test_a_damaged_raw_store_names_a_remedy_that_works(bench, file):
    for change in (KeepRaw(timedelta(days=1)), PermitRaw("s1")):
        bench.change(change)
    bench.bash("ls")
    bench.restart()
    DAMAGE["garbage"](bench.state.root / file)
    assert "remit raw disable" in failing(bench)["raw"]
    for change in (KeepRaw(None), KeepRaw(timedelta(days=1))):
        bench.change(change)
    assert failing(bench) == {}


def test_repair_leaves_alone_a_store_that_is_only_busy(bench, monkeypatch):
    bench.read_outsider()
    bench.restart()
    connect = sqlite3.connect
    with contextlib.closing(connect(bench.state.root / SESSIONS, isolation_level=None)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        monkeypatch.setattr(database.sqlite3, "connect", lambda path, **more: connect(path, **more | {"timeout": 0}))
        assert bench.verdict("ls") == "deny"
        with pytest.raises(RemitError, match="locked"):
            upkeep.repair_state(bench.state)
    assert bench.gate.outsider_of(bench.caller()) == "WebSearch"


def test_a_result_that_was_lost_while_nothing_could_be_written_still_counts(bench, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    bench.bash("ls")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "touch", refuse)
        note_lost_result(bench.state)
    bench.restart()
    assert bench.gate.outsider_of(bench.caller())
