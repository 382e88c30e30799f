"""Uses remit until there is some of every stored format. `make fixtures` runs this in a neutral home."""

import json
import os
import sys
import time

from remit.core import times
from remit.core.labels import Label
from remit.core.signing import Signer
from remit.discovery.assets import Asset
from remit.gate import upkeep
from remit.shell.conversations import Conversation, Conversations, Turn
from tests.formats.neutral import NeutralUser, throwaway
from tests.support import furnishing
from tests.support.bundles import forbidding
from tests.support.fleet import DevFleet, Simulated
from tests.support.model_server import ModelServer
from tests.support.skills import write_files
from tests.support.studio import Studio, script, writing
from tests.support.up import Up, eventually

CONTRACT = '[mcp__mail__send]\neffects = ["message.send"]\nsteering = { to = "email" }\n'


def simulated(client, code):
    device = Simulated(client, code, "simulated", joins=False)
    device.signer = Signer(throwaway("device"))
    return device


def furnish_fleet(team):
    """Leave a confirmed asset, a policy in force, a change that waits, a finding and a role."""
    device = simulated(team.client, team.code())
    device.id = device.say(device.join).device
    device.upload([Asset(kind="host", name="claude-code", path="/home/user/.claude", id="host-1")])
    asset = team.owner.items("/assets")[0]["id"]
    team.owner.post(f"/assets/{asset}/confirm")
    team.owner.post(f"/assets/{asset}/bindings")
    team.admin.post(f"/devices/{device.id}/schedules")
    team.admin.call("PUT", "/users", {"subject": "newcomer", "roles": ["auditor"]})
    drafts = {"no-touch": forbidding("touch"), "no-make": forbidding("make")}
    first, second = (team.owner.post("/policies", name=name, environment=team.environment)["id"] for name in drafts)
    change = team.deploy(first, cedar=drafts["no-touch"], mode="block", probe="touch probed")
    eventually(lambda: device.beat() and team.change(change)["state"] == "effective", 60)
    team.propose(second, cedar=drafts["no-make"], mode="block", probe="make probed")
    device.beat(ledger=None, hosts=())


def _authority(user):
    write_files(user.home, {"mail.toml": CONTRACT})
    user.remit("contract", "accept", user.home / "mail.toml", "--yes")
    user.remit("addresses", "add", "email", "team@example.org", "old@example.org")
    user.remit(
        "addresses", "remove", next(each["id"] for each in user.json("addresses", "list") if "old" in each["value"])
    )
    user.remit("secrets", "set", "DEPLOY_TOKEN", stdin="a throwaway value\n")
    user.remit("pause", "1m")
    user.remit("resume")
    user.remit("audit", "retain", "3650d")
    user.remit("session", "context", "e5a1c8d2-review", "--workspace", user.project)
    user.remit("session", "source", "e5a1c8d2-review", "team@example.org", "--origin", "user")
    user.remit("discover", "--scan")
    user.remit("findings", "accept", user.json("findings", "list")[0]["id"], "--reason", "It is a fixture")
    user.remit("mcp", "wrap", "claude-code", "--server", "github", "--yes")


def _agents(user):
    with ModelServer() as model:
        studio = Studio(user, model)
        studio.configure('[agentpin]\ndomain = "example.com"\n[improvement]\nenabled = true')
        studio.serve_scripts()
        user.remit("agentpin", "init", "--domain", "example.com")
        proposal = [
            ["propose_change", {"target": "instructions", "content": "Answer briefly.", "reason": "Answers are long"}]
        ]
        user.remit(
            "run", "assistant", "-i", script(proposal), "--invocation-id", "00000000-0000-4000-8000-000000000001"
        )
        with Up(user) as up:
            up.job(up.execute(input="Say hello."), "succeeded")
            up.job(up.execute(input=script(writing("held.txt"))), "parked")
            user.remit(
                "cron",
                "add",
                "--name",
                "morning",
                "--agent",
                "assistant",
                "--cron",
                "0 9 * * MON-FRI",
                "--tz",
                "Europe/Paris",
                "--input",
                "Summarise yesterday.",
            )
            user.remit("keys", "create", "reporting")
            assert up.stop() == 0
    saved = Conversations(user.state, user.project)
    saved.save(
        Conversation(name="first", title="A greeting", turns=[Turn("assistant", "Hello.", "Good day.", Label())])
    )
    saved.history("/help")


def _fleet(user):
    with DevFleet(user, 8750) as fleet:
        furnish_fleet(team := fleet.team("blue"))
        user.remit("fleet", "join", fleet.url, team.code(), "--yes", "--no-protect", "--name", "laptop")
        eventually(lambda: user.remit("fleet", "sync") and user.state.bundle.exists())
        fleet.process.terminate()
        fleet.process.wait()


def main():
    os.environ["PATH"] = os.defpath
    with NeutralUser() as user:
        (user.project / ".git").mkdir(parents=True)
        os.chdir(user.project)
        for name in ("keys/signing", "keys/sessions", "keys/secrets", "keys/raw", "keys/jobs", "fleet-dev/signing"):
            write_files(user.state.root, {name: f"remit-key/1 {throwaway(name.replace('/', ' ')).hex()}\n"})
            (user.state.root / name).chmod(0o600)
            (user.state.root / name).parent.chmod(0o700)
        user.state.root.chmod(0o700)
        upkeep.set_up(user.state)
        user.state.raw.mkdir(mode=0o700)
        user.remit("grant", "issue", "--profile", "coding")
        time.sleep(2)
        user.remit("audit", "prune", "--older-than", "1s", "--yes")
        task = furnishing.furnish(user)["task"]
        for step in (_authority, _agents, _fleet):
            step(user)
        user.remit("service", "stop")
        user.remit("backup", user.home / "saved")
        (user.home / "export.jsonl").write_text(user.remit("audit", "export").stdout)
        (user.home / "extract.jsonl").write_text(user.remit("audit", "export", "--task", task).stdout)
        facts = {"made": times.now().isoformat(), "task": task, "ledger": user.json("audit", "verify")}
    json.dump(facts, sys.stdout, indent=2)


if __name__ == "__main__":
    main()
