"""Takes in jobs from outside. Those that arrive during one commit share the next."""

import asyncio
from collections.abc import Callable

from remit.automation.jobs import Jobs
from remit.automation.work import NewJob
from remit.core import limits
from remit.core.errors import RemitError, UsageError

_AT_ONCE = 200


class Intake:
    def __init__(self, jobs: Jobs, limit: Callable[[], int]) -> None:
        self._jobs, self._limit = jobs, limit
        self._waiting: list[tuple[NewJob, asyncio.Future[bool | BaseException]]] = []
        self._committer: asyncio.Task[None] | None = None

    async def submit(self, new: NewJob) -> bool:
        """Return whether it is new, once it is on disk."""
        if len(new.work.input) > limits.RUN_INPUT_CHARS:
            raise UsageError(f"The input is longer than {limits.RUN_INPUT_CHARS:,} characters")
        answer: asyncio.Future[bool | BaseException] = asyncio.get_running_loop().create_future()
        self._waiting.append((new, answer))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit())
        if isinstance(outcome := await asyncio.shield(answer), BaseException):
            raise outcome
        return outcome

    async def _commit(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_AT_ONCE], self._waiting[_AT_ONCE:]
            outcomes: list[bool | RemitError] | list[Exception]
            try:
                outcomes = await asyncio.to_thread(self._jobs.admit, [new for new, _ in batch], self._limit())
                self._jobs.queue.wake()
            except Exception as error:  # noqa: BLE001 - it is raised to each that waits.
                outcomes = [error] * len(batch)
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                answer.set_result(outcome)
