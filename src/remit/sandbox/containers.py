"""A container, through Docker or Podman."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Container
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from remit.sandbox.plan import Limits, Mount
from remit.sandbox.tier import Job, Process, SandboxError, Tier, program

_EMPTY_IMAGE = "remit-empty:1"
# The engine's client needs these for itself. A command that has one of its own gets it through a file.
_CLIENTS = (
    "PATH",
    "HOME",
    "TMPDIR",
    "XDG_",
    "DOCKER_",
    "CONTAINER",
    "LD_",
    "DBUS_",
    "HTTP",
    "http",
    "NO_PROXY",
    "no_proxy",
)


class Docker(Tier):
    """With no `image`, the container is empty but for this machine's own system folders."""

    name = "docker"
    defaults: ClassVar = {"engine": "", "image": "", "runtime": "", "cgroup_manager": ""}
    is_watched = False

    @property
    def title(self) -> str:
        return "podman" if self._is_podman else self.name

    @property
    def uses_this_system(self) -> bool:
        return not self.options["image"]

    def launch(self, job: Job) -> Process:
        if self.uses_this_system and sys.platform != "linux":
            raise SandboxError("A container cannot run this machine's programs", "Name an image: --option image=NAME")
        argv = [*self._engine, "run", "--rm", "--interactive", "--name", job.name, "--cidfile", str(job.folder / "id")]
        argv += ["--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        argv += ["--security-opt=label=disable", "--log-driver=none", "--pull=never", f"--workdir={job.cwd}"]
        argv += ["--tty"] * job.has_terminal + self._identity() + self._limits(job.limits)
        argv += [f"--mount={_mount(job, mount)}" for mount in job.mounts]
        # Variables may hold secrets, so only their names are on the command line.
        named = {name: value for name, value in job.environment.items() if not name.startswith(_CLIENTS)}
        argv += [f"--env-file={_variables_file(job, named)}", *(f"--env={name}" for name in named)]
        return job.spawn([*argv, *self._root(job), *job.argv], os.environ | named)

    def finish(self, job: Job, status: int) -> int:
        if status == 125:
            raise SandboxError(f"{self._name} could not start the container", f"Check that `{self._name} run` works.")
        return status

    def unenforced(self, limits: Limits) -> list[str]:
        wanted = {"memory": limits.memory_bytes, "processes": limits.processes}
        return [] if self._has_cgroups else [name for name, most in wanted.items() if most]

    def undoing(self, job: Job) -> list[str]:
        return [*self._engine, "rm", "--force", *["--time=0"] * self._is_podman, job.name]

    @cached_property
    def _name(self) -> str:
        """Docker's client is often there with no engine behind it."""
        has_docker = os.path.exists("/var/run/docker.sock") or "DOCKER_HOST" in os.environ
        return self.options["engine"] or ("podman" if shutil.which("podman") and not has_docker else "docker")

    @property
    def _is_podman(self) -> bool:
        return "podman" in os.path.basename(self._name)

    @cached_property
    def _engine(self) -> list[str]:
        argv = [program(self._name, "Install Podman or Docker, such as with `sudo apt install podman`.")]
        if not self._is_podman:
            return argv
        # crun refuses a machine that mixes the two versions of cgroups, and systemd may not be there to ask.
        is_mixed = os.path.isdir("/sys/fs/cgroup/unified") and shutil.which("runc")
        runtime = self.options["runtime"] or ("runc" if is_mixed else "")
        manager = self.options["cgroup_manager"] or ("" if os.path.isdir("/run/systemd/system") else "cgroupfs")
        return argv + [f"--runtime={runtime}"] * bool(runtime) + [f"--cgroup-manager={manager}"] * bool(manager)

    @property
    def _has_cgroups(self) -> bool:
        """Without root, Podman can set limits only with the second version of cgroups, and through systemd."""
        is_delegated = os.path.exists("/sys/fs/cgroup/cgroup.controllers") and os.path.isdir("/run/systemd/system")
        return not self._is_podman or os.getuid() == 0 or is_delegated or sys.platform != "linux"

    def _identity(self) -> list[str]:
        if not self._is_podman:
            runtime = self.options["runtime"]
            return [f"--user={os.getuid()}:{os.getgid()}", *[f"--runtime={runtime}"] * bool(runtime)]
        # Without root, root inside is the user outside. Podman would otherwise raise limits, and pass on proxies.
        kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
        ours = [
            f"--ulimit={name}={(most := min(resource.getrlimit(kind)[1] % 2**63, 16384))}:{most}"
            for name, kind in kinds.items()
        ]
        return ["--user=0:0", *ours, "--http-proxy=false", "--no-hosts", "--passwd=false"]

    def _limits(self, limits: Limits) -> list[str]:
        memory = [f"--memory={limits.memory_bytes}", f"--memory-swap={limits.memory_bytes}"] * bool(limits.memory_bytes)
        # The kernel counts threads, of which a runtime starts many.
        return [*memory, f"--pids-limit={limits.processes or -1}"] if self._has_cgroups else []

    def _root(self, job: Job) -> list[str]:
        if not self.uses_this_system:
            return ["--entrypoint=", self.options["image"]]
        if self._is_podman:
            (job.folder / "root").mkdir()
            return ["--rootfs", str(job.folder / "root")]
        if subprocess.run([*self._engine, "image", "inspect", _EMPTY_IMAGE], capture_output=True).returncode:
            # Two blocks of zeros are an empty tar archive.
            subprocess.run([*self._engine, "import", "-", _EMPTY_IMAGE], input=bytes(1024), capture_output=True)
        return [_EMPTY_IMAGE]


def _variables_file(job: Job, but: Container[str]) -> Path:
    lines = {name: f"{name}={value}" for name, value in job.environment.items() if name not in but}
    for name in (name for name, line in lines.items() if "\n" in line or "\r" in line):
        raise SandboxError(f"A container cannot be given a line break in {name!r}", "Give the variable another name.")
    (path := job.folder / "variables").write_bytes(os.fsencode("\n".join(lines.values())))
    return path


def _mount(job: Job, mount: Mount) -> str:
    fields = ["type=bind", f"source={os.path.realpath(job.stand_in(mount))}", f"target={mount.path}"]
    fields += ["readonly"] * (mount.access in ("read", "hidden"))
    # The value is a line of CSV, and a path may have commas or quotes in it.
    return ",".join(
        '"{}"'.format(field.replace('"', '""')) if "," in field or '"' in field else field for field in fields
    )
