"""Hands jobs to workers through DBOS, and gives them back to the queue when a worker dies.

A *leg* is one workflow: a job's first run, its run after a hold, or another attempt. DBOS may run a leg again, so the
job's own row decides whether anything happens.
"""

import contextvars
import json
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from remit.automation.databases import Database, Tx, failures

# It takes over a second to import, and most commands queue nothing.
if TYPE_CHECKING:
    from dbos import DBOSClient, Serializer

_APPLICATION, _WORKFLOW, _SHARED = "remit", "leg", "jobs"
# A leg's arguments are the same in every release, so any release may run it.
_VERSION = "1"
_AT_ONCE = 1000


class Queue:
    """A worker with a `machine` also takes the legs that are for that machine alone."""

    def __init__(self, store: Database, machine: str = "") -> None:
        self._store, self._names = store, (_SHARED, *[f"{_SHARED}-{machine}"] * bool(machine))
        self._is_launched = False

    def set_up(self) -> None:
        """Call this before `add`, outside any transaction, in a process that does not `launch`."""
        from dbos import DBOS

        DBOS.migrate(self._url)

    def add(self, tx: Tx, job: str, leg: int, delay: float = 0, machine: str | None = None) -> None:
        options: Any = {"workflow_name": _WORKFLOW, "workflow_id": f"{job}/{leg}", "app_version": _VERSION}
        options["queue_name"] = f"{_SHARED}-{machine}" if machine else _SHARED
        self._client.enqueue_in_transaction(tx, options | ({"delay_seconds": delay} if delay > 0 else {}), job, leg)

    def launch(self, worker: str, concurrency: int, take: Callable[[str, int], None]) -> None:
        """Each leg is given to `take`, on a thread of its own."""
        from dbos import DBOS

        settings: Any = {"name": _APPLICATION, "application_version": _VERSION, "executor_id": worker}
        settings |= {"system_database_url": self._url, "system_database_engine": self._store.engine}
        settings |= {"serializer": _serializer(), "log_level": "ERROR", "use_listen_notify": False}
        DBOS(config=settings)

        @DBOS.workflow(name=_WORKFLOW)
        def leg(job: str, number: int) -> None:
            # DBOS refuses to queue anything from what it takes for a workflow's body.
            contextvars.Context().run(take, job, number)

        DBOS.listen_queues(self._names)
        DBOS.launch()
        for name in self._names:
            DBOS.register_queue(name, worker_concurrency=concurrency, on_conflict="always_update")
        self._is_launched = True

    def wake(self) -> None:
        """Have this worker look now, and not at its next poll."""
        if self._is_launched:
            from dbos import DBOS

            for name in self._names:
                DBOS.wake_queue(name)

    def recover(self, worker: str) -> int:
        """Queue again the legs that a dead worker had taken."""
        with failures():
            if taken := self._listed(status="PENDING", executor_id=worker):
                self._client.resume_workflows(taken, queue_name=_SHARED)
        return len(taken)

    def forget_finished(self) -> None:
        with failures():
            while finished := self._listed(status="SUCCESS", limit=_AT_ONCE):
                self._client.delete_workflows(finished)

    def stop(self, seconds: int) -> None:
        """Take no more legs, and wait that long for those that are running."""
        if self._is_launched:
            from dbos import DBOS

            self._is_launched = False
            DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=seconds)

    def _listed(self, **filters: Any) -> list[str]:
        return [
            each.workflow_id for each in self._client.list_workflows(load_input=False, load_output=False, **filters)
        ]

    @property
    def _url(self) -> str:
        url = self._store.engine.url
        return url.set(drivername=url.get_backend_name()).render_as_string(hide_password=False)

    @cached_property
    def _client(self) -> "DBOSClient":
        from dbos import DBOSClient

        return DBOSClient(
            system_database_url=self._url,
            system_database_engine=self._store.engine,
            serializer=_serializer(),
            application_name=_APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )


def _serializer() -> "Serializer":
    from dbos import Serializer

    class Json(Serializer):
        """In place of pickle. An exception is kept as its name."""

        def serialize(self, data: Any) -> str:
            return json.dumps(data, default=lambda each: type(each).__name__)

        def deserialize(self, serialized_data: str) -> Any:
            return json.loads(serialized_data)

    return Json()
