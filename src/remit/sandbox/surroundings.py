"""What of this machine a sandbox needs if ordinary programs are to run: system folders, toolchains and variables."""

import contextlib
import fnmatch
import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from remit.core import limits
from remit.core.addresses import with_port
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.home import under_home
from remit.effects.paths import fixed_credentials
from remit.effects.scene import is_within
from remit.sandbox.known import known
from remit.sandbox.plan import Mount, access_to

_URL = re.compile(r"""https?://[^\s"',|]+""")


def system(home: str, environment: Mapping[str, str]) -> list[Mount]:
    """The system's folders, and whatever holds the programs on the user's PATH."""
    mounts = [Mount(path, "read") for path in known().system if os.path.exists(path)]
    folders = [_installation(entry, home) for entry in environment.get("PATH", "").split(":") if entry.startswith("/")]
    folders += [under_home(path, home) for path in known().toolchains]
    folders += [environment.get(name, "") for name in (*known().certificates, "JAVA_HOME", "GOROOT")]
    folders += [base for folder in folders for base in _behind(folder, home)]
    return mounts + missing_from(mounts, [folder for folder in folders if not is_within(home, folder or "/")])


def of_program(name: str, home: str, environment: Mapping[str, str]) -> list[str]:
    """Return the folders that a program is installed in, if a link on the PATH leads elsewhere."""
    found = shutil.which(name, path=environment.get("PATH"))
    if found is None:
        return []
    real = os.path.realpath(found)
    before, modules, _ = real.partition("/node_modules/")
    folder = before + modules.rstrip("/") if modules else _installation(os.path.dirname(real), home)
    return [real] if folder == os.path.dirname(real) else [folder, *_behind(folder, home)]


def missing_from(mounts: Iterable[Mount], paths: Iterable[str]) -> list[Mount]:
    """Return a read-only mount for each path that is not yet shown. One that is a link shows what it leads to."""
    shown, added = list(mounts), list[Mount]()
    absolute = {path for path in paths if path.startswith("/") and os.access(path, os.F_OK)}
    for path in sorted({*map(os.path.normpath, absolute), *map(os.path.realpath, absolute)}):
        if access_to(path, shown + added) in (None, "temporary"):
            added.append(Mount(path, "read"))
    return added


def credentials_in(mounts: list[Mount], home: str) -> list[Mount]:
    """Hide the well-known credentials that the mounts would show."""
    roots = tuple(mount.path for mount in mounts if mount.access in ("read", "write"))
    below = (pattern for pattern in fixed_credentials(home) if pattern.startswith(roots))
    shown = (pattern for pattern in below if access_to(pattern, mounts) in ("read", "write"))
    paths = (path for pattern in shown for path in glob.glob(pattern.replace("[", "[[]")))
    real = (path for path in paths if not os.path.islink(path))
    return [Mount(path, "hidden") for path in real if os.access(path, os.R_OK) or os.stat(path).st_uid == os.getuid()]


def variables(home: str, environment: Mapping[str, str], *, uses_this_system: bool = True) -> dict[str, str]:
    kept = {name: environment[name] for name in environment if _is_passed_on(name, uses_this_system)}
    path = environment.get("PATH", os.defpath) if uses_this_system else "/usr/local/sbin:/usr/local/bin:/usr/bin:/bin"
    return kept | {"HOME": home, "PATH": path, "REMIT_SANDBOX": "1"}


@lru_cache(maxsize=1024)
def _is_passed_on(name: str, with_certificates: bool) -> bool:
    return any(fnmatch.fnmatchcase(name, each) for each in known().variables + known().certificates * with_certificates)


def proxy_variables(port: int) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    named = {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": "localhost,127.0.0.1,::1"}
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    return (
        named
        | {name.lower(): value for name, value in named.items()}
        | {"NODE_USE_ENV_PROXY": "1", "GRADLE_OPTS": java}
    )


def registry_variables(home: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the registries that the user has configured. A login in an address is a credential, and stays outside."""
    given, found = {name.lower(): value for name, value in environment.items()}, {}
    for name, setting in known().settings.items():
        pattern = rf"(?im)^\s*(?:{setting.key})\s*[=:](.*)"
        lines = [line for path in setting.files for line in re.findall(pattern, _text(under_home(path, home)))]
        if value := given.get(name.lower()) or " ".join(_URL.findall("".join(lines[-1:]))):
            found[name] = re.sub(r"(?<=://)[^/\s]*@", "", value)
    return found


def hosts_in(text: str) -> list[str]:
    """Return `host:port` for each web address in the text."""
    hosts = []
    for address in _URL.findall(text):
        with contextlib.suppress(ValueError):
            parts = urlsplit(address)
            if parts.hostname:
                hosts.append(with_port(parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)))
    return hosts


def _installation(folder: str, home: str) -> str:
    """A program's libraries are usually beside its `bin`."""
    folder, parent = os.path.normpath(folder), os.path.dirname(os.path.normpath(folder))
    is_mixed = parent in (under_home(path, home) for path in known().mixed) or parent.count("/") < 2

    def has(*names: str) -> bool:
        return any(os.access(f"{parent}/{name}", os.F_OK) for name in names)

    # A repository with a `bin` on the PATH is someone's work, unless it is a version manager's own clone.
    is_own = os.path.basename(folder) in ("bin", "sbin", "shims") and (
        has("versions", "installs", "Cellar") or (has("lib", "libexec") and not has(".git"))
    )
    return parent if os.path.basename(parent) == "node_modules" or (is_own and not is_mixed) else folder


def _behind(folder: str, home: str) -> Iterator[str]:
    """A virtual environment runs the Python that it was made from."""
    for base in re.findall(r"(?m)^home *= *(/.*\S)", _text(f"{folder}/pyvenv.cfg")):
        yield _installation(base, home)


def _text(path: str) -> str:
    try:
        return read_text(Path(path), limits.MIB) if os.access(path, os.R_OK) else ""
    except (OSError, RemitError):
        return ""
