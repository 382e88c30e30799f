"""The state folder, and where each thing lives in it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from remit.core import times
from remit.core.errors import RemitError
from remit.core.files import create_secret, lock_holder


def users_home(environment: Mapping[str, str | None]) -> str:
    return environment.get("HOME") or os.path.expanduser("~")


def under_home(path: str, home: str) -> str:
    """Spell out a leading `~`. Unlike `expanduser`, it takes an agent's home, and leaves `~name` alone."""
    return home + path[1:] if path == "~" or path.startswith("~/") else path


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.signing_key = root / "keys" / "signing"
        self.session_key = root / "keys" / "sessions"
        self.authority = root / "authority"
        self.policies = root / "policies"
        self.ledger = root / "ledger"
        self.checkpoint = root / "checkpoint"
        self.sessions = root / "sessions"
        self.index = root / "index" / "index.db"
        self.raw = root / "raw"
        self.raw_key = root / "keys" / "raw"
        self.invocations = root / "invocations"
        self.improvements = root / "improvements"
        self.knowledge = root / "knowledge"
        self.agentpin_key = root / "keys" / "agentpin"
        # A folder for each project that `remit up` has served, with its jobs and schedules.
        self.served = root / "up"
        self.jobs_key = root / "keys" / "jobs"
        self.device_key = root / "keys" / "device"
        self.fleet = root / "fleet"
        self.membership = self.fleet / "membership.json"
        self.bundle = self.fleet / "bundle.json"
        self.backups = root / "backups"
        # A folder for each running console, named by its port.
        self.consoles = root / "console"
        # The same for the ports of `remit up`.
        self.ports = root / "ports"
        self.hook = root / "hook"
        self.hosts = root / "hosts"
        self.runs = root / "sandbox" / "runs"
        self.contained_hosts = root / "sandbox" / "hosts"
        self.openshell = root / "sandbox" / "openshell"
        self.inventory = root / "inventory.json"
        self.mcp = root / "mcp"
        self.secrets = root / "secrets" / "store"
        self.secrets_key = root / "keys" / "secrets"
        self.secrets_settings = root / "secrets.toml"
        self.firecracker_settings = root / "firecracker.toml"
        # Touched when a tool's result did not reach the gate. The hook's client knows this name too.
        self.lost_result = root / "lost-result"
        self.log = root / "service.log"
        self.service_lock = root / "service.lock"
        # A folder each, so that a sandbox can be given one socket without the other.
        self.agent_socket = root / "agent" / "socket"
        self.admin_socket = root / "admin" / "socket"

    @classmethod
    def locate(cls) -> "Home":
        chosen = os.environ.get("REMIT_HOME")
        return cls(Path(os.path.abspath(os.path.expanduser(chosen or platformdirs.user_state_dir("remit")))))

    @property
    def is_set_up(self) -> bool:
        return self.signing_key.parent.is_dir()

    def require_set_up(self) -> None:
        if not self.is_set_up and "REMIT_SANDBOX" in os.environ:
            raise RemitError("A sandbox cannot reach remit's keys or records", "Run this in a terminal outside it.")
        if not self.is_set_up:
            raise RemitError(f"{self.root} has not been set up", "Run `remit protect`, or `remit init` for a project.")

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Wait until no other process holds the lock of this name."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.root / f"{name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def is_own_port(self, port: int | None) -> bool:
        folders = () if port is None else (self.consoles, self.ports)
        return any(lock_holder(each / str(port) / "lock") is not None for each in folders)

    def new_aside(self) -> Path:
        """Name a folder for what is moved away and not deleted."""
        return self.root / "set-aside" / f"{times.now():%Y%m%dT%H%M%S.%fZ}"

    def create(self) -> None:
        """Make whichever private folders and keys are missing."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in (self.signing_key, self.agent_socket, self.admin_socket):
            file.parent.mkdir(mode=0o700, exist_ok=True)
        for folder in (self.authority, self.ledger, self.sessions, self.hook, self.hosts):
            folder.mkdir(mode=0o700, exist_ok=True)
        for key in (self.signing_key, self.session_key):
            with contextlib.suppress(FileExistsError):
                create_secret(key)
