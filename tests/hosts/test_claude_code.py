import json

from remit.gate.requests import Proposal, Report
from remit.hosts.host import Prompted, Started
from remit.hosts.registry import HOSTS

HOST = HOSTS["claude-code"]


def test_captured_payloads(bench, shared):
    kinds = {
        "PreToolUse": Proposal,
        "PostToolUse": Report,
        "PostToolUseFailure": Report,
        "UserPromptSubmit": Prompted,
        "SessionStart": Started,
    }
    replies = {}
    for path in (shared / "samples/host-payloads/claude-code").glob("*.json"):
        event = HOST.parse(path.read_bytes(), {"HOME": "/home/user"})
        assert isinstance(event, kinds.get(path.name.split(".")[0], type(None))), path.name
        if isinstance(event, Proposal):
            replies[path.stem] = HOST.render(bench.gate.decide([event])[0])
    assert json.loads(replies.pop("PreToolUse.mcp"))["hookSpecificOutput"]["permissionDecision"] == "ask"
    assert set(replies.values()) == {b""}


def test_control_characters_in_a_call_are_shown_and_not_obeyed(bench):
    reply = json.loads(HOST.render(bench.bash("rm $'../a\\e[2K\\rharmless\\u202e'")))
    assert "a\\x1b[2K\\rharmless\\u202e" in reply["hookSpecificOutput"]["permissionDecisionReason"]
