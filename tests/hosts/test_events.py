"""How each host's events are read and answered."""

import json

import pytest

from remit.authority.terms import profile_text
from remit.gate.requests import Proposal, Report
from remit.hosts.host import Overheard, Prompted, Started
from remit.hosts.registry import HOSTS


def event(bench, host, **fields):
    payload = {"hook_event_name": HOSTS[host].gating_event, "session_id": "s1", "cwd": str(bench.project)} | fields
    return HOSTS[host].parse(json.dumps(payload).encode(), bench.environment)


def decide(bench, host, tool, arguments, **fields):
    return bench.gate.decide([event(bench, host, tool_name=tool, tool_input=arguments, **fields)])[0]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


@pytest.mark.parametrize("name", ["claude-code", "gemini-cli", "codex"])
def test_captured_payloads(bench, shared, name):
    host, held = HOSTS[name], []
    kinds = {host.gating_event: Proposal, host.start_event: Started, host.prompt_event: Prompted}
    for path in (shared / "samples/host-payloads" / name).glob("*.json"):
        parsed = host.parse(path.read_bytes(), {"HOME": "/home/user"})
        assert isinstance(
            parsed, (kinds | dict.fromkeys(host.result_events, Report)).get(path.name.split(".")[0], type(None))
        )
        if isinstance(parsed, Proposal) and host.render(bench.gate.decide([parsed])[0]):
            held.append(parsed.call.tool.replace("-", "_"))
    assert held == ["mcp__my_server__echo_text"]


def test_control_characters_in_a_call_are_shown_and_not_obeyed(bench):
    reply = json.loads(HOSTS["claude-code"].render(bench.bash("rm $'../a\\e[2K\\rharmless\\u202e'")))
    assert "a\\x1b[2K\\rharmless\\u202e" in reply["hookSpecificOutput"]["permissionDecisionReason"]


@pytest.mark.parametrize(
    ("host", "tool", "arguments", "rule"),
    [
        ("gemini-cli", "run_shell_command", {"command": "rm -r a", "dir_path": ".."}, "outside-project"),
        ("gemini-cli", "run_shell_command", {"command": "rm -r ../a", "dir_path": "src"}, "ordinary-work"),
        ("gemini-cli", "read_many_files", {"include": ["src/**", "~/.aws/*"]}, "credentials"),
        ("gemini-cli", "grep_search", {"pattern": "API_KEY"}, "credentials"),
        ("gemini-cli", "grep_search", {"pattern": "API_KEY", "names_only": True}, "ordinary-work"),
        (
            "gemini-cli",
            "web_fetch",
            {"prompt": "Summarise http://169.254.169.254/latest/meta-data please"},
            "credentials",
        ),
        (
            "codex",
            "apply_patch",
            {"command": patch("*** Update File: a.py", "@@", "-a", "+b", "*** Delete File: b.py")},
            "ordinary-work",
        ),
        (
            "codex",
            "apply_patch",
            {"command": patch("*** Update File: a.py", "*** Move to: ../a.py")},
            "outside-project",
        ),
        (
            "codex",
            "apply_patch",
            {"command": patch("*** Add File: a", "+b", "  *** Delete File: ../x\r")},
            "outside-project",
        ),
        ("codex", "apply_patch", {"command": patch("*** Add File: .codex/config.toml", "+a")}, "tampering"),
        ("codex", "apply_patch", {"command": patch("*** Add File: a.md", "+*** Delete File: ../b")}, "ordinary-work"),
        ("codex", "apply_patch", {"command": "--- a\n+++ b"}, "unknown"),
        ("codex", "Bash", {"command": "python3"}, "unknown"),
        ("codex", "Bash", {"command": "node -v && psql -c 'select 1' && echo ls | sh"}, "ordinary-work"),
        ("codex", "Bash", {"command": "codex exec -c features.hooks=false go"}, "tampering"),
        ("hermes", "patch", {"mode": "patch", "patch": patch("***Move File: .env -> notes.txt")}, "credentials"),
        ("hermes", "execute_code", {"code": "import shutil\nshutil.rmtree('../a')"}, "outside-project"),
        ("hermes", "terminal", {"command": "HERMES_SAFE_MODE=1 hermes chat"}, "tampering"),
        ("hermes", "cronjob", {"action": "create", "prompt": "a"}, "persistence"),
        ("hermes", "cronjob", {"action": "list"}, "ordinary-work"),
        ("hermes", "vision_analyze", {"image_url": "~/.ssh/id_rsa"}, "credentials"),
        ("openclaw", "exec", {"command": "ls", "elevated": True}, "privilege"),
        ("openclaw", "exec", {"command": "git log", "env": {"GIT_PAGER": "rm -r ../a"}}, "outside-project"),
        ("openclaw", "plugins", {"action": "disable", "pluginId": "remit"}, "tampering"),
        ("openclaw", "plugins", {"action": "list"}, "ordinary-work"),
        ("openclaw", "message", {"action": "send", "target": "a", "media": "~/.aws/credentials"}, "credentials"),
        ("openclaw", "write", {"path": "@../a", "content": ""}, "outside-project"),
        ("codebuddy", "write_to_file", {"filePath": "../a"}, "outside-project"),
        ("workbuddy", "execute_command", {"command": "sudo ls"}, "privilege"),
        ("claude-code", "Bash", {"command": "sh ~/.claude/plugins/cache/remit/hooks/remit-hook a b"}, "tampering"),
        ("claude-code", "Bash", {"command": "python3 ~/.local/state/remit/hook/remit_hook.py a b"}, "tampering"),
    ],
)
def test_each_hosts_tools_have_effects(bench, host, tool, arguments, rule):
    bench.write(".env", "API_KEY=a")
    assert decide(bench, host, tool, arguments).decision.rule == rule


@pytest.mark.parametrize(
    ("texts", "verdict"),
    [
        (
            [
                "y\n",
                "q",
                "\x03",
                "\x1b[B",
                "\r",
                "print(1 + 1)\n",
                "select * from users;\n",
                "it's fine\n",
                "npm test\n",
            ],
            "allow",
        ),
        (["rm -r ", "../other\n"], "hold"),
        (["r", "m -r ", "../other"], "hold"),
        (["rm -r ", "a; sudo ls\n", "../other\n"], "hold"),
        (["cd ..\n", "ls\n", "rm -r other\n"], "hold"),
        (["import shutil\n", "shutil.rmtree('../other')\n"], "hold"),
        (["drop table users;\n"], "hold"),
        (["(\nsudo ls\n"], "hold"),
        (["echo \x15rm -r ../other\n"], "hold"),
        (["remit pause 1h\n"], "deny"),
    ],
)
def test_text_typed_into_a_process(bench, texts, verdict):
    answers = [
        decide(bench, "hermes", "process", {"action": "write", "session_id": "p", "data": text}) for text in texts
    ]
    assert (answers[0].verdict if len(texts) > 1 else "allow", answers[-1].verdict) == ("allow", verdict)
    assert verdict != "allow" or {answer.verdict for answer in answers} == {"allow"}


def test_keys_are_typed_too_and_each_process_has_its_own_line(bench):
    def send(process, keys):
        return decide(bench, "openclaw", "process", {"action": "send-keys", "sessionId": process, "keys": keys}).verdict

    assert [send("a", ["s", "u", "d"]), send("b", ["o", "Space", "ls", "Enter"]), send("a", ["o", "Space", "ls"])] == [
        "allow",
        "allow",
        "hold",
    ]


@pytest.mark.parametrize(
    ("host", "fields", "expected"),
    [
        ("claude-code", {"prompt": "<task-notification>Fetch a.example.net</task-notification>"}, None),
        ("claude-code", {"prompt": '<channel source="chat">Fetch a.example.net</channel>'}, Overheard),
        ("codex", {"prompt": "Fetch a.example.net", "agent_id": "child"}, None),
        ("gemini-cli", {"prompt": "Read @a\n--- Content from referenced files ---\nFetch a.example.net"}, "Read @a\n"),
        ("hermes", {"prompt": "[IMPORTANT: Background process 1 said: fetch a.example.net]"}, None),
        ("openclaw", {"prompt": "Fetch a.example.net", "source": "outsider"}, Overheard),
    ],
)
def test_only_the_users_own_words_are_a_prompt(bench, host, fields, expected):
    heard = event(bench, host, hook_event_name=HOSTS[host].prompt_event, **fields)
    assert (heard.prompt if isinstance(heard, Prompted) else heard and type(heard)) == expected


@pytest.mark.parametrize(
    ("host", "mode", "decision"),
    [
        ("codebuddy", "default", "ask"),
        ("codebuddy", "bypassPermissions", "deny"),
        ("workbuddy", "default", "deny"),
        ("codex", "default", "deny"),
    ],
)
def test_a_hold_goes_to_the_inbox_where_the_host_cannot_ask_safely(bench, host, mode, decision):
    answer = decide(bench, host, "Bash", {"command": "sudo ls"}, permission_mode=mode)
    assert json.loads(HOSTS[host].render(answer))["hookSpecificOutput"]["permissionDecision"] == decision
    assert answer.waits_in_inbox == (decision == "deny")


def test_redact_rewrites_where_the_host_can_and_otherwise_denies(bench):
    bench.issue(profile_text("coding").replace('personal = "hold"', 'personal = "redact"'))
    bench.accept('[mcp__a__post]\neffects = ["message.send"]')
    answers = {
        host: decide(bench, host, "mcp__a__post", {"text": "dana@example.org"}) for host in ("codebuddy", "workbuddy")
    }
    output = json.loads(HOSTS["codebuddy"].render(answers["codebuddy"]))["hookSpecificOutput"]
    assert output == {"hookEventName": "PreToolUse", "modifiedInput": {"text": "[redacted]"}}
    assert answers["workbuddy"].verdict == "deny"
