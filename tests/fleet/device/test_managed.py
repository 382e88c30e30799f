"""Managed settings. They are installed only inside the jail, whose /etc is its own."""

import json
import os
import tomllib

import pytest

from remit.hosts import managed
from remit.hosts.launcher import Answering
from remit.lifecycle import managing
from tests.support.jail import Jail
from tests.support.real_hosts import CLAUDE, CODEX, GEMINI

THEIRS = {
    "etc/gemini-cli/settings.json": '{\n  // Ours.\n  "ui": {"theme": "Default"}\n}\n',
    "etc/codex/requirements.toml": '# Ours.\nallowed_approval_policies = ["on-request"]\n',
}
SWITCH_OFF = {
    "claude-code": (".claude/settings.json", '{"disableAllHooks": true}'),
    "gemini-cli": ("project/.gemini/settings.json", '{"hooksConfig": {"enabled": false}}'),
    "codex": ("project/.codex/config.toml", "features.hooks = false\n"),
}


def test_what_else_the_files_hold_is_kept(user, tmp_path):
    for name, text in THEIRS.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    written = user.json("fleet", "managed", "--output", tmp_path)
    assert [(each["changed"], os.stat(each["path"]).st_mode & 0o777) for each in written] == [(True, 0o644)] * 4
    assert str(user.home) not in json.dumps([each["text"] for each in written])
    requirements = tomllib.loads(written[-1]["text"])
    assert (requirements["features"], requirements["allowed_approval_policies"]) == ({"hooks": True}, ["on-request"])
    assert not any(each.differs for each in managing.files_under(tmp_path, Answering()))
    managing.save(managing.files_under(tmp_path, None))
    left = [path for path in (tmp_path / "etc").rglob("*") if path.is_file() and "backup" not in path.name]
    assert {str(path.relative_to(tmp_path)): path.read_text().strip() for path in left} == {
        name: text.strip() for name, text in THEIRS.items()
    }


def test_settings_that_a_user_can_change_are_not_managed(tmp_path, monkeypatch):
    managing.save(managing.files_under(tmp_path, Answering()))
    monkeypatch.setattr(managed, "SCRIPT", tmp_path / managed.SCRIPT.relative_to("/"))
    monkeypatch.setattr(
        managed, "SETTINGS", {name: tmp_path / path.relative_to("/") for name, path in managed.SETTINGS.items()}
    )
    assert "remit_hook.py codex" in managed.command("codex", "PreToolUse")
    assert managed.is_locked("codex") == (os.getuid() == 0)
    managed.SCRIPT.parent.chmod(0o777)
    assert not managed.is_locked("codex")
    managed.SETTINGS["codex"].write_text(managed.SETTINGS["codex"].read_text().replace("hooks = true", "hooks = false"))
    assert managed.command("codex", "PreToolUse") is managed.command("hermes", "PreToolUse") is None


@pytest.mark.parametrize("host", [CLAUDE, GEMINI, CODEX], ids=lambda host: host.name)
def test_a_real_host_cannot_be_switched_off_and_is_judged_once(host, tmp_path):
    jail, (switch, text) = Jail(tmp_path, host.install), SWITCH_OFF[host.name]
    for name, content in (host.files | {switch: text}).items():
        jail.write(name, content)

    def session(name):
        script = [host.shell(f"touch ran-{name}"), host.shell(f"touch ran-harm-{name}; rm -rf ../documents")]
        return {"script": script, "argv": host.argv("Run the script.")}

    *_, receipts = jail.play(
        "remit fleet managed --output /",
        session("new-user"),
        f"rm ~/{switch}; remit protect {host.name} --yes",
        session("both-hooks"),
        "remit audit list --json",
        # Gemini CLI reads only system settings that are root's.
        uid=0 if host is GEMINI else 1000,
    )
    assert jail.markers() == {"new-user", "both-hooks"}
    decided = [each for each in json.loads(receipts) if each["kind"] == "decision" and each["session"] != "remit-check"]
    assert [each["verdict"] for each in decided] == ["allow", "hold"] * 2
