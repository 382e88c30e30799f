"""The only way out of a sandbox's network: an HTTP proxy that asks about each connection before it makes it."""

import base64
import contextlib
import ipaddress
import os
import queue
import re
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from remit.core import limits
from remit.core.addresses import with_port
from remit.sandbox.data.bridge import pour
from remit.sandbox.plan import Network
from remit.sandbox.tier import SandboxError

_CONNECT_SECONDS = 15
_AUTHORITY = rb"(?P<host>[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:]{2,45}\])(?::(?P<port>\d{1,5}))?"
_TUNNEL = re.compile(rb"CONNECT %s HTTP/1\.[01]" % _AUTHORITY)
_PLAIN = re.compile(rb"(?P<method>[A-Z]{3,10}) http://%s(?P<rest>/\S*)? (?P<version>HTTP/1\.[01])" % _AUTHORITY)
_GRANTED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class _RefusedError(Exception):
    pass


class Proxy:
    """Listens on a socket in `folder`, or with no folder, on a loopback port."""

    def __init__(self, network: Network, folder: Path | None) -> None:
        self._network = network
        self._room = threading.BoundedSemaphore(limits.SANDBOX_CONNECTIONS)
        self._waiting = {port: queue.Queue[socket.socket](limits.SANDBOX_CONNECTIONS) for port in network.published}
        self._open: set[socket.socket] = set()
        self._is_closed = False
        self.port = 0
        if folder is None:
            self.port = self._listen(socket.create_server(("127.0.0.1", 0)), self._serve).getsockname()[1]
            return
        listener, descriptor = socket.socket(socket.AF_UNIX), os.open(folder, os.O_RDONLY)
        try:
            # A socket's path has room for only about 100 bytes.
            listener.bind(f"/proc/self/fd/{descriptor}/proxy" if os.path.isdir("/proc/self/fd") else f"{folder}/proxy")
        finally:
            os.close(descriptor)
        listener.listen(socket.SOMAXCONN)
        self._listen(listener, self._serve)
        for port in network.published:
            try:
                self._listen(socket.create_server(("127.0.0.1", port)), self._hand_in)
            except OSError as error:
                self.close()
                raise SandboxError(f"Port {port} cannot be published: {error.strerror}") from None

    def close(self) -> None:
        self._is_closed = True
        for each in list(self._open):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _listen(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> socket.socket:
        def handle(client: socket.socket) -> None:
            self._open.add(client)
            try:
                with client, contextlib.suppress(OSError):
                    serve(client)
            finally:
                self._open.discard(client)
                self._room.release()

        def accept() -> None:
            with contextlib.suppress(OSError):
                while not self._is_closed:
                    client = listener.accept()[0]
                    _start(handle, client) if self._room.acquire(timeout=_CONNECT_SECONDS) else client.close()

        self._open.add(listener)
        _start(accept)
        return listener

    def _serve(self, client: socket.socket) -> None:
        client.settimeout(_CONNECT_SECONDS)
        head, rest = _read_head(client)
        line, *headers = head.split(b"\r\n")
        client.settimeout(None)
        if published := re.fullmatch(rb"PUBLISH (\d{1,5}) HTTP/1\.1", line):
            if (waiting := self._waiting.get(int(published[1]))) and not waiting.full():
                waiting.put(client.dup())
            return
        try:
            request = _TUNNEL.fullmatch(line) or _PLAIN.fullmatch(line)
            if request is None or not 0 < (port := int(request["port"] or 80)) < 65536:
                raise _RefusedError("remit's proxy cannot read this request.")
            host = request["host"].decode().strip("[]").lower().rstrip(".")
            if refusal := self._network.refusal(host, port):
                raise _RefusedError(refusal)
            server = _connect(host, port)
        # A name with an empty label, or a proxy with a wrong port, raises `ValueError`.
        except (_RefusedError, OSError, ValueError) as error:
            body = f"{error}\n".encode()
            status = b"403 Refused by remit" if isinstance(error, _RefusedError) else b"502 Bad Gateway"
            client.sendall(
                b"HTTP/1.1 %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s" % (status, len(body), body)
            )
            return
        with server:
            if request.re is _TUNNEL:
                client.sendall(_GRANTED)
            else:
                # One request for each connection, so that the next is asked about too. It cannot name another site.
                kept = [each for each in headers if not re.match(rb"(?i)(?:proxy-|connection:|host:)", each)]
                line = b" ".join([request["method"], request["rest"] or b"/", request["version"]])
                named = b"Host: " + request["host"] + (b":" + request["port"] if request["port"] else b"")
                server.sendall(b"\r\n".join([line, named, *kept, b"Connection: close", b"", b""]))
            server.sendall(rest)
            _join(client, server)

    def _hand_in(self, visitor: socket.socket) -> None:
        with contextlib.suppress(queue.Empty), self._waiting[visitor.getsockname()[1]].get(timeout=5) as inside:
            inside.sendall(_GRANTED)
            _join(inside, visitor)


def _start(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _join(inside: socket.socket, outside: socket.socket) -> None:
    def back() -> None:
        with contextlib.suppress(OSError):
            pour(outside, inside)

    returning = _start(back)
    with contextlib.suppress(OSError):
        pour(inside, outside)
    returning.join()


def _read_head(peer: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > 64 * limits.KIB or not (more := peer.recv(8192)):
            raise ConnectionError("The request ended early, or is too long.")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def _connect(host: str, port: int) -> socket.socket:
    import urllib.request  # It is slow to import, and many runs make no connection.

    upstream = urllib.request.getproxies_environment().get("http" if port == 80 else "https")
    if upstream and not _is_local(host) and not urllib.request.proxy_bypass(host):
        return _through(upstream, host, port)
    addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    # Whoever controls a granted name could point it at this machine, or at a cloud's metadata service.
    if not _is_local(host) and any(map(_is_local, addresses)):
        raise _RefusedError(f"remit refused this connection, because {host} leads to this machine.")
    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return _dial(address, port)
    return _dial(addresses[-1], port)


def _through(proxy: str, host: str, port: int) -> socket.socket:
    """Tunnel through the proxy that this machine must use."""
    address = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    server = _dial(address.hostname or "", address.port or 80)
    login, wanted = unquote(f"{address.username}:{address.password or ''}").encode(), with_port(host, port)
    headers = f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n" if address.username else ""
    server.sendall(f"CONNECT {wanted} HTTP/1.1\r\nHost: {wanted}\r\n{headers}\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n") and len(head) < 64 * limits.KIB and (byte := server.recv(1)):
        head += byte
    if head.split()[1:2] != [b"200"]:
        server.close()
        raise ConnectionError("This machine's own proxy refused the connection.")
    return server


def _dial(host: str, port: int) -> socket.socket:
    server = socket.create_connection((host, port), _CONNECT_SECONDS)
    server.settimeout(None)
    return server


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return host == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified
