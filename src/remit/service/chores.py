"""Work that takes a while. It is a process of its own, at the lowest priority, so that no call or page waits for it.

Each chore prints a line of JSON, with its `result` or its `problem`.
"""

import contextlib
import os
import sys
from collections.abc import Callable

import msgspec

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import retention, tasks
from remit.gate.gate import Gate


def _rescan(gate: Gate) -> None:
    from remit.discovery.rescanning import rescan  # The other chores start sooner without it.

    rescan(gate.home)


def _index(gate: Gate) -> None:
    with tasks.open_index(gate):
        pass


_PERIODIC: dict[str, Callable[[Gate], object]] = {
    "raw": lambda gate: gate.raw.tidy(gate.authority.current()),
    "retention": retention.apply_retention,
    "index": _index,
    "rescan": _rescan,
}
_CHORES = _PERIODIC | {"verify": lambda gate: gate.ledger.verify()}


def do(home: Home, name: str) -> dict[str, object]:
    try:
        with contextlib.closing(Gate(home)) as gate:
            return {"chore": name, "result": _CHORES[name](gate)}
    except RemitError as error:
        return {"chore": name, "problem": error.problem, "remedy": error.remedy}


if __name__ == "__main__":
    os.nice(19)
    for each in sys.argv[1:] or _PERIODIC:
        print(msgspec.json.encode(do(Home.locate(), each)).decode(), flush=True)
