"""Programs that log in to, or copy files to and from, other machines and buckets."""

import re
from dataclasses import replace

from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.network import endpoint
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.files import landing
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_options

_REMOTE = re.compile(r"[a-z0-9]+://|[^/:]+:")
_SOCAT_HOST = re.compile(r"(?:tcp|udp|openssl|ssl|socks|proxy)[\w-]*:(.*)", re.IGNORECASE)


def _local_commands(command: Command, parsed: Parsed) -> None:
    for setting in parsed.values("-o"):
        if found := re.match(r"(?i)(?:proxy|local|knownhosts)command[ =](.*)", setting):
            command.shell(found[1])


def ssh(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    _local_commands(command, parsed)
    if not parsed.operands or parsed.has("-G"):
        return marks.LOCAL
    host, *words = parsed.operands
    code = " ".join(parsed.values("--command") + words)
    carried = code + (command.stdin or "")
    command.survey.reach(host, sends=parsed.has("-R") or marks.is_local(carried), carried=carried)
    # What runs there is judged as if it ran here, outside the project.
    there = replace(command, cwd=command.survey.scene.home)
    if not code and not parsed.has("-N -T -G -V"):
        command.note_open_input()
    if code or not marks.GAP.search(command.stdin or ""):
        with command.survey.elsewhere():
            there.shell(code or command.stdin or "")
    return marks.DOWNLOADED


def transfer(command: Command, entry: Entry, parsed: Parsed) -> str:
    """scp, rsync, and the `cp`, `mv` and `sync` of cloud storage."""
    apply_options(command, entry, parsed)
    _local_commands(command, parsed)
    if len(parsed.operands) < 2 or parsed.has("--dry-run --dryrun --list-only", exactly=True):
        return marks.LOCAL
    if command.name == "rsync" and parsed.has("-n"):
        return marks.LOCAL
    *sources, destination = parsed.operands
    is_pruning = any(name.startswith("--del") for name, _ in parsed.options)
    is_moving = parsed.has("--remove-source-files") or "mv" in command.argv[1:3]
    content = carried = ""
    for source in sources:
        if _REMOTE.match(source):
            command.survey.reach(source)
            content = marks.DOWNLOADED
        else:
            content = command.read(source, tree=True)
            carried = marks.gaps(carried + content)
            command.delete(source if is_moving else "")
        if not _REMOTE.match(destination):
            is_contents = source.endswith("/") or source == "."
            target = destination if is_contents else landing(command, source.rpartition(":")[2], destination)
            command.write(target, content if content == marks.DOWNLOADED else "", tree=True)
            command.delete(f"{target}/{marks.NAME}" if is_pruning else "")
    if _REMOTE.match(destination) or marks.GAP.match(destination):
        command.survey.reach(destination, sends=True, carried=carried)
        if is_pruning:
            command.flag(Risk.DESTROY)
    return content if destination == "-" else ""


def netcat(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    if parsed.has("-U --unixsock"):
        for path in parsed.operands:
            command.read(path)
        return marks.LOCAL
    host = "listener" if parsed.has("-l --listen") else ":".join(parsed.operands[:2] or parsed.values("-connect"))
    serves_a_program = command.name != "openssl" and parsed.has("-e -c --exec --sh-exec")
    if serves_a_program:
        command.flag(Risk.DOWNLOADED_CODE)
    sends = marks.is_local(command.stdin or "") or (
        host != "listener" and not parsed.has("-z") and bool((command.stdin or "").strip())
    )
    command.survey.reach(host, sends=sends, carried=command.stdin or "")
    return marks.LOCAL if endpoint(host).is_loopback else marks.DOWNLOADED


def socat(command: Command, _entry: Entry, parsed: Parsed) -> str:
    for address in parsed.operands:
        kind, _, rest = address.partition(",")[0].partition(":")
        if kind.lower() in ("exec", "system", "shell"):
            command.flag(Risk.DOWNLOADED_CODE)
        elif "listen" not in kind.lower() and _SOCAT_HOST.match(address):
            command.survey.reach(rest, sends=True)
        elif kind.lower().startswith(("unix", "file", "open", "gopen")):
            command.read(rest)
    return marks.DOWNLOADED


def send(command: Command, entry: Entry, parsed: Parsed) -> str:
    """Programs whose whole purpose is to hand data to someone else: mail, ftp and tunnels."""
    apply_options(command, entry, parsed)
    if parsed.operands and not parsed.has("--help --version", exactly=True):
        addresses = [word for word in parsed.operands if "@" in word or "://" in word]
        command.survey.reach((addresses or [marks.UNKNOWN])[0], sends=True)
    return marks.LOCAL


HANDLERS = {handler.__name__: handler for handler in (ssh, transfer, netcat, socat, send)}
