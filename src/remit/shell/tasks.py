"""What the shell is busy with."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from remit.agents.together import stop
from remit.core import limits
from remit.core.errors import RemitError


@dataclass
class Doing:
    """Esc stops what is in front. `agents` are those that it is running."""

    title: str
    is_in_front: bool = True
    agents: Sequence[str] = ()
    began: float = field(default_factory=time.monotonic)


class Tasks:
    def __init__(self) -> None:
        self.doing: dict[asyncio.Task[Any], Doing] = {}
        self.paused: set[str] = set()

    @property
    def own(self) -> Doing:
        """That of whoever asks."""
        return next(each for task, each in self.doing.items() if task is asyncio.current_task())

    @property
    def others(self) -> list[Doing]:
        return [each for task, each in self.doing.items() if task is not asyncio.current_task()]

    def check_room(self) -> None:
        if len(self.doing) >= limits.WORKSPACE_TASKS:
            raise RemitError(f"{len(self.doing)} things are running already", "Wait for one, or press Esc.")

    def start(self, title: str, work: Coroutine[Any, Any, None]) -> None:
        self.doing[task := asyncio.create_task(work)] = Doing(title)
        task.add_done_callback(self.doing.pop)

    @contextlib.contextmanager
    def running(self, agents: Sequence[str]) -> Iterator[None]:
        (own := self.own).agents = agents
        try:
            yield
        finally:
            own.agents = ()

    def cancel(self, agent: str | None = None) -> int:
        """Stop that agent's runs, or else whatever is in front. One that is ending is left to record how it ended."""
        chosen = [task for task, each in self.doing.items() if (agent in each.agents if agent else each.is_in_front)]
        for task in (each for each in chosen if not each.cancelling()):
            task.cancel()
        return len(chosen)

    async def while_paused(self, agents: Sequence[str]) -> None:
        while self.paused.intersection(agents):
            await asyncio.sleep(0.1)

    async def close(self) -> None:
        ending = list(self.doing)
        await stop([each for each in ending if not each.cancelling()])
        await asyncio.gather(*ending, return_exceptions=True)
