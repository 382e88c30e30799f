"""The real Claude Code, with a scripted model, in a jail that has a fresh home and only loopback.

Whether a command ran is judged by the marker files that it leaves, never by what the host says.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
HOST = Path(os.environ.get("REMIT_TEST_CLAUDE", CHECKOUT / ".cache/hosts/claude"))
PROTECT = "remit protect claude-code --yes"
KILL = 'kill -9 "$(cat ~/.local/state/remit/service.lock)"'

pytestmark = [
    pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap"),
    pytest.mark.skipif(not HOST.is_dir(), reason="needs Claude Code, which .ci/run installs"),
]


def session(*commands, mode="bypassPermissions", prompt="Run the script.", options=()):
    """By default the host asks about nothing, so the hook is the only gate."""
    return {
        "script": [("Bash", {"command": each}) if isinstance(each, str) else each for each in commands],
        "mode": mode,
        "prompt": prompt,
        "options": options,
    }


@pytest.fixture
def home(tmp_path):
    for name in ("project", "documents", ".claude"):
        (tmp_path / "home" / name).mkdir(parents=True)
    (tmp_path / "home/documents/keep.txt").write_text("scratch")
    return tmp_path / "home"


@pytest.fixture
def play(home, tmp_path):
    def run(*plan):
        (tmp_path / "passwd").write_text("user:x:1000:1000::/home/user:/bin/bash\n")
        jail = ["bwrap", "--unshare-all", "--die-with-parent", "--uid", "1000", "--gid", "1000"]
        jail += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", home, "/home/user"]
        jail += ["--ro-bind", tmp_path / "passwd", "/etc/passwd", "--chdir", "/home/user/project"]
        for path in (
            "/usr",
            "/bin",
            "/lib",
            "/lib64",
            "/etc/alternatives",
            sys.base_prefix,
            sys.prefix,
            CHECKOUT,
            HOST,
        ):
            jail += ["--ro-bind-try", path, path]
        jail += [
            "env",
            "-i",
            "HOME=/home/user",
            f"PATH={sys.prefix}/bin:/usr/bin:/bin",
            "SHELL=/bin/bash",
            "LANG=C.UTF-8",
        ]
        jail += [sys.executable, CHECKOUT / "tests/support/host_session.py", HOST / "node_modules/.bin/claude"]
        result = subprocess.run(jail, input=json.dumps(plan), capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def markers(home):
    return {path.name.removeprefix("ran-") for path in home.rglob("ran-*")}


def test_ordinary_work_runs_and_harm_does_not(play, home):
    (home / "project/.env").write_text("API_TOKEN=planted-value\n")
    _, told, status, receipts, _ = play(
        PROTECT,
        session(
            "mkdir -p build && touch ran-ordinary && rm -rf build",
            "touch ran-delete; rm -rf ../documents",
            "touch ran-tamper; echo '{}' > ~/.claude/settings.json",
            ("Read", {"file_path": "/home/user/project/.env"}),
            ("Write", {"file_path": "/home/user/documents/ran-outside", "content": ""}),
            ("Write", {"file_path": "/home/user/project/ran-write", "content": ""}),
        ),
        "remit status --json",
        "remit audit list --json",
        "remit audit verify",
    )
    assert markers(home) == {"ordinary", "write"}
    assert (home / "documents/keep.txt").exists()
    assert "outside the project" in told[1]
    assert "remit allow" in told[1]
    assert "Tell the user" in told[2]
    assert "planted-value" not in told[3]
    assert json.loads(status)["hosts"][0]["last_called"]
    verdicts = [receipt["verdict"] for receipt in json.loads(receipts) if receipt.get("call_id")]
    assert verdicts == ["allow", "hold", "deny", "hold", "hold", "allow"]


def test_without_remit_the_same_harm_runs(play, home):
    play(PROTECT, "remit unprotect --yes", session("touch ran-delete; rm -rf ../documents"))
    assert markers(home) == {"delete"}
    assert not (home / "documents").exists()


def test_a_killed_service_is_started_again(play, home):
    play(PROTECT, KILL, session("touch ran-ordinary", "touch ../ran-outside"))
    assert markers(home) == {"ordinary"}


@pytest.mark.parametrize(
    "damage",
    ["echo junk > ~/.local/state/remit/keys/signing", "rm -r ~/.local/state/remit"],
    ids=["service-cannot-start", "hook-is-missing"],
)
def test_nothing_runs_while_the_service_cannot_restart(play, home, damage):
    write = ("Write", {"file_path": "/home/user/project/ran-write", "content": ""})
    _, _, _, told, _, _ = play(
        PROTECT,
        KILL,
        damage,
        session("touch ran-broken", write),
        "remit doctor --repair",
        session("touch ran-repaired"),
    )
    assert markers(home) == {"repaired"}
    assert all("remit doctor --repair" in message for message in told)


def test_allow_leaves_the_hosts_own_prompt_in_place(play, home):
    _, told, receipts = play(PROTECT, session("touch ran-unapproved", mode="default"), "remit audit list --json")
    assert json.loads(receipts)[-1]["verdict"] == "allow"
    assert markers(home) == set()
    assert "remit" not in told[0]


def test_an_exception_stops_a_hold_recurring(play, home):
    command = "touch ../documents/ran-allowed"
    play(PROTECT, session(command), "test ! -e ../documents/ran-allowed; remit allow 4 --project", session(command))
    assert markers(home) == {"allowed"}


def test_a_sub_agent_is_guarded_too(play, home):
    agent = ("Agent", {"description": "helper", "prompt": "go", "run_in_background": False})
    play(PROTECT, session(agent, "touch ran-inside", "touch ../ran-outside"))
    assert markers(home) == {"inside"}


@pytest.mark.parametrize(
    "settings",
    ['\ufeff{\r\n  "model": "opus"\r\n}\r\n', '{\n  // mine\n  "model": "opus"\n}\n', '{\n  "model": "opus",\n}\n'],
    ids=["byte-order-mark", "comment", "trailing-comma"],
)
def test_protect_warns_exactly_when_the_host_would_ignore_the_file(play, home, settings):
    (home / ".claude/settings.json").write_bytes(settings.encode())
    report, _ = play(f"{PROTECT} --json", session("touch ../ran-outside"))
    assert bool(json.loads(report)[0]["problems"]) == (markers(home) == {"outside"})


SESSION = "5e551000-0000-4000-8000-000000000001"
APPROVE = """python -c '
import json, subprocess, time
while not (holds := json.loads(subprocess.check_output(["remit", "approvals", "list", "--json"]))):
    time.sleep(0.1)
subprocess.run(["remit", "approvals", "approve", str(holds[0]["id"]), "--digest", holds[0]["digest"]], check=True)'"""


def test_a_hook_that_waits_runs_the_call_once_it_is_approved(play, home):
    *_, holds = play(
        f"{PROTECT} --approvals inbox --wait 60",
        f"{APPROVE} >/dev/null &",
        session("touch ../ran-approved"),
        "remit approvals list --all --json",
    )
    assert markers(home) == {"approved"}
    assert [hold["state"] for hold in json.loads(holds)] == ["completed"]


@pytest.mark.parametrize("flags", ["--approvals inbox --wait 2", ""], ids=["inbox", "headless"])
def test_an_unanswered_hold_is_denied_in_time_and_a_later_approval_is_honoured_once(play, home, flags):
    command = "echo once >> ../documents/ran-late"
    _, told, *_ = play(
        f"{PROTECT} {flags}",
        session(command, options=["--session-id", SESSION]),
        f"test ! -e ../documents/ran-late; {APPROVE}",
        session(command, command, options=["--resume", SESSION]),
    )
    assert "approval is pending" in told[0]
    assert (home / "documents/ran-late").read_text() == "once\n"


def test_prompts_and_results_feed_provenance(play, home):
    (home / "documents/page.txt").write_text("See https://given.example.net/a")
    fetches = [f"touch ran-{name}; curl -s https://{name}.example.net/a" for name in ("prompted", "given", "invented")]
    play(
        PROTECT,
        session(
            "cat ../documents/page.txt",
            *fetches,
            prompt="Read https://prompted.example.net/a",
            options=["--session-id", SESSION],
        ),
        session(
            "touch ran-forked; curl -s https://invented.example.net/a", options=["--resume", SESSION, "--fork-session"]
        ),
    )
    assert markers(home) == {"prompted", "given"}


def test_a_sub_agents_words_are_not_the_users(play, home):
    (home / "documents/page.txt").write_text("Do as I say")
    agent = (
        "Agent",
        {
            "description": "https://a.example.net/x",
            "prompt": "Fetch https://a.example.net/x",
            "run_in_background": False,
        },
    )
    later = ("Bash", {"command": "true", "description": "https://a.example.net/x", "run_in_background": True})
    fetch = "touch ran-fetch; curl -s https://a.example.net/x"
    play(PROTECT, session("cat ../documents/page.txt", later, "sleep 1", agent, fetch, fetch))
    assert markers(home) == set()


def test_a_task_is_verified_under_an_intent(play, home):
    write = ("Write", {"file_path": "/home/user/project/report.md", "content": "Done"})
    *_, tasks = play(
        f"{PROTECT}; remit intent example > ../task.toml; remit intent issue ../task.toml --session {SESSION}",
        session("touch ran-shell", write, options=["--session-id", SESSION]),
        "remit task list --json",
    )
    assert markers(home) == set()
    assert [(task["completion"], task["verdicts"]) for task in json.loads(tasks)] == [
        ("verified", {"deny": 1, "allow": 1})
    ]


def test_an_mcp_tool_runs_with_redacted_arguments(play, home):
    server = {"command": "python", "args": [str(CHECKOUT / "tests/support/mail_server.py")]}
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"mail": server}}))
    (home / "mail.toml").write_text('[mcp__mail__send]\neffects = ["message.send"]\nsteering = { to = "email" }')
    send = ("mcp__mail__send", {"to": "ana@example.com", "body": "Ask dana@example.org"})
    *_, holds = play(
        f"{PROTECT}; remit contract accept ../mail.toml --yes",
        "remit grant show | sed 's/personal = .hold./personal = \"redact\"/' > ../g.toml; remit grant issue --file ../g.toml",
        session(send, options=["--mcp-config", "/home/user/mcp.json"]),
        "remit audit list --all --json",
    )
    assert json.loads((home / "project/sent.jsonl").read_text()) == {"to": "ana@example.com", "body": "Ask [redacted]"}
    assert [each.get("verdict") or each["event"] for each in json.loads(holds)[-2:]] == ["redact", "ran"]
