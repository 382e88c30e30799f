import contextlib

import pytest

from remit.agents.results import RunResult, Termination
from remit.automation.chores import Chores
from remit.automation.schedules import Terms
from remit.core import limits
from remit.core.errors import RemitError

HOUR = 3600


class Watched:
    def __init__(self, instance, **terms):
        self._instance = instance
        with instance.store.writing() as tx:
            self.first = instance.schedules.add(
                tx, "s", Terms(**{"name": "s", "agent": "a", "cron": "@hourly"} | terms), "api"
            ).next_run

    def tick(self, seconds, finishing=True):
        """Let that long pass since the first tick, and return the states of all its jobs."""
        for _ in range(200):
            self._instance.ticker.tick(self.first + seconds)
            if not (finishing and self.finish()):
                break
        return [each.state for each in self._instance.jobs.newest(None)][::-1]

    def finish(self, termination=Termination.COMPLETED):
        legs, self._instance.queue.legs = self._instance.queue.legs, []
        for job, number, _ in legs:
            leg = self._instance.legs.claim(job, number, "worker")
            self._instance.legs.finish(leg, RunResult(invocation_id=job, agents=["a"], termination=termination))
        return legs

    @property
    def now(self):
        with self._instance.store.reading() as tx:
            return self._instance.schedules.locked(tx, "s")


def test_a_tick_fires_once_even_if_the_clock_goes_back(instance):
    watched = Watched(instance)
    assert [len(watched.tick(each)) for each in (-1, 0, 0, -HOUR, 30, HOUR)] == [0, 1, 1, 1, 1, 2]


def test_a_schedule_goes_on_once_a_clock_that_was_ahead_is_put_right(instance):
    watched = Watched(instance)
    assert len(watched.tick(10 * 8760 * HOUR + 600)) == 1
    with contextlib.closing(Chores(instance, "worker")) as chores:
        assert chores.look(is_running_jobs=False)[0] == watched.first
    assert [len(watched.tick(each)) for each in (0, HOUR)] == [1, 2]
    instance.ticker.rewind(watched.first + HOUR - 10)
    assert len(watched.tick(HOUR)) == 2, "a tick that has fired does not fire again"


@pytest.mark.parametrize(
    ("missed", "hours", "states"),
    [
        ("once", 5, ["succeeded"]),
        ("skip", 5, ["skipped"]),
        ("all", 5, ["succeeded"] * 6),
        ("all", limits.MISSED_RUNS + 5, ["succeeded"]),
    ],
)
def test_missed_ticks(instance, missed, hours, states):
    watched = Watched(instance, missed=missed)
    assert watched.tick(hours * HOUR + 600) == states
    assert watched.now.next_run == watched.first + (hours + 1) * HOUR


@pytest.mark.parametrize(
    ("terms", "during", "after"),
    [({}, ["queued", "skipped"], 2), ({"overlap": "wait"}, ["queued"], 2), ({"max_concurrent": 2}, ["queued"] * 2, 2)],
)
def test_overlap(instance, terms, during, after):
    watched = Watched(instance, **terms)
    watched.tick(0, finishing=False)
    assert watched.tick(HOUR, finishing=False) == during
    watched.finish()
    assert len(watched.tick(HOUR + 5)) == after


def test_jitter_delays_the_job_and_not_the_schedule(instance):
    watched = Watched(instance, jitter=300, max_concurrent=100)
    for hour in range(20):
        watched.tick(hour * HOUR, finishing=False)
    delays = [delay for *_, delay in instance.queue.legs]
    assert (len(set(delays)), 0 <= min(delays) < max(delays) <= 300, watched.now.next_run) == (
        20,
        True,
        watched.first + 20 * HOUR,
    )


@pytest.mark.parametrize(
    ("termination", "status", "attempts"),
    [
        (Termination.COMPLETED, "Completed", 1),
        (Termination.ERROR, "DeadLetter", 3),
        (Termination.UNCONFIRMED_EFFECTS, "Failed", 1),
    ],
)
def test_a_one_shot_runs_once_and_an_uncertain_one_is_never_retried(instance, termination, status, attempts):
    watched = Watched(instance, cron=None, at="2190-01-01T00:00Z")
    watched.tick(0, finishing=False)
    delays = []
    while legs := watched.finish(termination):
        delays += (delay for *_, delay in legs)
    assert (watched.now.status, delays, len(watched.tick(HOUR))) == (status, [0, 5, 10][:attempts], 1)


def test_a_one_shot_that_has_begun_cannot_be_paused_and_so_run_again(instance):
    watched = Watched(instance, cron=None, at="2190-01-01T00:00Z")
    watched.tick(0, finishing=False)
    begun = watched.now
    with pytest.raises(RemitError, match="has begun"), instance.store.writing() as tx:
        instance.schedules.pause(tx, begun)
