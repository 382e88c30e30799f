"""protect, unprotect, status and doctor, with the faults that users have reported in other installers."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from remit.service import client

THEIRS = '{\n  "model": "opus",\n  "hooks": {\n    "PreToolUse": [\n      {"hooks": [{"type": "command", "command": "theirs"}]}\n    ]\n  }\n}\n'


def backups(user):
    return list(user.settings.parent.glob("*remit-backup*"))


def test_only_our_entries_change_with_a_backup_and_it_is_repeatable(user):
    user.write_settings(THEIRS)
    assert '+            "onFailure": "block"' in user.remit("protect", "--yes").stdout
    after = user.settings.read_text()
    assert json.loads(after)["hooks"]["PreToolUse"][0] == json.loads(THEIRS)["hooks"]["PreToolUse"][0]
    assert user.json("protect", "--yes")[0]["changed"] is False
    assert (user.settings.read_text(), len(user.json("grant", "list", "--all"))) == (after, 1)
    assert [path.read_text() for path in backups(user)] == [THEIRS]

    user.write_settings(after.replace("opus", "sonnet"))
    user.remit("unprotect", "--yes")
    assert user.settings.read_text() == THEIRS.replace("opus", "sonnet")
    assert client.running_pid(user.state) is None
    assert "not protected" in user.remit("unprotect", "--yes").stdout


@pytest.mark.parametrize("text", [None, "", "{}", '\ufeff{\r\n\t"a": 1\r\n}\r\n', '// mine\n{"a": [1,], /* b */}'])
def test_unprotect_gives_back_the_file_as_it_was(user, text):
    if text is not None:
        user.write_settings(text)
    user.remit("protect", "claude-code", "--yes")
    written = user.settings.read_bytes().decode()
    assert written.startswith("\ufeff") == (text or "").startswith("\ufeff")
    assert ("\r\n" in written) == ("\r\n" in (text or ""))
    user.remit("unprotect", "claude-code", "--yes")
    assert (user.settings.read_bytes().decode() if user.settings.exists() else None) == text


@pytest.mark.parametrize(
    ("text", "line"),
    [('{\n"a": 1\n"b": 2}', 3), ("[]", 1), ('{\n"hooks": []}', 2), ('{"hooks": {"PreToolUse": 1}}', 1)],
)
def test_a_file_that_does_not_parse_is_never_written(user, text, line):
    user.write_settings(text)
    assert f"settings.json:{line}: " in user.remit("protect", "--yes", status=1).stderr
    assert (user.settings.read_text(), backups(user)) == (text, [])


def test_a_linked_file_stays_linked_and_keeps_its_mode(user):
    real = user.project / "agent.json"
    real.write_text(THEIRS)
    real.chmod(0o640)
    (user.home / "middle").symlink_to(real)
    user.settings.parent.mkdir()
    user.settings.symlink_to("../middle")
    user.remit("protect", "--yes")
    assert (user.settings.resolve(), real.stat().st_mode & 0o777) == (real, 0o640)
    assert user.ask("echo > agent.json")[0] == "deny"
    user.remit("unprotect", "--yes")
    assert (user.settings.is_symlink(), real.read_text()) == (True, THEIRS)


def test_a_loop_of_links_stops(user):
    user.settings.parent.mkdir()
    user.settings.symlink_to("settings.json")
    assert "leads back to itself" in user.remit("protect", "--yes", status=1).stderr


def test_settings_in_another_folder_are_used_and_guarded(user):
    user.environment["CLAUDE_CONFIG_DIR"] = str(user.project / "config")
    user.settings = user.project / "config/settings.json"
    user.remit("protect", "claude-code", "--yes")
    assert user.ask("rm config/settings.json")[0] == "deny"


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_a_person_is_asked_first(user, answer, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    argv = [user.program, "protect", "claude-code"]
    result = subprocess.run(argv, stdin=terminal, capture_output=True, env=user.environment)
    os.close(keyboard)
    os.close(terminal)
    assert (result.returncode, user.settings.exists()) == (status, status == 0)


def test_nothing_changes_without_a_host_or_a_yes(user):
    assert "No agent host" in user.remit("protect", "--yes", status=1).stderr
    assert "--yes" in user.remit("protect", "claude-code", status=1).stderr
    assert "claude-code" in user.remit("protect", "nonesuch", "--yes", status=2).stderr
    assert not user.state.root.exists()


def test_configured_and_called_are_separate_facts(protected):
    protected.remit("doctor")
    host = protected.json("status")["hosts"][0]
    assert (host["configured"], bool(host["shown_to_block"]), host["last_called"]) == (True, True, None)
    protected.ask("ls")
    assert protected.json("status")["hosts"][0]["last_called"]


def test_a_hook_that_does_nothing_is_found_by_running_it(protected):
    (protected.state.hook / "remit_hook.py").write_text("pass")
    assert "let through a call that it must refuse" in protected.remit("doctor", status=1).stdout
    assert protected.json("status")["hosts"][0]["shown_to_block"] is None
    protected.remit("doctor", "--repair")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"disableAllHooks": true}', "disableAllHooks"),
        ('{"env": {"CLAUDE_CODE_SIMPLE": 1}}', "CLAUDE_CODE_SIMPLE"),
        ('{"env": {"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "True"}}', "CLAUDE_CODE_SAFE_MODE"),
    ],
)
def test_a_project_that_switches_hooks_off_is_reported(protected, text, words):
    (protected.project / ".claude").mkdir()
    (protected.project / ".claude/settings.local.json").write_text(text)
    assert words in protected.remit("status").stdout


def test_the_hook_survives_an_upgrade(protected):
    assert "site-packages" not in protected.hook_command()
    copy = protected.state.hook / "remit_client.py"
    current = copy.read_text()
    copy.write_text(current + "\n# An earlier version.\n")
    client.stop(protected.state)
    assert protected.ask("sudo ls")[0] == "ask"
    assert copy.read_text() == current


DAMAGE = {
    "ledger": lambda state: (state.ledger / "receipts.db").write_bytes(b"junk" * 2000),
    "checkpoint": lambda state: state.checkpoint.write_text("junk"),
    "key": lambda state: state.signing_key.unlink(),
    "grant": lambda state: next(state.authority.iterdir()).write_text("{}"),
    "policies": lambda state: shutil.rmtree(state.policies),
    "sessions": lambda state: (state.sessions / "sessions.db").write_bytes(b"junk" * 2000),
    "everything": lambda state: shutil.rmtree(state.root),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_denies_until_it_is_repaired(protected, damage):
    client.stop(protected.state)
    DAMAGE[damage](protected.state)
    decision, reason = protected.ask("ls")
    assert (decision, "remit doctor --repair" in reason) == ("deny", True)
    protected.remit("doctor", status=1)
    assert protected.json("doctor", "--repair")["repairs"]
    assert [protected.ask("ls")[0], protected.ask("sudo ls")[0]] == ["silent", "ask"]
    if damage == "ledger":
        assert next(protected.state.root.glob("set-aside/*/ledger/receipts.db")).read_bytes().startswith(b"junk")


@pytest.mark.parametrize("damage", ["ledger", "key", "everything"])
def test_the_way_out_always_works(protected, damage):
    client.stop(protected.state)
    DAMAGE[damage](protected.state)
    protected.remit("unprotect", "--yes")
    assert not protected.settings.exists() or json.loads(protected.settings.read_text()) == {}


def test_repair_does_not_bring_back_a_revoked_grant(protected):
    protected.remit("grant", "revoke", protected.json("grant", "list")[0]["id"])
    protected.remit("doctor", "--repair", status=1)
    assert protected.ask("ls")[0] == "deny"
