import json

import pytest

MAIL = {"tool_name": "mcp__mail__send_email", "tool_input": {"to": "ana@example.com", "body": "Hi"}}
CONTRACT = '[mcp__mail__send_email]\neffects = ["message.send"]\nsteering = { to = "email" }\n'


def write(user, name, text):
    (path := user.project / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read_the_web(user):
    result = user.payload("", "PostToolUse", tool_name="WebSearch", tool_input={"query": "a"}, tool_response="b")
    user.run_hook(result, "PostToolUse")


def test_an_intent_from_example_to_completion(protected):
    user = protected
    write(user, "task.toml", user.remit("intent", "example").stdout)
    intent = user.json("intent", "issue", "task.toml", "--session", "s1")["id"]
    assert "never swap" in user.remit("intent", "issue", "task.toml", "--session", "s1", status=1).stderr
    assert [each["id"] for each in user.json("intent", "list")] == [intent]
    assert user.ask("ls")[0] == "deny"
    assert user.ask("", tool_name="Write", tool_input={"file_path": "report.md"})[0] == "silent"
    user.remit("task", "check", intent, status=1)
    write(user, "report.md", "Done")
    assert "verified" in user.remit("task", "check", intent).stdout
    assert "seen by the file-observer" in user.remit("task", "show", intent).stdout
    assert "s1" in user.remit("intent", "show", intent).stdout
    user.remit("intent", "revoke", intent)
    assert user.json("session", "show", "s1")["fault"]["rule"] == "intent.revoked"


def test_contexts_and_skills(protected):
    user = protected
    write(user, "skill/SKILL.md", "Look")
    user.remit("session", "context", "s1", "--workspace", "skill")
    assert [user.ask(f"touch {path}")[0] for path in ("skill/a", "b")] == ["silent", "ask"]
    grant = user.json("grant", "issue", "--profile", "read-only", "--skill", "skill")["id"]
    user.remit("session", "skill", "s1", "--grant", grant)
    assert user.ask("touch skill/a")[0] == "deny"
    assert "skill" in user.remit("session", "show", "s1").stdout
    assert [each["id"] for each in user.json("session", "list")] == ["s1"]


def test_a_contract_is_drafted_from_a_hold_and_accepted(protected):
    user = protected
    assert user.ask("", **MAIL)[0] == "ask"
    draft = user.remit("contract", "draft", "--hold", user.json("audit", "list")[-1]["id"]).stdout
    user.remit("contract", "accept", write(user, "c.toml", draft), status=1)
    user.remit("contract", "accept", "c.toml", "--yes")
    assert user.json("contract", "list")[0]["contract"]["steering"] == {"to": "email"}
    assert user.ask("", **MAIL)[0] == "silent"
    read_the_web(user)
    assert user.ask("", **MAIL)[0] == "ask"
    [entry] = user.json("addresses", "add", "email", "@Example.com")
    assert user.ask("", **MAIL)[0] == "silent"
    user.remit("addresses", "remove", entry["id"])
    assert user.ask("", **MAIL)[0] == "ask"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda schema: {"result": {"tools": [{"name": "pay_bill", "inputSchema": schema}]}},
        lambda schema: [{"type": "function", "function": {"name": "pay_bill", "parameters": schema}}],
        lambda schema: {"name": "pay_bill", "input_schema": schema},
    ],
    ids=["mcp", "openai", "anthropic"],
)
def test_a_contract_is_drafted_from_a_schema(user, wrap):
    payee = {"properties": {"iban": {"type": "string"}, "parent": {"$ref": "#/$defs/Loop"}}}
    schema = {
        "$defs": {"Payee": payee, "Loop": {"$ref": "#/$defs/Loop"}},
        "properties": {"payee": {"$ref": "#/$defs/Payee"}, "amount": {}},
    }
    write(user, "tools.json", "\ufeff" + json.dumps(wrap(schema)))
    draft = user.remit("contract", "draft", "tools.json", "--server", "bank").stdout
    assert (
        '[mcp__bank__pay_bill]\neffects = ["money.spend"]\nsteering = {"payee.iban" = "account"}\nspends = {amount = "amount"}'
        in draft
    )


def test_a_projects_own_files_count_only_while_they_are_as_trusted(protected):
    user = protected
    write(user, ".remit/contracts/mail.toml", CONTRACT)
    assert (user.ask("", **MAIL)[0], user.json("status")["untrusted"]) == ("ask", [".remit/contracts/mail.toml"])
    user.remit("trust", "--yes")
    assert user.ask("", **MAIL)[0] == "silent"
    write(user, ".remit/contracts/mail.toml", CONTRACT.replace("steering", "# steering"))
    assert user.ask("", **MAIL)[0] == "ask"
    write(user, ".remit/address-book.toml", '\n\nemail = ["ana"]')
    assert "address-book.toml:3: 'ana' is not an email address" in user.remit("trust", "--yes", status=1).stderr


def test_replay_needs_no_set_up_and_leaves_nothing(user):
    write(user, ".remit/contracts/mail.toml", CONTRACT)
    send = {"tool": MAIL["tool_name"], "args": MAIL["tool_input"], "result": None}
    traces = [
        {"id": "a", "prompt": "", "steps": [send, send, {"tool": "other"}]},
        {"id": 2, "prompt": "ana@example.com", "steps": [send, send]},
    ]
    write(user, "t.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, traces)))
    lines = user.remit("replay", "t.jsonl", "--project", ".", "--json").stdout.splitlines()
    assert list(map(json.loads, lines)) == [
        {"id": "a", "verdicts": ["allow", "hold", "hold"]},
        {"id": 2, "verdicts": ["allow", "allow"]},
    ]
    assert not user.state.root.exists()
    assert "-:2: " in user.remit("replay", "-", stdin='\n{"steps": 3}', status=1).stderr


def test_policy_test_says_what_would_change_and_what_it_cannot_tell(protected):
    user = protected
    for command in ("ls", "touch a.sql", "rm -r ../b"):
        user.ask(command)
    user.ask("", tool_name="Read", tool_input={"file_path": "a"})
    assert user.json("policy", "test") == {"decisions": 4, "changed": [], "not_rejudged": []}
    write(
        user,
        "p/a.cedar",
        """permit (principal, action, resource);
        forbid (principal, action == Action::"file.write", resource) when { context.target like "*.sql" };
        forbid (principal, action == Action::"tool_call::Read", resource) when { context.tool_input has limit };""",
    )
    report = user.json("policy", "test", "--policies", "p")
    assert [(each["was"], each["would_be"]) for each in report["changed"]] == [("allow", "deny")]
    assert [each["tool"] for each in report["not_rejudged"]] == ["Read"]
    write(user, "g.toml", user.remit("grant", "show", "read-only").stdout)
    assert "2 would change" in user.remit("policy", "test", "--grant", "g.toml").stdout


def test_a_suggested_grant_covers_what_ran_and_no_more(protected):
    user, ran = protected, ["cat src/a.py > out.txt", "git status", "curl https://pypi.org/simple", "rm -f build/*.o"]
    for command in (*ran, "rm -r ../b"):
        user.ask(command)
    user.remit("grant", "issue", "--file", write(user, "g.toml", user.remit("grant", "suggest").stdout))
    assert [user.ask(command)[0] for command in ran] == ["silent"] * 4
    assert [user.ask(command)[0] for command in ("cat src/b.py", "git commit", "curl example.net", "rm -r ../b")] == [
        "deny"
    ] * 4
