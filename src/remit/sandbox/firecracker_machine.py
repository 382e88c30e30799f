"""Lays out a microVM's folder: the checked images, Firecracker's configuration, and the command that starts it."""

import hashlib
import json
import os
import stat
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from msgspec import Struct

from remit.core import limits
from remit.sandbox.data import guest_wire
from remit.sandbox.firecracker_settings import Settings
from remit.sandbox.tier import SandboxError, program

VSOCK = "v.sock"
AGENT_FOLDER = Path(guest_wire.__file__).parent
# The kernel gives the first process, as a variable, any setting that it does not know.
_BOOT = "console=ttyS0 quiet reboot=k panic=1 PATH=/usr/local/bin:/usr/bin:/bin init=/remit/guest.py"


class Machine(Struct, frozen=True):
    """`argv` runs in `folder`, which is its root if it is jailed. `owner` is then the user and group that it is."""

    argv: list[str]
    folder: str
    owner: tuple[int, int] | None


def prepare(settings: Settings, name: str, folder: Path, mem_mib: int) -> Machine:
    if sys.platform != "linux":
        raise SandboxError("Firecracker runs only on Linux", "Use another tier.")
    remedy = "Install it from Firecracker's releases, or name it with the option {}_binary."
    firecracker = os.path.realpath(program(settings.firecracker_binary, remedy.format("firecracker")))
    own = ["--no-api", "--config-file", "config.json"]
    if settings.jailer_binary:
        owner = settings.jailer_uid, settings.jailer_gid
        argv = [os.path.abspath(program(settings.jailer_binary, remedy.format("jailer"))), "--id", name]
        argv += ["--exec-file", firecracker, "--uid", str(owner[0]), "--gid", str(owner[1])]
        argv += ["--chroot-base-dir", str(folder), "--", *own]
        machine = Machine(argv, str(folder / os.path.basename(firecracker) / name / "root"), owner)
        if os.geteuid() != 0:
            raise SandboxError("The jailer must be started by root", "Leave out the option jailer_binary.")
    else:
        machine = Machine([firecracker, "--id", name, *own], str(folder / "machine"), None)
    root, is_jailed = Path(machine.folder), machine.owner is not None
    root.mkdir(parents=True)
    _place(settings, "kernel_image_path", "kernel_sha256", root / "kernel", is_copied=is_jailed)
    is_copied = is_jailed or not settings.rootfs_read_only
    _place(settings, "rootfs_path", "rootfs_sha256", root / "rootfs", is_copied=is_copied)
    (root / "config.json").write_text(json.dumps(_configuration(settings, mem_mib)))
    if machine.owner:
        for path in (root, *root.iterdir()):
            os.chown(path, *machine.owner)
    return machine


def _place(settings: Settings, path_key: str, digest_key: str, target: Path, *, is_copied: bool) -> None:
    """A jail cannot see out, and a guest that writes must not change the image. Each gets the very bytes checked."""
    path, wanted = getattr(settings, path_key), getattr(settings, digest_key).lower().removeprefix("sha256:")
    if not path:
        raise SandboxError(
            f"The firecracker tier needs the option {path_key}",
            f"Set it in firecracker.toml in the state folder. The root image needs {AGENT_FOLDER}/guest*.py in /remit.",
        )
    digest = hashlib.sha256()
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > limits.MICROVM_IMAGE_BYTES:
            raise SandboxError(f"{path} is not a file of at most 64 GiB", f"Correct {path_key}.")
        with open(path, "rb") as image, target.open("wb") if is_copied else nullcontext() as copy:
            while chunk := image.read(limits.MIB):
                digest.update(chunk)
                if copy:
                    # An image is mostly holes, and its copy may as well be.
                    copy.seek(len(chunk), os.SEEK_CUR) if chunk == bytes(len(chunk)) else copy.write(chunk)
            if copy:
                copy.truncate()
    except OSError as error:
        raise SandboxError(f"{path} cannot be used: {error.strerror}", f"Check {path_key}.") from None
    if digest.hexdigest() != wanted:
        problem = f"{path} does not match {digest_key}" if wanted else f"{path} has no digest to be checked against"
        raise SandboxError(problem, f"If you trust it as it is now, set {digest_key} to {digest.hexdigest()}.")
    if not is_copied:
        target.symlink_to(path)


def _configuration(settings: Settings, mem_mib: int) -> dict[str, Any]:
    """There is no network interface. Paths are relative, so they hold in a jail, and fit in a socket's address."""
    drive = {"drive_id": "rootfs", "path_on_host": "rootfs", "is_root_device": True}
    return {
        "boot-source": {"kernel_image_path": "kernel", "boot_args": _BOOT},
        "drives": [drive | {"is_read_only": settings.rootfs_read_only}],
        "machine-config": {"vcpu_count": settings.vcpus, "mem_size_mib": mem_mib},
        "vsock": {"guest_cid": 3, "uds_path": VSOCK},
        "entropy": {},
    }
