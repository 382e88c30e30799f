"""Other people's programs, unmodified, against the API."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.up import TOKEN, Up

SDK = Path(__file__).parents[3] / ".cache/symbiont/bin/python"
STORY = """
import sys, time
from symbiont import Client
from symbiont.channels import AddIdentityMappingRequest, RegisterChannelRequest
from symbiont.schedules import CreateScheduleRequest, UpdateScheduleRequest

client = Client(base_url=sys.argv[1], api_key=sys.argv[2])
assert client.health_check().status == "healthy" and client.get_status().healthy and client.get_metrics().total_agents
fields = dict(description="Made by the SDK", system_prompt='Say "hi".', tools=["read_file"], model="any")
made = client.create_agent(dict(id="1", name="sdk-agent", temperature=0, top_p=1, max_tokens=9, **fields))["id"]
assert made in [each["id"] for each in client.list_agents()]
assert client.execute_agent(made, "once")["execution_id"] == client.execute_agent(made, "once")["execution_id"]
assert client.execute_workflow({"workflow_id": "sdk-agent", "parameters": {"a": 1}})["execution_id"]

schedules = client.schedules
job = schedules.create_schedule(CreateScheduleRequest("daily", "0 0 9 * * *", "sdk-agent", "Europe/Paris")).job_id
assert [each.name for each in schedules.list_schedules()] == ["daily"]
assert schedules.update_schedule(job, UpdateScheduleRequest("0 30 9 * * MON-FRI")).cron_expression == "0 30 9 * * MON-FRI"
assert len(schedules.get_schedule_next_runs(job, 3).next_runs) == 3
schedules.pause_schedule(job)
assert not schedules.get_schedule(job).enabled
schedules.resume_schedule(job)
schedules.trigger_schedule(job)
while schedules.get_schedule_history(job).history[0].status != "Succeeded":
    time.sleep(0.1)
assert schedules.get_scheduler_health().runs_succeeded == 1
assert schedules.delete_schedule(job).deleted

channels = client.channels
channel = channels.register_channel(RegisterChannelRequest("ops", "slack")).id
channels.add_mapping(channel, AddIdentityMappingRequest("U1", "u", "A user", ["ops"]))
assert channels.list_mappings(channel)[0].roles == ["ops"] and channels.get_channel(channel).status == "stopped"
channels.remove_mapping(channel, "U1")
assert not channels.get_channel_health(channel).connected and channels.query_audit(channel).entries == []
assert channels.delete_channel(channel).deleted

sent = client.send_message(made, made, "hello")["message_id"]
assert client.receive_messages(made)["messages"][0]["message_id"] == sent
client.send_heartbeat(made, "Running")
client.push_agent_event(made, "RunStarted", {})
client.delete_agent(made)
print("all done")
"""


@pytest.fixture(scope="module")
def up(place):
    place.configure("[up]\nrequests_per_minute = 1000000")
    with Up(place.user, "--serve-agents-md") as server:
        yield server


@pytest.mark.skipif(not SDK.exists(), reason="needs Symbiont's SDK: make symbiont-sdk")
def test_symbionts_python_sdk(place, up):
    ran = subprocess.run(
        [SDK, "-c", STORY, f"{up.url}/api/v1", TOKEN],
        capture_output=True,
        text=True,
        env={"SYMBIONT_AUTH_JWT_SECRET_KEY": "the SDK wants one"},
        cwd=place.user.home,
        timeout=120,
    )
    assert ran.stdout == "all done\n", ran.stderr
    assert any('Say "hi".' in each.system for each in place.model.heard)


def test_schemathesis_finds_no_server_error(place, up):
    # Some requests name things that exist, so that they get past the lookup. None can start a channel.
    channel = up.post("/channels", {"name": "kept", "platform": "mattermost"})["id"]
    schedule = up.post("/schedules", {"name": "kept", "agent_name": "assistant", "cron_expression": "@yearly"})[
        "job_id"
    ]
    known = {"agent": "assistant", "channel": channel, "schedule": schedule, "job": up.execute()}
    settings = (
        "".join(f'[dictionaries.{name}]\nvalues = ["{value}"]\n' for name, value in known.items()) + "[parameters]\n"
    )
    settings += "".join(f'"path.{name}" = {{ dictionary = "{name}", probability = 0.8 }}\n' for name in known)
    (place.user.home / "schemathesis.toml").write_text(settings)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [
        "--header",
        f"Authorization: Bearer {TOKEN}",
        "--checks",
        checks,
        "--max-examples",
        "15",
        "--seed",
        "1",
        "--no-color",
    ]
    argv = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{up.url}/openapi.json",
        "--phases",
        "coverage,fuzzing",
        *options,
    ]
    ran = subprocess.run(argv, capture_output=True, text=True, cwd=place.user.home, timeout=600)
    assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr
