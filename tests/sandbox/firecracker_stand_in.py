"""Stands in for Firecracker and its jailer, and refuses whatever their specification does.

    firecracker_stand_in.py SCRATCH firecracker|jailer ARGUMENT...

It takes the guest agent out of the root image, and runs it as the first process of a bubblewrap sandbox that has this
machine's /usr, read-only, and nothing else. There, AF_VSOCK is played by Unix sockets. No kernel is booted.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

NOBODY = 65534
# From the API's definitions: for each section, its required fields and its optional ones.
SECTIONS = {
    "boot-source": ({"kernel_image_path": str}, {"boot_args": str, "initrd_path": str}),
    "drives": ({"drive_id": str, "is_root_device": bool, "is_read_only": bool, "path_on_host": str}, {"partuuid": str, "cache_type": str, "io_engine": str, "rate_limiter": dict}),
    "machine-config": ({"vcpu_count": int, "mem_size_mib": int}, {"smt": bool, "track_dirty_pages": bool, "huge_pages": str, "cpu_template": str}),
    "vsock": ({"guest_cid": int, "uds_path": str}, {"vsock_id": str}),
    "entropy": ({}, {"rate_limiter": dict}),
}  # fmt: skip
VSOCK_SHIM = """
import os, socket
folder = os.open("/vsock", os.O_PATH)
class Socket(socket.socket):
    is_vsock = False
    def __init__(self, family=-1, *more, **named):
        self.is_vsock = family == socket.AF_VSOCK
        super().__init__(socket.AF_UNIX if self.is_vsock else family, *more, **named)
    def bind(self, address):
        assert not self.is_vsock or address[0] == socket.VMADDR_CID_ANY
        super().bind(f"/proc/self/fd/{folder}/{address[1]}" if self.is_vsock else address)
    def connect(self, address):
        super().connect(f"/proc/self/fd/{folder}/host" if self.is_vsock else address)
        if self.is_vsock:
            self.sendall(b"%d %d\\n" % address)
            if not self.recv(1):
                raise ConnectionResetError
socket.socket = Socket
"""


def require(condition, problem):
    if not condition:
        sys.exit(f"Error: {problem}")


def options(arguments, required, optional=(), flags=()):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in (*required, *optional):
        parser.add_argument(name, required=name in required)
    for name in flags:
        parser.add_argument(name, action="store_true")
    found = parser.parse_args(arguments)
    require(re.fullmatch(r"[A-Za-z0-9-]{1,64}", found.id or "anonymous"), "invalid instance ID")
    return found


def jailer(scratch, arguments):
    at = arguments.index("--")
    given = options(
        arguments[:at], ["--id", "--exec-file", "--uid", "--gid"], ["--chroot-base-dir", "--resource-limit"]
    )
    program, base = Path(given.exec_file).resolve(strict=True), Path(given.chroot_base_dir)
    require("firecracker" in program.name and program.is_file() and base.is_dir(), "invalid path")
    require("--id" not in arguments[at:], "duplicate argument --id")
    root = base / program.name / given.id / "root"
    root.mkdir(parents=True, exist_ok=True)
    shutil.copy(program, root)
    os.chown(root, int(given.uid), int(given.gid))
    os.chdir(root)
    firecracker(scratch, ["--id", given.id, *arguments[at + 1 :]], jailed_as=int(given.uid))


def firecracker(scratch, arguments, jailed_as=None):
    def reachable(name, wanted=0o4):
        """In a jail, nothing outside can be seen, and what is inside must be open to the user that it has become."""
        path = Path(name if jailed_as is None else name.lstrip("/"))
        if not path.exists() or jailed_as is None:
            return path if path.exists() else None
        found = path.stat()
        mode = found.st_mode >> 6 if found.st_uid == jailed_as else found.st_mode
        return path if path.resolve().is_relative_to(Path.cwd()) and mode & wanted == wanted else None

    given = options(arguments, ["--config-file"], ["--id"], ["--no-api"])
    require(given.no_api and reachable(given.config_file), "no configuration")
    config = json.loads(reachable(given.config_file).read_text())
    check_schema(config)
    [drive] = [each for each in config["drives"] if each["is_root_device"]]
    image = reachable(drive["path_on_host"], 0o4 if drive["is_read_only"] else 0o6)
    require(image and reachable(config["boot-source"]["kernel_image_path"]), "an image cannot be opened")
    require(reachable(config["boot-source"]["kernel_image_path"]).read_bytes()[:4] == b"\x7fELF", "invalid ELF magic")
    seen = {"config": config, "jailed_as": jailed_as, "image": str(image.resolve()), "environment": dict(os.environ)}
    Path(scratch, "seen.json").write_text(json.dumps(seen | {"pid": os.getpid()}))
    guest, uds_path = Path(tempfile.mkdtemp(dir=scratch)), config["vsock"]["uds_path"]
    (guest / "vsock").mkdir()
    listen(uds_path, lambda host: connect_to_guest(host, guest / "vsock"))
    listen(str(guest / "vsock/host"), lambda inner: connect_to_host(inner, uds_path, reachable))
    boot(guest, image, dict(word.partition("=")[::2] for word in config["boot-source"]["boot_args"].split()))


def check_schema(config):
    require({"boot-source", "drives"} <= config.keys() <= SECTIONS.keys(), "unknown or missing section")
    for name, value in config.items():
        required, optional = SECTIONS[name]
        for table in value if name == "drives" else [value]:
            require(required.keys() <= table.keys(), f"missing field in {name}")
            require(all(type(item) is (required | optional).get(key) for key, item in table.items()), f"bad {name}")
    count = config["machine-config"]["vcpu_count"]
    require(count == 1 or count in range(2, 33, 2), "invalid vcpu_count")
    require(config["machine-config"]["mem_size_mib"] > 0 and config["vsock"]["guest_cid"] >= 3, "invalid number")


def boot(guest, image, settings):
    debugfs = shutil.which("debugfs", path="/usr/sbin:/sbin")
    folder = os.path.dirname(settings["init"])
    subprocess.run([debugfs, "-R", f"rdump {folder} {guest}", image], capture_output=True)
    init = guest / settings["init"].lstrip("/")
    require(init.exists() and init.stat().st_mode & 0o111, "Kernel panic - not syncing: Requested init failed")
    (guest / "shim").mkdir()
    (guest / "shim/sitecustomize.py").write_text(VSOCK_SHIM)
    for path in (guest, *guest.rglob("*")):
        path.chmod(0o777)
    argv = ["bwrap", "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-add", "ALL"]
    argv += ["--as-pid-1", "--die-with-parent", "--new-session", "--proc", "/proc", "--ro-bind", "/usr", "/usr"]
    argv += [word for name in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{name}", f"/{name}")]
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        argv += ["--dev-bind", f"/dev/{name}", f"/dev/{name}"]
    argv += [
        "--ro-bind",
        init.parent,
        folder,
        "--ro-bind",
        guest / "shim",
        "/shim",
        "--bind",
        guest / "vsock",
        "/vsock",
    ]
    argv += ["--dir", "/run", "--dir", "/tmp", "--remount-ro", "/", settings["init"]]
    # Root's files would be the guest's own, even in a user namespace.
    who = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
    subprocess.run(argv, env={"PATH": settings["PATH"], "PYTHONPATH": "/shim"}, cwd="/", **who)


def listen(path, serve):
    def handle(connection):
        with connection, contextlib.suppress(OSError):
            serve(connection)

    def accept():
        while True:
            threading.Thread(target=handle, args=[listener.accept()[0]], daemon=True).start()

    listener = socket.create_server(path, family=socket.AF_UNIX)
    threading.Thread(target=accept, daemon=True).start()


def first_line(connection):
    return connection.makefile("rb", buffering=0).readline(32)


def connect_to_guest(host, folder):
    if asked := re.fullmatch(rb"CONNECT (\d+)\n", first_line(host)):
        with socket.socket(socket.AF_UNIX) as inner:
            inner.connect(f"{folder}/{int(asked[1])}")
            host.sendall(b"OK 1073741824\n")
            join(host, inner)


def connect_to_host(inner, uds_path, reachable):
    cid, port = map(int, first_line(inner).split())
    if cid == socket.VMADDR_CID_HOST and reachable(f"{uds_path}_{port}", 0o2):
        with socket.socket(socket.AF_UNIX) as host:
            host.connect(f"{uds_path}_{port}")
            inner.sendall(b"+")
            join(host, inner)


def join(one, other):
    """The end of either direction is the end of both, which is the least that the device promises."""

    def pour(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    back = threading.Thread(target=pour, args=(other, one), daemon=True)
    back.start()
    pour(one, other)
    back.join()


if __name__ == "__main__":
    {"firecracker": firecracker, "jailer": jailer}[sys.argv[2]](sys.argv[1], sys.argv[3:])
