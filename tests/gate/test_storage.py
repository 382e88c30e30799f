"""The raw-content store, retention, and the index."""

import contextlib
import shutil
import sqlite3
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.core import limits, times
from remit.core.errors import RemitError
from remit.gate import index, retention, tasks
from remit.gate.changes import KeepRaw, PermitRaw, Retain
from remit.ledger.chain import LedgerError
from remit.ledger.receipts import Receipt
from remit.service import chores
from tests.support.bench import Bench

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def kept(bench):
    return [each.text for each in bench.gate.raw.pieces(list(bench.gate.ledger.newest_first())[::-1]).values()]


def on_disk(bench):
    return b"".join(path.read_bytes() for path in bench.state.root.rglob("*") if path.is_file())


def echo(bench, word, session="s1"):
    return bench.run("Bash", {"command": f"echo {word}"}, f"said {word}", session=session)


def test_content_is_kept_only_for_the_one_permitted_task(bench):
    echo(bench, "off")
    with pytest.raises(RemitError, match="is off"):
        bench.change(PermitRaw("s1"))
    assert not bench.state.raw.exists()
    bench.change(KeepRaw(DAY))
    echo(bench, "unpermitted")
    bench.change(PermitRaw("s1"))
    echo(bench, "wanted")
    echo(bench, "other", "s2")
    bench.change(PermitRaw("s2"))
    echo(bench, "replaced")
    assert kept(bench) == ["command: echo wanted", "said wanted"]
    assert b"wanted" not in on_disk(bench)


def test_the_permit_and_the_content_expire(bench, clock, monkeypatch):
    bench.change(KeepRaw(2 * HOUR))
    bench.change(PermitRaw("s1", HOUR))
    echo(bench, "early")
    clock(hours=1)
    echo(bench, "late")
    assert kept(bench) == ["command: echo early", "said early"]
    clock(hours=1)
    assert kept(bench) == []
    monkeypatch.setattr("time.time", lambda: times.now().timestamp() + 1)
    assert "problem" not in chores.do(bench.state, "raw")
    assert bench.gate.raw.count() == 0


def test_turning_it_off_deletes_the_key_and_ends_the_permit(bench):
    for change in (KeepRaw(DAY), PermitRaw("s1")):
        bench.change(change)
    echo(bench, "first")
    key = bench.state.raw_key.read_bytes()
    bench.change(KeepRaw(None))
    assert not bench.state.raw.exists()
    assert key not in on_disk(bench)
    bench.change(KeepRaw(DAY))
    echo(bench, "second")
    assert kept(bench) == []


def test_secrets_are_masked_and_size_is_bounded(bench):
    for change in (KeepRaw(DAY), PermitRaw("s1")):
        bench.change(change)
    bench.run("Bash", {"command": "make"}, {"stdout": "API_KEY=abcd1234efgh\n\ud800", "more": "x" * limits.RAW_CHARS})
    [*_, piece] = bench.gate.raw.pieces(list(bench.gate.ledger.newest_first())[::-1]).values()
    assert piece.text.startswith("stdout:\nAPI_KEY=[redacted]\n\\ud800\nmore: xx")
    assert piece.left_out > 0


def test_a_broken_store_changes_no_verdict(bench):
    for change in (KeepRaw(DAY), PermitRaw("s1")):
        bench.change(change)
    bench.restart()
    (bench.state.raw / "raw.db").write_bytes(b"junk" * 2000)
    assert echo(bench, "on").verdict == "allow"


@pytest.mark.parametrize(
    "change", [KeepRaw(31 * DAY), PermitRaw("s1", 25 * HOUR), PermitRaw("a\nb"), PermitRaw(""), Retain(HOUR)]
)
def test_a_setting_past_its_limit_is_refused(bench, change):
    bench.change(KeepRaw(DAY))
    with pytest.raises(RemitError):
        bench.change(change)


def test_the_running_service_follows_the_commands(protected):
    def call(word):
        protected.ask(f"echo {word}", tool_use_id=word)
        protected.run_hook(
            protected.payload(f"echo {word}", "PostToolUse", tool_use_id=word, tool_response=f"\x1b[2J{word}"),
            "PostToolUse",
        )

    assert "is off" in protected.remit("raw", "status").stdout
    for word in ("one", "two"):
        protected.remit("raw", "disable")
        protected.remit("raw", "enable", "--keep", "2h")
        assert protected.json("raw", "permit", "s1")["permit"]["task"] == "s1"
        call(word)
    protected.remit("raw", "stop")
    call("three")
    assert [each["text"] for each in protected.json("raw", "show", "s1")] == ["command: echo two", "\x1b[2Jtwo"]
    assert "\x1b" not in protected.remit("raw", "show", "s1").stdout
    assert "two" not in protected.remit("audit", "export").stdout.replace('"call_id":"two"', "")


def test_retention_prunes_what_is_old_and_the_gate_goes_on(bench, clock):
    old = echo(bench, "old", "old").receipt
    bench.change(Retain(30 * DAY))
    assert len(tasks.latest_tasks(bench.gate, None)) == 1
    clock(days=2, hours=12)
    recent = echo(bench, "recent").receipt
    for _ in range(14):
        clock(days=2)
        echo(bench, "meanwhile")
    chores.do(bench.state, "retention")
    assert bench.gate.ledger.get(old.id).session == "old"
    clock(days=1)
    chores.do(bench.state, "retention")
    assert bench.gate.ledger.verify().pruned == recent.id - 1
    assert [each.id for each in tasks.latest_tasks(bench.gate, None)] == ["s1"]
    assert echo(bench, "next").verdict == "allow"


def test_pruning_stops_at_what_is_still_needed(bench, clock):
    bench.bind("", "task", expires="60d")
    issued = bench.gate.ledger.span().last - 1
    held = bench.bash("git push -f", approvals="inbox").receipt
    clock(days=50)
    assert retention.prunable(bench.gate, times.now() - DAY) == range(1, issued)
    clock(days=50)
    assert retention.prunable(bench.gate, times.now() - DAY) == range(1, held.id)


def test_pruning_never_hides_damage_or_takes_a_newer_receipt(bench, clock):
    for days in (0, 0, 9, -9, 0, 0, 0, 0, 0, 9):
        clock(days=days)
        bench.gate.ledger.append([Receipt(kind="notice", reason="fine")])
    old = retention.prunable(bench.gate, times.now() - DAY)
    assert old == range(1, 4)
    with contextlib.closing(sqlite3.connect(bench.state.ledger / "receipts.db")) as database, database:
        database.execute("UPDATE lines SET line = replace(line, 'fine', 'fake') WHERE id = 2")
    with pytest.raises(LedgerError):
        retention.prune(bench.gate, old, "test")
    assert bench.gate.ledger.span().pruned == 0


def test_the_commands_prune_and_the_export_still_verifies(protected, tmp_path):
    assert protected.json("audit", "prune", "--older-than", "1d") == {"pruned": 0}
    assert "for ever" in protected.remit("audit", "retain").stdout
    protected.remit("audit", "retain", "2d")
    assert "no terminal" in protected.remit("audit", "prune", "--older-than", "1s", status=1).stderr
    count = protected.json("audit", "prune", "--older-than", "1s", "--yes")["pruned"]
    (export := tmp_path / "export").write_text(protected.remit("audit", "export").stdout)
    assert protected.json("audit", "verify", export)["pruned"] == count > 0
    assert protected.ask("ls")[0] == "silent"
    protected.remit("audit", "list")
    (export := tmp_path / "extract").write_text(protected.remit("audit", "export", "--task", "s1").stdout)
    assert "redacted extract" in protected.remit("audit", "verify", export).stdout


CALLS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["allow", "hold", "deny"])), min_size=1, max_size=7)


@settings(max_examples=30)
@given(st.lists(st.tuples(CALLS, st.sampled_from(["read", "leave", "delete"])), min_size=1, max_size=5))
def test_the_index_agrees_with_the_ledger_whenever_it_is_read(tmp_path_factory, monkeypatch, rounds):
    monkeypatch.setattr(index, "_BATCH", 3)
    with Bench(tmp_path_factory.mktemp("index")) as bench:
        expected = {}
        for calls, then in rounds:
            bench.gate.ledger.append(
                [Receipt(kind="decision", session=name, verdict=verdict) for name, verdict in calls]
            )
            for name, verdict in calls:
                expected[name] = expected.pop(name, Counter()) + Counter([verdict])
            if then == "read":
                tasks.latest_tasks(bench.gate, 1)
            elif then == "delete":
                shutil.rmtree(bench.state.index.parent, ignore_errors=True)
        assert [(each.id, each.verdicts) for each in tasks.latest_tasks(bench.gate, None)] == list(expected.items())


def test_the_index_notices_a_ledger_that_went_another_way(bench, tmp_path):
    bench.gate.ledger.copy_to(tmp_path, tmp_path / "checkpoint")
    echo(bench, "a", "lost")
    tasks.latest_tasks(bench.gate, None)
    bench.restart()
    shutil.copy(tmp_path / "receipts.db", bench.state.ledger)
    shutil.copy(tmp_path / "checkpoint", bench.state.checkpoint)
    for _ in range(2):
        echo(bench, "a", "kept")
    assert [(each.id, each.verdicts) for each in tasks.latest_tasks(bench.gate, None)] == [("kept", {"allow": 2})]


def test_a_damaged_index_is_made_again(bench):
    echo(bench, "a")
    tasks.latest_tasks(bench.gate, None)
    bench.state.index.write_bytes(b"junk" * 2000)
    assert [each.id for each in tasks.latest_tasks(bench.gate, None)] == ["s1"]
