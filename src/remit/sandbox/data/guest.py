#!/usr/bin/env python3
"""The first process of a microVM. It takes in a job's files, runs the command, and sends back what changed.

It decides nothing, and remit trusts nothing that it says. When it ends, so does the machine.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import sys
import termios
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from remit.sandbox.data import guest_wire as wire
else:
    import guest_wire as wire

USER = 1000
ROOT = "/run/root"
_READ_ONLY, _NO_SUID, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 32, 4096, 16384
_NO_NEW_PRIVILEGES, _AMBIENT, _CLEAR_ALL = 38, 47, 4
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_libc = ctypes.CDLL(None, use_errno=True)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    if _libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()):
        raise OSError(ctypes.get_errno(), f"mounting failed ({os.strerror(ctypes.get_errno())})", target)


def show(path: str) -> None:
    os.mkdir(ROOT + path) if os.path.isdir(path) else open(ROOT + path, "xb").close()
    mount(path, ROOT + path, flags=_BIND | _RECURSIVE)


def mirror(folder: str, taken: set[str]) -> None:
    """Show the image in the new root. It cannot be written, so a folder that leads to a mount is made anew."""
    for path in (os.path.join(folder, name) for name in os.listdir(folder)):
        if path in taken:
            continue
        if any(each.startswith(f"{path}/") for each in taken):
            os.mkdir(ROOT + path)
            if os.path.isdir(path):
                mirror(path, taken)
        elif os.path.islink(path):
            os.symlink(os.readlink(path), ROOT + path)
        else:
            show(path)


def enter_new_root(paths: set[str]) -> None:
    if not os.path.exists("/dev/null"):
        mount("devtmpfs", "/dev", "devtmpfs")
    mount("tmpfs", "/run", "tmpfs", _NO_SUID, "size=90%,nr_inodes=0")
    os.mkdir(ROOT)
    mount(ROOT, ROOT, flags=_BIND)
    mirror("/", paths | {"/dev", "/etc/hosts", "/proc", "/run", "/sys"})
    for folder in ("/dev/pts", "/dev/shm", "/proc", "/run", "/sys"):
        os.makedirs(ROOT + folder)
    mount("proc", f"{ROOT}/proc", "proc", _NO_SUID)
    mount("devpts", f"{ROOT}/dev/pts", "devpts", _NO_SUID, "newinstance,ptmxmode=666")
    mount("tmpfs", f"{ROOT}/dev/shm", "tmpfs", _NO_SUID)
    with contextlib.suppress(OSError):  # Few programs need it.
        mount("sysfs", f"{ROOT}/sys", "sysfs", _READ_ONLY | _NO_SUID)
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        show(f"/dev/{name}")
    links = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
    for name, target in links.items():
        os.symlink(target, f"{ROOT}/dev/{name}")
    os.chroot(ROOT)
    os.chdir("/")


def set_up_loopback() -> None:
    """An image that was exported from a container has an empty hosts file."""
    os.makedirs("/etc", exist_ok=True)
    with open("/etc/hosts", "w") as hosts:
        hosts.write("127.0.0.1 localhost remit\n::1 localhost\n")
    socket.sethostname("remit")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def take_files(channel: wire.Channel) -> None:
    for _, data in iter(channel.receive, (wire.START, b"")):
        entry = json.loads(data)
        path, kind = entry["path"], entry["kind"]
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if kind == "folder":
            os.makedirs(path, exist_ok=True)
        elif kind == "link":
            os.symlink(entry["target"], path)
        elif kind == "socket":
            offer_socket(path, entry["port"])
        else:
            with open(path, "wb") as file:
                file.writelines(channel.data())
            os.utime(path, ns=(entry["time"], entry["time"]))
        os.lchown(path, USER, USER)
        if kind != "link":
            os.chmod(path, entry["mode"])


def offer_socket(path: str, port: int) -> None:
    def connect(client: socket.socket) -> None:
        with client, socket.socket(socket.AF_VSOCK) as outside:
            outside.connect((socket.VMADDR_CID_HOST, port))
            wire.relay(client, outside)

    def accept() -> None:
        while True:
            wire.in_background(connect, listener.accept()[0])

    listener = socket.socket(socket.AF_UNIX)
    os.chdir(os.path.dirname(path))  # A socket's path has room for only about 100 bytes.
    listener.bind(os.path.basename(path))
    listener.listen(socket.SOMAXCONN)
    wire.in_background(accept)


def seal(mounts: dict[str, str]) -> None:
    """Each becomes a mount, so that it cannot be moved away, and a write that would not be kept fails at once."""
    for path, access in (*mounts.items(), ("/", "read")):
        if path != "/":
            mount(path, path, flags=_BIND)
        mount("", path, flags=_REMOUNT | _BIND | _NO_SUID | _READ_ONLY * (access in ("read", "hidden")))


def look(mounts: dict[str, str]) -> dict[str, tuple[object, ...]]:
    """Return what tells whether each writable path has changed. A folder comes before what is in it."""
    paths = [path for path, access in mounts.items() if access == "write"]
    seen: dict[str, tuple[object, ...]] = {}
    for path in paths:
        found = os.lstat(path)
        kind = wire.kind_of(found)
        if kind == "folder":
            seen[path] = (kind, found.st_mode)
            paths += [inner for name in os.listdir(path) if (inner := f"{path}/{name}") not in mounts]
        elif kind in ("file", "link"):
            seen[path] = (kind, found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    return seen


def become_command(job: dict[str, Any], streams: list[int]) -> NoReturn:
    status = 126
    try:
        os.setsid()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        if job["window"]:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for each in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(each, signal.SIG_DFL)
        # The kernel counts threads, of which a runtime starts many. remit counts processes.
        wanted = {resource.RLIMIT_CORE: 0, resource.RLIMIT_NPROC: job["processes"] and 8 * job["processes"] + 64}
        wanted[resource.RLIMIT_NOFILE] = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        for which, most in wanted.items():
            with contextlib.suppress(ValueError, TypeError):  # There is no limit, or a lower one already.
                resource.setrlimit(which, (most, most))
        os.setgid(USER)
        os.setuid(USER)
        for request in ((_AMBIENT, _CLEAR_ALL), (_NO_NEW_PRIVILEGES, 1)):
            if _libc.prctl(*map(ctypes.c_ulong, (*request, 0, 0, 0))):
                raise OSError(ctypes.get_errno(), "privileges could not be dropped")
        os.chdir(job["cwd"])
        os.execvpe(job["argv"][0], job["argv"], job["environment"])  # noqa: S606 - it is the command to contain.
    except OSError as error:
        status += isinstance(error, FileNotFoundError)
        os.write(2, os.fsencode(f"remit: {job['argv'][0]}: {error.strerror}, inside the sandbox\n"))
    finally:
        os._exit(status)


def take_input(channel: wire.Channel, stdin: int) -> None:
    try:
        while True:
            kind, data = channel.receive()
            with contextlib.suppress(OSError):
                if kind == wire.WINDOW:
                    fcntl.ioctl(stdin, termios.TIOCSWINSZ, data)
                elif data:
                    wire.write_all(stdin, data)
                elif not os.isatty(stdin):
                    os.close(stdin)
    finally:
        os._exit(0)  # remit has gone.


def pass_output(channel: wire.Channel, kind: bytes, descriptor: int) -> None:
    for chunk in wire.chunks(descriptor):
        channel.send(kind, chunk)


def report_processes(channel: wire.Channel) -> None:
    def are_own() -> Iterator[bool]:
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{name}/status", "rb") as status:
                yield name != "1" and b"\nUid:\t%d\t" % USER in status.read()

    last = 0
    while True:
        time.sleep(0.1)
        if (count := sum(are_own())) != last:
            channel.send_json(wire.PROCESSES, last := count)


def run(channel: wire.Channel, job: dict[str, Any]) -> int:
    if job["window"]:
        stdin, theirs = os.openpty()
        fcntl.ioctl(stdin, termios.TIOCSWINSZ, bytes.fromhex(job["window"]))
        streams, outputs = [theirs] * 3, {wire.STDOUT: stdin}
    else:
        (source, stdin), (out, out_end), (errors, errors_end) = os.pipe(), os.pipe(), os.pipe()
        streams, outputs = [source, out_end, errors_end], {wire.STDOUT: out, wire.STDERR: errors}
    for descriptor in streams:
        os.fchown(descriptor, USER, USER)  # Or /dev/stdout could not be opened.
    channel.send(wire.READY)
    child = os.fork()
    if child == 0:
        become_command(job, streams)
    for descriptor in set(streams):
        os.close(descriptor)
    passing = [wire.in_background(pass_output, channel, *each) for each in outputs.items()]
    wire.in_background(take_input, channel, stdin)
    wire.in_background(report_processes, channel)
    # Orphans fall to the first process. None is left to change a file while it is being sent.
    while (ended := os.wait())[0] != child:
        pass
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()
    for thread in passing:
        thread.join()
    status = os.waitstatus_to_exitcode(ended[1])
    return 128 - status if status < 0 else status


def serve(channel: wire.Channel) -> None:
    job = json.loads(channel.receive()[1])
    enter_new_root(set(job["mounts"]))
    set_up_loopback()
    take_files(channel)
    os.makedirs(job["cwd"], exist_ok=True)
    seal(job["mounts"])
    before = look(job["mounts"])
    status = run(channel, job)
    after = look(job["mounts"])
    for path in sorted(before, reverse=True):
        if path not in after or after[path][0] != before[path][0]:
            channel.send_json(wire.ENTRY, {"path": path, "kind": "deleted"})
    for path in sorted(after):
        if after[path] != before.get(path):
            channel.send_entry(path, path)
    channel.send_json(wire.EXIT, status)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("This is remit's guest agent. It runs only as the first process of a microVM.")
    os.umask(0o022)
    listener = socket.socket(socket.AF_VSOCK)
    listener.bind((socket.VMADDR_CID_ANY, wire.AGENT_PORT))
    listener.listen(1)
    channel = wire.Channel.over(listener.accept()[0])
    listener.close()
    channel.send(wire.HELLO, wire.VERSION)
    try:
        serve(channel)
    except OSError as error:
        channel.send(wire.FAILURE, str(error).encode(errors="replace"))
    # Were it to end now, the machine could stop with the last frames unsent. remit stops it, once it has them.
    time.sleep(60)


if __name__ == "__main__":
    main()
