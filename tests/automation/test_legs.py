import contextlib
import sqlite3
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.results import RunResult, Termination
from remit.automation.holds import View
from remit.automation.store import Store
from remit.automation.tables import facts
from remit.automation.work import OPEN, NewJob, Work
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity

VIEW = View(1, "sha256:0", "tool", {"lone": "\ud800"}, "", (), Sensitivity.PUBLIC)
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["claim", "claim", "act", "act", "park", "pause", "resume", "fail", "succeed", "cancel"]),
        st.integers(0, 3),
    ),
    max_size=25,
)


def queued(instance):
    instance.queue.legs.clear()
    instance.jobs.admit([new := NewJob(str(uuid.uuid4()), Work(agent="a", trigger="api", attempts=3))], 10**6)
    return new.id


@given(STEPS)
def test_whatever_workers_do_no_job_is_lost_and_no_stretch_of_it_acts_twice(instance, steps):
    """Any leg may be handed out again, as after a crash, and whoever had it before may still be alive."""
    job, legs, claimed, acted = queued(instance), instance.legs, [], {}
    for step, choice in steps:
        leg, before = claimed[-1 - choice % len(claimed)] if claimed else None, instance.jobs.get(job).state
        with contextlib.suppress(RemitError):
            if step == "claim":
                claimed += filter(
                    None, [legs.claim(*instance.queue.legs[-1 - choice % len(instance.queue.legs)][:2], "w")]
                )
            elif step == "cancel":
                legs.cancel(job)
            elif step == "resume":
                with instance.store.writing() as tx:
                    legs.resume(tx, job)
            elif leg and step == "act":
                legs.act(leg)
                assert acted.setdefault(leg.journal.messages, leg.token) == leg.token
            elif leg and step in ("park", "pause"):
                # The count stands for how far the run has got.
                further = leg._replace(journal=type(leg.journal)(messages=leg.journal.messages + 1))
                legs.park(further, [(VIEW, 2e9)] * (step == "park"), lambda *_: [])
            elif leg:
                legs.finish(
                    leg,
                    RunResult(
                        invocation_id=job,
                        agents=["a"],
                        termination=Termination.ERROR if step == "fail" else Termination.COMPLETED,
                    ),
                )
        assert before in OPEN or instance.jobs.get(job).state == before
    if instance.jobs.get(job).state in ("queued", "running"):
        assert legs.claim(*instance.queue.legs[-1][:2], "w") or instance.jobs.get(job).ended


def test_a_job_that_kills_its_worker_is_given_up(instance):
    job = queued(instance)
    claims = [instance.legs.claim(job, 0, "w") for _ in range(12)]
    assert (sum(map(bool, claims)), instance.jobs.get(job).problem) == (10, "Its worker died 10 times")


def test_a_parked_job_whose_machine_has_gone_ends(instance):
    job = queued(instance)
    instance.legs.park(instance.legs.claim(job, 0, "w"), [(VIEW, 2e9)], lambda *_: [])
    assert instance.holds.pending()[0].view == VIEW
    for living, before, state in (([instance.store.machine], 3e9, "parked"), ([], 1e9, "parked"), ([], 3e9, "failed")):
        instance.legs.abandon(living, before)
        assert instance.jobs.get(job).state == state
    assert not instance.holds.pending()


def test_whoever_can_only_write_the_database_cannot_give_a_job_its_work(instance):
    first, second = queued(instance), queued(instance)
    with contextlib.closing(sqlite3.connect(instance.store.folder / "jobs.db")) as database, database:
        database.execute(
            "UPDATE remit_jobs SET work = (SELECT work FROM remit_jobs WHERE id = ?) WHERE id = ?", (first, second)
        )
    assert instance.legs.claim(second, 0, "w") is None
    assert "not written by remit" in instance.jobs.get(second).problem


def test_only_old_jobs_that_have_ended_are_forgotten(instance):
    waiting, ended = queued(instance), queued(instance)
    instance.legs.cancel(ended)
    instance.queue.forget_finished = lambda: None
    instance.forget_old(1)
    assert len(instance.jobs.newest(None)) == 2
    instance.forget_old(-1)
    assert [each.id for each in instance.jobs.newest(None)] == [waiting]
    with pytest.raises(RemitError, match="no job"):
        instance.jobs.get(ended)


def test_the_hold_of_a_parked_job_outlasts_a_long_stop(instance):
    instance.legs.park(instance.legs.claim(queued(instance), 0, "w"), [(VIEW, 1)], lambda *_: [])
    instance.queue.forget_finished = lambda: None
    instance.forget_old(1)
    with instance.store.reading() as tx:
        assert len(instance.holds.own_open(tx)) == 1


@pytest.mark.parametrize("end", [lambda legs, job: legs.cancel(job), lambda legs, _: legs.abandon([], 3e9)])
@pytest.mark.parametrize(("version", "problem"), [("", "damaged"), ("remit-journal/2", "newer remit")])
def test_a_parked_job_that_cannot_be_read_can_still_be_ended(instance, end, version, problem):
    job = queued(instance)
    instance.legs.park(instance.legs.claim(job, 0, "w"), [(VIEW, 2e9)], lambda *_: [])
    with instance.store.writing() as tx:
        instance.jobs.change(tx, job, journal=instance.store.seal(f"journal/{job}", {"format": version}))
    end(instance.legs, job)
    ended = instance.jobs.get(job)
    assert (ended.state, problem in ended.problem, instance.holds.pending()) == ("failed", True, [])


def test_a_database_from_a_newer_remit_is_refused(instance):
    with instance.store.writing() as tx:
        instance.store.put(tx, facts, "format", value="remit-jobs/2")
    with pytest.raises(RemitError, match="newer remit"):
        Store(instance.home, instance.root)
