"""What runs on this machine: processes, systemd's units, containers, and OpenShell's gateways."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import psutil

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.home import users_home
from remit.core.redaction import recordable
from remit.discovery import settings
from remit.discovery.assets import AssetKind, Search, origin
from remit.discovery.connectors.recognising import image_names, program_names, recognise

# In systemd's own order: a unit in an earlier folder hides one of that name in a later one.
_UNIT_FOLDERS = {
    "user": ("~/systemd/user", "/etc/systemd/user", "/usr/lib/systemd/user"),
    "system": (
        "/etc/systemd/system",
        "/run/systemd/system",
        "/usr/local/lib/systemd/system",
        "/usr/lib/systemd/system",
    ),
}
_INSPECTED = ("ID", "Name", "Config.Image", "Config.Labels", "State.Status", "HostConfig.Privileged")
_START = re.compile(r"(?m)^[ \t]*ExecStart[ \t]*=[ \t]*[-@+!:]*(.*)")


def processes(search: Search) -> None:
    """Arguments often hold secrets, so none is kept."""
    for process in psutil.process_iter(["name", "cmdline"]):
        argv = process.info["cmdline"] or []
        if process.pid != os.getpid() and (found := recognise([process.info["name"] or "", *program_names(argv)])):
            _link(search, "process", found["framework"], f"process:{process.pid}", found | {"pid": process.pid})


def units(search: Search) -> None:
    """The files are read, so this works whether or not systemd is running."""
    for manager, patterns in _UNIT_FOLDERS.items():
        folders = [Path(each.replace("~", str(_settings_home(search)))) for each in patterns]
        files = {path.name: path for folder in reversed(folders) for path in folder.glob("*.service")}
        for name, path in sorted(files.items()):
            with search.reading("systemd", path):
                text = read_bytes(path, limits.DOCUMENT_BYTES).decode("utf-8-sig", "replace") if path.is_file() else ""
                starts = _START.findall(re.sub(r"\\\r?\n", " ", text))
                programs = [each for start in starts for each in program_names(start.replace('"', "").split())]
                if found := recognise([path.stem.partition("@")[0], *programs]):
                    is_enabled = any(any(folder.glob(f"*.wants/{name}")) for folder in folders)
                    _link(search, "service", name, path, found | {"manager": manager, "enabled": is_enabled})


def containers(search: Search) -> None:
    environment, home = search.environment, Path(users_home(search.environment))
    # Asking an engine that has never run would set it up, and one on another machine is not this machine's.
    storage = Path(environment.get("XDG_DATA_HOME") or home / ".local/share", "containers/storage")
    traces = {
        "docker": (
            "/var/run/docker.sock",
            home / ".docker/run/docker.sock",
            f"{environment.get('XDG_RUNTIME_DIR')}/docker.sock",
        ),
        "podman": (
            storage if os.geteuid() else "/var/lib/containers/storage",
            environment.get("CONTAINERS_STORAGE_CONF", ""),
        ),
    }
    socket = environment.get("DOCKER_HOST", "")
    for engine, paths in traces.items():
        is_used = socket.startswith("unix:") if engine == "docker" and socket else any(map(os.path.exists, paths))
        if is_used and shutil.which(engine, path=environment.get("PATH")):
            with search.reading(engine, f"{engine}:"):
                _containers_of(search, engine)


def _containers_of(search: Search, engine: str) -> None:
    ids = _output(search, engine, "ps", "--all", "--quiet", "--no-trunc").decode(errors="replace").split()
    # The template leaves out each container's variables, so their values are never even read.
    template = "[" + ",".join(f"{{{{json .{each}}}}}" for each in _INSPECTED) + "]"
    for line in _output(search, engine, "inspect", "--format", template, *ids).splitlines() if ids else ():
        try:
            fields = msgspec.json.decode(line, type=tuple[str, str, str, dict[str, str] | None, str, bool])
        except ValueError:
            raise RemitError(f"{engine} gave an answer that remit cannot read") from None
        identity, name, image, labels, state, is_privileged = fields
        if found := recognise([name.lstrip("/"), *image_names(image)], labels):
            details = found | {"image": image, "state": state, "privileged": is_privileged}
            _link(search, "container", name.lstrip("/"), f"{engine}:{identity[:12]}", details)


def gateways(search: Search) -> None:
    for path in sorted(_settings_home(search).glob("openshell/gateways/*/metadata.json")):
        if values := settings.read(search, "openshell", path):
            search.add("gateway", path.parent.name, path.parent, address=origin(values.get("gateway_endpoint")))


def _link(search: Search, kind: AssetKind, name: str, path: object, details: dict[str, Any]) -> None:
    host = next((each for each in search.of_kind("host") if each.name == details.get("framework")), None)
    search.add(kind, name, path, host if kind != "container" else None, **details)


def _settings_home(search: Search) -> Path:
    environment = search.environment
    return Path(environment.get("XDG_CONFIG_HOME") or Path(users_home(environment), ".config"))


def _output(search: Search, *argv: str) -> bytes:
    with tempfile.TemporaryFile() as file:
        try:
            done = subprocess.run(
                argv,
                env=search.environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.PIPE,
                timeout=limits.DISCOVERY_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise RemitError(f"{argv[0]} did not answer within {limits.DISCOVERY_SECONDS} seconds") from None
        if done.returncode or file.tell() > limits.DISCOVERY_OUTPUT_BYTES:
            raise RemitError(
                f"{argv[0]} failed: {recordable(done.stderr.decode(errors='replace').strip()) or 'it printed too much'}"
            )
        file.seek(0)
        return file.read()
