"""What a host needs if it is to run inside a sandbox, and still call remit.

Its folder inside is a private one, for this project. So nothing that it writes there is ever run outside.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.home import Home
from remit.hosts.host import Host
from remit.sandbox.plan import Mount
from remit.sandbox.surroundings import hosts_in


def way_to_gate(home: Home) -> list[Mount]:
    """The hook, the Python that runs it, and the agent's socket alone: a read-only mount would not hide the admin's."""
    return [Mount(str(folder), "read") for folder in (home.hook, home.agent_socket.parent)]


def hooks_python() -> list[str]:
    return [sys.prefix, sys.base_prefix]


def own_state(host: Host, home: Home, project: str, environment: Mapping[str, str], copies: Path) -> list[Mount]:
    """`copies` is an empty folder that will be the home folder inside."""
    real = host.settings_path(environment).parent
    private = home.contained_hosts / host.name / digest_of(project)[7:23]
    private.mkdir(mode=0o700, parents=True, exist_ok=True)
    mounts = [Mount(str(real), "write", str(private))]
    for name in (*host.shared, *host.login):
        # An earlier run may have left its own settings here, or a link for a mount to follow.
        if name in host.shared or (real / name).exists():
            _remove(private / name, keep_if_like=real / name)
        if (real / name).exists():
            mounts.append(
                Mount(str(real / name), "read" if name in host.shared else "write", os.path.realpath(real / name))
            )
    for name in host.copied:
        with contextlib.suppress(FileNotFoundError):
            is_moved = bool(environment.get(host.folder_variable))
            _remove(target := (private if is_moved else copies) / name)
            shutil.copy((real if is_moved else real.parent) / name, target)
    return mounts


def own_variables(host: Host, environment: Mapping[str, str]) -> dict[str, str]:
    patterns = (*host.variables, host.folder_variable, "DO_NOT_TRACK")
    return {name: value for name, value in environment.items() if any(fnmatchcase(name, each) for each in patterns)}


def model_hosts(host: Host, environment: Mapping[str, str]) -> list[str]:
    """Its usual endpoints, and any that its variables or settings give as a base address."""
    lines = [f"{name}={value}" for name, value in own_variables(host, environment).items()]
    for name in (name for name in host.shared if not name.endswith(".md")):
        with contextlib.suppress(OSError, RemitError):
            lines.append(read_text(host.settings_path(environment).with_name(name), limits.SETTINGS_BYTES))
    bases = re.findall(r"""(?i)base_?url["']?\s*[=:]\s*(\S+)""", "\n".join(lines))
    return [*host.endpoints, *hosts_in(" ".join(bases))]


def _remove(path: Path, keep_if_like: Path | None = None) -> None:
    """A mount point stays, since removing it would take the mount away from a run that is still going."""
    is_alike = keep_if_like is not None and keep_if_like.exists() and path.is_dir() == keep_if_like.is_dir()
    if path.is_symlink() or (path.is_file() and not is_alike):
        path.unlink()
    elif path.is_dir() and not is_alike:
        shutil.rmtree(path)
