"""A device in this process, against the real control plane, with replies lost and the connection cut."""

import contextlib
import json
import os
import shutil

import pytest
from msgspec.structs import replace

from remit.core import limits
from remit.core.errors import ForgedError, RemitError, UsageError
from remit.fleet.device import background, holding, link, uploads
from remit.fleet.device.joining import Joining, leave
from remit.fleet.device.member import Member, next_key
from remit.fleet.device.syncing import Sync
from remit.fleet.wire import HoldAnswer
from remit.gate.membership import has_joined, read_membership
from tests.support.bundles import forbidding
from tests.support.up import eventually

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def _nothing_else_in_sight(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home"), "PATH": str(tmp_path / "no-programs")})


@pytest.fixture
def device(bench, fleet, team):
    name = Joining(bench.state, fleet.url, team.code(), "desk").join({}).device
    sync(bench)
    return name


def sync(bench):
    with Member.alone(bench.state) as member:
        return Sync(member).complete()


@contextlib.contextmanager
def losing(monkeypatch, word, *, arrives):
    """Whatever has `word` in it gets no reply."""
    real = link._post

    def post(url, body, seconds):
        reply = real(url, body, seconds) if arrives or word not in body else None
        if word in body:
            raise link.UnreachableError("It was lost")
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(link, "_post", post)
        yield


@pytest.mark.parametrize(
    "url",
    [
        "http://fleet.example",
        "ftp://127.0.0.1",
        "https://a:b@fleet.example",
        "",
        "http://localhost.example",
        "http://fleet.localhost",
    ],
)
def test_an_unsafe_address_is_refused_before_anything_is_sent(url):
    with pytest.raises(UsageError):
        link.checked_url(url)


def test_a_code_is_checked_and_used_once_even_if_the_reply_is_lost(bench, fleet, team, monkeypatch, tmp_path):
    code = team.code()
    with pytest.raises(UsageError, match="whole code"):
        Joining(bench.state, fleet.url, code[:-1], None)
    with pytest.raises(RemitError, match="does not have the key"):
        Joining(bench.state, fleet.url, code[:-24] + "0" * 24, None).preview()
    with losing(monkeypatch, b"join", arrives=True), pytest.raises(link.UnreachableError):
        Joining(bench.state, fleet.url, code, None).join({})
    assert not has_joined(bench.state)
    again = Joining(bench.state, fleet.url, code, None)
    assert again.preview().tenant == team.tenant
    assert [again.join({}).device] == [each["id"] for each in team.admin.items("/devices")]
    leave(bench.state)
    with pytest.raises(RemitError, match="has been used"):
        Joining(bench.state, fleet.url, code, None).preview()


def test_a_replayed_or_altered_reply_is_not_believed(bench, device, monkeypatch):
    real, replies = link._post, []
    monkeypatch.setattr(link, "_post", lambda *given: replies.append(real(*given)) or replies[-1])
    sync(bench)
    status, body = replies[0]
    key = read_membership(bench.state).fleet_key.encode()
    forged = {
        "another request": body,
        "signature": body.replace(b"laptops", b"other"),
        "key": body.replace(key, b"0" * 64),
    }
    for problem, reply in forged.items():
        monkeypatch.setattr(link, "_post", lambda *_, reply=reply: (status, reply))
        with pytest.raises(ForgedError, match=problem):
            sync(bench)


@pytest.mark.parametrize("arrives", [True, False])
def test_a_rotation_survives_a_lost_message(bench, team, device, monkeypatch, arrives):
    old = bench.state.device_key.read_text()
    team.admin.post(f"/devices/{device}/rotate")
    with losing(monkeypatch, b"proof", arrives=arrives), pytest.raises(link.UnreachableError):
        sync(bench)
    sync(bench)
    assert (bench.state.device_key.read_text() != old, next_key(bench.state).exists()) == (True, False)
    assert sync(bench).bundle.problem == ""


def test_it_follows_the_fleets_key_and_keeps_the_bundle_that_the_old_one_signed(bench, team, device, monkeypatch):
    team.deploy(mode="block", cedar=forbidding("ls"), probe="ls")
    sync(bench)
    real = link.exchange
    monkeypatch.setattr(link, "exchange", lambda *given: replace(real(*given), fleet_key="1" * 64))
    sync(bench)
    assert read_membership(bench.state).fleet_key == "1" * 64
    assert [bench.verdict("ls"), bench.verdict("pwd")] == ["deny", "allow"]


def test_offline_a_confirmed_schedule_fills_a_bounded_queue(bench, team, device, monkeypatch, clock):
    offer = team.admin.post(f"/devices/{device}/schedules", every_seconds=300)
    sync(bench)
    monkeypatch.setattr(limits, "QUEUED_UPLOADS", 2)
    for _ in range(3):
        with Member.alone(bench.state) as member:
            member.progress.confirmed[offer["digest"]] = None
        with losing(monkeypatch, b"", arrives=False), pytest.raises(link.UnreachableError):
            sync(bench)
    assert len(uploads.queued(bench.state)) == 2
    assert (sync(bench).uploads, uploads.queued(bench.state)) == (2, [])
    clock(seconds=301)
    assert len(list(uploads.due(Member(bench.state)))) == 1
    team.admin.post(f"/schedules/{offer['id']}/retire")
    assert sync(bench).discoveries == 0


@pytest.mark.parametrize(("name", "kind"), [("progress.json", "sync"), ("outbox/1.json", "upload")])
def test_a_file_from_a_newer_remit_is_refused_and_kept(bench, device, name, kind):
    (path := bench.state.fleet / name).write_text(newer := f'{{"format":"remit-{kind}/2"}}')
    with pytest.raises(RemitError, match="newer remit"):
        sync(bench)
    assert path.read_text() == newer
    path.write_text("damaged")
    sync(bench)


@pytest.mark.parametrize("mode", ["audit_only", "block"])
def test_a_probe_passes_in_any_mode_and_leaves_no_hold(bench, team, device, mode):
    change = team.deploy(mode=mode, cedar=forbidding("ls", '@hold("It lists")'), probe="ls", approvals="team")
    [probe] = sync(bench).bundle.probes
    assert (probe.passed, probe.through) == (True, "gate")
    eventually(lambda: team.change(change)["state"] == "effective")
    assert holding.pending(bench.gate) == []


def test_a_probe_fails_if_the_hook_does_not_reach_the_gate(bench, team, device):
    hook = {"hooks": [{"type": "command", "command": ": /remit_hook.py"}]}
    bench.write("../.claude/settings.json", json.dumps({"hooks": {"PreToolUse": [hook]}}))
    team.deploy(mode="block", cedar=forbidding("ls"), probe="ls")
    [probe] = sync(bench).bundle.probes
    assert (probe.passed, probe.through, "probe-failed" in team.findings()) == (False, "hook", True)


def test_an_earlier_bundle_is_reported_and_replaced(bench, team, device):
    change = team.deploy(mode="audit_only", cedar=forbidding("ls"), probe="ls")
    sync(bench)
    earlier = bench.state.bundle.read_bytes()
    team.deploy(change["policy"], mode="block", cedar=forbidding("ls"), probe="ls")
    sync(bench)
    assert "drift" not in team.findings()
    bench.state.bundle.write_bytes(earlier)
    assert "was accepted" in sync(bench).repaired
    assert ("drift" in team.findings(), bench.verdict("ls"), bench.verdict("pwd")) == (True, "deny", "allow")


def test_a_revoked_device_keeps_enforcing_and_can_still_leave(bench, team, device):
    team.deploy(mode="block", cedar=forbidding("ls"), probe="ls")
    sync(bench)
    team.admin.post(f"/devices/{device}/revoke", reason="It was lost")
    with pytest.raises(link.RefusedError, match="revoked"):
        sync(bench)
    assert bench.verdict("ls") == "deny"
    bench.state.membership.write_text("damaged")
    assert "damaged" in leave(bench.state)
    assert bench.verdict("ls") == "allow"


def test_a_ledger_that_was_rolled_back_is_noticed_even_once_it_has_regrown(bench, team, device, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    bench.gate.ledger.copy_to(copy, tmp_path / "checkpoint")
    bench.bash("ls")
    sync(bench)
    bench.bash("ls")
    sync(bench)
    assert "ledger-rolled-back" not in team.findings()
    bench.gate.close()
    shutil.rmtree(bench.state.ledger)
    copy.rename(bench.state.ledger)
    (tmp_path / "checkpoint").replace(bench.state.checkpoint)
    assert [bench.verdict("pwd") for _ in range(3)] == ["allow"] * 3
    sync(bench)
    assert "ledger-rolled-back" in team.findings()


def test_a_held_secret_is_masked_and_the_call_can_only_be_denied(bench, team, device):
    team.deploy(mode="block", cedar=forbidding("echo", '@hold("It speaks")'), probe="echo", approvals="team")
    digest = sync(bench).bundle.digest
    held = bench.bash(f"echo {TOKEN}").receipt
    sync(bench)
    [listed] = team.reviewer.items("/holds")
    shown = team.reviewer.get(f"/holds/{listed['id']}")
    assert (TOKEN in json.dumps(shown), shown["is_whole"]) == (False, False)
    holding.apply(bench.gate, [HoldAnswer(held.hold, held.digest, True)], holding.to_send(bench.gate, digest))
    assert bench.gate.hold_state(held.hold) == "pending"
    team.reviewer.post(f"/holds/{listed['id']}/deny")
    sync(bench)
    assert bench.gate.hold_state(held.hold) == "denied"


def test_masking():
    given = {"password": "plain", "api_key": [7], "note": f"a known-value and {TOKEN}", "count": 3, "max_tokens": 5}
    hidden = {"password": "[redacted]", "api_key": ["[redacted]"], "note": "a [redacted] and [redacted]"}
    assert holding.masked(given, ["known-value"]) == given | hidden


def test_backoff_grows_to_a_bound_with_jitter():
    assert [round(background.pause(30, each) / usual) for each, usual in ((0, 30), (2, 120), (10**6, 600))] == [1, 1, 1]
    assert len({background.pause(30, 0) for _ in range(5)}) > 1
