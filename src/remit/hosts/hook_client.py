"""The hook: passes a host's event to the service, and prints the answer.

A copy of this file, in the state folder, is run by `python -I -S` before every tool call. So it imports only
modules that are built into Python, until it has to start the service. Whatever goes wrong, it denies.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys
import time

PROTOCOL = b"remit/1"
# The format of HOST.json, which is beside the copy and has that host's form of denial.
FORMS = "remit-hook/1"
# A reply that begins with this names a hold in the inbox. The rest of it is what to say if nobody answers in time.
PENDING = b"\0pending "
POLL_SECONDS = 0.15
DEADLINE_SECONDS = 20
START_SECONDS = 10
REQUEST_BYTES = 8 * 1024 * 1024
SHOWN_VARIABLES = (b"USER", b"LOGNAME", b"CLAUDE_CODE_ENTRYPOINT")
# The service outlives this hook, and gets none of the agent's secrets. The last few let it show a notification.
_SERVICE_VARIABLES = ("HOME", "LANG", "LC_ALL", "TZ", "PATH", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
REPAIR = "Ask the user to run `remit doctor --repair` in a terminal, or `remit unprotect` to remove the hook."
_UPGRADE = "Ask the user to upgrade remit, or to run `remit unprotect` to remove the hook."


class HookError(Exception):
    pass


def exchange(root: str, side: str, words: list[bytes], body: bytes, timeout: float | None = None) -> bytes:
    """Send one request to the `agent` or `admin` socket. Each message is a line that ends in a length, then a body."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        _connect(connection, f"{root}/{side}")
        connection.settimeout(timeout)
        connection.sendall(b" ".join([PROTOCOL, *words, b"%d\n" % len(body)]) + body)
        chunks = []
        while chunk := connection.recv(65536):
            chunks.append(chunk)
    finally:
        connection.close()
    line, _, reply = b"".join(chunks).partition(b"\n")
    if line != b"%s %d" % (PROTOCOL, len(reply)):
        raise ConnectionError("the service stopped without answering")
    return reply


def _connect(connection: _socket.socket, folder: str) -> None:
    if len(f"{folder}/socket".encode(errors="replace")) < 100:
        return connection.connect(f"{folder}/socket")
    # A socket's path has room for only about 100 bytes, so a long one is named from its folder.
    is_linux = sys.platform == "linux"
    descriptor = posix.open(folder if is_linux else ".", posix.O_RDONLY)
    try:
        if is_linux:
            return connection.connect(f"/proc/self/fd/{descriptor}/socket")
        posix.chdir(folder)
        return connection.connect("socket")
    finally:
        if not is_linux:
            posix.fchdir(descriptor)
        posix.close(descriptor)


def start_service(root: str) -> None:
    """Return once the service answers. Of several callers at once, one starts it and the others wait."""
    import fcntl
    import os
    import subprocess

    with open(f"{root}/start.lock", "a+", errors="replace") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        service, deadline = None, time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            try:
                exchange(root, "agent", [b"ping"], b"", 5)
                return
            except OSError:
                pass
            if service is None:
                kept = {name: os.environ[name] for name in _SERVICE_VARIABLES if name in os.environ}
                with open(f"{root}/start.log", "wb") as errors:
                    service = subprocess.Popen(
                        [sys.executable, "-E", "-P", "-m", "remit.service"],
                        env=kept | {"REMIT_HOME": root},
                        cwd="/",
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=errors,
                        start_new_session=True,
                    )
            elif service.poll() is not None:
                with open(f"{root}/start.log", errors="replace") as text:
                    cause = ["it exited", *text.read().splitlines()][-1]
                raise HookError(f"its service could not start: {cause.partition('. ')[0].rstrip('.')}")
            time.sleep(0.01)
    raise HookError(f"its service did not start within {START_SECONDS} seconds")


def _input() -> bytes:
    chunks, size = [], 0
    while chunk := posix.read(0, 1 << 20):
        size += len(chunk)
        # Some of the excess is read and dropped, so that the host does not see a broken pipe and take it for a crash.
        if size <= REQUEST_BYTES:
            chunks.append(chunk)
        elif size > 32 * REQUEST_BYTES:
            break
    if size > REQUEST_BYTES:
        raise HookError(f"the call is larger than {REQUEST_BYTES >> 20} MiB")
    return b"".join(chunks)


def _send(root: str, words: list[bytes], body: bytes) -> bytes:
    _signal.alarm(DEADLINE_SECONDS)
    try:
        return exchange(root, "agent", words, body)
    except OSError:
        start_service(root)
        return exchange(root, "agent", words, body)


def _ask(root: str, arguments: list[str]) -> bytes:
    """The arguments are the host and the event, and perhaps who answers holds and for how many seconds to wait."""
    deadline = time.monotonic() + (int(arguments[3]) if arguments[3:] else 0)
    # Every variable's name is sent, and its value only if that is a path.
    variables = b"\0".join(
        name + b"=" + value if value[:1] == b"/" or name in SHOWN_VARIABLES else name
        for name, value in posix.environ.items()
        if name
    )
    words, body = [b"hook", *map(str.encode, arguments)], variables + b"\0\0" + _input()
    reply = _send(root, words, body)
    while reply.startswith(PENDING):
        hold, _, reply = reply[len(PENDING) :].partition(b"\n")
        state, host_process = b"pending", posix.getppid()
        # Once the host has gone, nothing would run the call, so an approval must not be spent on it.
        while state == b"pending" and time.monotonic() < deadline and posix.getppid() == host_process:
            time.sleep(POLL_SECONDS)
            state = _send(root, [b"hold", hold], b"")
        if state != b"pending" and time.monotonic() < deadline + 1:
            reply = _send(root, [*words, hold], body)
    return reply


def _too_slow(*_: object) -> None:
    raise HookError(f"it got no answer within {DEADLINE_SECONDS} seconds")


def _denial(folder: str, host: str, event: str, error: BaseException) -> bytes:
    """Fill in the host's form of denial. An event that has none needs no answer."""
    import json

    with open(f"{folder}/{host}.json", "rb") as file:
        forms = json.load(file)
    is_known = forms.get("format", FORMS) == FORMS
    if not is_known or event in forms["results"]:
        # The agent may now have read something that the gate has not.
        with open(f"{folder}/../lost-result", "wb") as file:
            file.write(b"\n")
    if not is_known:
        # The command that runs the hook makes a denial of any failure.
        sys.exit(f"{folder}/{host}.json was written by a newer remit. {_UPGRADE}")
    form: str = forms["denials"].get(event, "")
    cause = str(error) if isinstance(error, HookError) else f"{type(error).__name__}: {error}"
    remedy = "Send it in smaller parts." if "MiB" in cause else _UPGRADE if "a newer remit" in cause else REPAIR
    return form.replace("REASON", json.dumps(f"remit denied this call, because {cause}. {remedy}")[1:-1]).encode()


def main(folder: str) -> None:
    host, event = sys.argv[1:3]
    _signal.signal(_signal.SIGALRM, _too_slow)
    _signal.alarm(DEADLINE_SECONDS)
    try:
        reply = _ask(folder.rpartition("/")[0], sys.argv[1:])
    except BaseException as error:  # noqa: BLE001 - a host runs the tool when its hook crashes.
        _signal.alarm(0)
        reply = _denial(folder, host, event, error)
    while reply:
        reply = reply[posix.write(1, reply) :]
    posix._exit(0)
