"""Schedules, and what becomes of their answers."""

import json

import pytest

from tests.support.chat_servers import SlackServer
from tests.support.listeners import Collector, Listener
from tests.support.model_server import Raw
from tests.support.smtp_server import SmtpServer
from tests.support.studio import appending, script
from tests.support.up import Up, eventually

CARD = "4111 1111 1111 1111"


@pytest.fixture(scope="module")
def smtp():
    with SmtpServer() as server:
        yield server


@pytest.fixture(scope="module")
def up(place, smtp):
    mail = f'[mail]\nhost = "127.0.0.1"\nport = {smtp.port}\nsender = "remit@example.org"\n'
    place.configure(
        f'{mail}[up]\nretry_seconds = 0.1\n[data]\nconfidential = ["private.txt"]\n', model="max_retries = 0"
    )
    place.write(
        "policies/mail.cedar",
        'forbid (principal, action == Action::"deliver::email", resource) when { context.tool_input.to like "*@elsewhere.example" };',
    )
    place.write("policies/strict/no.cedar", 'forbid (principal, action == Action::"tool_call::shell", resource);')
    with Up(place.user) as server:
        yield server


@pytest.fixture
def listener():
    with Listener() as server:
        yield server


def triggered(up, task, *channels, **more):
    """Return the job of one run of a new schedule, and that of its delivery."""
    earlier = up.get("/jobs", limit=1)
    body = {"name": "report", "agent_name": "assistant", "cron_expression": "0 0 1 1 *", "input": task}
    schedule = up.post("/schedules", body | {"delivery_config": {"channels": channels, **more}})["job_id"]
    up.post(f"/schedules/{schedule}/trigger")
    run = up.job(up.get(f"/schedules/{schedule}/history")["history"][0]["run_id"])
    [delivery] = up.get("/jobs", limit=1)
    assert delivery["trigger"] == "delivery"
    assert [delivery["id"]] != [each["id"] for each in earlier]
    return run, delivery["id"]


def test_a_block_is_a_schedule_that_ticks_and_follows_its_file(place, up):
    block = 'schedule often {{ cron: "{}" agent: "assistant" deliver: "stdout file:out/log.jsonl" input: "tick" overlap: wait }}'
    place.write("agents/often.symbi", block.format("* * * * * *"))
    log = place.root / "out/log.jsonl"
    eventually(lambda: log.exists() and log.read_text().count("\n") >= 2)
    assert json.loads(log.read_text().split("\n")[0])["text"] == "Heard: tick"
    assert "[often] Heard: tick" in up.log
    assert "`schedule` block" in place.user.remit("cron", "remove", "often", status=1).stderr
    place.user.remit("cron", "pause", "often")
    place.write("agents/often.symbi", block.format("0 9 * * MON"))
    eventually(
        lambda: (
            [(each["cron_expression"], each["status"]) for each in up.get("/schedules")] == [("0 9 * * MON", "Paused")]
        )
    )
    place.write("agents/often.symbi", block.format("99 * * * *"))
    assert "often.symbi:1" in eventually(lambda: up.get("/status")["problems"])[0]
    assert len(up.get("/schedules")) == 1
    place.write("agents/often.symbi", "")
    eventually(lambda: not up.get("/schedules") and not up.get("/metrics")["jobs"])


def test_a_schedule_that_keeps_failing_is_a_dead_letter_until_it_is_revived(place, up):
    place.model.faults += [Raw(500, "{}")] * 3
    place.user.remit(
        "cron",
        "add",
        "--name",
        "frail",
        "--agent",
        "assistant",
        "--cron",
        "* * * * * *",
        "--one-shot",
        "--input",
        script(appending("revived.txt")),
    )
    [dead] = eventually(lambda: up.get("/schedules", status="DeadLetter"))
    assert [each["name"] for each in place.user.json("cron", "list", "--dead")] == ["frail"]
    assert "500" in up.get(f"/schedules/{dead['job_id']}/history")["history"][0]["error"]
    place.user.remit("cron", "resume", "frail")
    eventually(lambda: up.get(f"/schedules/{dead['job_id']}")["status"] == "Completed")
    assert place.read("revived.txt") == "x\n"
    assert [each["state"] for each in place.user.json("cron", "history", "--job", "frail")] == ["succeeded", "failed"]


def test_a_schedules_policy_only_tightens_and_must_exist(place, up):
    add = (
        "cron",
        "add",
        "--name",
        "strict",
        "--agent",
        "assistant",
        "--cron",
        "@yearly",
        "--input",
        script(appending("no.txt")),
    )
    assert "no policy 'absent'" in place.user.remit(*add, "--policy", "absent", status=2).stderr
    place.user.remit(*add, "--policy", "strict")
    assert up.job(place.user.json("cron", "run", "strict")["id"])["result"]["calls"][0]["status"] == "refused"


@pytest.mark.parametrize(
    ("mode", "remembered"), [("FullyEphemeral", 0), ("EphemeralWithSummary", 1), ("SharedPersistent", 2)]
)
def test_session_modes(place, up, mode, remembered):
    schedule = up.post(
        "/schedules", {"name": mode, "agent_name": "assistant", "cron_expression": "@yearly", "session_mode": mode}
    )["job_id"]
    for _ in "123":
        up.post(f"/schedules/{schedule}/trigger")
        up.job(up.get(f"/schedules/{schedule}/history")["history"][0]["run_id"])
    assert [each["role"] for each in place.model.heard[-1].body["messages"]].count("assistant") == remembered


def test_each_destination_gets_it_once_with_a_receipt_and_429_is_waited_for(place, up, smtp, listener):
    with SlackServer() as slack:
        listener.faults, slack.faults, smtp.faults[:] = [429], [429], ["451 Try later"]
        channels = [
            {"type": "webhook", "url": f"{listener.url}/a-secret-path"},
            {"type": "slack", "webhook_url": slack.webhook_url},
            {"type": "email", "to": ["ops@example.org"]},
        ]
        run, delivery = triggered(up, "hello", *channels)
        assert up.job(delivery)["state"] == "succeeded", up.job(delivery)
        assert [each.text for each in slack.posts] == ["Heard: hello"]
    [(first, headers, _), (second, again, _)] = listener.tries
    assert (second - first >= 1, headers["Idempotency-Key"]) == (True, again["Idempotency-Key"])
    assert [(each["job_id"], each["text"]) for each in listener.taken] == [(run["id"], "Heard: hello")]
    assert len(smtp.messages) == 1
    steps = place.user.json("audit", "inspect", delivery)["steps"]
    assert [(each["tool"], each["state"]) for each in steps] == [
        (f"deliver_{each['type']}", "ran") for each in channels
    ]
    assert "a-secret-path" not in place.user.remit("audit", "export").stdout + up.log


@pytest.mark.parametrize(("fault", "state"), [(None, "uncertain"), (500, "uncertain"), (404, "failed")])
def test_a_delivery_that_may_have_arrived_is_not_sent_again(up, listener, fault, state):
    listener.faults = [fault]
    delivery = triggered(up, "hello", *[{"type": "webhook", "url": listener.url}] * 2, fail_fast=True)[1]
    assert (up.job(delivery)["state"], len(listener.tries)) == (state, 1)
    assert up.job(up.post(f"/jobs/{delivery}/retry")["id"])["state"] == "succeeded"


@pytest.mark.parametrize(
    "channel",
    [{"type": "email", "to": ["x@elsewhere.example"]}, {"type": "log_file", "path": "~/.local/state/remit/notes"}],
)
def test_the_gate_refuses_a_delivery(up, channel):
    job = up.job(triggered(up, "hello", channel, {"type": "stdout"})[1])
    assert [each["status"] for each in job["result"]["calls"]] == ["refused", "ran"]


@pytest.mark.parametrize(
    "task", [f"card {CARD}", script([["read_file", {"path": "private.txt"}]])], ids=["personal", "confidential"]
)
def test_sensitive_data_leaves_only_if_a_person_says_so(place, up, smtp, task):
    (place.root / "private.txt").write_text("plans")
    before = len(smtp.messages)
    delivery = triggered(
        up, task, {"type": "log_file", "path": f"{before}.jsonl"}, {"type": "email", "to": ["ops@example.org"]}
    )[1]
    up.job(delivery, "parked")
    assert len(smtp.messages) == before
    up.approve(delivery)
    assert (up.job(delivery)["state"], len(smtp.messages), place.read(f"{before}.jsonl").count("\n")) == (
        "succeeded",
        before + 1,
        1,
    )


def test_only_an_admin_says_where_results_go(place, up):
    operator = {"Authorization": f"Bearer {place.user.json('keys', 'create', 'operator')['key']}"}
    body = {"name": "n", "agent_name": "assistant", "cron_expression": "@yearly"}
    delivering = body | {"delivery_config": {"channels": [{"type": "stdout"}]}}
    assert [up.api.post("/schedules", json=each, headers=operator).status_code for each in (body, delivering)] == [
        200,
        403,
    ]
    path = f"/schedules/{up.post('/schedules', delivering)['job_id']}"
    assert up.api.put(path, json={"input": "x"}, headers=operator).status_code == 403
    assert up.api.delete(path, headers=operator).status_code == 403


def test_a_destination_cannot_draw_a_bots_token_to_another_server(up, listener):
    channel = {"type": "channel_adapter", "adapter_name": "teams", "channel_id": "1", "server": listener.url}
    body = {"name": "n", "agent_name": "assistant", "cron_expression": "@yearly"}
    assert "`server`" in up.api.post("/schedules", json=body | {"delivery_config": {"channels": [channel]}}).text


def test_telemetry_arrives_after_a_429_and_holds_nothing_that_was_said(place, up):
    up.stop()
    with Collector() as collector:
        collector.faults = [429]
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "200"}
        with Up(place.user, environment=variables) as traced:
            steps = [["shell", {"command": "echo zebra"}], ["zebra_tool", {}]]
            job = traced.job(traced.execute(input=script(steps, "A zebra.")))
            root = eventually(lambda: [each for each in collector.spans if each.name == "invoke_agent assistant"])[0]
            assert "zebra" not in traced.api.get(f"{traced.url}/metrics").text
            assert traced.stop() == 0
    assert job["id"] in str(root)
    assert sorted(each.name for each in collector.spans if each.trace_id == root.trace_id) == [
        "execute_tool shell",
        "execute_tool unknown",
        root.name,
        "turn",
        "turn",
    ]
    assert {"remit.runs", "remit.tool.calls", "remit.http.requests"} <= collector.metrics
    assert not any(b"zebra" in body for *_, body in collector.tries)
