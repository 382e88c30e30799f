"""The tool definitions that a server was last seen to offer, kept so that a change can be shown.

Nothing here is trusted. Pins are signed records, and a definition counts only under its own digest.
"""

import difflib
import json
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.home import Home


class Seen(Struct):
    format: Literal["remit-mcp-seen/1"] = "remit-mcp-seen/1"
    # The digest of each tool, and what is wrong with its signature.
    tools: dict[str, str] = {}
    faults: dict[str, str] = {}
    # Canonical text, by digest: what is on offer, and what was last pinned.
    definitions: dict[str, str] = {}
    key: str | None = None

    def definition(self, digest: str) -> dict[str, Any] | None:
        text = self.definitions.get(digest)
        return json.loads(text) if text is not None and digest_of(text) == digest else None

    def difference(self, tool: str, pinned: str) -> list[str]:
        before, after = (_lines(self.definition(digest)) for digest in (pinned, self.tools[tool]))
        return list(difflib.unified_diff(before, after, f"{tool}, as pinned", f"{tool}, now", lineterm=""))


def canonical(definition: dict[str, Any]) -> str:
    """Signing again gives a new signature, so only its presence counts."""
    marked = definition | {"signature": "present"} if "signature" in definition else definition
    return json.dumps(marked, sort_keys=True, separators=(",", ":"))


def load(home: Home, server: str) -> Seen:
    """A file that is damaged or missing is made again when the server next lists its tools."""
    try:
        return msgspec.json.decode(read_bytes(_path(home, server), limits.MCP_SEEN_BYTES), type=Seen)
    except (OSError, RemitError, ValueError):
        return Seen()


def save(home: Home, server: str, seen: Seen) -> None:
    if len(data := msgspec.json.encode(seen)) > limits.MCP_SEEN_BYTES:
        raise RemitError(f"The tools of {server} take more than {limits.MCP_SEEN_BYTES // limits.MIB} MiB to describe")
    _path(home, server).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(_path(home, server), data)


def forget(home: Home, server: str) -> None:
    _path(home, server).unlink(missing_ok=True)


def servers(home: Home) -> list[str]:
    return sorted(path.stem for path in (home.mcp / "seen").glob("*.json"))


def _path(home: Home, server: str) -> Path:
    return home.mcp / "seen" / f"{server}.json"


def _lines(definition: dict[str, Any] | None) -> list[str]:
    return json.dumps(definition, indent=2, ensure_ascii=False).split("\n") if definition else []
