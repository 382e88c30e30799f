"""Says where a path is and what touching it risks, by the patterns in data/paths.toml."""

import os
import re
from functools import cache, cached_property, lru_cache

from remit.core.data import shipped
from remit.core.effects import Kind, Place, Risk
from remit.core.files import stamp
from remit.effects import marks, repository
from remit.effects.scene import Scene, is_within

_RISKY = ("tamper", "credential", "persistence")


@cache
def _patterns() -> dict[str, list[str]]:
    return shipped(__name__.rpartition(".")[0], "paths.toml", dict[str, list[str]])


@cache
def _matcher(group: str) -> re.Pattern[str]:
    """Compile a group to match a lower-case path in which `~` stands for the home folder."""
    anchored, floating = list[str](), list[str]()
    for pattern in _patterns()[group]:
        body = "[^/]{0,255}".join(map(re.escape, pattern.lower().rstrip("/").split("*")))
        body += "(?:/|$)" if pattern.endswith("/") else "$"
        (anchored if pattern[0] in "~/" else floating).append(body)
    return re.compile(f"^(?:{'|'.join(anchored) or '(?!)'})|/(?:{'|'.join(floating) or '(?!)'})")


@lru_cache(maxsize=4096)
def _is_in(group: str, path: str, home: str) -> bool:
    path = path.lower()
    if home != "/" and is_within(path, home.lower()):
        path = "~" + path[len(home) :]
    elif group == "credential":
        path = re.sub(r"^(?:/root|/(?:home|users)/[^/]+)/", "~/", path)
    return _matcher(group).search(path) is not None


def is_listed(group: str, path: str) -> bool:
    """Judge a path by its own name, wherever the home folder is."""
    return _matcher(group).search(path.lower()) is not None


def is_credential(path: str) -> bool:
    return is_listed("credential", path) and not is_listed("not_credential", path)


def fixed_credentials(home: str) -> list[str]:
    """Return the patterns for credentials that are in known places."""
    names = (name.rstrip("/") for name in _patterns()["credential"] if not name.startswith(("*", "/proc")))
    return [name if name[0] == "/" else f"{home}/{name.removeprefix('~/')}" for name in names]


@lru_cache(maxsize=64)
def _fixed(home: str, project: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the risky paths that are in known places, and the folders that list them or their parents."""
    names = [name.rstrip("/") for group in (*_RISKY, "landmarks") for name in _patterns()[group] if "*" not in name]
    paths = {home + name[1:] for name in names if name[0] == "~"}
    paths |= {f"{folder}/{name}" for name in names if name[0] not in "~/" for folder in (home, project)}
    folders = {home, project} | {f"{home}/{name}" for name in (".claude", ".config", ".ssh", ".aws")}
    return tuple(sorted(paths)), (*sorted(folders), f"{project}/.claude")


@lru_cache(maxsize=64)
def _links(paths: tuple[str, ...], _stamps: tuple[object, ...]) -> tuple[tuple[str, str], ...]:
    """Return `(real, written)` for each path that goes through a link, until one of the stamps changes."""
    return tuple((real, path) for path in paths if (real := os.path.realpath(path)) != path and os.path.lexists(real))


def _emptied(path: str) -> str:
    """Return the folder of which `path` is all the content, as in `folder/*`, or else `path`."""
    end = path.find("/", len(path.rstrip(f"/{marks.NAME}{marks.BELOW}")))
    return path if end < 0 or path.endswith("/") else path[:end]


class Paths:
    """Classifies absolute, normalised paths for one scene."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.project = scene.project
        self.new_worktrees: list[str] = []

    @cached_property
    def home(self) -> str:
        return os.path.realpath(self._scene.home)

    def is_in(self, group: str, path: str) -> bool:
        return _is_in(group, path, self.home if is_within(path, self.home) else self._scene.home)

    def is_credential(self, path: str) -> bool:
        return self.is_in("credential", path) and not self.is_in("not_credential", path)

    def landmarks(self, folder: str) -> list[str]:
        """Return typical risky paths in the home folder, the project and `folder`, which need not exist."""
        names = _patterns()["landmarks"]
        nearby = [f"{place}/{name}" for name in names if name[0] != "~" for place in {self.project, folder}]
        return [*self._in_home, *nearby, *self._scene.remit_paths]

    def place(self, kind: Kind, path: str) -> Place:
        """Place a resolved path."""
        is_wide = self.project in (self.home, "/")
        if not is_wide and is_within(path, self.project):
            return Place.PROJECT
        if self.is_in("host", path):
            return Place.HOST
        if self.is_in("cache", path) or self._is_temporary(kind, path):
            return Place.SCRATCH
        if is_wide:
            is_edit = kind is Kind.READ or (kind is Kind.WRITE and "/." not in path.removeprefix(self.project))
            return Place.PROJECT if is_edit and is_within(path, self.project) else Place.OUTSIDE
        is_worktree = any(is_within(path, root) for root in (*self._worktrees, *self.new_worktrees))
        return Place.PROJECT if is_worktree else Place.OUTSIDE

    def risk(self, kind: Kind, written: str, resolved: str, place: Place, *, tree: bool) -> Risk | None:
        """Name the risk of touching a path, under any of its names. With `tree`, all below it is touched too."""
        names = {written, resolved}
        names.update(alias + resolved[len(real) :] for real, alias in self._aliases if is_within(resolved, real))
        whole = _emptied(resolved) or "/"
        if kind is Kind.READ:
            return self._reading_risk(names, whole if tree or resolved.endswith(marks.BELOW) else None)
        if any(self.is_in("tamper", name) or self._is_remits(name) for name in names):
            return Risk.TAMPER
        if tree and any(self.is_in("settings_folders", name) for name in (written, whole)):
            return Risk.TAMPER
        if kind is Kind.DELETE and any(is_within(path, resolved) for path in self._scene.remit_paths):
            return Risk.TAMPER
        if place is Place.SCRATCH:
            return None
        if any(self.is_in("persistence", name) for name in names):
            return Risk.PERSISTENCE
        if any(self.is_in("history", name) and not self.is_in("not_history", name) for name in names):
            return Risk.LOST_WORK
        return Risk.LOST_WORK if kind is Kind.DELETE and whole == self.project else None

    def _reading_risk(self, names: set[str], tree: str | None) -> Risk | None:
        state = self._scene.remit_paths[:1]
        if any(is_within(name, folder) for name in names for folder in state):
            return Risk.TAMPER
        if any(map(self.is_credential, names)):
            return Risk.CREDENTIAL
        if tree and not is_within(tree, self.project if self.project not in (self.home, "/") else "\0"):
            hidden = (path for path in _fixed(self.home, self.home)[0] if is_within(path, tree))
            is_typical = any(is_within(path, tree) for path in state) or any(
                self.is_credential(path) and (path in self._in_home or os.path.exists(path)) for path in hidden
            )
            return Risk.CREDENTIAL if is_typical else None
        return None

    def _is_remits(self, path: str) -> bool:
        return any(is_within(path, own) for own in self._scene.remit_paths)

    def _is_temporary(self, kind: Kind, path: str) -> bool:
        # A home or project may itself be in a temporary folder, and then neither it nor its parents are scratch.
        whole = _emptied(path)
        if is_within(path, self.home) or any(is_within(own, whole or "/") for own in (self.home, self.project)):
            return kind is Kind.WRITE and not is_within(path, self.home) and self.is_in("temporary", path)
        # Emptying a whole temporary folder takes other programs' files with it.
        return self.is_in("temporary", os.path.dirname(whole) if kind is Kind.DELETE else path)

    @cached_property
    def _in_home(self) -> list[str]:
        return [self.home + name[1:] for name in _patterns()["landmarks"] if name[0] == "~"]

    @cached_property
    def _worktrees(self) -> list[str]:
        return [os.path.realpath(root) for root in repository.worktrees(self.project)]

    @cached_property
    def _aliases(self) -> tuple[tuple[str, str], ...]:
        paths, folders = _fixed(self.home, self.project)
        return _links(paths, tuple(map(stamp, folders)))
