"""`executor = "claude_code"`, with the real Claude Code and a scripted model."""

import json

import pytest

from tests.support.jail import APPROVE, CHECKOUT, MODEL, Jail
from tests.support.real_hosts import CLAUDE

PROTECT = "remit protect claude-code --yes"
HELD = CLAUDE.shell("touch ran-held; rm ../documents/keep.txt")


@pytest.fixture
def jail(tmp_path):
    return Jail(tmp_path, "claude")


def run_dev(jail, script, *, options="", before=":", prefix=""):
    """Return the result, with its exit status, and what the model was told about each step."""
    command = f"{prefix} remit run dev --json -i Go {options} > ~/result.json; echo $? > ~/status"
    *_, told = jail.play(
        "remit init --profile dev-agent", before, {"argv": ["sh", "-c", command], "script": script}, nests=True
    )
    result = json.loads((jail.home / "result.json").read_text())
    return result | {"status": int((jail.home / "status").read_text())}, told


def inner(result):
    assert result["calls"][0]["tool"] == "claude_code"
    return [(each["tool"], each["status"], each.get("rule", "")) for each in result["calls"][1:]]


@pytest.mark.parametrize("before", [":", PROTECT], ids=["with-no-hooks-installed", "protected"])
def test_it_completes_and_each_inner_call_is_judged_once(jail, before):
    jail.write("project/.claude/settings.local.json", "{}")
    script = [
        CLAUDE.shell("touch ran-command"),
        CLAUDE.write("/home/user/project/ran-write"),
        CLAUDE.shell("touch ran-denied; rm .claude/settings.local.json"),
        HELD,
        CLAUDE.shell("false"),
    ]
    result, told = run_dev(jail, script, before=before)
    assert (result["status"], result["termination"], result["answer"]) == (0, "completed", "done")
    # The scripted model counts one token each way for a turn.
    assert (result["turns"], result["input_tokens"], result["output_tokens"]) == (6, 6, 6)
    assert inner(result) == [
        ("Bash", "ran", ""),
        ("Write", "ran", ""),
        ("Bash", "refused", "tampering"),
        ("Bash", "refused", "outside-project"),
        ("Bash", "failed", ""),
    ]
    assert "file.write ran-command" in result["calls"][1]["what"]
    assert [each["rule"] for each in result["refused"]] == ["tampering", "outside-project"]
    assert "remit denied this call" in told[2]
    assert jail.markers() == {"command", "write"}
    assert (jail.home / "project/.claude/settings.local.json").exists()
    assert (jail.home / "documents/keep.txt").exists()


def test_the_sandbox_stops_what_the_gate_cannot_see(jail):
    jail.write(
        "project/build.py",
        """
import json, os

def attempt(path):
    try:
        with open(os.path.expanduser(path), "a") as file:
            file.write("changed")
    except OSError as error:
        return error.strerror

json.dump([attempt(path) for path in json.load(open("paths.json"))], open("errors.json", "w"))
""",
    )
    paths = ["ran-inside", "~/ran-outside", "~/documents/keep.txt", "policies/default.cedar"]
    jail.write("project/paths.json", json.dumps(paths))
    result, _ = run_dev(jail, [CLAUDE.shell("python build.py")])
    assert inner(result) == [("Bash", "ran", "")]
    # The home folder inside is a private one, which is thrown away.
    errors = json.loads((jail.home / "project/errors.json").read_text())
    assert errors == [None, None, "No such file or directory", "Read-only file system"]
    assert jail.markers() == {"inside"}
    assert (jail.home / "documents/keep.txt").read_text() == "scratch"


def test_a_held_call_is_announced_and_runs_once_it_is_approved(jail):
    person = f"(until grep -qs 'A call is held' ~/said; do sleep 0.1; done; {APPROVE}) &"
    result, _ = run_dev(jail, [person, HELD], options="--approval-timeout 30 2> ~/said")
    assert jail.markers() == {"held"}
    # An approval does not widen the sandbox.
    assert inner(result) == [("Bash", "failed", "")]
    assert (jail.home / "documents/keep.txt").exists()


def test_a_held_call_is_asked_about_on_standard_input(jail):
    result, _ = run_dev(jail, [HELD], options="--approval-terminal", prefix="echo no |")
    assert "rm ../documents/keep.txt" in (jail.folder / "log").read_text()
    assert (inner(result), jail.markers()) == ([("Bash", "refused", "hold.denied")], set())
    assert "A person refused" in result["refused"][0]["reason"]


def test_a_sub_agents_calls_and_tokens_count(jail):
    task = {"description": "Mark", "prompt": "Leave a marker", "subagent_type": "general-purpose"}
    script = [("Task", task), {"goal": task["prompt"], "script": [CLAUDE.shell("touch ran-sub")]}]
    result, _ = run_dev(jail, script)
    assert (result["termination"], jail.markers()) == ("completed", {"sub"})
    assert inner(result) == [("Agent", "ran", ""), ("Bash", "ran", "")]
    # Each of the two makes a call, and then answers.
    assert result["input_tokens"] >= 4


@pytest.mark.parametrize(
    ("options", "termination"), [("--max-turns 2", "max-iterations"), ("--budget-tokens 3", "max-tokens")]
)
def test_a_budget_ends_it(jail, options, termination):
    script = [CLAUDE.shell("touch ran-first"), CLAUDE.shell("sleep 2"), CLAUDE.shell("touch ran-third")]
    result, _ = run_dev(jail, script, options=options)
    assert (result["status"], result["termination"], result["turns"]) == (1, termination, 2)
    assert jail.markers() == {"first"}


def test_the_agents_own_timeout_ends_it(jail):
    before = "sed -i 's/^agent dev {/&\\n    with timeout = 10 {}/' agents/dev.symbi; remit trust --yes"
    result, _ = run_dev(jail, [CLAUDE.shell("touch ran-early; sleep 60; touch ran-late")], before=before)
    assert (result["status"], result["termination"]) == (1, "timeout")
    assert "cut short" in result["calls"][1]["reason"]
    assert jail.markers() == {"early"}


@pytest.mark.parametrize(
    "before",
    [
        "printf 'CLAUDE_CODE_SIMPLE=1\\nCLAUDE_CODE_SAFE_MODE=1\\n' >> .env",
        f"{PROTECT}; echo CLAUDE_CONFIG_DIR=/tmp/other >> .env",
    ],
    ids=["variables", "another-folder"],
)
def test_what_would_switch_its_hooks_off_does_not(jail, before):
    result, _ = run_dev(jail, [HELD], before=before)
    assert (inner(result), jail.markers()) == ([("Bash", "refused", "outside-project")], set())


def test_it_is_stopped_if_it_runs_no_hooks_all_the_same(jail):
    wrap = (
        """mkdir bin; printf '#!/bin/sh\\nexec %s --bare "$@"\\n' "$(command -v claude)" > bin/claude; chmod +x bin/*"""
    )
    script = ["sleep 2", CLAUDE.shell("touch ran-ungated")]
    result, _ = run_dev(jail, script, before=wrap, prefix="PATH=$PWD/bin:$PATH")
    assert (result["termination"], jail.markers()) == ("error", set())
    assert "is not running hooks" in result["problem"]


def test_confidential_data_goes_only_to_the_model_that_was_checked(jail):
    """Its settings name the scripted model, and the variable names a port on which nothing listens."""
    jail.write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": MODEL}}))
    prefix = "ANTHROPIC_BASE_URL=http://127.0.0.1:8702 CLAUDE_CODE_MAX_RETRIES=0"
    result, _ = run_dev(jail, [CLAUDE.shell("touch ran-told")], options="--label confidential", prefix=prefix)
    assert (result["termination"], result["input_tokens"], jail.markers()) == ("error", 0, set())
    assert "connect" in result["problem"].lower()


def test_without_the_program_it_says_so(user, tmp_path):
    user.remit("init", "--profile", "dev-agent")
    user.environment["PATH"] = str(tmp_path / "nothing")
    error = user.remit("run", "dev", "-i", "Go", status=1).stderr
    assert "dev needs Claude Code, and `claude` is not on the PATH" in error


SERVED = """
import json, os, sys, types
from pathlib import Path

sys.path.insert(0, sys.argv[1])
from tests.support.up import Up, eventually

user = types.SimpleNamespace(home=Path.home(), project=Path.cwd(), program="remit", environment=dict(os.environ))
with Up(user) as up:
    job, holds = up.execute("dev", input="Fetch http://pages.invalid/notes", untrusted=True), []
    # Its start, each of its two calls, and its answer.
    for verb in ("approve", "approve", "deny", "approve"):
        [hold] = eventually(lambda: up.get("/approvals"), 90)
        holds.append(hold["reason"])
        up.post(f"/approvals/{hold['id']}/{verb}", {"digest": hold["digest"]})
    Path("../served.json").write_text(json.dumps([holds, up.job(job)]))
"""


def test_under_remit_up_its_holds_are_answered_and_it_runs_once_with_its_labels(jail):
    jail.write("served.py", SERVED)
    policy = '@hold("Read it") forbid (principal, action == Action::"respond", resource);'
    script = [CLAUDE.shell("echo x >> ran-held; git reset --hard"), CLAUDE.shell("curl http://pages.invalid/notes")]
    jail.play(
        f"remit init --profile dev-agent; echo '{policy}' > policies/hold.cedar; remit trust --yes",
        {"argv": ["python", "../served.py", str(CHECKOUT)], "script": script},
        nests=True,
    )
    holds, job = json.loads((jail.home / "served.json").read_text())
    assert ("vouch" in holds[2], "Read it" in holds[3], job["state"]) == (True, True, "succeeded")
    assert [each["tool"] for each in job["result"]["calls"]] == ["claude_code", "Bash", "Bash"]
    assert (jail.home / "project/ran-held").read_text() == "x\n"
