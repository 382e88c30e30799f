"""Where hosts keep the settings that only an administrator can change, and remit's hooks in them."""

import contextlib
import os
import stat
import sys
from pathlib import Path
from typing import Any

from remit.core import limits
from remit.core.documents import parse_toml
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.hosts.json_file import JsonFile
from remit.hosts.settings import HOOK_SCRIPT, is_remits_hook

SCRIPT = Path("/etc/remit", HOOK_SCRIPT)
# The script sets this, so that the service can tell its events from those of the user's own hook.
VARIABLE = "REMIT_MANAGED_HOOK"

_MAC = "/Library/Application Support" if sys.platform == "darwin" else None
SETTINGS = {
    "claude-code": Path(f"{_MAC}/ClaudeCode" if _MAC else "/etc/claude-code", "managed-settings.d/remit.json"),
    "gemini-cli": Path(f"{_MAC}/GeminiCli" if _MAC else "/etc/gemini-cli", "settings.json"),
    "codex": Path("/etc/codex/requirements.toml"),
}


def command(host: str, event: str) -> str | None:
    """Return the managed hook of remit's that every tool call of this event goes through, if there is one."""
    with contextlib.suppress(RemitError, OSError, ValueError, LookupError, TypeError, AttributeError):
        path = SETTINGS[host]
        table: dict[str, Any] = (
            parse_toml(read_text(path, limits.SETTINGS_BYTES)) if path.suffix == ".toml" else JsonFile(path).value
        )
        switches = table.get("hooksConfig", {}).get("enabled"), table.get("features", {}).get("hooks")
        if table.get("disableAllHooks") is not True and False not in switches:
            groups = (group for group in table["hooks"][event] if group.get("matcher", "") in ("", "*"))
            return next(
                (str(each["command"]) for group in groups for each in group["hooks"] if is_remits_hook(each)), None
            )
    return None


def is_locked(host: str) -> bool:
    """Whether only root can change the settings, the script, or a folder that they are in."""
    try:
        return all(map(_is_roots, (*_with_folders(SETTINGS[host]), *_with_folders(SCRIPT))))
    except (OSError, KeyError):
        return False


def _with_folders(path: Path) -> tuple[Path, ...]:
    return (real := path.resolve(strict=True)), *real.parents


def _is_roots(path: Path) -> bool:
    status = path.stat()
    # In a sticky folder, such as /tmp, others cannot move what is root's.
    is_closed = not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or status.st_mode & stat.S_ISVTX
    return bool((status.st_uid == 0 and is_closed) or os.statvfs(path).f_flag & os.ST_RDONLY)
