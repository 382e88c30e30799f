"""Tells the person at the desktop that a call is waiting for them."""

import contextlib
import html
import shutil
import subprocess
import sys
import time

from remit.gate.requests import Answer

_SECONDS_APART = 2
# The text arrives as arguments, so none of it is read as script.
_ON_MACOS = ["osascript", "-e", "on run {a, b}", "-e", "display notification b with title a", "-e", "end run"]


class Notifier:
    """A notification is a courtesy: one that cannot be shown changes nothing."""

    def __init__(self) -> None:
        self._quiet_until = 0.0
        self._last: subprocess.Popen[bytes] | None = None

    def __call__(self, answer: Answer) -> None:
        receipt = answer.receipt
        if not answer.waits_in_inbox or receipt.hold != receipt.id or time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + _SECONDS_APART
        title = f"remit is holding a call to {receipt.tool}"
        body = f"{receipt.reason}. Review it with: remit approvals approve {receipt.id}"
        # notify-send reads backslash escapes in the body, and its server reads markup.
        marked_up = html.escape(body, quote=False).replace("\\", "\\\\")
        on_linux = ["notify-send", "--app-name=remit", "--", title, marked_up]
        argv = [*_ON_MACOS, title, body] if sys.platform == "darwin" else on_linux
        if shutil.which(argv[0]) and not (self._last and self._last.poll() is None):
            with contextlib.suppress(OSError):
                nothing = subprocess.DEVNULL
                self._last = subprocess.Popen(argv, stdin=nothing, stdout=nothing, stderr=nothing)
