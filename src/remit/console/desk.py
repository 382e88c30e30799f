"""What the pages work with: one state folder, and the user's environment."""

import contextlib
import json
import subprocess
import threading
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from fastapi import Depends, Request
from msgspec.structs import replace

from remit.authority.records import Record
from remit.authority.store import Authority
from remit.console.reviews import Reviews
from remit.console.sign_in import SignIn
from remit.core.errors import RemitError
from remit.core.files import stamp
from remit.core.home import Home
from remit.discovery import inventory
from remit.discovery.assets import Search
from remit.discovery.inventory import Inventory
from remit.gate.admin import Admin
from remit.gate.changes import Change
from remit.gate.gate import Gate
from remit.gate.holds import Hold, State
from remit.gate.index import Index
from remit.hosts.protection import Protection
from remit.hosts.registry import host_named
from remit.service.timer import start_chores

CHANNEL = "console"

# A page reads this many new receipts into the index itself. More are left to a chore.
_INDEXED_BY_A_PAGE = 2000


class Desk:
    """Pages run in several threads, and a gate is for one at a time."""

    def __init__(self, home: Home, environment: Mapping[str, str], project: str, banner: str = "") -> None:
        self.home, self.environment, self.project, self.banner = home, environment, project, banner
        self.sign_in, self.reviews = SignIn(), Reviews()
        self.is_closing = False
        self._gate, self._lock = Gate(home), threading.RLock()
        self._index = Index(home, self._gate.ledger)
        self._inventory: tuple[object, Inventory] = None, Inventory()
        self._chores: dict[str, subprocess.Popen[bytes]] = {}
        self._one_chore, self._one_search = threading.Lock(), threading.Lock()

    def close(self) -> None:
        self.is_closing = True
        for chore in self._chores.values():
            with chore:
                chore.kill()
        self.reviews.close()
        self._index.close()
        self._gate.close()

    @contextlib.contextmanager
    def gate(self) -> Iterator[Gate]:
        with self._lock:
            yield self._gate

    @contextlib.contextmanager
    def index(self) -> Iterator[Index]:
        with self._lock:
            if not self._is_doing("index"):
                self._index.catch_up() if self._index.behind() <= _INDEXED_BY_A_PAGE else self.begin("index")
            yield self._index

    @property
    def authority(self) -> Authority:
        with self._lock:
            return self._gate.authority.current()

    def sign(self, change: Change) -> list[Record]:
        with self._lock:
            return Admin(self._gate, CHANNEL).apply(change)

    def holds(self, *states: State) -> list[Hold]:
        with self._lock, self._gate.vault.reading():
            return self._gate.holds.in_states(states)

    def protection(self, host: str) -> Protection:
        return Protection(self.home, host_named(host), self.environment)

    @property
    def inventory(self) -> Inventory:
        if (now := stamp(self.home.inventory)) != self._inventory[0]:
            self._inventory = now, inventory.load(self.home)
        return self._inventory[1]

    def look_again(self) -> None:
        """Take the inventory, and leave the scanning of Skills to a chore."""
        with self._one_search:
            # A scan that began earlier would write back what it saw then.
            if scanning := self._chores.get("rescan"):
                with scanning:
                    scanning.kill()
            earlier = self.inventory.scope
            scope = replace(earlier, project=earlier.project or self.project, kubernetes=False)
            found = inventory.take(self.home, Search(scope, self.environment))
            self._inventory = stamp(self.home.inventory), found
            if any(each.scan is None for each in found.skills.values()):
                self.begin("rescan")

    def begin(self, chore: str) -> subprocess.Popen[bytes]:
        if earlier := self._chores.get(chore):
            with earlier:
                earlier.kill()
        self._chores[chore] = start_chores(self.home, chore, environment=self.environment)
        return self._chores[chore]

    def finish(self, chore: str) -> Any:
        """Do a chore, and return its result."""
        with self._one_chore:
            outcome = json.loads(self.begin(chore).communicate()[0] or "null")
        if outcome is None:
            raise RemitError("That was cut short", f"See {self.home.root / 'chores.log'}.")
        if "problem" in outcome:
            raise RemitError(outcome["problem"], outcome["remedy"])
        return outcome["result"]

    def _is_doing(self, chore: str) -> bool:
        return chore in self._chores and self._chores[chore].poll() is None


async def _desk_of(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


AtDesk = Annotated[Desk, Depends(_desk_of)]
