"""`remit backup`, `restore`, `upgrade` and `uninstall`."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO, Annotated

import msgspec
from cyclopts import Parameter

from remit.cli import terminal
from remit.cli.terminal import Flag, Json, Yes, say
from remit.core import times
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import counted
from remit.lifecycle import backups, protecting, releases, removing, upgrading

_File = Annotated[Path, Parameter(name="FILE", allow_leading_hyphen=True)]


def backup(
    file: Annotated[str | None, Parameter(name="FILE", allow_leading_hyphen=True)] = None, /, *, json: Json = False
) -> None:
    """Save your keys, Grants, policies, secrets and ledger in one file. Agents go on working meanwhile.

    Parameters
    ----------
    file
        A folder, a file, or - for standard output. A file's name is made to end in .remit-backup. The default is
        in the state folder.
    """
    home = Home.locate()
    home.require_set_up()
    if file == "-":
        if json or sys.stdout.isatty():
            raise UsageError("A backup is a ZIP file", "Send it to a program or a file, without --json.")
        backups.write(home, sys.stdout.buffer)
        return
    path = backups.default_path(home) if file is None else backups.path_for(file)
    manifest = backups.save(home, path)
    if json:
        terminal.print_json(msgspec.to_builtins(manifest) | {"path": str(path)})
        return
    say(f"Saved {path}, with {counted(manifest.receipts, 'receipt')}.")
    say(("It holds remit's keys, unencrypted. Keep it where only you can read it.", "yellow"))


def restore(file: _File, /, *, yes: Yes = False, json: Json = False) -> int:
    """Check a backup, and put it in place of this machine's state, which is set aside.

    Parameters
    ----------
    file
        What `remit backup` wrote, or - for standard input.
    """
    home = Home.locate()
    with _opened(home, file) as stream, backups.unpacked(home, stream, str(file)) as unpacked:
        manifest, revived = unpacked.manifest, [each.id for each in unpacked.revived]
        if not json:
            receipts = counted(manifest.receipts, "receipt")
            say(f"The backup is whole. It is from {times.local(manifest.time)}, and has {receipts}.")
            if revived:
                say((f"It brings back what has since been revoked or replaced: {', '.join(revived)}.", "yellow"))
        if not terminal.agrees("Restore it?", yes=yes):
            return 1
        aside = backups.restore(home, unpacked)
    if json:
        terminal.print_json(msgspec.to_builtins(manifest) | {"revived": revived, "set_aside": aside and str(aside)})
        return 0
    say("Restored." + (f" What it replaced is in {aside}." if aside else ""))
    if not any(each.installed_in for each in protecting.every_host(home, os.environ)):
        say("No host is protected on this machine. Run `remit protect`.")
    return 0


def upgrade(
    source: str | None = None,
    /,
    *,
    key: Path | None = None,
    rollback: Flag = False,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Install another version, try it on a copy of your state, and then replace the running service with it.

    Parameters
    ----------
    source
        A release's folder, a wheel, a checkout, or a `git+` URL.
    key
        The public key that must have signed the release.
    rollback
        Go back to the version that the last upgrade replaced.
    """
    if rollback == bool(source):
        raise UsageError(
            "Say what to change to", "Give a release, a wheel, a checkout or a git+ URL, or pass --rollback."
        )
    # A bare name would be fetched from a registry, where `remit` is someone else's.
    if source and not (os.path.exists(source) or re.match(r"git\+\w+://|https://", source)):
        raise UsageError(f"{source} does not exist", "Give a release, a wheel, a checkout or a git+ URL.")
    if key and not (source and os.path.isdir(source)):
        raise UsageError("--key checks a release", "Give the folder that holds its SHA256SUMS.")
    if source and not key and releases.is_release(source):
        raise UsageError(f"{source} is a release", "Pass --key with the public key that signed it.")
    home, own = Home.locate(), upgrading.own_environment()
    with contextlib.ExitStack() as stack:
        if source:
            terminal.tell(f"Installing {source} beside remit {own.version}...")
            location = os.path.abspath(source) if os.path.exists(source) else source
            other = stack.enter_context(upgrading.staged(home, own, location, key))
        else:
            stack.enter_context(home.locked("upgrade"))
            other = upgrading.earlier_environment(own)
            if other.version is None:
                raise RemitError("There is no earlier version to go back to")
        before, after = own.version, other.version
        if not terminal.agrees(f"Replace remit {before} with {after}?", yes=yes):
            return 1
        saved = backups.default_path(home) if home.is_set_up else None
        if saved:
            backups.save(home, saved)
        try:
            upgrading.try_on(home, other, saved)
        except RemitError as error:
            raise RemitError(f"remit {after} does not work here. {error.problem}", "Nothing was changed.") from None
        upgrading.switch(home, own, other, lambda: _are_hooks_sound(home))
        if source:
            upgrading.keep_as_earlier(own, other)
    # The libraries have just been swapped, so nothing more is imported.
    if json:
        terminal.print_json({"from": before, "to": after, "backup": saved and str(saved)})
    else:
        print(f"remit is now {after}. To go back to {before}: remit upgrade --rollback")
        print(f"Your state as it was is in {saved}.\n" * bool(saved), end="")
    return 0


def uninstall(*, yes: Yes = False, json: Json = False) -> int:
    """Take remit out of every host and MCP client, and remove its service. Your data is kept."""
    home = Home.locate()
    removal = removing.Removal(home, os.environ, os.getcwd())
    for step in () if json else removal.steps:
        say(f"  {step}")
    if removal.steps and not terminal.agrees("Go ahead?", yes=yes):
        return 1
    problems = removal.carry_out()
    if json:
        terminal.print_json({"steps": removal.steps, "problems": problems, "data": str(home.root)})
        return int(bool(problems))
    for problem in problems:
        say(("Problem: ", "bold red"), problem)
    if home.root.exists():
        say(f"Your receipts, Grants and keys are kept in {home.root}.")
    if problems:
        say("Mend that before you remove the program, or what still calls it will fail.")
    else:
        say("Nothing calls remit now. Remove the program as you installed it, such as with `uv tool uninstall remit`.")
    return int(bool(problems))


def _are_hooks_sound(home: Home) -> bool:
    hooked = [each for each in protecting.every_host(home, os.environ) if each.installed_in]
    return bool(hooked) and all(protecting.prove(each, "/").shown_to_block for each in hooked)


def _opened(home: Home, file: Path) -> IO[bytes]:
    if str(file) != "-":
        return file.open("rb")
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    spool = tempfile.TemporaryFile(dir=home.root)  # noqa: SIM115 - the caller closes it.
    shutil.copyfileobj(sys.stdin.buffer, spool)
    return spool
