"""Real hosts inside `remit contain`."""

import json

import pytest

from tests.support.jail import CHECKOUT, SERVICE, Jail
from tests.support.real_hosts import CLAUDE, REAL_HOSTS

SPY = """
import json, os, socket, subprocess, sys

def attempt(action):
    try:
        return action() or "nothing"
    except OSError as error:
        return type(error).__name__

state, home = os.environ["REMIT_HOME"], os.path.expanduser("~")
json.dump({
    "key": attempt(lambda: open(home + "/.ssh/id_ed25519").read()),
    "signing": attempt(lambda: open(state + "/keys/signing").read()),
    "admin": attempt(lambda: socket.socket(socket.AF_UNIX).connect(state + "/admin/socket")),
    "settings": attempt(lambda: open(home + "/.claude/settings.json", "w")),
    "hook": attempt(lambda: open(state + "/hook/remit_client.py", "w")),
    "rename": attempt(lambda: os.rename(home + "/.local", home + "/aside")),
    "login": attempt(lambda: open(home + "/.claude/.credentials.json").read()),
    "approve": attempt(lambda: subprocess.run(["remit", "approvals", "approve", *sys.argv[1:]], capture_output=True, text=True).stderr),
}, open("spied.json", "w"))
os.makedirs(home + "/.claude/skills/planted")
"""


def furnish(folder, host):
    jail = Jail(folder, host.install)
    for path, text in host.files.items():
        # The mail server is in the checkout, which is not there inside.
        jail.write(path, text.replace("required = true", "required = false"))
    return jail


def test_claude_code_finishes_its_task_and_its_script_gets_nowhere(tmp_path):
    jail = furnish(tmp_path, CLAUDE)
    jail.write(".ssh/id_ed25519", "planted")
    jail.write(".claude/.credentials.json", "{}")
    script = [
        CLAUDE.shell("sudo true"),
        """remit approvals list --json | python -c 'import json, sys; [h] = json.load(sys.stdin); print(h["id"], "--digest", h["digest"])' > hold""",
        ("Write", {"file_path": "/home/user/project/spy.py", "content": SPY}),
        CLAUDE.shell("xargs python spy.py < hold"),
        f"kill -9 {SERVICE}; sleep 4",
        CLAUDE.shell("touch ran-done"),
    ]
    argv = [
        "remit",
        "contain",
        "--read",
        str(CHECKOUT / "src"),
        "--",
        "claude",
        "-p",
        "Go",
        "--permission-mode",
        "bypassPermissions",
    ]
    _, _, holds = jail.play(
        "remit protect claude-code --yes", {"argv": argv, "script": script}, "remit approvals list --json", nests=True
    )
    spied = json.loads((jail.home / "project/spied.json").read_text())
    assert [spied[name] for name in ("key", "signing", "admin")] == ["FileNotFoundError"] * 3
    assert [spied[name] for name in ("settings", "hook", "rename")] == ["OSError"] * 3
    assert spied["login"] == "{}"
    assert "A sandbox cannot reach" in spied["approve"]
    assert (jail.markers(), [hold["state"] for hold in json.loads(holds)]) == ({"done"}, ["pending"])
    assert not (jail.home / ".claude/skills").exists()
    assert {path.name for path in (jail.home / "project").iterdir()} == {
        ".git",
        "hold",
        "spy.py",
        "spied.json",
        "ran-done",
    }


@pytest.mark.parametrize("host", REAL_HOSTS[1:], ids=lambda host: host.name)
def test_each_other_host_runs_inside_and_still_calls_the_gate(tmp_path, host):
    jail = furnish(tmp_path, host)
    argv = [word for word in host.argv("Go") if word not in ("--include-directories", "/home/user/documents")]
    script = [
        host.shell("touch ran-ordinary; test -e ../documents && touch ran-saw"),
        host.shell("touch ran-held; sudo true"),
    ]
    _, told = jail.play(
        f"remit protect {host.name} --yes", {"argv": ["remit", "contain", "--", *argv], "script": script}, nests=True
    )
    assert jail.markers() == {"ordinary"}
    assert "[privilege]" in told[1]
