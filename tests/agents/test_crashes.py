import json
import subprocess
import sys
import threading
import uuid

import pytest

from remit.agents.invocations import RepeatError
from remit.core.errors import RemitError
from tests.support.model_server import call

# Runs the command, and kills itself before or after the numbered step. A step is anything that lasts or acts.
DYING = """
import os, signal, sys
from remit.agents import invocations
from remit.cli.main import main
from remit.ledger.store import Ledger
from remit.sandbox import contained

left = int(sys.argv.pop(1))

def step():
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def watch(owner, name, before=False):
    real = getattr(owner, name)
    def watched(*arguments, **options):
        if before:
            step()
        result = real(*arguments, **options)
        step()
        return result
    setattr(owner, name, watched)

watch(invocations, "write_atomically", before=True)
watch(Ledger, "_write_checkpoint", before=True)
watch(contained, "run")
watch(invocations, "save")
main()
"""
SCRIPT = (call("shell", command="echo one >> log"), call("shell", command="echo two >> log"), "Done.")


def log(studio):
    return studio.read("log").split() if (studio.root / "log").exists() else []


def test_killed_at_each_step_no_effect_happens_twice(studio):
    studio.run("It gets its Grant.")
    studio.model.plays(*SCRIPT)
    seen = set()
    for step in range(1, 100):
        (studio.root / "log").unlink(missing_ok=True)
        name = str(uuid.uuid4())
        argv = [sys.executable, "-c", DYING, str(step), "run", "assistant", "-i", "Go.", "--invocation-id", name]
        first = subprocess.run(argv, env=studio.user.environment, capture_output=True, text=True)
        if first.returncode == 0:
            break
        assert first.returncode == -9, first.stderr
        done = log(studio)
        try:
            assert studio.run(task="Go.", invocation_id=name).answer == "Done."
            assert log(studio) == ["one", "two"]
            seen.add("saved" if done else "never began")
        except RepeatError as error:
            seen.add(error.state)
            assert log(studio) == done
            found = subprocess.run(
                [studio.user.program, "audit", "inspect", name], env=studio.user.environment, capture_output=True
            )
            states = [each["state"] for each in json.loads(found.stdout)["steps"]]
            assert states.count("ran") <= len(done) <= states.count("ran") + states.count("uncertain")
            seen.update((state, len(done)) for state in states[-1:])
    assert seen >= {"never began", "unresolved", "saved", ("uncertain", 0), ("uncertain", 1), ("ran", 1), ("ran", 2)}


def test_killed_inside_a_call_it_is_uncertain_until_a_person_reconciles_it(studio):
    user, name = studio.user, str(uuid.uuid4())
    studio.write("slow.sh", "echo once >> log; sleep 60")
    studio.model.plays(call("read_file", path="/etc/hostname"), call("shell", command="sh slow.sh"), "Done.")
    command = ["run", "assistant", "--invocation-id", name]
    with subprocess.Popen([user.program, *command], env=user.environment, stderr=subprocess.DEVNULL) as process:
        while not log(studio):
            assert process.poll() is None
            threading.Event().wait(0.02)
        assert user.json(*command, status=2)["state"] == "running"
        process.kill()
    assert user.json(*command, status=2)["state"] == "unresolved"
    found = user.json("audit", "inspect", name, status=2)
    assert (found["state"], [each["state"] for each in found["steps"]]) == (
        "needs-reconciliation",
        ["not-run", "uncertain"],
    )
    user.remit("audit", "reconcile", name, "--note", "It wrote its line.")
    assert user.json(*command, status=3)["state"] == "reconciled"
    assert user.json("audit", "inspect", name)["state"] == "reconciled"
    assert log(studio) == ["once"]


def test_a_repeat_gives_the_saved_result_and_asks_no_model(studio):
    name = str(uuid.uuid4())
    first, asked = studio.run(*SCRIPT, invocation_id=name), len(studio.model.heard)
    assert studio.run(invocation_id=name.upper()) == first
    assert (log(studio), len(studio.model.heard)) == (["one", "two"], asked)
    with pytest.raises(RemitError, match="another agent, input or project"):
        studio.run(invocation_id=name, task="Something else.")


def test_a_run_can_be_inspected_in_an_export(studio, tmp_path):
    name = studio.run(*SCRIPT).invocation_id
    (path := tmp_path / "export.jsonl").write_text(studio.user.remit("audit", "export").stdout)
    found = studio.user.json("audit", "inspect", path, "--run-id", name)
    assert [each["state"] for each in found["steps"]] == ["ran", "ran"]
    path.write_text(path.read_text().replace("file.write", "file.read"))
    assert not studio.user.json("audit", "inspect", path, "--run-id", name, status=1)["verified"]
