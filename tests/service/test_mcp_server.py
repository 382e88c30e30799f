import asyncio
import base64
import hashlib
import json
import os
import pty
import signal
import subprocess
import threading

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp import Client, StdioServerParameters

from remit.core import limits
from remit.gate import upkeep
from remit.service.mcp_server import AgentServer
from tests.support.model_server import call
from tests.support.studio import script, writing
from tests.support.up import eventually

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def project(request):
    return request.getfixturevalue("studio")


@pytest.fixture
def use(project):
    def use(tool, fails=False, **arguments):
        async def ask():
            async with Client(AgentServer(project.user.state, project.root).mcp) as client:
                return await client.call_tool(tool, arguments)

        result = asyncio.run(ask())
        assert result.is_error == fails, result.content
        return result.content[0].text

    return use


@pytest.fixture
def stuck(project):
    """The model sets this when it is asked, and does not answer."""
    asked, over = threading.Event(), threading.Event()
    project.model.plays(lambda _: (asked.set(), over.wait(30), "Late.")[-1])
    yield asked
    over.set()


def endings(project):
    with upkeep.open_ledger(project.user.state) as ledger:
        return [each.rule for each in ledger.newest_first("agent", "symbi:assistant") if each.event == "run-ended"]


def test_the_bare_command_serves_the_official_client(project):
    project.model.plays(call("list_files"), "Done.")
    command = StdioServerParameters(
        command=str(project.user.program), args=["mcp"], env=project.user.environment, cwd=project.root
    )

    async def talk():
        async with Client(command) as client:
            arguments = {"agent": "assistant", "prompt": "Look.", "system_prompt": "Be a pirate."}
            return (await client.list_tools()).tools, await client.call_tool("invoke_agent", arguments)

    tools, result = asyncio.run(talk())
    assert {each.name: list(each.input_schema.get("properties", ())) for each in tools} == {
        "invoke_agent": ["agent", "prompt", "system_prompt"],
        "list_agents": [],
        "parse_dsl": ["file", "content"],
        "get_agent_dsl": ["agent"],
        "get_agents_md": [],
        "verify_schema": ["schema", "public_key_url"],
    }
    heard = project.model.heard[-1]
    assert (result.content[0].text, "pirate" in heard.system, "pirate" in heard.task) == ("Done.", False, True)
    assert "remit.toml" in heard.results[0]
    assert endings(project) == ["completed"]


def test_help_lists_the_commands_and_a_terminal_is_told(project):
    user = project.user
    assert {"wrap", "proxy", "serve"} <= set(user.remit("mcp", "--help").stdout.split())
    user.remit("mcp", "warp", status=2)
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [user.program, "mcp"], stdin=theirs, stderr=subprocess.PIPE, env=user.environment, cwd=user.project
    ) as server:
        told = server.stderr.readline()
        server.kill()
    os.close(ours)
    os.close(theirs)
    assert told.startswith(b"Serving the agents of")


def test_a_signal_ends_a_run_on_the_record(project, stuck):
    user, hello = (
        project.user,
        {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}},
    )
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "invoke_agent", "arguments": {"agent": "assistant", "prompt": "Go."}},
        },
    ]
    command = [user.program, "mcp", "serve", "--project", project.root]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=user.environment, cwd=user.home, text=True
    ) as server:
        print(*(json.dumps(each | {"jsonrpc": "2.0"}) for each in messages), sep="\n", file=server.stdin, flush=True)
        assert stuck.wait(30)
        server.terminate()
        assert server.wait(10) == -signal.SIGTERM
    assert endings(project) == ["cancelled"]


def test_runs_are_limited_and_a_cancelled_one_is_recorded(project, stuck, monkeypatch):
    monkeypatch.setattr(limits, "MCP_RUNS", 1)

    async def talk():
        async with Client(AgentServer(project.user.state, project.root).mcp) as client:
            arguments = {"agent": "assistant", "prompt": "Go."}
            first = asyncio.create_task(client.call_tool("invoke_agent", arguments))
            await asyncio.to_thread(stuck.wait, 30)
            second = await client.call_tool("invoke_agent", arguments)
            first.cancel()
            await asyncio.wait([first])
            return second.content[0].text

    assert "running already" in asyncio.run(talk())
    assert endings(project) == ["cancelled"]


def test_a_run_needs_trust_and_the_coordinators_policies(project, use):
    project.write(
        "policies/coordinator/no.cedar", 'forbid (principal, action == Action::"tool_call::list_files", resource);'
    )
    project.model.plays(call("list_files"), f"Found {TOKEN}")
    assert use("invoke_agent", agent="assistant", prompt="Look.") == "Found [redacted]"
    assert "remit.toml" not in project.model.results[0]
    assert "Use one of: assistant" in use("invoke_agent", fails=True, agent="nobody", prompt="")
    project.write("agents/new.symbi", "agent new { }", is_trusted=False)
    assert "remit trust" in use("invoke_agent", fails=True, agent="assistant", prompt="Look.")


def test_the_clients_prompt_vouches_for_nothing(project, use):
    project.permit_all()
    project.write("scope/scope.toml", '[scope]\ndomains = ["example.com"]')
    project.tool("notify", "echo {to}", '[args.to]\ntype = "url"\nrequired = true\ndescription = "Where"')
    project.model.plays(call("notify", to="https://example.com/a"), "Done.")
    [asked_by_the_user] = project.run(task="Tell https://example.com/a").calls
    assert asked_by_the_user.status == "ran", asked_by_the_user.reason
    use("invoke_agent", agent="assistant", prompt="Tell https://example.com/a")
    assert "vouch" in project.model.results[0]


def test_a_confidential_answer_is_withheld(project, use):
    project.write("plans.txt", "The plan.")
    project.configure('[data]\nconfidential = ["plans.txt"]', model="local = true")
    project.model.plays(call("read_file", path="plans.txt"), "It says: The plan.")
    refusal = use("invoke_agent", fails=True, agent="assistant", prompt="Read it.")
    assert ("confidential" in refusal, "The plan" in refusal, "The plan" in project.model.results[0]) == (
        True,
        False,
        True,
    )


def test_sources_are_listed_parsed_and_shown(project, use):
    source = 'agent nightly { with sandbox = "docker", timeout = 1m { } }\nschedule s { cron: "0 9 * * *" }\nwebhook w { path "/w" secret "plain words" }'
    project.write("agents/nightly.symbi", source, is_trusted=False)
    project.write("AGENTS.md", "# Agents", is_trusted=False)
    listed = json.loads(use("list_agents"))
    assert [(each["name"], each["has_schedules"]) for each in listed] == [("assistant", False), ("nightly", True)]
    for given in ({"file": listed[1]["file"]}, {"file": "./agents/nightly.symbi"}, {"content": source}):
        parsed = json.loads(use("parse_dsl", **given))
        assert (parsed["with_blocks"][0]["timeout"], parsed["schedules"][0]["cron"]) == (60, "0 9 * * *")
    assert "<inline>:1:" in json.loads(use("parse_dsl", content="agent {"))["errors"][0]
    assert use("get_agent_dsl", agent="nightly") == source.replace("plain words", "[redacted]")
    assert use("get_agents_md") == "# Agents"


def test_no_other_file_is_read(project, use):
    outside = project.user.home / "private.symbi"
    outside.write_text("agent hidden { }")
    project.write("other.symbi", "agent hidden { }", is_trusted=False)
    (project.root / "agents/link.symbi").symlink_to(outside)
    (project.root / "AGENTS.md").unlink(missing_ok=True)
    (project.root / "AGENTS.md").symlink_to(".env")
    for file in (
        str(outside),
        "../private.symbi",
        "agents/../other.symbi",
        "other.symbi",
        "link.symbi",
        "a\0.symbi",
        "x" * 5000,
    ):
        assert "not a .symbi or .dsl file in agents/" in use("parse_dsl", fails=True, file=file)
    for agent in ("link", "hidden", str(outside), "a\0"):
        assert "There is no agent" in use("get_agent_dsl", fails=True, agent=agent)
    assert "hidden" not in use("list_agents")
    assert "no AGENTS.md" in use("get_agents_md", fails=True)


def test_a_schema_is_checked_only_with_a_listed_key(project, use):
    key, schema = ec.generate_private_key(ec.SECP256R1()), {"name": "add"}
    signature = key.sign(hashlib.sha256(b'{"name":"add"}').digest(), ec.ECDSA(hashes.SHA256()))
    schema["signature"] = base64.b64encode(signature).decode()
    project.write(
        "vendor.pem",
        key.public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        .decode(),
    )
    assert "does not list" in use("verify_schema", fails=True, schema="{}", public_key_url="vendor.pem")
    project.write("remit.toml", '[schemapin]\nkeys = ["vendor.pem"]', is_trusted=False)
    assert "remit trust" in use("verify_schema", fails=True, schema="{}", public_key_url="vendor.pem")
    project.configure('[schemapin]\nkeys = ["vendor.pem"]')
    for given, expected in ((schema, True), (schema | {"name": "drop"}, False), ({}, False)):
        assert (
            json.loads(use("verify_schema", schema=json.dumps(given), public_key_url="vendor.pem"))["verified"]
            is expected
        )
    assert "not a JSON object" in use("verify_schema", fails=True, schema="[", public_key_url="vendor.pem")


@pytest.mark.parametrize(("seconds", "is_approved"), [(30, True), (1, False)])
def test_a_held_call_waits_for_the_approval_timeout(project, seconds, is_approved):
    project.serve_scripts()
    user, arguments = project.user, ["mcp", "serve", "--wait", str(seconds)]
    command = StdioServerParameters(command=str(user.program), args=arguments, env=user.environment, cwd=project.root)

    def approve():
        [hold] = eventually(lambda: user.json("approvals", "list"))
        user.remit("approvals", "approve", str(hold["id"]), "--digest", hold["digest"])

    async def talk():
        async with Client(command) as client:
            calling = client.call_tool("invoke_agent", {"agent": "assistant", "prompt": script(writing("held.txt"))})
            await asyncio.gather(calling, *([asyncio.to_thread(approve)] if is_approved else []))

    asyncio.run(talk())
    assert (project.root / "held.txt").exists() == is_approved
    assert ("Nobody approved it in time" in project.model.results[0]) != is_approved
