"""A disk that is full or read-only, met through the real hook, service and commands. bubblewrap provides the disk."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from remit.service import client
from tests.support.user import User

SETTINGS = '{"model": "mine"}\n'

pytestmark = [pytest.mark.usefixtures("contained"), pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]


def play(story, folder, *mounts):
    """Run one of this file's functions where `mounts` apply. Whatever it starts ends with it."""
    jail = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent", *mounts]
    code = f"import pathlib, runpy; runpy.run_path({__file__!r})[{story.__name__!r}](pathlib.Path({str(folder)!r}))"
    result = subprocess.run([*jail, sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def protected_user(folder):
    user = User(folder)
    user.write_settings(SETTINGS)
    user.remit("protect", "claude-code", "--yes")
    assert user.ask("ls")[0] == "silent"
    client.stop(user.state)
    return user


def meet_fault(user, remedy):
    """Calls are denied, commands say what to do, a repair does no harm, and the way out works."""
    assert user.ask("ls")[0] == "deny"
    for command in ("audit list", "pause 5m", "backup"):
        assert remedy in user.remit(*command.split(), status=1).stderr, command
    report = user.json("doctor", "--repair", status=1)
    assert remedy in report["repairs"][0]
    assert not (user.state.root / "set-aside").exists()
    hook = user.hook_command()
    assert "no longer protected" in user.remit("unprotect", "--yes").stdout
    assert json.loads(user.settings.read_text()) == json.loads(SETTINGS)
    return hook


def see_recovery(user, hook):
    assert user.run_hook(user.payload("ls"), command=hook).stdout == b""
    calls = [each for each in user.json("audit", "list") if each.get("session") == "s1"]
    assert [each["verdict"] for each in calls if each["verdict"] != "deny"] == ["allow", "allow"]
    user.remit("audit", "verify")


def fill_the_disk(folder):
    assert os.path.ismount(folder)
    user = protected_user(folder)
    with contextlib.suppress(OSError):
        (folder / "filling").write_bytes(bytes(4 << 20))
    hook = meet_fault(user, "Free some space")
    (folder / "filling").unlink()
    see_recovery(user, hook)


def lose_the_right_to_write(folder):
    user = protected_user(folder)
    subprocess.run(["mount", "--bind", "-o", "ro", user.state.root, user.state.root], check=True)
    hook = meet_fault(user, "can be written to")
    subprocess.run(["umount", user.state.root], check=True)
    see_recovery(user, hook)


def test_a_full_disk(tmp_path):
    play(fill_the_disk, tmp_path, "--size", str(4 << 20), "--tmpfs", tmp_path)


def test_a_read_only_state_folder(tmp_path):
    play(lose_the_right_to_write, tmp_path, "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "CAP_SYS_ADMIN")


def test_a_damaged_hook_denies_until_it_is_repaired(protected):
    script = protected.state.hook / "remit_hook.py"
    lines = script.read_text().splitlines(keepends=True)
    for count in range(len(lines)):
        script.write_text("".join(lines[:count]))
        assert protected.ask("ls")[0] == "deny", count
    [compiled] = protected.state.hook.glob("__pycache__/*")
    compiled.write_bytes(compiled.read_bytes()[:100])
    protected.remit("doctor", "--repair")
    assert protected.ask("ls")[0] == "silent"
