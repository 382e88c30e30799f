import json
import uuid

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.model_server import Raw
from tests.support.studio import appending, script, writing
from tests.support.up import TOKEN, Up, eventually

OPEN_TO_ALL = {"/api/v1/health", "/api/v1/health/live", "/api/v1/health/ready", "/api/v1/peer-messages"}


@pytest.fixture(scope="module")
def up(place):
    place.configure("[up]\nretry_seconds = 0.1\nrequests_per_minute = 100000", model="max_retries = 0")
    place.agent("other")
    with Up(place.user, "--serve-agents-md") as server:
        yield server


@pytest.fixture(scope="module")
def key(place, up):
    made = {}

    def headers(role, *agents):
        name = "-".join((role, *agents))
        if name not in made:
            made[name] = place.user.json(
                "keys", "create", name, "--role", role, *(f"--agent={each}" for each in agents)
            )
        return {"Authorization": f"Bearer {made[name]['key']}"}

    return headers


def routes(up):
    paths = httpx2.get(f"{up.url}/openapi.json").json()["paths"]
    for path, methods in paths.items():
        filled = path.format_map(
            {name: uuid.uuid4() for name in ("agent", "job", "hold", "schedule", "message", "channel", "user")}
            | {"action": "pause"}
        )
        yield from ((method.upper(), path, up.url + filled) for method in methods)


def test_a_job_runs_through_the_gate_and_leaves_receipts(place, up):
    job = up.job(up.execute(input=script(writing("plain.txt", "hello"), "Written.")))
    assert (job["state"], job["result"]["answer"], place.read("plain.txt")) == ("succeeded", "Written.", "hello")
    assert [step["state"] for step in place.user.json("audit", "inspect", job["id"])["steps"]] == ["ran"]
    assert job["id"] in [each["execution_id"] for each in up.get("/agents/assistant/history")["history"]]
    assert "Written." in place.user.remit("jobs", "show", job["id"][:8]).stdout


def test_an_idempotency_key_starts_one_job(place, up):
    body, once = {"input": script(appending("once.txt"))}, {"Idempotency-Key": str(uuid.uuid4())}
    first = up.post("/agents/assistant/execute", body, headers=once)["execution_id"]
    up.job(first)
    assert up.post("/agents/assistant/execute", body, headers=once) == {"execution_id": first, "status": "succeeded"}
    assert up.api.post("/agents/assistant/execute", json={"input": "else"}, headers=once).status_code == 409
    assert place.read("once.txt") == "x\n"


def test_a_held_run_parks_and_goes_on_without_repeating_anything(place, up):
    job = up.execute(
        input=script(appending("before.txt"), writing("held-1.txt") + appending("beside.txt"), "Finished.")
    )
    [hold] = up.job(job, "parked")["holds"]
    shown = up.get(f"/approvals/{hold['id']}")
    assert shown["context_snapshot"] == {"tool": "edit_file", "arguments": {"path": "held-1.txt", "content": "x"}}
    assert shown in up.get("/approvals")
    assert up.get("/agents/assistant/status")["state"] == "Waiting"
    for body in ({}, {"digest": "sha256:" + "0" * 64}):
        assert up.api.post(f"/approvals/{hold['id']}/approve", json=body).status_code == 400
    asked = len(place.model.heard)
    up.approve(job)
    result = up.job(job)["result"]
    assert (result["answer"], result["turns"], len(place.model.heard) - asked) == ("Finished.", 3, 1)
    assert [place.read(name) for name in ("before.txt", "beside.txt", "held-1.txt")] == ["x\n", "x\n", "x"]
    assert up.api.post(f"/approvals/{hold['id']}/deny").status_code == 409
    assert up.api.post(f"/approvals/{uuid.uuid4()}/deny").status_code == 404


@pytest.mark.parametrize("how", ["api", "jobs", "approvals"])
def test_a_denied_call_does_not_run(place, up, how):
    job = up.execute(input=script(writing(f"held-{how}.txt")))
    [hold] = up.job(job, "parked")["holds"]
    if how == "api":
        up.post(f"/approvals/{hold['id']}/deny")
    else:
        own = next(each for each in place.user.json("approvals", "list") if each["session"] == job)
        place.user.remit(how, "deny", hold["id"][:8] if how == "jobs" else own["id"])
    assert [each["rule"] for each in up.job(job)["result"]["calls"]] == ["hold.denied"]
    assert not (place.root / f"held-{how}.txt").exists()


def test_cancelling_withdraws_a_hold_and_stops_a_run(place, up):
    parked, running = (
        up.execute(input=script(writing("held-2.txt"))),
        up.execute(input=script([["shell", {"command": "touch began; sleep 25"}]])),
    )
    [hold] = up.job(parked, "parked")["holds"]
    eventually((place.root / "began").exists)
    for job in (parked, running):
        up.post(f"/jobs/{job}/cancel")
        assert up.job(job)["state"] == "cancelled"
    assert up.api.post(f"/approvals/{hold['id']}/approve", json={"digest": hold["digest"]}).status_code == 410
    eventually(lambda: parked not in [each["session"] for each in place.user.json("approvals", "list")])


def test_a_job_is_tried_again_only_if_it_has_not_acted(place, up):
    place.model.faults += [Raw(500, "{}")] * 2
    job = up.job(up.execute(input=script(appending("retried.txt"))))
    assert (job["state"], job["attempts"], place.read("retried.txt")) == ("succeeded", 3, "x\n")
    job = up.execute(input=script(writing("held-3.txt")))
    up.job(job, "parked")
    place.model.faults.append(Raw(500, "{}"))
    up.approve(job)
    assert (up.job(job)["state"], up.job(job)["attempts"]) == ("failed", 1)
    assert "no terminal" in place.user.remit("jobs", "retry", job, status=1).stderr


def test_a_thread_remembers_what_was_said_and_who_said_it(place, up):
    up.job(up.execute(input="first", thread="t", untrusted=True))
    second = up.job(up.execute(input="second", thread="t"))
    assert [each["content"] for each in place.model.heard[-1].body["messages"][1:]] == [
        "first",
        "Heard: first",
        "second",
    ]
    assert second["result"]["outsider"]
    assert up.job(up.execute(input="third", thread="u"))["result"]["outsider"] is None


def test_the_broker_makes_one_governed_call(place, up):
    def call(tool, **arguments):
        return up.api.post("/broker/calls", json={"agent": "assistant", "tool": tool, "arguments": arguments})

    asked = len(place.model.heard)
    assert call("edit_file", path="brokered.txt", content="by hand").json()["state"] == "succeeded"
    assert "by hand" in call("read_file", path="brokered.txt").json()["result"]["answer"]
    for refused in (call("edit_file", path="policies/default.cedar", content=""), call("no_such_tool")):
        assert (refused.json()["state"], refused.json()["result"]["calls"][0]["status"]) == ("failed", "refused")
    held = call("edit_file", path="held-4.txt", content="y")
    assert (held.status_code, (place.root / "held-4.txt").exists()) == (202, False)
    up.approve(held.json()["id"])
    assert (up.job(held.json()["id"])["state"], place.read("held-4.txt")) == ("succeeded", "y")
    assert len(place.model.heard) == asked


def test_every_route_needs_a_key_and_a_viewer_changes_nothing(up, key):
    for method, path, url in routes(up):
        if path not in OPEN_TO_ALL:
            assert httpx2.request(method, url).status_code == 401, path
            assert httpx2.request(method, url, headers=key("sender")).status_code == 403 or "message" in path, path
            assert method == "GET" or httpx2.request(method, url, headers=key("viewer")).status_code == 403, path


def test_who_runs_cannot_approve_and_who_approves_cannot_run(up, key):
    job = up.ok(
        up.api.post("/agents/assistant/execute", json={"input": script(writing("held-5.txt"))}, headers=key("operator"))
    )
    [hold] = up.job(job["execution_id"], "parked")["holds"]
    answers = [
        up.api.post(f"/approvals/{hold['id']}/approve", json=hold, headers=key(*each))
        for each in (["operator"], ["approver", "other"], ["approver"])
    ]
    assert [each.status_code for each in answers] == [403, 404, 200]
    assert up.api.post("/agents/assistant/execute", headers=key("approver")).status_code == 403


def test_a_key_for_one_agent_sees_no_other(up, key):
    job, limited = up.execute(), key("admin", "other")
    schedule = up.post("/schedules", {"name": "hidden", "agent_name": "assistant", "cron_expression": "0 0 1 1 *"})[
        "job_id"
    ]
    assert [each["name"] for each in up.ok(up.api.get("/agents", headers=limited))] == ["other"]
    assert [up.ok(up.api.get(path, headers=limited)) for path in ("/jobs", "/schedules", "/approvals")] == [[]] * 3
    for path in (f"/jobs/{job}", f"/schedules/{schedule}", "/agents/assistant/status", "/agents/assistant/messages"):
        assert up.api.get(path, headers=limited).status_code == 404
    assert up.api.post("/agents", json={"name": "mine"}, headers=limited).status_code == 403
    assert up.api.post("/broker/calls", json={"agent": "assistant", "tool": "x"}, headers=limited).status_code == 404


def test_a_key_is_stored_as_a_digest_and_stops_when_revoked(place, up):
    token = place.user.remit("keys", "create", "brief").stdout.strip()
    headers = {"Authorization": f"Bearer {token}"}
    assert up.api.get("/agents", headers=headers).status_code == 200
    assert up.api.get("/agents", headers={"Authorization": f"Bearer {token[:-1]}!"}).status_code == 401
    up.job(up.execute(input="a private matter"))
    stored = b"".join(path.read_bytes() for path in place.user.state.root.rglob("*") if path.is_file())
    assert token.encode()[15:] not in stored
    assert b"a private matter" not in stored
    place.user.remit("keys", "revoke", "brief")
    assert up.api.get("/agents", headers=headers).status_code == 401


def test_an_added_agent_runs_under_its_own_rules_until_it_is_deleted(up):
    dsl = 'agent anything { policy own { allow: "read_file" } } schedule yearly { cron: "@yearly" }'
    made = up.post("/agents", {"name": "added", "dsl": dsl})["id"]
    assert up.job(up.execute(made, input=script(writing("no.txt"))))["result"]["calls"][0]["status"] == "refused"
    assert "yearly" in [each["name"] for each in up.get("/schedules")]
    up.ok(up.api.put(f"/agents/{made}", json={"dsl": "agent anything { }"}))
    assert up.job(up.execute("added", input=script(writing("yes.txt"))))["result"]["calls"][0]["status"] == "ran"
    assert "yearly" not in [each["name"] for each in up.get("/schedules")]
    up.ok(up.api.delete(f"/agents/{made}"))
    assert up.api.post(f"/agents/{made}/execute").status_code == 404


@pytest.mark.parametrize(("body", "status", "words"), [
    ({"name": "ASSISTANT"}, 409, "already"),
    ({"name": "../up"}, 400, "pattern"),
    ({"name": "a", "dsl": "agent a {"}, 400, ":1:"),
    ({"name": "a", "dsl": "agent a { policy p { require: x } }"}, 400, "require"),
    ({"name": "a", "dsl": 'agent a {} schedule s { cron: "61 * * * *" }'}, 400, "minute"),
])  # fmt: skip
def test_an_agent_that_could_not_be_served_is_not_added(up, body, status, words):
    answer = up.api.post("/agents", json=body)
    assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert up.api.delete("/agents/assistant").status_code == 409


def test_an_agent_elsewhere_has_an_inbox_and_a_heartbeat(up, key):
    made = up.post("/agents", {"name": "remote", "execution_mode": {"External": {}}})["id"]
    up.post(f"/agents/{made}/heartbeat", {"state": "Running"})
    up.post(f"/agents/{made}/events", {"event_type": "RunStarted", "payload": {"n": 1}})
    status = up.get(f"/agents/{made}/status")
    assert (status["state"], status["recent_events"][0]["payload"]) == ("Running", {"n": 1})
    sent = up.post(f"/agents/{made}/messages", {"sender": "assistant", "payload": "hello"})["message_id"]
    assert [[each["payload"] for each in up.get(f"/agents/{made}/messages")["messages"]] for _ in "12"] == [
        ["hello"],
        [],
    ]
    assert up.get(f"/messages/{sent}/status")["status"] == "delivered"
    forged = {"sender": "assistant", "payload": "x"}
    assert up.api.post(f"/agents/{made}/messages", json=forged, headers=key("sender", "other")).status_code == 403
    assert up.api.post(f"/agents/{made}/messages", json=forged | {"agentpin_jwt": "a.b.c"}).status_code == 403
    assert up.api.post(f"/agents/{made}/execute").status_code == 400


def test_the_socket_streams_a_conversation_through_a_hold(place, up):
    def until(socket, wanted):
        heard = [json.loads(socket.recv(30))]
        while not wanted(heard[-1]):
            heard.append(json.loads(socket.recv(30)))
        return heard

    url = up.url.replace("http", "ws") + "/ws/chat?token="
    with pytest.raises(InvalidStatus, match="401"):
        connect(url + "wrong").close()
    with connect(url + TOKEN) as socket:
        for text, kind in (('{"type": "Ping"}', "Pong"), ("[", "Error")):
            socket.send(text)
            assert json.loads(socket.recv(30))["type"] == kind
        socket.send(
            json.dumps({"type": "ChatSend", "id": "1", "content": script(writing("held-6.txt"), "A long answer.")})
        )
        hold = up.get("/approvals/" + until(socket, lambda each: each.get("decision") == "hold")[-1]["approval_id"])
        up.approve(hold["job_id"])
        heard = until(socket, lambda each: each.get("done"))
    chunks = [each["content"] for each in heard if each["type"] == "ChatChunk"]
    assert ("".join(chunks), len(chunks) > 2) == ("A long answer.", True)
    assert [each["is_error"] for each in heard if each["type"] == "ToolCallResult"] == [False]
    assert TOKEN not in up.log


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{" * 100_000, 400), (b'{"input": NaN}', 400), (b"\xff", 400), (b" " * 3_000_000, 413)],
    ids=["deep", "nan", "bytes", "large"],
)
def test_a_bad_body_is_refused(up, body, status):
    answer = up.api.post("/agents/assistant/execute", content=body, headers={"Content-Type": "application/json"})
    assert (answer.status_code, set(answer.json())) == (status, {"error", "code", "details"})


def test_a_body_is_json_whatever_curl_calls_it(up):
    answer = up.api.post(
        "/agents/assistant/execute",
        content=b'{"input": "plain"}',
        headers={"Content-Type": "application/x-www-form-urlencoded"},
    )
    assert up.job(answer.json()["execution_id"])["result"]["answer"] == "Heard: plain"


def test_trusting_a_change_reloads_it_and_nothing_else_does(place, up):
    place.write("agents/newer.symbi", "agent newer { }", is_trusted=False)
    assert "changed since the project was trusted" in up.api.post("/reload").json()["error"]
    assert up.job(up.execute())["state"] == "succeeded"
    assert up.api.post("/agents/newer/execute").status_code == 404
    place.user.remit("trust", "--yes")
    eventually(lambda: "### newer" in up.api.get(f"{up.url}/agents.md").text)


def test_an_agent_cannot_reach_the_ports_or_the_commands(place, up):
    place.user.remit("protect", "claude-code", "--yes")
    for command in (
        f"curl -X POST {up.url}/api/v1/reload",
        "remit keys create mine",
        "remit jobs approve 12345678 --digest x",
        "remit cron add --name list",
        "remit cron run list",
    ):
        assert place.user.ask(command)[0] == "deny", command
    assert place.user.ask("remit cron history")[0] == "silent"


def test_metrics_and_probes(up):
    up.job(up.execute())
    text = up.api.get(f"{up.url}/metrics").text
    assert 'outcome="completed"' in text
    assert 'route="/agents/{agent}/execute"' in text
    assert httpx2.get(f"{up.url}/api/v1/health/ready").json()["status"] == "healthy"


def test_guessing_is_slowed_and_shuts_no_key_out(up):
    statuses = {up.api.get("/agents", headers={"Authorization": "Bearer guess"}).status_code for _ in range(150)}
    assert statuses == {401, 429}
    assert up.api.get("/agents").status_code == 200


def test_an_input_that_is_too_long_is_no_job(up):
    answer = up.api.post("/workflows/execute", json={"workflow_id": "assistant", "parameters": "x" * (2**20 + 1)})
    assert (answer.status_code, "longer than" in answer.text) == (400, True)
