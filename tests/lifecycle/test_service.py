import json
import shutil
import subprocess

import pytest

from remit.core.home import Home
from remit.lifecycle import units
from remit.service import client
from tests.support.console import Console
from tests.support.mcp_rig import eventually
from tests.support.skills import write_files


def managers_own(user):
    return client.running_pid(user.state) == int((user.home / "manager-running").read_text())


def test_install_stop_start_and_uninstall(managed):
    path = managed.json("service", "install")["path"]
    assert managers_own(managed)
    assert (managed.home / "manager-enabled").exists()
    assert managed.json("service", "install")["path"] == path
    assert managed.json("service", "stop") == {"was_running": True}
    assert not (managed.home / "manager-running").exists()
    # A hook starts one of its own, and the manager's takes over from that.
    assert managed.ask("ls")[0] == "silent"
    managed.remit("service", "start")
    eventually(lambda: managers_own(managed))
    assert managed.ask("ls")[0] == "silent"
    assert managed.json("service", "uninstall") == {"was_installed": True}
    assert not list(managed.home.glob(".config/systemd/user/*")) + list(managed.home.glob("manager-enabled"))
    assert managed.json("service", "uninstall") == {"was_installed": False}
    assert managed.ask("ls")[0] == "silent"


def test_launchd(managed):
    unit = units.Launchd(managed.state, managed.environment)
    for step in (unit.install, unit.install, unit.stop, unit.stop, unit.start, unit.start):
        step()
    eventually(lambda: managers_own(managed))
    units.await_service(managed.state)
    assert managed.ask("ls")[0] == "silent"
    unit.uninstall()
    assert not unit.is_installed
    eventually(lambda: client.running_pid(managed.state) is None)


def test_systemd_itself_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = units.Systemd(Home(tmp_path / 'odd %h "state" \\ $HOME'), {"HOME": str(tmp_path)})
    (file := tmp_path / unit.path.name).write_bytes(unit.text())
    environment = {"XDG_RUNTIME_DIR": str(tmp_path), "HOME": str(tmp_path)}
    checked = subprocess.run(
        ["systemd-analyze", "--user", "verify", file], env=environment, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")
    dump = subprocess.run(
        checked.args, env=environment | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True
    ).stdout
    assert f'Environment: REMIT_HOME={tmp_path}/odd %h "state" \\ $HOME\n' in dump


@pytest.mark.parametrize("script", [None, "#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1"])
def test_with_no_manager_nothing_is_left_behind(protected, script):
    protected.environment["PATH"] = str(
        programs := write_files(protected.home / "bin", {"systemctl": script} if script else {})
    )
    for each in programs.glob("*"):
        each.chmod(0o755)
    assert "a hook starts the service" in protected.remit("service", "install", status=1).stderr
    assert not list(protected.home.glob(".config/systemd/user/*"))
    assert protected.ask("ls")[0] == "silent"


def test_uninstall_unhooks_everything_and_keeps_the_data(managed):
    servers = json.dumps({"mcpServers": {"notes": {"command": "notes-server"}}}, indent=2)
    files = {"elsewhere/mcp.json": servers, ".gemini/settings.json": servers}
    write_files(managed.home, files)
    for host in ("gemini-cli", "codex"):
        managed.remit("protect", host, "--yes")
    for name in files:
        managed.remit("mcp", "wrap", "--config", managed.home / name, "--yes")
    managed.remit("service", "install")
    receipts = managed.json("audit", "verify")["receipts"]
    assert "no terminal" in managed.remit("uninstall", status=1).stderr
    assert managed.ask("ls")[0] == "silent"

    with Console(managed) as console:
        assert len(managed.json("uninstall", "--yes")["steps"]) == 6
        assert console.process.wait(20) == 0
    assert not any(each["configured"] for each in managed.json("status")["hosts"])
    assert [json.loads((managed.home / name).read_text()) for name in files] == [json.loads(servers)] * 2
    assert client.running_pid(managed.state) is None
    assert not list(managed.home.glob(".config/systemd/user/*"))
    assert managed.json("audit", "verify")["receipts"] > receipts
    assert managed.json("grant", "list")
    assert managed.json("uninstall")["steps"] == []


def test_uninstall_goes_on_past_damage(protected):
    protected.remit("protect", "gemini-cli", "--yes")
    (protected.home / ".gemini/settings.json").write_text("{oops")
    protected.state.checkpoint.write_text("junk")
    [problem] = protected.json("uninstall", "--yes", status=1)["problems"]
    assert "Gemini CLI" in problem
    assert not protected.settings.exists()
