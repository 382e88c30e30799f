"""What the jobs of one conversation hand on: what was said, and its label."""

from msgspec import Struct

from remit.agents.models.conversation import Said
from remit.agents.models.trimming import shortened
from remit.agents.results import RunResult
from remit.automation.shelves import Shelf
from remit.automation.store import Store, Tx
from remit.automation.work import Work
from remit.core import limits
from remit.core.labels import Label
from remit.gate.vault import DAY


class Thread(Struct, frozen=True):
    said: tuple[Said, ...] = ()
    label: Label = Label()


class Threads:
    def __init__(self, store: Store) -> None:
        self._shelf = Shelf(store, "threads", Thread)

    def of(self, tx: Tx, work: Work) -> Thread:
        return (self._shelf.get(tx, work.thread) if work.thread else None) or Thread()

    def extend(self, tx: Tx, work: Work, result: RunResult) -> None:
        if not work.thread:
            return
        thread = self._shelf.get(tx, work.thread, to_change=True) or Thread()
        most = limits.THREAD_CHARS // max(2 * work.turns, 1)
        new = [Said(shortened(work.input, most), shortened(result.answer, most))] * bool(result.answer)
        said = (*thread.said, *new)[-work.turns :] if work.turns else ()
        label = thread.label | Label(result.label, result.outsider)
        self._shelf.put(tx, work.thread, Thread(said, label), 35 * DAY)
