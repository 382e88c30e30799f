"""The evidence envelope around a result, and the copy of it that a manifest may ask to keep."""

import json
import secrets
import time
from collections.abc import Mapping
from typing import Any

from remit.core import times
from remit.core.files import write_atomically
from remit.core.home import Home
from remit.tools.manifest import Evidence


class Envelope:
    """A back end adds its own `fields`, the `raw` output and any other `files` of evidence."""

    def __init__(self, tool: str) -> None:
        self._began, self._tool, self._moment = time.monotonic(), tool, times.now()
        self.scan_id = f"{int(self._moment.timestamp())}-{secrets.token_hex(4)}"
        self.status = "success"
        self.fields: dict[str, Any] = {}
        self.results: Any = {}
        self.raw = b""
        self.files: Mapping[str, bytes] = {}

    def fail(self, problem: str) -> None:
        self.status = "error"
        self.fields.setdefault("error", problem)

    def sealed(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "scan_id": self.scan_id,
            "tool": self._tool,
            "duration_ms": round((time.monotonic() - self._began) * 1000),
            "timestamp": self._moment.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            **self.fields,
            "results": self.results,
            "created_files": self.fields.get("created_files", []),
        }


def keep(home: Home, evidence: Evidence, envelope: Envelope, sealed: dict[str, Any]) -> str:
    """Write under the state folder, whatever `output_dir` says, since the call was granted no other place."""
    name = evidence.output_dir.replace("{evidence_dir}", "").replace("{_evidence_dir}", "")
    name = name.replace("{_scan_id}", "{scan_id}") + "/{scan_id}" * ("scan_id}" not in name)
    (home.root / "evidence").mkdir(mode=0o700, exist_ok=True)
    folder = home.root / "evidence" / name.replace("{scan_id}", envelope.scan_id).lstrip("/")
    folder.mkdir(parents=True, exist_ok=True)
    kept = json.dumps({"format": "remit-envelope/1"} | sealed).encode()
    for file, data in {**envelope.files, "output": envelope.raw, "envelope.json": kept}.items():
        write_atomically(folder / file, data)
    return str(folder)
