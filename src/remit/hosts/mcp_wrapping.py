"""Puts the proxy into a config, and takes it out again.

Each edit is read back, and is kept only if it changed that one entry in just the way that was meant. The text that it
replaced is remembered, so that unwrapping gives back the same bytes whatever else in the file has changed.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.fields import at_keys
from remit.core.files import write_atomically
from remit.core.home import Home
from remit.core.text import shared_start
from remit.hosts import mcp_entries, records
from remit.hosts.files import overwrite
from remit.hosts.mcp_configs import Entry, Location, McpConfig

# What a repeated `wrap` sets afresh, or keeps unless it is told otherwise.
_WRITTEN_BY_WRAP = ("--name", "--host", "--state", "--url", "--header", "--header-from")
# Clients have timeouts of their own, and a server that worked before it was wrapped must work after.
_DEFAULTS = {"--timeout": "600"}


class _Edit(Struct):
    keys: tuple[str, ...]
    before: str
    after: str


class _Edits(Struct):
    format: Literal["remit-mcp-wrapped/1"]
    edits: list[_Edit]
    path: str = ""
    client: str | None = None


class Wrapping:
    def __init__(self, home: Home, config: McpConfig) -> None:
        self._home, self.config = home, config
        name = digest_of(os.path.realpath(config.path)).removeprefix("sha256:")[:32]
        self._record = home.mcp / "wrapped" / f"{name}.json"
        self._edits: dict[tuple[str, ...], _Edit] = {}
        # The way out must work without the record. One that a newer remit wrote is left as it is.
        self._is_newer = records.is_newer(self._record)
        if not self._is_newer and (stored := records.read_record(self._record, _Edits)):
            self._edits = {edit.keys: edit for edit in stored.edits}

    @property
    def has_changed(self) -> bool:
        return self.config.content != self.config.original

    def wrap(self, entry: Entry, options: Sequence[tuple[str, str]]) -> None:
        if self._is_newer:
            records.require_known(self._record)
        proxy = mcp_entries.proxied(entry.fields)
        earlier = {name: value for name, value in proxy.options if name not in _WRITTEN_BY_WRAP} if proxy else {}
        words = [word for pair in (_DEFAULTS | earlier | dict(options)).items() for word in pair]
        bare = Entry(entry.location, entry.keys, mcp_entries.restored(entry))
        if mcp_entries.wrapped(bare, self._home, words) == entry.fields:
            return
        self.unwrap(entry)
        bare, before = Entry(entry.location, entry.keys, at_keys(self.config.value, entry.keys)), self.config.text
        self._change(bare, mcp_entries.wrapped(bare, self._home, words))
        self._edits[entry.keys] = _Edit(entry.keys, *_differing(before, self.config.text))

    def unwrap(self, entry: Entry) -> None:
        if mcp_entries.proxied(entry.fields) is None:
            return
        for text in self._undone(self._edits.pop(entry.keys, None)):
            with contextlib.suppress(RemitError):
                value = self.config.parsed(text)
                fields = at_keys(value, entry.keys)
                is_bare = isinstance(fields, dict) and not mcp_entries.proxied(fields)
                if is_bare and value == _with(self.config.value, entry.keys, fields):
                    self.config.text, self.config.value = text, value
                    return
        self._change(entry, mcp_entries.restored(entry))

    def save(self) -> Path:
        """Return the backup."""
        config = self.config
        if config.read_again() != config.original:
            raise RemitError(f"{config.path} changed while remit was working on it", "Try again.")
        backup = overwrite(config.path, config.original, config.content)
        if self._is_newer:
            return backup
        with contextlib.suppress(OSError):
            self._record.unlink(missing_ok=True)
            if self._edits:
                self._record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(
                    self._record,
                    msgspec.json.encode(
                        _Edits("remit-mcp-wrapped/1", [*self._edits.values()], str(config.path), config.location.client)
                    ),
                )
        return backup

    def _undone(self, edit: _Edit | None) -> Iterator[str]:
        text = self.config.text
        for found in re.finditer(re.escape(edit.after), text) if edit else ():
            yield text[: found.start()] + (edit.before if edit else "") + text[found.end() :]

    def _change(self, entry: Entry, fields: dict[str, Any]) -> None:
        config, text, old = self.config, self.config.text, entry.fields
        try:
            for key, value in fields.items():
                if key in old and old[key] == value:
                    continue
                if isinstance(old.get(key), list) and (kept := shared_start(old[key][::-1], value[::-1])):
                    text = config.format.splice(text, entry.keys, key, len(old[key]) - kept, value[:-kept])
                else:
                    text = config.format.put(text, entry.keys, key, value)
            for key in (key for key in old if key not in fields):
                text = config.format.remove(text, entry.keys, key)
            edited = config.parsed(text)
        except Exception:  # noqa: BLE001 - each library has its own errors for a layout that it cannot edit.
            edited = None
        if edited is None or edited != _with(config.value, entry.keys, fields):
            problem = f"{config.path}: the entry `{entry.name}` cannot be changed without changing something else"
            raise RemitError(problem, "Write it out in full, with no anchors or repeated keys, and try again.")
        config.text, config.value = text, edited


def wrapped_configs(home: Home) -> list[Location]:
    """Return the configs in which `wrap` has left the proxy, wherever they are."""
    stored = (records.read_record(path, _Edits) for path in sorted((home.mcp / "wrapped").glob("*.json")))
    return [Location(Path(each.path), each.client) for each in stored if each and os.path.exists(each.path)]


def _with(value: dict[str, Any], keys: tuple[str, ...], fields: Any) -> dict[str, Any]:
    return value | {keys[0]: _with(value[keys[0]], keys[1:], fields) if keys[1:] else fields}


def _differing(before: str, after: str) -> tuple[str, str]:
    """Return the part of each text that is not in the other."""
    start = shared_start(before, after)
    end = shared_start(before[start:][::-1], after[start:][::-1])
    return before[start : len(before) - end], after[start : len(after) - end]
