"""Opens the user's store, and finds an agent's secret in it."""

import os
from dataclasses import dataclass, field

from remit.core.errors import RemitError
from remit.core.home import Home
from remit.secrets import settings
from remit.secrets.local import LocalStore
from remit.secrets.names import SHARED, checked_value, folded, referred_to
from remit.secrets.store import Store

# One for each state folder, with the settings that it was opened with, so that its login and cache last.
_opened: dict[str, tuple[settings.Settings, Store]] = {}


@dataclass(frozen=True, slots=True)
class Found:
    value: str = field(repr=False)
    source: str


def open_store(home: Home) -> Store:
    chosen, key = settings.load(home), str(home.root)
    if key not in _opened or _opened[key][0] != chosen:
        _opened[key] = chosen, _open(home, chosen)
    return _opened[key][1]


def find(store: Store, agent: str, reference: str) -> Found:
    """Look in the agent's own namespace, then in the shared one, and then at Symbiont's variable."""
    name, part = referred_to(reference)
    for namespace in dict.fromkeys((agent, SHARED)):
        value = store.get_field(namespace, name, part) if part else store.get(namespace, name)
        if value is not None:
            return Found(checked_value(name, value), f"{store.title} ({namespace})")
    if not part and (value := os.environ.get(f"TOOLCLAD_SECRET_{folded(name)}")):
        return Found(checked_value(name, value), "the environment")
    whose, flag = ("", "") if agent == SHARED else (f" for {agent}", f" --agent {agent}")
    raise RemitError(f"There is no secret {name}{whose} in {store.title}", f"Run `remit secrets set {name}{flag}`.")


def _open(home: Home, chosen: settings.Settings) -> Store:
    # The others' libraries are slow to import.
    if chosen.type == "vault":
        from remit.secrets.kv import VaultStore

        return VaultStore(chosen)
    if chosen.type == "file":
        from remit.secrets.files import FileStore

        return FileStore(chosen)
    return LocalStore(home)
