import contextlib
import fcntl
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx2
import psutil
import pytest

from remit.agents.project import AgentProject
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.deploy import starting
from remit.deploy.installing import install
from remit.gate import projects, upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Revoke
from remit.gate.gate import Gate
from tests.support.model_server import call

TOKEN = "the-admin-key-of-this-test"


def variables(folder, **more):
    """Another machine's: nothing of the user's home, state or project."""
    path = f"{Path(sys.executable).parent}:{os.defpath}"
    return {"HOME": str(folder.parent / "elsewhere"), "PATH": path, "REMIT_API_TOKEN": TOKEN, **more}


@contextlib.contextmanager
def serving(folder, **more):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with (
        subprocess.Popen([folder / "start", f"--port={port}"], env=variables(folder, **more), cwd="/") as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60, trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + 90
            while True:
                assert process.poll() is None
                assert time.monotonic() < deadline
                with contextlib.suppress(httpx2.TransportError):
                    if client.get("/api/v1/health/ready").is_success:
                        break
                time.sleep(0.1)
            yield client, process
        finally:
            process.terminate()


def test_unpacked_into_an_empty_folder_it_serves_its_agent(shop, contained, tmp_path):
    shop.configure(model='api_key_env = "SHOP_MODEL_KEY"')
    shop.agent("other")
    shop.write("notes/opening.txt", "We open at nine.")
    report = shop.user.json("deploy", "local", "assistant", "--include=notes", "--output", tmp_path / "shop.tar.gz")
    assert report["secrets"].keys() == {"REMIT_API_TOKEN", "SHOP_MODEL_KEY"}
    (folder := tmp_path / "empty").mkdir()
    subprocess.run(["tar", "-xzf", report["output"], "-C", folder], check=True)
    shop.root.rename(tmp_path / "gone")

    shop.model.plays(call("read_file", path="notes/opening.txt"), lambda heard: f"It says: {heard.results[0]}")
    with serving(folder, SHOP_MODEL_KEY="the-model-key") as (client, process):
        assert psutil.Process(process.pid).environ()["PYTHONPATH"] == str(folder / "lib")
        assert [each["name"] for each in client.get("/api/v1/agents").json()] == ["assistant"]
        asking = {"json": {"prompt": "When do you open?"}}
        assert client.post("/webhook", **asking, headers={"Authorization": "Bearer wrong"}).status_code == 401
        answer = client.post("/webhook", **asking, headers={"Idempotency-Key": str(uuid.uuid4())}).json()
        assert (answer["status"], answer["response"]) == ("completed", "It says: We open at nine.")
        with (folder / "state/lock").open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert process.returncode == 0
    assert shop.model.heard[0].headers["authorization"] == "Bearer the-model-key"
    with upkeep.open_ledger(Home(folder / "state/home")) as ledger:
        assert ledger.verify().receipts
        assert [each.verdict for each in ledger.newest_first("tool", "read_file") if each.verdict] == ["allow"]


def test_the_entry_point_starts_only_the_bundle_that_was_made(shop, tmp_path):
    shop.only_http()
    (made := shop.prepare().bundle).write(folder := tmp_path / "bundle")
    secrets = {"ANTHROPIC_API_KEY": "a", "TOOLCLAD_SECRET_TICKETS": "b"}

    def check(status, **more):
        done = subprocess.run(
            [folder / "start", "--check"], env=variables(folder, **more), capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    assert "can run here" in check(0, **secrets, REMIT_BUNDLE=made.digest)
    assert "not set: ANTHROPIC_API_KEY, TOOLCLAD_SECRET_TICKETS" in check(1)
    assert "not the bundle that REMIT_BUNDLE names" in check(1, **secrets, REMIT_BUNDLE="sha256:0")
    newer = json.dumps(json.loads(made.files["bundle.json"]) | {"format": "remit-bundle/2"})
    for name, text, says in (
        ("project/policies/default.cedar", "permit (principal, action, resource);", "default.cedar is missing, or has changed"),
        ("lib/remit/__init__.py", "print('ran')", "__init__.py is missing, or has changed"),
        ("project/policies/more.cedar", "", "more.cedar is not part of the bundle"),
        ("bundle.json", newer, "a format that this entry point does not know"),
        ("bundle.json", "[", "missing or damaged"),
    ):  # fmt: skip
        (folder / name).write_text(text)
        assert says in check(1, **secrets)
        (folder / name).write_bytes(made.files[name]) if name in made.files else (folder / name).unlink()
    assert not (folder / "state").exists()


class Machine:
    def __init__(self, shop, folder):
        self.shop, self.state, self.home = shop, folder, Home(folder / "home")
        folder.mkdir()

    def start(self):
        made = self.shop.prepare(agent="assistant").bundle
        made.write(folder := self.state.with_name(uuid.uuid4().hex))
        return install(folder, made.manifest, made.digest, self.state, self.home)

    def trust(self):
        return AgentProject(self.state / "project").require_trust(upkeep.read_authority(self.home))


@pytest.fixture
def machine(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("remit.deploy.own_code.files", dict)
    return Machine(shop, tmp_path.resolve() / "state")


def test_a_restart_signs_nothing(machine):
    root = machine.start()
    first = machine.trust()
    machine.start()
    assert machine.trust() == first
    (root / "policies/more.cedar").write_text("permit (principal, action, resource);")
    machine.start()
    with pytest.raises(RemitError, match=r"more\.cedar changed"):
        machine.trust()
    with contextlib.closing(Gate(machine.home)) as gate:
        Admin(gate, "command-line").apply(Revoke(first))
    machine.start()
    assert projects.trust_of(upkeep.read_authority(machine.home), str(root)) is None


def test_a_new_bundle_is_trusted_exactly_and_keeps_the_agents_work(shop, machine, tmp_path):
    shop.tool("old", "date")
    root = machine.start()
    first = machine.trust()
    (root / "work.txt").write_text("Half done")
    (root / "policies/more.cedar").write_text("permit (principal, action, resource);")
    (tmp_path / "outside").mkdir()
    (root / "bin").symlink_to(tmp_path / "outside")

    (shop.root / "tools/old.clad.toml").unlink()
    shop.write("bin/greet", "#!/bin/sh\n")
    shop.tool("greet", "bin/greet")
    machine.start()
    assert machine.trust() != first
    assert AgentProject(root).texts == AgentProject(shop.root).texts
    assert (root / "work.txt").read_text() == "Half done"
    assert not list((tmp_path / "outside").iterdir())
    assert list(machine.home.root.glob("set-aside/*/policies/more.cedar"))


def test_two_never_share_a_ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DEPLOY_HANDOVER_SECONDS", 0.1)
    monkeypatch.delenv("REMIT_DATABASE_URL", raising=False)
    starting.take_state(tmp_path, is_own=False)
    with pytest.raises(RemitError, match="Another remit is using"):
        starting.take_state(tmp_path, is_own=False)
    with pytest.raises(RemitError, match="Set REMIT_DATABASE_URL"):
        starting.take_state(tmp_path, is_own=True)
    monkeypatch.setenv("REMIT_DATABASE_URL", "postgresql:///unused")
    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "home"))
    (_, one), (_, other) = (starting.take_state(tmp_path, is_own=True) for _ in range(2))
    assert len({one.root, other.root, tmp_path / "home"}) == 3


def test_a_state_from_a_newer_remit_is_refused(tmp_path):
    (tmp_path / "installed.json").write_text('{"format":"remit-installed/2"}')
    with pytest.raises(RemitError, match=r"newer remit\. Upgrade remit"):
        install(tmp_path, None, "", tmp_path, Home(tmp_path / "home"))
