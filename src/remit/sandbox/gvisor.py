"""gVisor, a kernel in user space. runsc is run directly, with no daemon and no root."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any, ClassVar

import psutil

from remit.sandbox.bubblewrap import namespace_remedy
from remit.sandbox.plan import Mount
from remit.sandbox.tier import Job, Process, SandboxError, Tier, program

# gVisor's kernel is in a session of its own, so the terminal's signals are carried to it.
_AT_A_TERMINAL = """
kernel=$1; shift
for name in INT QUIT WINCH; do trap "again=1; kill -$name \\$(cat \\"\\$kernel\\")" $name; done
exec 3<&0
"$@" <&3 3<&- &
while again=; wait $!; status=$?; [ -n "$again" ] && [ $status -gt 128 ]; do :; done
exit $status
"""


class Gvisor(Tier):
    name = "gvisor"
    platform = "linux"
    defaults: ClassVar = {"runsc_binary": "runsc"}
    own_processes = 6

    def launch(self, job: Job) -> Process:
        (job.folder / "root").mkdir()
        (job.folder / "config.json").write_text(json.dumps(_specification(job)))
        argv = [*self._runsc(job), "run", "--bundle", str(job.folder), "--pid-file", str(job.folder / "pid"), job.name]
        argv = ["/bin/sh", "-c", _AT_A_TERMINAL, "sh", str(job.folder / "pid")] * job.has_terminal + argv
        return job.spawn(argv, {"PATH": os.environ.get("PATH", os.defpath)})

    def finish(self, job: Job, status: int) -> int:
        log = job.folder / "log"
        if (
            status == 128
            and log.exists()
            and (cause := re.search("FATAL ERROR: (.*)", log.read_text(errors="replace")))
        ):
            raise SandboxError(f"gVisor could not start the command ({cause[1]})", namespace_remedy())
        return status

    def usage(self, pid: int) -> tuple[int, int]:
        """Each process inside has one outside, and the memory of all is in a file that gVisor's kernel holds."""
        count, memory = super().usage(pid)
        with contextlib.suppress(psutil.Error, OSError):
            for kernel in (
                each for each in psutil.Process(pid).children(recursive=True) if "boot" in each.cmdline()[1:]
            ):
                files = Path(f"/proc/{kernel.pid}/fd").iterdir()
                memory += sum(
                    512 * file.stat().st_blocks for file in files if "memfd:runsc-memory" in os.readlink(file)
                )
        return count, memory

    def undoing(self, job: Job) -> list[str]:
        return [*self._runsc(job), "delete", "--force", job.name]

    def _runsc(self, job: Job) -> list[str]:
        runsc = program(self.options["runsc_binary"], "Install gVisor, such as with `sudo apt install runsc`.")
        flags = ["--rootless", "--network=none", "--ignore-cgroups", "--host-uds=open", "--file-access-mounts=shared"]
        return [runsc, *flags, f"--root={job.folder / 'state'}", f"--debug-log={job.folder / 'log'}"]


def _specification(job: Job) -> dict[str, Any]:
    """An OCI runtime configuration. The one user that a rootless sandbox has is root, with no capabilities."""
    memory = job.limits.memory_bytes
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "root", "readonly": True},
        "process": {
            "user": {"uid": 0, "gid": 0},
            "terminal": job.has_terminal,
            "args": job.argv,
            "env": [f"{name}={value}" for name, value in job.environment.items()],
            "cwd": job.cwd,
            "noNewPrivileges": True,
            "rlimits": [{"type": "RLIMIT_DATA", "hard": memory, "soft": memory}] if memory else [],
        },
        "mounts": [_mount(job, mount) for mount in job.mounts],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")]},
    }


def _mount(job: Job, mount: Mount) -> dict[str, Any]:
    source = job.stand_in(mount)
    options = ["rbind", "rw" if mount.access in ("write", "temporary") else "ro"]
    return {"destination": mount.path, "type": "bind", "source": os.path.realpath(source), "options": options}
