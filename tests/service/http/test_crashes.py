"""Workers that are killed, stopped or cut off."""

import signal
import threading
from collections import Counter
from datetime import datetime

import pytest

from tests.support.cluster import SETTINGS, cluster, endure
from tests.support.studio import appending, obey, script, writing
from tests.support.up import Up, eventually

SLOW = [["shell", {"command": "echo x >> slow.txt; sleep 25"}]]


@pytest.fixture
def stalling(studio):
    """The model says nothing at turn `at` until `release` is set."""
    studio.serve_scripts()
    release, asked = threading.Event(), threading.Event()

    def at(turn):
        def step(heard):
            if heard.turn == turn and "stall" in heard.task:
                asked.set()
                release.wait(60)
            return obey(heard)

        studio.model.plays(step)
        return asked, release

    yield at
    release.set()


def test_after_a_kill_each_job_goes_on_or_is_uncertain(studio, stalling):
    asked, release = stalling(0)
    with Up(studio.user) as up:
        parked = up.execute(input=script(appending("before.txt"), writing("held.txt")))
        acting, thinking = up.execute(input=script(SLOW)), up.execute(input=script(appending("late.txt"), "stall"))
        up.job(parked, "parked")
        eventually(lambda: asked.is_set() and (studio.root / "slow.txt").exists())
        up.kill()
        release.set()
        [hold] = studio.user.json("jobs", "holds")
        studio.user.remit("jobs", "approve", hold["id"], "--digest", hold["digest"])
        up.restart()
        assert [up.job(each)["state"] for each in (parked, acting, thinking)] == ["succeeded", "uncertain", "succeeded"]
    assert [studio.read(name) for name in ("before.txt", "held.txt", "slow.txt", "late.txt")] == [
        "x\n",
        "x",
        "x\n",
        "x\n",
    ]
    assert [each["state"] for each in studio.user.json("audit", "inspect", acting, status=2)["steps"]] == ["uncertain"]
    studio.user.remit("audit", "verify")


def test_a_stop_lets_jobs_end_and_keeps_the_place_of_one_that_cannot(studio, stalling):
    asked, release = stalling(1)
    with Up(studio.user, "--grace", "4") as up:
        stalled = up.execute(input=script(appending("once.txt"), "stall"))
        asked.wait(30)
        brief = up.execute(input=script([["shell", {"command": "touch began; sleep 1; echo x >> brief.txt"}]]))
        eventually((studio.root / "began").exists)
        up.process.send_signal(signal.SIGTERM)
        eventually(lambda: up.api.get("/health/ready").status_code == 503)
        assert up.process.wait(30) == 0
        assert [studio.user.json("jobs", "show", each)["state"] for each in (brief, stalled)] == ["succeeded", "queued"]
        release.set()
        assert up.restart().job(stalled)["state"] == "succeeded"
    assert (studio.read("once.txt"), studio.read("brief.txt")) == ("x\n", "x\n")


def test_many_jobs_that_end_in_an_outage_hold_up_no_request(studio, postgres):
    studio.serve_scripts()
    studio.write("began.txt", "", is_trusted=False)
    environment = {"REMIT_DATABASE_URL": postgres.new_database(), "REMIT_MASTER_KEY": "a key for tests"}
    task = script([["shell", {"command": "echo x >> began.txt; while [ ! -e go ]; do sleep 0.1; done"}]])
    with Up(studio.user, environment=environment) as up:
        for _ in range(8):
            up.execute(input=task)
        eventually(lambda: studio.read("began.txt") == "x\n" * 8)
        postgres.stop()
        try:
            (studio.root / "go").touch()
            eventually(lambda: len(studio.model.heard) == 16 and up.api.get("/health/ready").status_code == 503)
            assert up.api.get("/agents", timeout=5).status_code == 503
        finally:
            postgres.start()


def test_a_hold_that_nobody_answers_runs_out(studio):
    studio.configure("[escalation]\ntimeout_seconds = 1")
    studio.serve_scripts()
    with Up(studio.user) as up:
        [call] = up.job(up.execute(input=script(writing("held.txt"))))["result"]["calls"]
        assert (call["status"], "in time" in call["reason"], up.get("/approvals")) == ("refused", True, [])


def test_three_workers_on_postgresql_while_one_is_killed_again_and_again(studio, postgres, tmp_path):
    studio.configure(SETTINGS)
    studio.serve_scripts()
    studio.agent("clock")
    with cluster(studio, tmp_path, postgres.new_database()) as workers:
        first, count = workers[0], 200
        ticking = {"name": "ticks", "agent_name": "clock", "cron_expression": "* * * * * *", "max_concurrent": 100}
        schedule = first.post("/schedules", ticking)["job_id"]
        states, effects, kills = endure(studio, workers, count)
        assert kills > 1
        assert set(states) <= {"succeeded", "uncertain"}
        assert set(effects.values()) == {1}
        assert all(number in effects for number, state in enumerate(states) if state == "succeeded")

        next_run = first.get(f"/schedules/{schedule}")
        first.post(f"/schedules/{schedule}/pause")
        detail, runs = (
            first.get(f"/schedules/{schedule}"),
            first.get(f"/schedules/{schedule}/history", limit=1000)["history"],
        )
        assert len(runs) == detail["run_count"] >= next_run["run_count"] > 5
        assert set(Counter(each["run_id"] for each in runs).values()) == {1}
        assert abs(len(runs) - seconds_between(detail["created_at"], detail["updated_at"])) <= 2

        job = first.execute(input=script(writing("held.txt")))
        raiser = first.job(job, "parked")["worker"]
        next(each for each in workers if each.about["worker"] != raiser).approve(job)
        assert (first.job(job)["state"], first.job(job)["worker"], studio.read("held.txt")) == (
            "succeeded",
            raiser,
            "x",
        )
    for each in workers:
        each.user.remit("audit", "verify")


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def test_a_worker_that_was_thought_dead_does_not_act_and_an_outage_loses_nothing(studio, stalling, postgres, tmp_path):
    asked, release = stalling(0)
    studio.configure(SETTINGS)
    with cluster(studio, tmp_path, postgres.new_database(), 2) as workers:
        job = workers[0].execute(input=script(appending("once.txt"), "stall"))
        asked.wait(30)
        frozen, other = sorted(
            workers, key=lambda each: each.about["worker"] != workers[0].get(f"/jobs/{job}")["worker"]
        )
        frozen.process.send_signal(signal.SIGSTOP)
        release.set()
        assert other.job(job)["worker"] == other.about["worker"]
        frozen.process.send_signal(signal.SIGCONT)
        eventually(lambda: "Another worker has taken this job" in frozen.log)
        assert (studio.read("once.txt"), other.job(job)["state"]) == ("x\n", "succeeded")

        job = other.execute(input=script([["shell", {"command": "echo x >> outage.txt; sleep 1"}]]))
        eventually((studio.root / "outage.txt").exists)
        postgres.stop()
        try:
            assert other.api.post("/agents/assistant/execute").status_code == 503
            eventually(lambda: other.api.get("/health/ready").status_code == 503)
        finally:
            postgres.start()
        eventually(lambda: other.api.get("/health/ready").status_code == 200)
        assert (other.job(job)["state"], studio.read("outage.txt")) == ("succeeded", "x\n")
        frozen.user.environment["REMIT_MASTER_KEY"] = "another"
        assert "another key" in frozen.user.remit("jobs", "list", status=1).stderr
