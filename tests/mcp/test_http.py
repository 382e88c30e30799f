"""The HTTP listener, and servers that are reached over HTTP."""

import json

import httpx2
import pytest

from tests.support.mcp_rig import INSTALLED, SUPPORT, eventually, installed, text_of

HELLO = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
CALL = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "other"}}


@pytest.fixture
def web():
    with httpx2.Client(trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def remote(rig):
    return rig.http_server(
        [installed("node_modules/.bin/node"), str(SUPPORT / "conformance_server.mjs"), str(INSTALLED)]
    )


def session_of(web, url):
    return {"mcp-session-id": web.post(url, json=HELLO).headers["mcp-session-id"]}


def test_the_listener_refuses_what_a_web_page_could_send(rig, web):
    url = rig.listener()
    assert url.startswith("http://127.0.0.1:")
    for given in (
        {"host": "evil.example"},
        {"host": "localhost.evil.example"},
        {"origin": "http://evil.example"},
        {"origin": "null"},
    ):
        assert web.post(url, json=HELLO, headers=given).status_code == 403
    assert web.post(url, content=json.dumps(HELLO), headers={"content-type": "text/plain"}).status_code == 415
    assert not rig.heard()
    assert web.post(url, json=HELLO, headers={"origin": "http://localhost:3000"}).status_code == 200


def test_sessions_batches_and_bad_requests(rig, web):
    url = rig.accept().listener()
    session = session_of(web, url)
    assert (
        web.post(url, json={"jsonrpc": "2.0", "method": "notifications/initialized"}, headers=session).status_code
        == 202
    )
    answers = web.post(url, json=[CALL, CALL | {"id": 3, "params": {"name": "do"}}], headers=session).json()
    assert {each["id"]: each["result"].get("isError") for each in answers} == {2: True, 3: None}
    assert (
        web.post(
            url, json={"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "do"}}, headers=session
        ).status_code
        == 400
    )
    assert (
        web.post(url, content="{", headers=session | {"content-type": "application/json"}).json()["error"]["code"]
        == -32700
    )
    assert web.post(url, json=CALL).status_code == 400
    stateless = CALL | {"params": {"name": "other", "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}}
    routing = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "do"}
    assert web.post(url, json=stateless, headers=routing).json()["error"]["code"] == -32020
    assert web.delete(url, headers=session).status_code == 200
    assert web.post(url, json=CALL, headers=session).status_code == 404
    assert len(rig.heard("tools/call")) == 1


def test_what_the_server_says_unasked_reaches_the_open_stream(rig, web):
    url = rig.listener()
    session, news = session_of(web, url), {"jsonrpc": "2.0", "method": "notifications/resources/list_changed"}
    web.post(
        url, json={"jsonrpc": "2.0", "method": "test/print", "params": {"lines": [json.dumps(news)]}}, headers=session
    )
    with web.stream("GET", url, headers=session) as response:
        assert next(iter(httpx2.EventSource(response))).json() == news


def test_a_waiting_call_is_dropped_when_its_client_goes(rig, web):
    url = rig.listener("--wait", 2)
    session = session_of(web, url)
    with web.stream("POST", url, json=CALL, headers=session | {"accept": "text/event-stream"}):
        eventually(rig.holds)
    web.post(url, json=CALL | {"id": 3, "method": "ping"}, headers=session)
    rig.approve()
    assert "pending" in text_of(web.post(url, json=CALL | {"id": 4, "params": {"name": "do"}}, headers=session).json())
    assert not rig.heard("tools/call")


def test_a_large_result_passes_through_http_on_both_sides(rig):
    client = rig.accept().proxy("--url", rig.listener())
    assert text_of(client.call("do", size=5_000_000)) == "é" * 5_000_000


def test_a_cut_stream_is_taken_up_again_and_a_dead_server_is_an_error(rig, remote):
    url, process = remote
    client = rig.accept('[mcp__test__test_reconnection]\nresult = "own"').proxy("--url", url.replace("/mcp", "/old"))
    assert text_of(client.call("test_reconnection")) == "Reconnected"
    process.kill()
    process.wait()
    assert "could not be reached" in client.ask("ping")["error"]["message"]


def test_a_token_comes_from_a_variable(rig, remote):
    url = remote[0].replace("/mcp", "/private")
    assert (
        "status 401. If it needs a token" in rig.start(rig.command("--url", url)).ask("initialize")["error"]["message"]
    )
    client = rig.start(rig.command("--url", url, "--header-from", "Authorization=TOKEN"), TOKEN="Bearer open").hello()
    assert "test_simple_text" in client.tools()
