"""A settings file that lists command hooks as Claude Code's does, and remit's hooks in it."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from remit.hosts.json_file import JsonFile
from remit.hosts.jsonc import Node

# A hook is remit's if its command runs this file.
HOOK_SCRIPT = "remit_hook.py"


def is_remits_hook(entry: Any) -> bool:
    return isinstance(entry, dict) and f"/{HOOK_SCRIPT}" in str(entry.get("command"))


class SettingsFile(JsonFile):
    def first_line_that_is_not_json(self) -> int | None:
        try:
            json.loads(self.text.removeprefix("\ufeff").rstrip() or "{}")
        except json.JSONDecodeError as error:
            return error.lineno
        return None

    def containers(self) -> list[str]:
        """Name what there is for hooks to go into, so that `remove_hooks` can later leave just that."""
        hooks = self.at("hooks")
        return self.present(["hooks"]) + [f"hooks.{event}" for event in (hooks if isinstance(hooks, dict) else ())]

    def hooks(self) -> dict[str, list[dict[str, Any]]]:
        """Return remit's entries, by event. One behind a matcher does not see every tool, and is given as empty."""
        found: dict[str, list[dict[str, Any]]] = {}
        for event, group, entry in self._ours():
            found.setdefault(event.key or "", []).append(
                {} if group.value.get("matcher", "") not in ("", "*") else entry.value
            )
        return found

    def set_hooks(self, entries: dict[str, dict[str, Any]]) -> None:
        if self.hooks() != {event: [entry] for event, entry in entries.items()}:
            self.remove_hooks(keep=self.containers())
            for event, entry in entries.items():
                self.add_item(["hooks", event], {"hooks": [entry]})

    def remove_hooks(self, keep: Collection[str]) -> None:
        """Take out remit's entries, and whatever that leaves empty unless it is in `keep`."""
        while found := next(self._ours(), None):
            (event, group, entry), (root, hooks) = found, self._nodes(["hooks"])
            inner = [(group.get("hooks") or group, entry, ""), (event, group, f"hooks.{event.key}")]
            self._prune([*inner, (hooks, event, "hooks"), (root, hooks, "root")], keep)

    def _ours(self) -> Iterator[tuple[Node, Node, Node]]:
        for event in (event for hooks in self._nodes(["hooks"])[1:] for event in hooks.members):
            for group in event.members:
                entries = group.get("hooks")
                for entry in entries.members if entries else ():
                    if is_remits_hook(entry.value):
                        yield event, group, entry
