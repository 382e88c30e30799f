"""Hands the service to the user's own service manager: systemd on Linux, and launchd on macOS."""

import contextlib
import os
import plistlib
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path

from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import write_atomically
from remit.core.home import Home, users_home
from remit.hosts import hook_client
from remit.service import client

_SECONDS = 30


class Unit(ABC):
    """There is one for each state folder."""

    program: str
    path: Path

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home, self._environment = home, environment
        self._tag = digest_of(os.fsencode(home.root))[7:15]
        # A hook starts the service too, if it finds none. Then the manager's own takes over from that one.
        self._argv = [sys.executable, "-E", "-P", "-m", "remit.service", "--take-over"]

    @property
    def is_installed(self) -> bool:
        return self.path.exists()

    def install(self) -> None:
        if not all(each.isprintable() for each in (*self._argv, str(self._home.root))):
            raise RemitError("The path of remit or of its state folder has a character that a unit cannot hold")
        self._require_manager()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, self.text(), 0o644)
        try:
            self._enable()
        except RemitError:
            self.uninstall()
            raise

    def uninstall(self) -> None:
        """The file goes even if the manager cannot be reached."""
        with contextlib.suppress(RemitError):
            self._disable()
        self.path.unlink(missing_ok=True)

    @abstractmethod
    def text(self) -> bytes: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def _enable(self) -> None: ...

    @abstractmethod
    def _disable(self) -> None: ...

    def _require_manager(self) -> str:
        if found := shutil.which(self.program, path=self._environment.get("PATH")):
            return found
        raise RemitError(f"There is no {self.program} here", "remit works without it: a hook starts the service.")

    def _tell(self, *words: str) -> None:
        argv = [self._require_manager(), *words]
        try:
            done = subprocess.run(
                argv, env=self._environment, capture_output=True, errors="replace", timeout=_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise RemitError(f"{self.program} did not answer within {_SECONDS} seconds") from None
        if done.returncode:
            problem = f"{self.program} {' '.join(words)} failed: {' '.join(done.stderr.split()).rstrip('.')}"
            raise RemitError(problem, "remit works without it: a hook starts the service.")


class Systemd(Unit):
    program = "systemctl"

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        super().__init__(home, environment)
        settings = Path(environment.get("XDG_CONFIG_HOME") or Path(users_home(environment), ".config"))
        self.path = settings / "systemd" / "user" / f"remit-{self._tag}.service"

    def text(self) -> bytes:
        return "\n".join(
            [
                "[Unit]",
                "Description=remit, which checks the tool calls of AI agents",
                # Protecting a host restarts it, and doing so several times in a row is no fault.
                "StartLimitIntervalSec=0",
                "",
                "[Service]",
                f"ExecStart={' '.join(map(_quoted, self._argv))}",
                f"Environment={_quoted(f'REMIT_HOME={self._home.root}')}",
                "Restart=always",
                "RestartSec=2",
                "",
                "[Install]",
                "WantedBy=default.target",
                "",
            ]
        ).encode()

    def start(self) -> None:
        self._tell("--user", "start", self.path.name)

    def stop(self) -> None:
        self._tell("--user", "stop", self.path.name)

    def _enable(self) -> None:
        self._tell("--user", "daemon-reload")
        self._tell("--user", "enable", self.path.name)
        self._tell("--user", "restart", self.path.name)

    def _disable(self) -> None:
        self._tell("--user", "disable", "--now", self.path.name)
        self.path.unlink(missing_ok=True)
        self._tell("--user", "daemon-reload")


class Launchd(Unit):
    program = "launchctl"

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        super().__init__(home, environment)
        self._label, self._domain = f"remit.service.{self._tag}", f"gui/{os.getuid()}"
        self.path = Path(users_home(environment), "Library", "LaunchAgents", f"{self._label}.plist")

    def text(self) -> bytes:
        job = {"Label": self._label, "ProgramArguments": self._argv, "RunAtLoad": True, "KeepAlive": True}
        # Left to itself, launchd throttles a job's CPU and disk, and every tool call would wait on that.
        rest = {"ProcessType": "Interactive", "EnvironmentVariables": {"REMIT_HOME": str(self._home.root)}}
        return plistlib.dumps(job | rest)

    def start(self) -> None:
        if not self._is_loaded():
            self._tell("bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        """A job that is kept alive stops only by being unloaded. It is loaded again at the next login."""
        if self._is_loaded():
            self._tell("bootout", f"{self._domain}/{self._label}")

    def _enable(self) -> None:
        self.stop()
        self.start()

    def _disable(self) -> None:
        self.stop()

    def _is_loaded(self) -> bool:
        try:
            self._tell("print", f"{self._domain}/{self._label}")
        except RemitError:
            return False
        return True


def unit_for(home: Home, environment: Mapping[str, str] = os.environ) -> Unit:
    return (Launchd if sys.platform == "darwin" else Systemd)(home, environment)


def start(home: Home) -> None:
    """Start the service, through its manager if it has one."""
    if (unit := unit_for(home)).is_installed:
        unit.start()
        await_service(home)
    client.start(home)


def await_service(home: Home) -> None:
    deadline = time.monotonic() + hook_client.START_SECONDS
    while client.ask(home) is None:
        if time.monotonic() > deadline:
            raise RemitError("The service did not start", "See `remit logs`, or run `remit service run` to see why.")
        time.sleep(0.05)


def stop(home: Home) -> bool:
    """Stop the service, and say whether it was running."""
    was_running = client.running_pid(home) is not None
    if (unit := unit_for(home)).is_installed:
        with contextlib.suppress(RemitError):
            unit.stop()
    return client.stop(home) or was_running


@contextlib.contextmanager
def standstill(home: Home) -> Iterator[bool]:
    """Stop the service, and have hooks wait for it until the block ends. Yield whether it was running."""
    with home.locked("start"):
        yield stop(home)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
