"""A Firecracker microVM, with a kernel of its own. It shares no folder, so files are copied in and back."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import msgspec

import remit
from remit.core import limits
from remit.core.home import Home
from remit.sandbox import copied_changes, copied_files, firecracker_machine, firecracker_settings
from remit.sandbox import firecracker_runner as runner
from remit.sandbox.firecracker_settings import Settings
from remit.sandbox.tier import Job, Process, SandboxError, Tier, unnamed_file

# Isolated, so that nothing is imported from the project. Its threads may be blocked, and are not waited for.
_RUNNER = (
    "import os, sys; sys.path.append(sys.argv[1]); "
    f"from {runner.__name__} import main; os._exit(main(int(sys.argv[2])))"
)
_LEAST_MIB = 64


class Firecracker(Tier):
    name = "firecracker"
    platform = "linux"
    defaults: ClassVar = {name: str(value) for name, value in msgspec.structs.asdict(Settings()).items()}
    takes_copies = True

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        self._given = dict(options)
        self._counts: dict[int, Path] = {}

    @property
    def uses_this_system(self) -> bool:
        return False

    def launch(self, job: Job) -> Process:
        settings = firecracker_settings.load(Home.locate().firecracker_settings, self._given)
        mem_mib = min(settings.mem_mib, (job.limits.memory_bytes or sys.maxsize) // limits.MIB)
        if mem_mib < _LEAST_MIB:
            raise SandboxError(f"A microVM cannot start in under {_LEAST_MIB} MiB", "Raise the limit on memory.")
        machine = firecracker_machine.prepare(settings, job.name, job.folder, mem_mib)
        # The copies live in the guest's memory, of which the command needs some.
        listed = copied_files.listing(job.mounts, mem_mib * limits.MIB * 3 // 4)
        job.state |= {"listed": listed, "watchdog": settings.watchdog}
        for_guest = {
            "argv": job.argv,
            "cwd": job.cwd,
            "environment": job.environment,
            "mounts": {mount.path: mount.access for mount in job.mounts},
            "processes": job.limits.processes,
        }
        most_bytes, seconds = mem_mib * limits.MIB, limits.MICROVM_BOOT_SECONDS
        order = runner.Order(machine, str(job.folder), for_guest, listed, job.has_terminal, most_bytes, seconds)
        # Not msgspec's encoder, since a name need not be UTF-8.
        with unnamed_file(json.dumps(order, default=msgspec.structs.asdict).encode()) as descriptor:
            argv = [sys.executable, "-I", "-c", _RUNNER, str(Path(remit.__file__).parents[1]), str(descriptor)]
            variables = {"PATH": os.defpath, "LC_ALL": "C.UTF-8"}
            process = job.spawn(argv, variables, pass_fds=[descriptor], cwd="/")
        self._counts[process.pid] = job.folder / runner.COUNT
        return process

    def finish(self, job: Job, status: int) -> int:
        self._counts.pop(job.pid, None)
        try:
            failure = json.loads((job.folder / runner.RESULT).read_bytes())
        except (FileNotFoundError, ValueError):
            if status > 128:
                return status  # It was killed, and its changes went with the machine.
            raise SandboxError("The microVM's runner failed", "Check that the state folder has room.") from None
        if failure:
            raise SandboxError(*failure)
        if problems := copied_changes.apply(job.folder / runner.CHANGES, job.mounts, job.state["listed"]):
            raise SandboxError(
                f"The command ended with status {status}, but {len(problems):,} of its changes could not be copied "
                f"back. {'; '.join(problems[:5])}",
                "The rest were.",
            )
        return status

    def usage(self, pid: int) -> tuple[int, int]:
        """The guest counts its processes. Its memory needs no watching, since it has no more than the limit."""
        try:
            return self._counts[pid].stat().st_size, 0
        except (KeyError, OSError):
            return 0, 0

    def undoing(self, job: Job) -> list[str]:
        return job.killing if job.state["watchdog"] else []
