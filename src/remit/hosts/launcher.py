"""The files and the command line through which a host starts the hook."""

import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from remit.core.errors import RemitError
from remit.core.files import write_atomically
from remit.core.home import Home
from remit.gate.requests import Approvals
from remit.hosts import hook_client, records
from remit.hosts.host import Host
from remit.hosts.settings import HOOK_SCRIPT

# The client is imported rather than run, so that Python keeps it compiled. This is one expression, so that a copy
# that was cut short is an error: a hook that ends well and says nothing lets the call run.
_SCRIPT = """\
(
    sys := __import__("sys"),
    folder := __file__.rpartition("/")[0],
    sys.path.insert(0, folder),
    __import__("remit_client").main(folder),
    sys.exit(1),
)
"""
_BROKEN = "remit denied this call, because its hook could not start. " + hook_client.REPAIR.replace("`", "")
_THROWAWAY = re.compile(r"/(?:archive|environments|builds)-v\d+/|/pipx/\.cache/|/(?:\.cache|Caches)/pipx/")


class Answering(Struct, frozen=True):
    """Who answers holds, and for how many seconds the hook waits on one that is in the inbox."""

    approvals: Approvals = "host"
    wait: int = 0


def hook_command(home: Home, host: Host, event: str, answering: Answering) -> str:
    return command_of(home.hook / HOOK_SCRIPT, host, event, answering)


def command_of(script: Path, host: Host, event: str, answering: Answering) -> str:
    """Neither path holds a version, so the command survives an upgrade of remit or of Python."""
    command = shlex.join([sys.executable, "-I", "-S", str(script), host.name, event])
    if event != host.gating_event:
        return f"{command} || true"
    if answering != Answering():
        command += f" {answering.approvals} {answering.wait}"
    return f"test -s {shlex.quote(str(script))} && {command} || {{ echo {shlex.quote(_BROKEN)} >&2; exit 2; }}"


def require_known(home: Home, hosts: Iterable[Host]) -> None:
    """Refuse a host that a newer remit has set up. The service then does not start, so its calls are denied."""
    for host in hosts:
        records.require_known(home.hosts / f"{host.name}.json")


def stale_files(home: Home, hosts: Iterable[Host]) -> dict[Path, bytes]:
    """Return the hook's files that are missing, out of date or a newer remit's, with what each should hold."""
    wanted = {HOOK_SCRIPT: _SCRIPT.encode(), "remit_client.py": Path(hook_client.__file__).read_bytes()}
    # For the plugin packages, which cannot know where remit is installed.
    wanted["python"] = os.fsencode(sys.executable) + b"\n"
    for host in hosts:
        denials = {host.gating_event: host.denial("REASON").decode()}
        forms = {"format": hook_client.FORMS, "denials": denials, "results": host.result_events}
        wanted[f"{host.name}.json"] = json.dumps(forms, separators=(",", ":")).encode()
    paths = {home.hook / name: content for name, content in wanted.items()}
    return {path: content for path, content in paths.items() if not path.is_file() or path.read_bytes() != content}


def install_files(home: Home, hosts: Collection[Host]) -> None:
    require_known(home, hosts)
    for path, content in stale_files(home, hosts).items():
        write_atomically(path, content)


def refuse_throwaway_environment(prefix: str = sys.prefix) -> None:
    """`uvx` and `pipx run` build environments in a cache, and a hook that points there breaks when that is cleared."""
    if _THROWAWAY.search(prefix + "/"):
        problem = f"remit is running from a temporary environment ({prefix}), and hooks that point there would break"
        raise RemitError(
            problem, "Install it with `uv tool install` or `pipx install`, then run `remit protect` again."
        )
