"""A host's settings file, and remit's hooks in it."""

import errno
import json
import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_text, write_atomically
from remit.hosts import jsonc
from remit.hosts.jsonc import Node

# A hook is remit's if its command runs this file.
HOOK_SCRIPT = "remit_hook.py"

_UNTOUCHED = "remit has not changed the file. Correct it, and try again."


class SettingsFile:
    """The file as it is now. Reading one that does not parse is an error, so such a file is never written over."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = self._read()
        self.text = self.original or ""
        self._root()

    @property
    def value(self) -> dict[str, Any]:
        root = self._root()
        return root.value if root else {}

    def first_line_that_is_not_json(self) -> int | None:
        try:
            json.loads(self.text.removeprefix("\ufeff").rstrip() or "{}")
        except json.JSONDecodeError as error:
            return error.lineno
        return None

    def containers(self) -> list[str]:
        """Name what there is for hooks to go into, so that `remove_hooks` can later leave just that."""
        found = [] if self.original is None else ["file"]
        found += ["root"] if self._root() else []
        return found + (["hooks", *self.value["hooks"]] if isinstance(self.value.get("hooks"), dict) else [])

    def hooks(self) -> dict[str, list[dict[str, Any]]]:
        """Return remit's entries, by event. One behind a matcher does not see every tool, and is given as empty."""
        found: dict[str, list[dict[str, Any]]] = {}
        for event, group, entry in self._ours():
            found.setdefault(event.key or "", []).append(
                {} if group.value.get("matcher", "") not in ("", "*") else entry.value
            )
        return found

    def set_hooks(self, entries: dict[str, dict[str, Any]]) -> None:
        if self.hooks() == {event: [entry] for event, entry in entries.items()}:
            return
        self.remove_hooks(keep=self.containers())
        for event, entry in entries.items():
            root, group = self._root(), {"hooks": [entry]}
            if root is None:
                self.text += "{}\n" if self.text.strip("\ufeff") == "" or self.text.endswith("\n") else "\n{}\n"
                root = self._root() or Node({}, 0, 0)
            if not (hooks := self._child(root, "hooks", dict)):
                self.text = jsonc.append(self.text, root, {event: [group]}, "hooks")
            elif not (groups := self._child(hooks, event, list)):
                self.text = jsonc.append(self.text, hooks, [group], event)
            else:
                self.text = jsonc.append(self.text, groups, group)

    def remove_hooks(self, keep: Collection[str]) -> None:
        """Take out remit's entries, and whatever that leaves empty unless it is in `keep`."""
        while found := next(self._ours(), None):
            event, group, entry = found
            root = self._root() or event
            hooks = root.get("hooks") or root
            nesting = [(group.get("hooks") or group, entry, None), (event, group, event.key), (hooks, event, "hooks")]
            for container, member, name in [*nesting, (root, hooks, "root")]:
                if len(container.members) > 1 or name in keep or name == "root" or self._has_comment(container, member):
                    self.text = jsonc.remove(self.text, container, member)
                    break
            if "root" not in keep and self.text.endswith("{}\n") and not self.value:
                self.text = self.text.removesuffix("{}\n")

    def save(self, *, may_delete: bool = False) -> Path | None:
        """Write the text through any links, keeping the file's mode. Return the backup, if there was a file."""
        self._root()
        if self._read() != self.original:
            raise RemitError(f"{self.path} changed while remit was working on it", "Try again.")
        real, backup = Path(os.path.realpath(self.path)), None
        real.parent.mkdir(parents=True, exist_ok=True)
        if self.original is not None:
            backup = self.path.with_name(f"{self.path.name}.remit-backup-{times.now():%Y%m%dT%H%M%S.%f}")
            write_atomically(backup, self.original.encode())
        if may_delete and not self.text:
            real.unlink(missing_ok=True)
        else:
            write_atomically(real, self.text.encode(), stat.S_IMODE(real.stat().st_mode) if backup else 0o600)
        return backup

    def _read(self) -> str | None:
        try:
            # As plain UTF-8, a byte-order mark stays in the text and is written back.
            return read_text(self.path, limits.SETTINGS_BYTES, encoding="utf-8")
        except FileNotFoundError:
            return None
        except OSError as error:
            problem = (
                "is a link that leads back to itself"
                if error.errno == errno.ELOOP
                else f"cannot be read: {error.strerror}"
            )
            raise RemitError(f"{self.path} {problem}", _UNTOUCHED) from None

    def _root(self) -> Node | None:
        try:
            root = jsonc.parse(self.text)
        except jsonc.JsoncError as error:
            raise RemitError(f"{self.path}:{error.line}: {error}", _UNTOUCHED) from None
        if root and not isinstance(root.value, dict):
            raise RemitError(f"{self.path}:1: the settings are not a JSON object", _UNTOUCHED)
        return root

    def _child(self, parent: Node, key: str, kind: type) -> Node | None:
        child = parent.get(key)
        if child and not isinstance(child.value, kind):
            line = self.text.count("\n", 0, child.start) + 1
            raise RemitError(
                f"{self.path}:{line}: `{key}` is not {'an object' if kind is dict else 'a list'}", _UNTOUCHED
            )
        return child

    def _has_comment(self, container: Node, member: Node) -> bool:
        around = self.text[container.start : member.start] + self.text[member.end : container.end]
        return "//" in around or "/*" in around

    def _ours(self) -> Iterator[tuple[Node, Node, Node]]:
        root = self._root()
        hooks = root and root.get("hooks")
        for event in hooks.members if hooks else ():
            for group in event.members:
                entries = group.get("hooks")
                for entry in entries.members if entries else ():
                    if isinstance(entry.value, dict) and f"/{HOOK_SCRIPT}" in str(entry.value.get("command")):
                        yield event, group, entry
