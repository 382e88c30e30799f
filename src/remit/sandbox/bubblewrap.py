"""Linux namespaces, through bubblewrap. It needs no daemon and no root."""

import contextlib
import json
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from remit.sandbox.plan import Mount
from remit.sandbox.tier import Job, Process, SandboxError, Tier, program, unnamed_file

_SWITCHES = {
    "kernel/apparmor_restrict_unprivileged_userns": ("1", "Load AppArmor's bwrap-userns-restrict profile, or run"),
    "kernel/unprivileged_userns_clone": ("0", "Run"),
    "user/max_user_namespaces": ("0", "Run"),
}


class Bubblewrap(Tier):
    name = "bubblewrap"
    platform = "linux"
    own_processes = 3

    def launch(self, job: Job) -> Process:
        bwrap = program("bwrap", "Install the package bubblewrap, such as with `sudo apt install bubblewrap`.")
        if "\0" in "".join((*job.environment, *job.environment.values())):
            raise SandboxError("A variable holds a null character")  # It would begin another of bwrap's options.
        (status, status_end), (hold, release) = os.pipe(), os.pipe()
        job.state["status"] = reader = open(status, "rb")  # noqa: SIM115 - `finish` closes it.
        # Ctrl-C is for the command, and would end bwrap too. The bridge inside stops ignoring it.
        argv = ["/bin/sh", "-c", "trap '' INT QUIT; exec \"$@\"", "sh"] * job.has_terminal
        argv += [bwrap, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent"]
        argv += ["--json-status-fd", str(status_end), "--block-fd", str(hold), "--proc", "/proc", "--dev", "/dev"]
        argv += [word for mount in job.mounts for word in _words(job, mount)]
        closed = [
            "/",
            *(mount.path for mount in job.mounts if mount.access == "hidden" and os.path.isdir(mount.origin)),
        ]
        argv += [word for path in closed for word in ("--remount-ro", path)]
        # Variables may hold secrets, so none is on the command line. Those that would steer bwrap come in a file.
        loaders = {name: value for name, value in job.environment.items() if name.startswith(("LD_", "GCONV", "GLIBC"))}
        settings = "".join(f"--setenv\0{name}\0{value}\0" for name, value in loaders.items())
        environment = {name: value for name, value in job.environment.items() if name not in loaders}
        with open(release, "wb"), unnamed_file(os.fsencode(settings)) as more:
            argv += ["--args", str(more), "--chdir", job.cwd, "--", *job.argv]
            try:
                process = job.spawn(argv, environment, pass_fds=(status_end, hold, more))
            finally:
                os.close(status_end)
                os.close(hold)
            if line := reader.readline():
                _limit(json.loads(line)["child-pid"], job)
        return process

    def finish(self, job: Job, status: int) -> int:
        with job.state["status"] as reader:
            if status == 1 and b"exit-code" not in reader.read():
                raise SandboxError("bubblewrap could not start the command", namespace_remedy())
        return status


def _words(job: Job, mount: Mount) -> Iterator[str]:
    if mount.access == "temporary" or (mount.access == "hidden" and os.path.isdir(mount.origin)):
        yield from ("--size", str(job.limits.memory_bytes)) if job.limits.memory_bytes else ()
        yield from ("--tmpfs", mount.path)
    elif mount.access == "read" and os.path.dirname(mount.path) == "/" and os.path.islink(mount.origin):
        yield from ("--symlink", os.readlink(mount.origin), mount.path)
    else:
        yield from ("--bind" if mount.access == "write" else "--ro-bind", job.stand_in(mount), mount.path)


def _limit(pid: int, job: Job) -> None:
    """Set from outside, once the user namespace is there, so that only the sandbox's own processes are counted."""
    wanted = {resource.RLIMIT_DATA: job.limits.memory_bytes, resource.RLIMIT_CORE: 0}
    # The kernel counts threads, of which a runtime starts many. The watcher counts processes.
    wanted[resource.RLIMIT_NPROC] = job.limits.processes and 8 * job.limits.processes + 64
    for which, most in wanted.items():
        # It may have failed already, or have a lower limit.
        with contextlib.suppress(OSError, ValueError):
            if most is not None:
                resource.prlimit(pid, which, (most, most))


def namespace_remedy() -> str:
    for name, (blocking, advice) in _SWITCHES.items():
        with contextlib.suppress(OSError):
            if Path("/proc/sys", name).read_text().strip() == blocking:
                setting = f"{name.replace('/', '.')}={0 if blocking == '1' else 1 if 'clone' in name else 15000}"
                return f"User namespaces are blocked here. {advice} `sudo sysctl {setting}`."
    return "If it is in a container, that must allow user namespaces. `remit doctor` lists the other tiers."
