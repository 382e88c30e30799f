"""The surroundings in which a call is judged."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Scene:
    # With its links resolved.
    project: str
    home: str
    cwd: str
    # The agent's variables. A value that was withheld is None.
    environment: Mapping[str, str | None] = field(default_factory=dict)
    # What belongs to remit: its state, its code, the settings that call it, its process and its ports.
    remit_paths: tuple[str, ...] = ()
    remit_pid: int | None = None
    is_remits_port: Callable[[int | None], bool] = lambda _: False
    # What earlier calls of the session downloaded, and the git remotes that they added.
    downloads: tuple[str, ...] = ()
    new_remotes: tuple[str, ...] = ()
    # For each running process, what earlier calls typed into it that still matters.
    typed: Mapping[str, str] = field(default_factory=dict)


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and (len(path) == len(folder) or path[len(folder)] == "/" or folder == "/")


def normalise(path: str) -> str:
    """Like `normpath`, which keeps a leading `//`."""
    path = os.path.normpath(path)
    return path[1:] if path.startswith("//") else path
