import json
import os
import runpy
import shutil
from types import SimpleNamespace

import pytest

from remit.hosts.registry import HOSTS

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js, to try OpenClaw's plugin")


@pytest.fixture
def everyone(user):
    user.environment["PATH"] = f"{os.path.dirname(shutil.which('node'))}:{os.defpath}"
    for host in HOSTS.values():
        (user.home / host.folder).mkdir()
    return user


def files_of(user):
    return [
        path
        for host in HOSTS.values()
        for path in (user.home / host.folder).rglob("*")
        if path.is_file() and "backup" not in path.name
    ]


def test_one_command_covers_every_host_and_another_leaves_nothing(everyone):
    assert [(each["host"], each["shown_to_block"]) for each in everyone.json("protect", "--yes")] == [
        (name, True) for name in HOSTS
    ]
    assert not any(each["changed"] for each in everyone.json("protect", "--yes"))
    assert all(host["configured"] and host["lets_past"] for host in everyone.json("status")["hosts"])
    for path in files_of(everyone):
        assert "[tampering]" in everyone.ask(f"rm {path}")[1]
    everyone.remit("unprotect", "--yes")
    assert files_of(everyone) == []


def test_one_host_whose_file_does_not_parse_does_not_stop_the_others(everyone):
    (everyone.home / ".hermes/config.yaml").write_text("a: [")
    reports = {each["host"]: each for each in everyone.json("protect", "--yes", status=1)}
    assert "config.yaml:1: " in reports.pop("hermes")["problems"][0]
    assert all(each["shown_to_block"] for each in reports.values())


@pytest.mark.parametrize(
    ("host", "path", "change", "words"),
    [
        (
            "gemini-cli",
            "project/.gemini/settings.json",
            lambda _: '{"hooksConfig": {"enabled": false}}',
            "hooksConfig.enabled",
        ),
        ("gemini-cli", ".gemini/trustedFolders.json", lambda _: '{"/": "DO_NOT_TRUST"}', "does not trust"),
        ("codex", "project/.codex/config.toml", lambda _: "features.hooks = false", "features.hooks"),
        ("codex", ".codex/config.toml", lambda _: "", "skips them"),
        ("hermes", ".hermes/config.yaml", lambda text: text + "  disabled: [remit]\n", "plugins.disabled"),
        ("hermes", ".hermes/plugins/remit/__init__.py", lambda _: "def register(ctx): pass", "does not work"),
        ("openclaw", ".openclaw/openclaw.json", lambda text: text.replace("true", "false"), "skips them"),
        (
            "openclaw",
            ".openclaw/extensions/remit/index.js",
            lambda text: text.replace("block: true", "block: false"),
            "let through",
        ),
        ("codebuddy", "project/.codebuddy/settings.json", lambda _: '{"disableAllHooks": true}', "disableAllHooks"),
    ],
)
def test_check_finds_protection_that_is_not_live(everyone, host, path, change, words):
    everyone.remit("protect", host, "--yes")
    everyone.remit("protect", "--check")
    (file := everyone.home / path).parent.mkdir(exist_ok=True)
    file.write_text(change(file.read_text() if file.exists() else ""))
    assert words in " ".join(everyone.json("protect", "--check", status=1)[0]["problems"])


@pytest.mark.parametrize("fault", ["echo junk", "exit 1", "true", "echo '[]'", "sleep 5", None])
def test_whatever_goes_wrong_the_hermes_plugin_blocks_explicitly(everyone, fault):
    """Row 15 of the known faults."""
    everyone.remit("protect", "hermes", "--yes")
    plugin, hooks = everyone.home / ".hermes/plugins/remit", {}
    (plugin / "hooks.json").write_text(
        json.dumps({"PreToolUse": {"command": f"exec {fault}", "seconds": 0.5}}) if fault else ""
    )
    runpy.run_path(str(plugin / "__init__.py"))["register"](SimpleNamespace(register_hook=hooks.__setitem__))
    answer = hooks["pre_tool_call"](tool_name="terminal", args={"command": "ls"}, session_id="s")
    assert (answer["action"], bool(answer["message"])) == ("block", True)


def test_an_openclaw_approval_is_rechecked_bound_to_its_arguments_and_spent_once(everyone):
    """Row 18 of the known faults."""
    everyone.remit("protect", "openclaw", "--yes")
    host = HOSTS["openclaw"]

    def refusal(command):
        call = host.sample_call("s", str(everyone.project), command)
        return host.try_call(host.settings_path(everyone.environment), call, everyone.environment)

    def approve():
        hold = everyone.json("approvals", "list")[-1]
        everyone.remit("approvals", "approve", hold["id"], "--digest", hold["digest"])

    refusal("sudo a")
    approve()
    assert ["pending" in refusal("sudo b"), refusal("sudo a"), "[hold.uncertain]" in refusal("sudo a")] == [
        True,
        None,
        True,
    ]
    approve()
    everyone.remit("grant", "issue", "--profile", "read-only")
    assert "[hold.authority-changed]" in refusal("sudo b")
