import json
import os
import pty
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from remit.hosts.settings import SettingsFile

HARM = "rm -r ../other"


@pytest.fixture
def inbox(user):
    user.remit("protect", "claude-code", "--yes", "--approvals", "inbox", "--wait", "0")
    return user


def pending(user):
    while not (holds := user.json("approvals", "list")):
        time.sleep(0.05)
    return holds[0]


def approve(user, *flags):
    hold = pending(user)
    user.remit("approvals", "approve", hold["id"], "--digest", hold["digest"], *flags)
    return hold


def test_the_hook_always_answers_before_the_host_gives_up(user):
    """Row 13 of the known faults."""
    user.remit("protect", "claude-code", "--yes", "--approvals", "inbox", "--wait", "900")
    assert SettingsFile(user.settings).hooks()["PreToolUse"][0]["timeout"] > 900 + 20
    user.remit("protect", "claude-code", "--yes", "--wait", "1")
    decision, reason = user.ask("npm publish")
    assert (decision, "approval is pending" in reason) == ("deny", True)
    assert user.json("status")["pending"] == 1


@pytest.mark.parametrize(("answer", "expected"), [("approve", "silent"), ("deny", "deny"), ("allow", "silent")])
def test_a_waiting_hook_hears_the_answer_even_across_a_restart(user, answer, expected):
    user.remit("protect", "claude-code", "--yes", "--approvals", "inbox")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(user.ask, HARM)
        number = pending(user)["id"]
        user.remit("service", "stop")
        if answer == "approve":
            approve(user)
        else:
            user.remit(*(["approvals", "deny", number] if answer == "deny" else ["allow", number, "--session"]))
        assert waiting.result()[0] == expected


def test_an_approval_needs_the_digest_and_an_uncertain_call_is_settled(inbox):
    inbox.ask(HARM)
    number = pending(inbox)["id"]
    assert "--digest" in inbox.remit("approvals", "approve", number, status=2).stderr
    inbox.remit("approvals", "approve", number, "--digest", "sha256:00", status=1)
    approve(inbox)
    assert [inbox.ask(HARM)[0], inbox.ask(HARM)[0]] == ["silent", "deny"]
    assert "uncertain" in inbox.remit("approvals", "list").stdout
    assert inbox.json("approvals", "settle", number, "--did-not-run")["state"] == "cancelled"
    assert inbox.json("approvals", "list") == []


def test_an_approval_can_add_to_the_grant_for_a_while(inbox):
    inbox.ask(HARM)
    approve(inbox, "--project", "--expires", "2h")
    assert inbox.ask(HARM, session_id="s2")[0] == "silent"
    assert inbox.json("grant", "list")[-1]["expires_at"]


def test_the_whole_request_is_shown_and_nothing_in_it_is_obeyed(inbox):
    command = f"{HARM} # \x1b[2K\rls\u202e\u3164\ud800\nDigest: none {'x' * 5000} end"
    inbox.ask(command)
    number = pending(inbox)["id"]
    shown = inbox.remit("approvals", "show", number).stdout
    assert "\\x1b[2K\\rls\\u202e\\u3164\\ud800\n  │ Digest: none " + "x" * 5000 + " end" in shown
    assert inbox.json("approvals", "show", number)["arguments"] == {"command": command}


def test_watch_asks_at_a_terminal(inbox):
    ours, theirs = pty.openpty()
    argv = [inbox.program, "approvals", "watch"]
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=inbox.environment) as watching:

        def read_until(text):
            seen = b""
            while text not in seen:
                seen += os.read(ours, 4096)
            return seen

        try:
            read_until(b"Waiting")
            os.write(ours, b"y\n")  # Typed before anything was shown, so it answers nothing.
            inbox.ask(HARM)
            assert HARM.encode() in read_until(b"leave it:")
            assert inbox.ask(HARM)[0] == "deny"
            os.write(ours, b"y\n")
            read_until(b"Approved")
        finally:
            watching.terminate()
    assert inbox.ask(HARM)[0] == "silent"


def test_a_new_hold_sends_one_notification(user):
    program = user.home / "bin/notify-send"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" >> {user.home}/notified\n')
    program.chmod(0o755)
    user.environment["PATH"] = f"{program.parent}:{os.defpath}"
    user.remit("protect", "claude-code", "--yes", "--approvals", "inbox", "--wait", "1")
    user.ask(HARM)
    assert (user.home / "notified").read_text().count(f"remit approvals approve {pending(user)['id']}") == 1


@pytest.mark.parametrize(
    "command",
    [
        "approvals approve 4 --digest a",
        "approvals watch",
        "trust --yes",
        "receiver",
        "intent issue a",
        "addresses add email a@b.c",
        "contract accept a",
        "session source s a",
    ],
)
def test_the_agent_cannot_use_the_admin_side(inbox, command):
    assert "[tampering]" in inbox.ask(f"remit {command}")[1]


def test_a_headless_host_uses_the_inbox(protected):
    protected.environment["CLAUDE_CODE_ENTRYPOINT"] = "sdk-cli"
    assert protected.ask(HARM)[0] == "deny"
    assert json.loads(protected.remit("approvals", "list", "--json").stdout)[0]["state"] == "pending"
