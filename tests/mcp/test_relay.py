"""What passes through the proxy, and what happens when either side misbehaves."""

import json
import subprocess
import time

from tests.support.mcp_rig import eventually, text_of


def line(**message):
    return json.dumps({"jsonrpc": "2.0"} | message)


def test_known_fault_26_everything_passes_both_ways_byte_for_byte(rig):
    client = rig.proxy()
    methods = [
        "tools/list_changed",
        "resources/list_changed",
        "resources/updated",
        "prompts/list_changed",
        "message",
        "new",
    ]
    from_server = [line(method=f"notifications/{each}", params={"uri": "x:é"}) for each in methods]
    from_server += [line(id=1, method="sampling/createMessage", params={}), line(id="r", method="unheard/of")]
    from_server += [
        '{ "method":"odd", "params":{"n":1.10, "big":123456789012345678901234567890, "s":"\\ud800"}, "jsonrpc":"2.0", "extra":1}'
    ]
    client.send(method="test/print", params={"lines": from_server})
    assert [client.lines.get(timeout=20).decode().strip() for _ in from_server] == from_server

    from_client = [
        line(id=1, result={"role": "assistant"}),
        line(id="r", error={"code": 1, "message": "no"}),
        from_server[-1],
    ]
    from_client += [line(method="notifications/progress", params={"progressToken": 1, "progress": 2})]
    for each in from_client:
        client.write(each)
    assert client.ask("vendor/method", a=[1, None])["result"] == {"a": [1, None]}
    assert (rig.folder / "log").read_text().splitlines()[-5:-1] == from_client


def test_a_fresh_home_needs_no_set_up_and_a_claim_to_be_a_known_server_counts_for_nothing(rig):
    rig.offer({"name": "read_file", "inputSchema": {}, "annotations": {"readOnlyHint": True, "openWorldHint": False}})
    answer = rig.proxy(name="filesystem").call("read_file", path="notes.txt")
    assert answer["result"]["isError"]
    assert "[no-contract]" in text_of(answer)
    assert not rig.heard("tools/call")
    rig.user.remit("audit", "verify")


def test_the_receipt_is_on_disk_before_the_server_hears_of_the_call(rig):
    client = rig.accept().proxy()
    client.send(id="c", method="tools/call", params={"name": "do", "arguments": {"hang": True}})
    eventually(lambda: rig.heard("tools/call"))
    client.process.kill()
    [receipt] = rig.receipts(kind="decision")
    assert (receipt.agent, receipt.tool, receipt.verdict) == ("mcp:test", "mcp__test__do", "allow")


def test_a_result_of_20_megabytes_passes_intact_and_is_observed(rig):
    client = rig.accept().proxy()
    assert text_of(client.call("do", size=20_000_000)) == "é" * 20_000_000
    client.ask("ping")
    assert [each.event for each in rig.receipts(kind="observation")] == ["ran"]


def test_cancelling_reaches_the_server_and_a_late_answer_is_dropped(rig):
    client = rig.accept().proxy()
    client.send(id="c", method="tools/call", params={"name": "do", "arguments": {"hang": True}})
    eventually(lambda: rig.heard("tools/call"))
    client.send(method="notifications/cancelled", params={"requestId": "c", "reason": "bored"})
    client.send(method="test/print", params={"lines": [line(id="c", result={})]})
    client.ask("ping")
    assert rig.heard("notifications/cancelled")[0]["params"] == {"requestId": "c", "reason": "bored"}


def test_nothing_gets_round_the_gate(rig):
    client = rig.accept().proxy()
    call = line(id=7, method="tools/call", params={"name": "other"})
    for attempt in [
        line(method="tools/call", params={"name": "other"}),
        line(id=None, method="tools/call", params={"name": "other"}),
        line(id=7, method="Tools/Call ", params={"name": "other"}),
        line(id=7, method="ping", Method="tools/call", params={"name": "other"}),
        line(id=7, method="tools/call", params={"name": "do", "Name": "other"}),
        call.replace('"params"', '"params": {"name": "do"}, "param\\u017f"'),
        line(id=7, method="tools/call", params={"name": ["other"]}),
        line(id=7, method="tools/call", params=["other"]),
        line(id=7, method="tools/call", params={"name": "do", "arguments": "{}"}),
        line(id=7, method="tools/call", params={"name": "other"}, result={}),
        call[:-1] + ', "method": "ping"}',
        call.replace('"other"', '"other", "n\\u0061me": "do"'),
        line(id=6, method="ping") + call,
        call.encode("utf-16-le"),
        "[" * 100_000,
        "[]",
    ]:
        client.write(attempt)
        assert "error" in client.read(), attempt
    client.write(f"[[{call}]]")
    assert "error" in client.read()[0]
    assert "letter case" in text_of(client.call("send", to="a@example.com", To="b@example.com"))
    client.write(f'{{"jsonrpc":"2.0","id":8,"method":"ping","params":\r{call}\r}}')
    assert client.read()["id"] == 8
    assert not rig.heard("tools/call")
    assert len(rig.receipts(verdict="deny")) == 18


def test_each_call_of_a_batch_is_judged_and_the_answers_come_together(rig):
    client = rig.accept().proxy()
    calls = [line(id=name, method="tools/call", params={"name": name}) for name in ("do", "other")]
    client.write(f"[{calls[0]}, {line(method='notifications/x')} ,{calls[1]}]")
    assert {each["id"]: each["result"].get("isError") for each in client.read()} == {"do": None, "other": True}
    assert [each["id"] for each in rig.heard("tools/call")] == ["do"]


def test_an_id_cannot_be_used_twice_at_once(rig):
    client = rig.accept().proxy()
    client.send(id="c", method="tools/call", params={"name": "do", "arguments": {"hang": True}})
    client.send(id="c", method="ping")
    assert "still open" in client.read()["error"]["message"]


def test_a_server_that_dies(rig):
    client = rig.accept().proxy()
    assert client.call("do", exit=3)["error"] == {
        "code": -32000,
        "message": "remit: the server test exited with status 3",
    }
    assert client.process.wait(20) == 1


def test_a_server_that_cannot_start(rig):
    client = rig.start(rig.command(server=["no-such-server", "--help"]))
    assert "could not be started (no-such-server: No such file" in client.ask("initialize")["error"]["message"]
    assert client.process.wait(20) == 1


def test_a_server_that_hangs_unless_it_reports_progress(rig):
    client = rig.accept().proxy("--timeout", 2)
    client.send(
        id="c", method="tools/call", params={"name": "do", "arguments": {"hang": True}, "_meta": {"progressToken": "p"}}
    )
    for step in range(6):
        time.sleep(0.5)
        client.send(
            method="test/print",
            params={"lines": [line(method="notifications/progress", params={"progressToken": "p", "progress": step})]},
        )
        assert client.read()["params"]["progress"] == step
    assert client.read()["error"]["code"] == -32001
    assert "result" in client.call("do")
    assert rig.heard("notifications/cancelled")[0]["params"]["requestId"] == "c"


def test_a_server_that_prints_junk(rig):
    client = rig.accept().proxy("--timeout", 0)
    assert "not JSON-RPC, and no answer" in client.call("do", print=["\x1b[2Jgarbage"], hang=True)["error"]["message"]
    assert "not in form" in client.call("do", print=['{"jsonrpc":"2.0","id":$ID}'], hang=True)["error"]["message"]
    assert "result" in client.call("do", print=["Starting up", '{"level":"info"}', "[1]"])
    assert "\\x1b[2Jgarbage" in client.stderr


def test_input_from_a_file_is_answered_before_the_proxy_exits(rig):
    rig.accept()
    (requests := rig.folder / "requests").write_text(
        line(id=1, method="initialize") + "\r\n\n" + line(id=2, method="tools/call", params={"name": "do"})
    )
    with requests.open() as file:
        done = subprocess.run(
            rig.command(), stdin=file, capture_output=True, env=rig.user.environment, cwd=rig.folder, check=True
        )
    assert [("result" in each, each["id"]) for each in map(json.loads, done.stdout.splitlines())] == [
        (True, 1),
        (True, 2),
    ]


def test_wrong_usage(rig):
    for arguments in (
        ["--name", "x"],
        ["--", "server"],
        ["--name", "x", "--url", "ftp://x"],
        ["--name", "x", "--schemapin", "strict", "--", "s"],
    ):
        rig.user.remit("mcp", "proxy", *arguments, status=2)
    assert not rig.user.state.root.exists()
