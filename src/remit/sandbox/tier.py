"""What each kind of sandbox must do, and what it is given to do it with."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from remit.core.errors import RemitError, UsageError
from remit.sandbox.plan import Limits, Mount, Network

Process = subprocess.Popen[bytes]


class SandboxError(RemitError):
    """The sandbox could not start. Nothing falls back to the host."""


@dataclass
class Job:
    """One run. `folder` is the tier's to use, and is removed afterwards. `mounts` are from the outside in."""

    name: str
    folder: Path
    argv: list[str]
    cwd: str
    mounts: list[Mount]
    environment: dict[str, str]
    limits: Limits
    has_terminal: bool
    streams: dict[str, Any]
    # For a tier that shares this machine's loopback: the ports that it may connect to, and listen on.
    reachable_ports: tuple[int, ...] = ()
    published_ports: tuple[int, ...] = ()
    network: Network | None = None
    pid: int = 0
    # Whatever the tier wants to keep between its methods.
    state: dict[str, Any] = field(default_factory=dict)

    def spawn(self, argv: Sequence[str], environment: Mapping[str, str], **more: Any) -> Process:
        """Start the process whose streams and exit status are the command's. It leads a process group."""
        process: Process = subprocess.Popen(argv, env=environment, start_new_session=True, **self.streams, **more)
        self.pid = process.pid
        return process

    @property
    def killing(self) -> list[str]:
        """A command that kills the process group. It is the shell's own `kill`, since a slim system has no other."""
        return ["/bin/sh", "-c", f"kill -s KILL -- -{self.pid}"]

    def stand_in(self, mount: Mount) -> str:
        """Return what to show at a mount's path. A hidden file is an empty one, since a device would confuse git."""
        if mount.access in ("read", "write"):
            return mount.origin
        path = self.folder / f"stand-in-{self.mounts.index(mount)}"
        path.mkdir() if mount.access == "temporary" or os.path.isdir(mount.origin) else path.touch()
        return str(path)


class Tier(ABC):
    name: ClassVar[str]
    # The one `sys.platform` that has it, if not all do.
    platform: ClassVar[str] = ""
    # The options that it takes, with their defaults.
    defaults: ClassVar[dict[str, str]] = {}
    # Where remit's own files are seen inside, or nothing if paths cannot be moved.
    inside: ClassVar[str] = "/run/remit"
    # Whether the command has this machine's loopback, and so needs no bridge to the proxy.
    shares_loopback: ClassVar[bool] = False
    # Whether memory and processes are counted by looking at the process tree.
    is_watched: ClassVar[bool] = True
    own_processes: ClassVar[int] = 0
    # Whether it may be on another machine. It then keeps the job's network itself, and has its own terminal.
    is_remote: ClassVar[bool] = False
    # Whether it is given copies of all that the mounts show.
    takes_copies: ClassVar[bool] = False

    def __init__(self, options: Mapping[str, str]) -> None:
        if stray := options.keys() - self.defaults.keys():
            known = f"It takes: {', '.join(self.defaults)}." if self.defaults else "It takes none."
            raise UsageError(f"The {self.name} tier has no option {min(stray)!r}", known)
        self.options = self.defaults | dict(options)

    @property
    def title(self) -> str:
        """What a person is told that it is. `--tier` takes this too."""
        return self.name

    @property
    def uses_this_system(self) -> bool:
        """Whether the programs inside are this machine's, and not those of an image."""
        return True

    @abstractmethod
    def launch(self, job: Job) -> Process:
        """Raise `SandboxError`, with how to get this tier, if it cannot start."""

    def finish(self, job: Job, status: int) -> int:
        """Return the command's exit status. Raise `SandboxError` if it turns out that the command never started."""
        return status

    def unenforced(self, limits: Limits) -> list[str]:
        """Name the limits that this tier cannot hold a command to here."""
        return []

    def handshake(self) -> str | None:
        """Say that it is there, if a test command would be too much to ask of it. Raise `RemitError` if it is not."""
        return None

    def remarks(self) -> list[str]:
        """Return, once, what the person should hear about the runs so far, however they ended."""
        return []

    def usage(self, pid: int) -> tuple[int, int]:
        """Return how many processes the command has, and how much memory they do not share with files."""
        import psutil  # A short command ends before it is first looked at.

        count = memory = 0
        with contextlib.suppress(psutil.Error):
            for process in (root := psutil.Process(pid), *root.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    used = process.memory_info()
                    count, memory = count + 1, memory + used.rss - getattr(used, "shared", 0)
        return count - self.own_processes, memory

    def undoing(self, job: Job) -> list[str]:
        """Return a command that ends the sandbox, if killing remit would not. It is run even if remit is killed."""
        return []


@contextlib.contextmanager
def unnamed_file(data: bytes) -> Iterator[int]:
    """Yield a descriptor for a child to read. Variables may hold secrets, so on Linux it is on no disk."""
    with open(os.memfd_create("remit"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


def program(name: str, remedy: str) -> str:
    if found := shutil.which(name):
        return found
    raise SandboxError(f"{name} is not installed", remedy)
