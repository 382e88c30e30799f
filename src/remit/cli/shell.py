"""`remit shell`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from remit.cli import terminal
from remit.cli.terminal import Flag, Json, say
from remit.core import times
from remit.core.errors import RemitError, UsageError
from remit.core.extras import require
from remit.core.home import Home

if TYPE_CHECKING:
    from remit.shell.conversations import Conversations


def shell(*, list_sessions: Flag = False, resume: str | None = None, json: Json = False) -> int:
    """Write agents with a model's help, run them, and answer their holds.

    Parameters
    ----------
    list_sessions
        List this project's saved conversations.
    resume
        Go on with one: the start of its id, or a snapshot's name.
    """
    if list_sessions:
        _list(json=json)
        return 0
    if json:
        raise UsageError("--json goes with --list-sessions")
    require("shell", "textual")
    resumed = None if resume is None else _saved().find(resume)
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise RemitError("The shell needs a terminal", "In a script, use `remit run`.")
    from remit.shell.window import Window

    window = Window(Path.cwd(), resumed)
    window.run()
    if window.work and window.work.conversation.title:
        say((f"To go on: remit shell --resume {window.work.conversation.id[:8]}", "dim"))
    return window.return_code or 0


def _list(*, json: bool) -> None:
    found = _saved().listed()
    if json:
        terminal.print_json(found)
    elif found:
        rows = ([each.id[:8], times.local(each.saved_at), each.name, each.title] for each in found)
        terminal.table(rows, ["ID", "SAVED", "NAME", "BEGINS"])
    else:
        say("This project has no saved conversations.")


def _saved() -> "Conversations":
    """A new conversation opens without these imports."""
    from remit.shell.conversations import Conversations
    from remit.tools.project import root_of

    return Conversations(Home.locate(), root_of("."))
