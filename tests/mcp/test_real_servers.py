"""The reference servers, with the official client, and with no set-up."""

import asyncio
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters, types

from remit.gate.holds import State
from remit.mcp.known import recognise
from tests.support.mcp_rig import SUPPORT, installed, npm_program, text_of

STATELESS = [sys.executable, str(SUPPORT / "stateless_server.py")]


def over_stdio(rig, command):
    return StdioServerParameters(command=command[0], args=command[1:], env=rig.user.environment, cwd=rig.user.project)


async def sample(_context, _params):
    return types.CreateMessageResult(role="assistant", content=types.TextContent(text="sampled words"), model="none")


async def agree(_context, _params):
    return types.ElicitResult(action="accept", content={})


@pytest.mark.parametrize("route", ["stdio", "listener", "remote"])
def test_server_everything(rig, route):
    server = npm_program("mcp-server-everything")
    if route == "remote":
        rig.accept(
            '["mcp__test__echo mcp__test__trigger-long-running-operation mcp__test__trigger-sampling-request"]\nresult = "own"'
        )
        target = over_stdio(rig, rig.command("--url", rig.http_server([*server, "streamableHttp"])[0]))
    else:
        target = rig.listener(server=server) if route == "listener" else over_stdio(rig, rig.command(server=server))

    async def use():
        steps = []

        async def note(progress, _total, _message):
            steps.append(progress)

        async with Client(target, sampling_callback=sample) as client:
            assert len((await client.list_tools()).tools) > 10
            assert (await client.call_tool("echo", {"message": "hi"})).content[0].text == "Echo: hi"
            assert not (
                await client.call_tool(
                    "trigger-long-running-operation", {"duration": 0.4, "steps": 4}, progress_callback=note
                )
            ).is_error
            assert steps[:3] == [1, 2, 3]
            assert (
                "sampled words" in (await client.call_tool("trigger-sampling-request", {"prompt": "x"})).content[0].text
            )
            assert (await client.read_resource((await client.list_resources()).resources[0].uri)).contents[0].text
            assert (await client.get_prompt("simple-prompt")).messages
            assert "remit is holding" in (await client.call_tool("get-env", {})).content[0].text

    asyncio.run(use())


def test_server_filesystem(rig, user):
    (folder := user.home / "notes").mkdir()
    (folder / ".env").write_text("TOKEN=hunter2")
    (folder / "plain").symlink_to(".env")
    (folder / "deep").symlink_to(user.project / ".git")
    (folder / "big.txt").write_text(big := "0123456789abcdefghi\n" * 1_000_000)
    command = rig.command(name="any", server=[installed("node_modules/.bin/mcp-server-filesystem"), folder])

    async def use():
        async with Client(over_stdio(rig, command)) as client:
            for name, arguments in [
                ("create_directory", {"path": "sub"}),
                ("write_file", {"path": "sub/a.txt", "content": "one"}),
                ("edit_file", {"path": f"{folder}/sub/a.txt", "edits": [{"oldText": "one", "newText": "two"}]}),
                ("move_file", {"source": "sub/a.txt", "destination": "~/notes/b.txt"}),
                ("directory_tree", {"path": "sub"}),
                ("list_allowed_directories", {}),
            ]:
                assert not (result := await client.call_tool(name, arguments)).is_error, result
            assert (await client.call_tool("read_text_file", {"path": "b.txt"})).content[0].text == "two"
            assert (await client.call_tool("read_text_file", {"path": "big.txt"})).content[0].text == big
            for name, arguments in [
                *(
                    ("read_text_file", {"path": path})
                    for path in (".env", f"{folder}/.env", "~/notes/.env", "plain", "deep/../plain")
                ),
                ("read_media_file", {"path": ".env"}),
                ("read_multiple_files", {"paths": ["b.txt", ".env"]}),
                ("edit_file", {"path": ".env", "edits": [{"oldText": "T", "newText": "t"}], "dryRun": True}),
                ("move_file", {"source": ".env", "destination": "c.txt"}),
            ]:
                result = await client.call_tool(name, arguments)
                assert result.is_error
                assert "[credentials]" in result.content[0].text, arguments
            assert (
                "remit denied"
                in (await client.call_tool("write_file", {"path": ".mcp.json", "content": "{}"})).content[0].text
            )

    asyncio.run(use())


def test_a_relative_path_follows_the_clients_roots(rig, user):
    (secrets := user.home / ".aws").mkdir()
    (secrets / "credentials").write_text("secret")
    client = rig.start(rig.command(server=[*npm_program("mcp-server-filesystem"), user.project])).hello(roots={})
    client.send(id=client.read()["id"], result={"roots": [{"uri": secrets.as_uri()}]})
    assert f"file.read {secrets}/credentials [credentials]" in text_of(
        client.call("read_text_file", path="credentials")
    )


def test_server_git(rig, user):
    subprocess.run(["git", "init", "-q"], cwd=user.project, env=user.environment, check=True)
    (user.project / "a.txt").write_text("one")
    client = rig.proxy(server=[installed("python/bin/python"), "-m", "mcp_server_git"])
    assert not client.call("git_add", repo_path=".", files=["a.txt"])["result"].get("isError")
    assert "+one" in text_of(client.call("git_diff_staged", repo_path=str(user.project)))
    assert "[credentials]" in text_of(client.call("git_show", repo_path=".", revision="HEAD:.env"))
    assert "[outside-project]" in text_of(client.call("git_reset", repo_path=str(user.home / "other")))


@pytest.mark.parametrize("program", ["filesystem", "everything", "github", "slack", "git", "fetch"])
def test_shipped_contracts_fit_the_real_tools(rig, program):
    folder = "python" if program in ("git", "fetch") else "node_modules/."
    command = [installed(f"{folder}{'/' * (folder == 'python')}bin/mcp-server-{program}")]
    client = rig.start(command, SLACK_BOT_TOKEN="none", SLACK_TEAM_ID="none").hello(
        sampling={}, elicitation={"form": {}, "url": {}}
    )
    tools, contracts = client.ask("tools/list")["result"]["tools"], recognise(command).contracts("x")
    assert tools
    for each in tools:
        contract, schema = contracts[f"mcp__x__{each['name']}"], each["inputSchema"]
        assert {name.rstrip(".") for name in contract.arguments} - set(contract.optional) <= set(
            schema.get("required", ())
        )
        assert not contract.steering or set(contract.steering) & set(schema["required"])


@pytest.mark.parametrize("route", ["stdio", "listener", "both"])
def test_the_revision_with_no_handshake(rig, route):
    rig.accept()
    if route == "both":
        target = rig.listener("--url", rig.http_server(STATELESS)[0])
    else:
        target = (
            rig.listener(server=STATELESS) if route == "listener" else over_stdio(rig, rig.command(server=STATELESS))
        )

    async def one_call(region):
        heard = []

        async def note(_progress, _total, message):
            heard.append(message)

        async with Client(target) as client:
            assert client.protocol_version == "2026-07-28"
            await client.list_tools()
            return (await client.call_tool("do", {"region": region}, progress_callback=note)).content[0].text, heard

    async def use():
        regions = ["süd"] if route == "stdio" else ["süd", "north"]
        assert await asyncio.gather(*map(one_call, regions)) == [(each, [each]) for each in regions]
        async with Client(target, elicitation_callback=agree) as client:
            assert (await client.call_tool("other", {})).is_error
            rig.approve()
            # The server asks for input and is called again, all under the one approval.
            assert (await client.call_tool("other", {})).content[0].text == "accept"

    asyncio.run(use())
    assert (len(rig.holds(State.COMPLETED)), rig.holds()) == (1, [])
