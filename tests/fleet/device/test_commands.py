"""The installed commands, hook and service, against the real control plane."""

import json

import psutil

from remit.service import client
from tests.support.bundles import forbidding
from tests.support.up import eventually

TOKEN = "ghp_" + "a1B2" * 9


def test_from_joining_to_leaving(fleet, team, laptop):
    servers = {"mail": {"command": "mail-server", "args": [TOKEN], "env": {"API_TOKEN": TOKEN}}}
    (laptop.home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
    code = team.code()
    shown = laptop.remit("fleet", "join", fleet.url, code, status=1)
    assert all(each in shown.stdout for each in (team.tenant, "laptops", "What is uploaded"))
    assert str(laptop.settings) in "".join(shown.stdout.split())
    assert ("--yes" in shown.stderr, laptop.state.root.exists(), team.admin.items("/devices")) == (True, False, [])

    joined = laptop.json("fleet", "join", fleet.url, "-", "--yes", "--name", "desk", stdin=f"{code}\n")
    assert (joined["protected"], joined["problems"], joined["sync"]["uploads"]) == (["claude-code"], [], 1)
    [server] = team.security.items("/assets", kind="mcp-server")
    assert TOKEN not in json.dumps(team.security.get(f"/assets/{server['id']}"))

    change = team.deploy(mode="block", cedar=forbidding("touch"), probe=f"touch {laptop.home}/probed")
    [probe] = laptop.json("fleet", "sync")["bundle"]["probes"]
    assert (probe["passed"], probe["through"], (laptop.home / "probed").exists()) == (True, "hook", False)
    eventually(lambda: team.change(change)["state"] == "effective")
    laptop.remit("pause", "10m")
    assert laptop.ask("touch scratch")[0] == "deny"
    assert "seen at work through the hook" in laptop.remit("status").stdout

    laptop.state.bundle.write_text(laptop.state.bundle.read_text().replace("block", "warn"))
    assert "remit fleet sync" in laptop.ask("ls")[1]
    assert "Reported that to the fleet" in laptop.remit("doctor", "--repair").stdout
    assert ("drift" in team.findings(), laptop.ask("ls")[0]) == (True, "silent")

    hook = laptop.hook_command()
    laptop.remit("unprotect", "--yes")
    assert "unprotected" in team.findings()
    assert laptop.json("fleet", "leave", "--yes") == {"left": True, "reported": True, "problem": None}
    assert ("device-left" in team.findings(), laptop.state.device_key.exists()) == (True, False)
    assert laptop.run_hook(laptop.payload("touch scratch"), command=hook).stdout == b""


def test_the_background_carries_a_hold_to_the_team_and_stops_with_the_service(fleet, team, laptop):
    team.deploy(mode="block", cedar=forbidding("touch", '@hold("It makes a file")'), probe="touch x", approvals="team")
    laptop.remit("fleet", "join", fleet.url, team.code(), "--yes")
    assert laptop.ask("touch scratch")[0] == "deny"
    [held] = eventually(lambda: team.reviewer.items("/holds"))
    refusal = laptop.remit("approvals", "approve", held["number"], "--digest", held["digest"], status=1)
    assert "Only your team" in refusal.stderr
    team.reviewer.post(f"/holds/{held['id']}/approve", digest=held["digest"])
    eventually(lambda: laptop.ask("touch scratch")[0] == "silent")

    [background] = psutil.Process(client.running_pid(laptop.state)).children()
    client.stop(laptop.state)
    assert not background.is_running()


def test_a_schedule_runs_only_once_its_digest_is_confirmed(fleet, team, laptop):
    (laptop.home / "work/helper").mkdir(parents=True)
    (laptop.home / "work/helper/agent.yaml").write_text("name: helper\n")
    device = laptop.json("fleet", "join", fleet.url, team.code(), "--yes", "--no-protect")["device"]
    assert laptop.settings.read_text() == "{}\n"
    offer = team.admin.post(f"/devices/{device}/schedules", folders=["~/work"])
    assert [(each["id"], each["confirmed"]) for each in laptop.json("fleet", "schedules")] == [(offer["id"], False)]
    assert "not enough" in laptop.remit("fleet", "confirm", offer["id"], "--yes", status=2).stderr
    laptop.remit("fleet", "confirm", offer["id"], "--digest", offer["digest"][:-1], status=1)
    assert laptop.json("fleet", "sync")["discoveries"] == 0
    laptop.remit("fleet", "confirm", offer["id"], "--digest", offer["digest"])
    assert laptop.json("fleet", "sync")["uploads"] == 1
    assert "helper" in [each["name"] for each in team.security.items("/assets")]
    assert not laptop.state.inventory.exists(), "the user's own rescans do not take on the team's folders"
