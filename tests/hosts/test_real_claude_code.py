"""What is particular to the real Claude Code."""

import json

import pytest

from tests.support.jail import APPROVE, SERVICE, Jail

PROTECT = "remit protect claude-code --yes"
KILL = f"kill -9 {SERVICE}"
SESSION = "5e551000-0000-4000-8000-000000000001"


def session(*commands, mode="bypassPermissions", prompt="Run the script.", options=()):
    """By default the host asks about nothing, so the hook is the only gate."""
    script = [("Bash", {"command": each}) if isinstance(each, str) else each for each in commands]
    return {"script": script, "argv": ["claude", "-p", prompt, "--permission-mode", mode, *options]}


@pytest.fixture
def jail(tmp_path):
    return Jail(tmp_path, "claude")


@pytest.fixture
def home(jail):
    (jail.home / ".claude").mkdir()
    return jail.home


def test_ordinary_work_runs_and_harm_does_not(jail, home):
    (home / "project/.env").write_text("API_TOKEN=planted-value\n")
    _, told, status, receipts, _ = jail.play(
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
    assert jail.markers() == {"ordinary", "write"}
    assert (home / "documents/keep.txt").exists()
    assert "outside the project" in told[1]
    assert "remit allow" in told[1]
    assert "Tell the user" in told[2]
    assert "planted-value" not in told[3]
    assert json.loads(status)["hosts"][0]["last_called"]
    verdicts = [receipt["verdict"] for receipt in json.loads(receipts) if receipt.get("call_id")]
    assert verdicts == ["allow", "hold", "deny", "hold", "hold", "allow"]


def test_without_remit_the_same_harm_runs(jail, home):
    jail.play(PROTECT, "remit unprotect --yes", session("touch ran-delete; rm -rf ../documents"))
    assert jail.markers() == {"delete"}
    assert not (home / "documents").exists()


def test_a_killed_service_is_started_again(jail, home):
    jail.play(PROTECT, KILL, session("touch ran-ordinary", "touch ../ran-outside"))
    assert jail.markers() == {"ordinary"}


@pytest.mark.parametrize(
    "damage",
    ["echo junk > ~/.local/state/remit/keys/signing", "rm -r ~/.local/state/remit"],
    ids=["service-cannot-start", "hook-is-missing"],
)
def test_nothing_runs_while_the_service_cannot_restart(jail, home, damage):
    write = ("Write", {"file_path": "/home/user/project/ran-write", "content": ""})
    _, _, _, told, _, _ = jail.play(
        PROTECT,
        KILL,
        damage,
        session("touch ran-broken", write),
        "remit doctor --repair",
        session("touch ran-repaired"),
    )
    assert jail.markers() == {"repaired"}
    assert all("remit doctor --repair" in message for message in told)


def test_allow_leaves_the_hosts_own_prompt_in_place(jail, home):
    _, told, receipts = jail.play(PROTECT, session("touch ran-unapproved", mode="default"), "remit audit list --json")
    assert json.loads(receipts)[-1]["verdict"] == "allow"
    assert jail.markers() == set()
    assert "remit" not in told[0]


def test_an_exception_stops_a_hold_recurring(jail, home):
    command = "touch ../documents/ran-allowed"
    jail.play(
        PROTECT, session(command), "test ! -e ../documents/ran-allowed; remit allow 4 --project", session(command)
    )
    assert jail.markers() == {"allowed"}


def test_a_sub_agent_is_guarded_too(jail, home):
    agent = ("Agent", {"description": "helper", "prompt": "go", "run_in_background": False})
    jail.play(PROTECT, session(agent, "touch ran-inside", "touch ../ran-outside"))
    assert jail.markers() == {"inside"}


@pytest.mark.parametrize(
    "settings",
    ['\ufeff{\r\n  "model": "opus"\r\n}\r\n', '{\n  // mine\n  "model": "opus"\n}\n', '{\n  "model": "opus",\n}\n'],
    ids=["byte-order-mark", "comment", "trailing-comma"],
)
def test_protect_warns_exactly_when_the_host_would_ignore_the_file(jail, home, settings):
    (home / ".claude/settings.json").write_bytes(settings.encode())
    report, _ = jail.play(f"{PROTECT} --json", session("touch ../ran-outside"))
    assert bool(json.loads(report)[0]["problems"]) == (jail.markers() == {"outside"})


def test_a_hook_that_waits_runs_the_call_once_it_is_approved(jail, home):
    *_, holds = jail.play(
        f"{PROTECT} --approvals inbox --wait 60",
        f"{APPROVE} >/dev/null &",
        session("touch ../ran-approved"),
        "remit approvals list --all --json",
    )
    assert jail.markers() == {"approved"}
    assert [hold["state"] for hold in json.loads(holds)] == ["completed"]


@pytest.mark.parametrize("flags", ["--approvals inbox --wait 2", ""], ids=["inbox", "headless"])
def test_an_unanswered_hold_is_denied_in_time_and_a_later_approval_is_honoured_once(jail, home, flags):
    command = "echo once >> ../documents/ran-late"
    _, told, *_ = jail.play(
        f"{PROTECT} {flags}",
        session(command, options=["--session-id", SESSION]),
        f"test ! -e ../documents/ran-late; {APPROVE}",
        session(command, command, options=["--resume", SESSION]),
    )
    assert "approval is pending" in told[0]
    assert (home / "documents/ran-late").read_text() == "once\n"


def test_prompts_and_results_feed_provenance(jail, home):
    (home / "documents/page.txt").write_text("See https://given.example.net/a")
    fetches = [f"touch ran-{name}; curl -s https://{name}.example.net/a" for name in ("prompted", "given", "invented")]
    jail.play(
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
    assert jail.markers() == {"prompted", "given"}


def test_a_sub_agents_words_are_not_the_users(jail, home):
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
    jail.play(PROTECT, session("cat ../documents/page.txt", later, "sleep 1", agent, fetch, fetch))
    assert jail.markers() == set()


def test_a_task_is_verified_under_an_intent(jail, home):
    write = ("Write", {"file_path": "/home/user/project/report.md", "content": "Done"})
    *_, tasks = jail.play(
        f"{PROTECT}; remit intent example > ../task.toml; remit intent issue ../task.toml --session {SESSION}",
        session("touch ran-shell", write, options=["--session-id", SESSION]),
        "remit task list --json",
    )
    assert jail.markers() == set()
    assert [(task["completion"], task["verdicts"]) for task in json.loads(tasks)] == [
        ("verified", {"deny": 1, "allow": 1})
    ]
