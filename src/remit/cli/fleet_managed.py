"""`remit fleet managed`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from remit.cli import terminal
from remit.cli.terminal import Flag, Json, say
from remit.core import limits
from remit.core.errors import UsageError
from remit.core.text import diff_lines
from remit.gate.requests import Approvals
from remit.hosts.launcher import Answering
from remit.lifecycle import managing, protecting


def managed(
    *,
    output: Path | None = None,
    install: Flag = False,
    uninstall: Flag = False,
    approvals: Approvals | None = None,
    wait: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))] = None,
    json: Json = False,
) -> None:
    """Put remit's hooks into the managed settings of Claude Code, Gemini CLI and Codex, for every user of a machine.

    With no option, this shows what --install would change.

    Parameters
    ----------
    output
        Write the files under this folder, as they go under /, for a package or device management.
    install
        Write them on this machine. That needs root.
    uninstall
        Take remit's hooks out of them again.
    approvals
        Where holds are answered, as for `remit protect`.
    wait
        How many seconds a call waits in the inbox.
    """
    if bool(output) + install + uninstall > 1:
        raise UsageError("Pass only one of --output, --install and --uninstall")
    if install:
        managing.require_shared_install()
    answering = None if uninstall else protecting.answering(Answering(), approvals, wait)
    files = managing.files_under(output.expanduser().absolute() if output else Path("/"), answering)
    changed, is_written = [file for file in files if file.differs], bool(output) or install or uninstall
    if is_written:
        managing.save(files)
    if json:
        terminal.print_json([{"path": str(file.path), "changed": file in changed, "text": file.text} for file in files])
        return
    for file in changed:
        if is_written:
            say(f"{'Wrote' if file.text else 'Removed'} {file.path}")
        else:
            terminal.show_diff(diff_lines(file.original or "", file.text, str(file.path)))
    if not changed:
        say("There is nothing to change.")
    elif not is_written:
        say("Nothing was changed. To make this change: sudo remit fleet managed --install")
    elif not uninstall:
        if output:
            say("The hooks run this remit's Python, so each machine needs remit at the same path.")
        say(
            "Every user's new sessions are then guarded. The team's policy applies to each who runs `remit fleet join`."
        )
