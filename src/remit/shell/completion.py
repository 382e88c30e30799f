"""What could come next on the line: a command, its first word, an agent, or a path after `@`."""

import os
import re
from itertools import islice
from typing import TYPE_CHECKING

from remit.shell.commands.table import BY_NAME, COMMANDS
from remit.shell.prompt import Option

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

_FILES = 2000


def options_for(work: "Workspace", text: str) -> list[Option]:
    if re.fullmatch(r"/\S*", text):
        names = {each.name: each.about for each in COMMANDS}
        return _fitting("", text, names, " ")
    if found := re.fullmatch(r"(/\S+) +((?:\S*,)?@?)([^\s,]*)", text):
        command, before = BY_NAME.get(found[1].lower()), text[: found.start(3)]
        if command and (command.words or command.takes_agents):
            agents = _agents(work) if command.takes_agents else {}
            ending = "" if command.usage.startswith("A,B") else " "
            words = command.words(work) if callable(command.words) else command.words
            return _fitting(before, found[3], dict.fromkeys(words, "") | agents, ending)
    if found := re.search(r"(?:^|\s)@(\S{0,4096})$", text[-5000:]):
        before = text[: len(text) - len(found[1])]
        return _fitting(before, found[1], _agents(work) | _paths(work, os.path.dirname(found[1])), " ")
    return []


def _agents(work: "Workspace") -> dict[str, str]:
    if work.remote:
        return dict.fromkeys(work.remote.names, "")
    return {name: " ".join(each.meta("description").split()) for name, each in work.overview.agents.items()}


def _paths(work: "Workspace", folder: str) -> dict[str, str]:
    try:
        with os.scandir(work.root / folder) as entries:
            names = [each.name + "/" * each.is_dir() for each in islice(entries, _FILES) if each.name[0] != "."]
    except (OSError, ValueError):
        return {}
    return {os.path.join(folder, name): "" for name in sorted(names) if name.isprintable()}


def _fitting(before: str, typed: str, known: dict[str, str], ending: str) -> list[Option]:
    """What begins with it, or failing that what has its letters in order."""
    wanted = typed.lower()

    def has_letters(name: str) -> bool:
        letters = iter(name.lower())
        return all(each in letters for each in wanted)

    names = [each for each in known if each.lower().startswith(wanted)] or list(filter(has_letters, known))
    names.sort(key=lambda name: name.lower() != wanted)
    return [
        Option(before + name + ending * (not name.endswith("/")), name, known[name])
        for name in names
        if name.isprintable()
    ]
