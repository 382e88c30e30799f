"""One process of `remit up`: its worker, its chores, and the roster that is in force."""

import asyncio
import contextlib
import fcntl
import itertools
import logging
import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from remit.automation.chat.lines import Lines
from remit.automation.chores import Chores
from remit.automation.instance import HEARTBEAT_SECONDS, Instance
from remit.automation.intake import Intake
from remit.automation.roster import Roster
from remit.automation.sending import new_client
from remit.automation.store import UnavailableError
from remit.automation.telemetry import Telemetry
from remit.automation.work import OPEN, Job, State
from remit.automation.worker import Worker
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.text import counted
from remit.gate import projects

_POLL_SECONDS = 0.5
_TIDY_SECONDS = 600
# After runs have been interrupted, for them to record what became of them.
_LAST_SECONDS = 4
_SPARE_THREADS = 8

log = logging.getLogger(__name__)


class Node(Instance):
    """Make it on the event loop that it is to run on. `trouble` is why it is not ready, if it is not."""

    def __init__(self, home: Home, root: Path, url: str | None, *, model: str | None, tier: str | None) -> None:
        super().__init__(home, root, url)
        self._stack, self._load = contextlib.ExitStack(), partial(Roster, self, model=model, tier=tier)
        self.name, self.began, self.trouble = self._free_name(), time.monotonic(), "It is starting"
        self._chores, self._thread = Chores(self, self.name), ThreadPoolExecutor(1, "chores")
        self._trust, self.roster, self._retired = self._trust_now(), self._load(), list[Roster]()
        self.roster.put_in_force()
        self.legs.retry_seconds, self._revision = self.roster.settings.up.retry_seconds, self.roster.revision
        self.client, self.telemetry = new_client(), Telemetry(os.environ, self.name)
        self.lines, self.worker = Lines(self.client), Worker(self)
        self.intake = Intake(self.jobs, lambda: self.roster.settings.up.queue_limit)
        self.is_stopping = False
        self._reloading, self._nudged = asyncio.Lock(), asyncio.Event()
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._waking: asyncio.TimerHandle | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        # Each run may wait on a mail server or the database in a thread, and requests must still find one.
        threads = ThreadPoolExecutor(2 * self.roster.settings.up.concurrency + _SPARE_THREADS)
        asyncio.get_running_loop().set_default_executor(threads)
        # Known before it takes anything, so that whatever it dies with is found.
        await asyncio.to_thread(self._chores.beat, self.roster.settings.up.lease_seconds)
        await asyncio.to_thread(self.queue.launch, self.name, self.roster.settings.up.concurrency, self.worker.take)
        self._tasks = [asyncio.create_task(each()) for each in (self._do_chores, self._tidy)]
        self.trouble = ""

    async def drain(self, grace: float) -> None:
        """Let the jobs that are running end, for `grace` seconds. Those that are waiting stay on the queue."""
        self.is_stopping = True
        if count := len(self.worker.running):
            log.info("Stopping. It waits %d s for %s. Ctrl+C ends the wait", grace, counted(count, "job"))
        timer = asyncio.get_running_loop().call_later(grace, self.worker.interrupt)
        await asyncio.to_thread(self.queue.stop, int(grace) + _LAST_SECONDS)
        timer.cancel()
        # A leg that outlasts the queue, as when the database is away, would have it print a traceback.
        logging.getLogger("dbos").disabled = True
        if count := sum(each.users for each in (self.roster, *self._retired)):
            log.warning("It leaves %s for the next worker to settle", counted(count, "job"))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with contextlib.suppress(RemitError):
            await asyncio.get_running_loop().run_in_executor(self._thread, self._chores.leave)
        await self.client.aclose()
        await asyncio.to_thread(self.telemetry.close)
        for roster in (each for each in (self.roster, *self._retired) if not each.users):
            await roster.close()
        self._chores.close()
        self._stack.close()
        self.close()

    async def reload(self) -> Roster:
        """If the project is not trusted as it stands, raise `RemitError`, and go on with it as it was."""

        def load() -> Roster:
            try:
                (roster := self._load()).put_in_force()
            except (RemitError, OSError):
                self.roster.take_what_is_gone()
                raise
            return roster

        async with self._reloading:
            roster = await asyncio.to_thread(load)
            # Before it has started, whoever starts it tells them.
            if running := [each for each in self._tasks if not each.done()]:
                self._tasks = [*running, asyncio.create_task(self._tell_problems(roster, self.roster.problems))]
            self._retired.append(self.roster)
            self.roster, self._revision, self.legs.retry_seconds = (
                roster,
                roster.revision,
                roster.settings.up.retry_seconds,
            )
            self.nudge()
            return roster

    async def reload_or_say_why(self) -> None:
        try:
            log.info("Reloaded, with %s", counted(len((await self.reload()).agents), "agent"))
        except (RemitError, OSError) as error:
            if isinstance(error, UnavailableError):
                self._revision = "to be read again"
            log.warning("Nothing was reloaded. %s", error)

    def nudge(self) -> None:
        """Do the chores now."""
        self._nudged.set()

    def note_progress(self, job: str) -> None:
        for event in self._watchers.get(job, ()):
            event.set()
        if self._waking is None:
            self._waking = asyncio.get_running_loop().call_later(0.01, self._wake)

    async def wait(self, job: str, seconds: float, since: State | None = None) -> Job:
        """Return a job once it has ended or parked, or has left the state `since`, or as it is when the time is up."""
        deadline, event = time.monotonic() + seconds, asyncio.Event()
        self._watchers[job].add(event)
        try:
            while True:
                event.clear()
                found, left = await asyncio.to_thread(self.jobs.get, job), deadline - time.monotonic()
                is_over = found.state is not since if since else found.state is State.PARKED
                if (
                    is_over
                    or found.state not in OPEN
                    or left <= 0
                    or (self.is_stopping and job not in self.worker.running)
                ):
                    return found
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(event.wait(), min(left, _POLL_SECONDS))
        finally:
            self._watchers[job].discard(event)
            if not self._watchers[job]:
                del self._watchers[job]

    async def _tell_problems(self, roster: Roster, told: list[str]) -> None:
        """In a task of its own, since a store of secrets can be slow, and the chores must not wait."""
        await asyncio.to_thread(roster.find_obstacles)
        for problem in (each for each in roster.problems if each not in told):
            log.warning("%s", problem)

    def _wake(self) -> None:
        self._waking = None
        self.queue.wake()

    def _free_name(self) -> str:
        """A worker that is started again gets its old name, and so takes up its own jobs at once."""
        for number in itertools.count(1):
            lock = self._stack.enter_context((self.store.folder / f"worker-{number}.lock").open("a"))
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
        return f"{self.store.machine}-{number}"

    def _trust_now(self) -> str | None:
        trust = projects.trust_of(self._chores.gate.authority.current(), str(self.root))
        return trust.id if trust else None

    def _round(self, lease: float, is_running_jobs: bool) -> tuple[float | None, str, list[str], str | None]:
        self._chores.beat(lease)
        return *self._chores.look(is_running_jobs), self._trust_now()

    async def _do_chores(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._nudged.clear()
            due = None
            try:
                facts = self.roster.settings.up.lease_seconds, bool(self.worker.running)
                due, revision, stopping, trust = await loop.run_in_executor(self._thread, self._round, *facts)
                for job in (each for each in stopping if each in self.worker.running):
                    self.worker.running[job][1].cancel()
                if (trust, revision) != (self._trust, self._revision):
                    self._trust, self._revision = trust, revision
                    await self.reload_or_say_why()
                for roster in [each for each in self._retired if not each.users]:
                    self._retired.remove(roster)
                    await roster.close()
                self._note("" if trust else "The project's Trust has been revoked")
            except Exception as error:  # The chores must go on, whatever the cause.
                if not isinstance(error, RemitError) and not self.trouble:
                    log.exception("The chores failed")
                self._note(error.problem if isinstance(error, RemitError) else f"remit failed ({type(error).__name__})")
            with contextlib.suppress(TimeoutError):
                seconds = HEARTBEAT_SECONDS if due is None else min(max(due - time.time(), 0.02), HEARTBEAT_SECONDS)
                await asyncio.wait_for(self._nudged.wait(), seconds)

    def _note(self, trouble: str) -> None:
        if bool(trouble) != bool(self.trouble):
            log.error("%s", trouble) if trouble else log.info("It is ready again")
        self.trouble = trouble

    async def _tidy(self) -> None:
        for count in itertools.count():
            try:
                if not count % (_TIDY_SECONDS // 30):
                    await asyncio.to_thread(self.forget_old, self.roster.settings.up.keep_days)
                self.telemetry.open_jobs = await asyncio.to_thread(self.jobs.open_by_agent)
            except RemitError as error:
                log.debug("%s", error)
            await asyncio.sleep(30)
