"""Which sets of policies apply to a project, kept up to date."""

import logging
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

from remit.core.errors import REPAIR, RemitError
from remit.policy.cedar import Policies
from remit.policy.folders import PolicyFolder

_PROJECTS_IN_MEMORY = 64

log = logging.getLogger(__name__)


def repository_policies(project: str) -> Path:
    return Path(project, ".remit", "policies")


class Reload(NamedTuple):
    text: str
    failed: bool


class PolicySets:
    """`reloads` gathers what happened to the folders, until the gate takes it."""

    def __init__(self, users: Path) -> None:
        self.reloads: list[Reload] = []
        self._users = PolicyFolder(users)
        self._repositories: OrderedDict[str, PolicyFolder] = OrderedDict()

    def for_project(self, project: str) -> list[Policies]:
        """Return the user's set, and the repository's if it has one. Each must pass, so the second can only tighten."""
        users = self._current(self._users)
        if not users.policies:
            raise RemitError(f"There are no policies in {self._users.folder}", REPAIR)
        folder = self._repositories.pop(project, None) or PolicyFolder(repository_policies(project))
        self._repositories[project] = folder
        if len(self._repositories) > _PROJECTS_IN_MEMORY:
            self._repositories.popitem(last=False)
        return [policies for policies in (users, self._current(folder)) if policies.policies]

    def problems(self) -> list[str]:
        folders = (self._users, *self._repositories.values())
        for folder in folders:
            self._refresh(folder)
        return [_problem(folder) for folder in folders if folder.problem]

    def _current(self, folder: PolicyFolder) -> Policies:
        self._refresh(folder)
        return folder.policies()

    def _refresh(self, folder: PolicyFolder) -> None:
        was_read = folder.has_good_set or folder.problem is not None
        if folder.refresh() and was_read:
            text = _problem(folder) if folder.problem else f"Reloaded the policies in {folder.folder}."
            self.reloads.append(Reload(text, failed=folder.problem is not None))
            log.log(logging.WARNING if folder.problem else logging.INFO, "%s", text)


def _problem(folder: PolicyFolder) -> str:
    outcome = "The last good policies stay in force." if folder.has_good_set else "Calls are denied until then."
    return f"{folder.problem} {outcome}"
