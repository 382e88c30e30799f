"""What a newer remit stored about a host is refused by name, and is never written over."""

import json
import subprocess
from pathlib import Path

import pytest

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.hosts import hook_client, launcher
from remit.hosts.mcp_configs import Location, McpConfig
from remit.hosts.mcp_wrapping import Wrapping, wrapped_configs
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS

HOST = HOSTS["claude-code"]
NEWER = r"was written by a newer remit\. Upgrade remit\.$"


@pytest.fixture
def home(tmp_path):
    (made := Home(tmp_path / "state")).create()
    protection(made).install(protection(made).with_hooks())
    return made


def protection(home):
    return Protection(home, HOST, {"HOME": str(home.root.parent)})


def make_newer(path):
    before = path.read_bytes()
    path.write_bytes(after := before.replace(b'/1"', b'/2"', 1))
    assert after != before
    return after


def test_a_rollback_gets_its_own_hook_back(home):
    own = (path := home.hook / "claude-code.json").read_bytes()
    make_newer(path)
    launcher.install_files(home, HOSTS.values())
    assert path.read_bytes() == own


def test_nothing_is_installed_over_a_newer_record(home):
    files, path = protection(home).with_hooks(), home.hosts / "claude-code.json"
    newer = make_newer(path)
    (home.hook / "remit_client.py").write_text("newer")
    with pytest.raises(RemitError, match=NEWER):
        launcher.install_files(home, HOSTS.values())
    with pytest.raises(RemitError, match=NEWER):
        protection(home).install(files)
    assert (path.read_bytes(), (home.hook / "remit_client.py").read_text()) == (newer, "newer")


@pytest.mark.parametrize("content", ["", '{"format":"remit-', '{"denials": {}, "results": []}'])
def test_a_damaged_or_unversioned_file_is_made_again(home, content):
    for folder in (home.hook, home.hosts):
        (folder / "claude-code.json").write_text(content)
    protection(home).install(protection(home).with_hooks())
    assert (launcher.stale_files(home, [HOST]), protection(home).status(Path("/")).problems) == ({}, [])


def test_a_newer_record_is_not_absent_and_the_hooks_still_come_out(home):
    newer = make_newer(path := home.hosts / "claude-code.json")
    found = protection(home)
    status = found.status(Path("/"))
    assert (bool(found.installed_in), status.configured) == (True, True)
    assert status.problems == [f"{path} was written by a newer remit. Upgrade remit."]
    with pytest.raises(RemitError, match=NEWER):
        found.with_hooks()

    found.uninstall(found.without_hooks())
    assert (HOST.is_configured(found.settings_path), path.read_bytes()) == (False, newer)
    # Only the record could say whether there are hooks somewhere else.
    with pytest.raises(RemitError, match=NEWER):
        found.without_hooks()


def test_the_hook_denies_when_it_cannot_read_its_form_of_denial(home):
    make_newer(home.hook / "claude-code.json")
    # It fails at once, with no service to wait for.
    (home.root / "start.lock").mkdir()
    command = protection(home).hooks()[HOST.gating_event].command
    done = subprocess.run(["/bin/sh", "-c", command], input="{}", capture_output=True, text=True)
    assert (done.returncode, done.stdout, "upgrade remit" in done.stderr) == (2, "", True)
    assert home.lost_result.exists()


def test_a_service_that_refuses_a_newer_file_is_a_denial_that_says_to_upgrade(home):
    error = hook_client.HookError("its service could not start: it was written by a newer remit")
    denial = json.loads(hook_client._denial(str(home.hook), HOST.name, HOST.gating_event, error))["hookSpecificOutput"]
    assert (denial["permissionDecision"], "upgrade remit" in denial["permissionDecisionReason"]) == ("deny", True)


def test_a_newer_record_of_wrapping_is_refused_and_the_proxy_still_comes_out(home, tmp_path):
    servers = {"mcpServers": {"mail": {"command": "mail"}}}
    (config := tmp_path / "mcp.json").write_text(json.dumps(servers))

    def edit(verb, *options):
        wrapping = Wrapping(home, McpConfig(Location(config)))
        getattr(wrapping, verb)(*wrapping.config.entries(), *options)
        wrapping.save()

    edit("wrap", [])
    [path] = (home.mcp / "wrapped").iterdir()
    newer = make_newer(path)
    with pytest.raises(RemitError, match=NEWER):
        edit("wrap", [])
    with pytest.raises(RemitError, match=NEWER):
        wrapped_configs(home)
    edit("unwrap")
    assert (json.loads(config.read_text()), path.read_bytes()) == (servers, newer)
