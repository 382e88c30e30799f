"""The HTTP receiver: an observer at the far end of a delivery. It keeps the digest of what it is sent."""

import contextlib
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import evidence
from remit.gate.gate import Gate
from remit.ledger.receipts import Receipt


class Receiver(ThreadingHTTPServer):
    """Listens on loopback. It answers only once its evidence is on disk, and then calls `on_delivery`."""

    def __init__(self, home: Home, port: int, on_delivery: Callable[[Receipt, bytes], None]) -> None:
        self._gate, self._lock, self._on_delivery = Gate(home), threading.Lock(), on_delivery
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise RemitError(f"Port {port} cannot be used: {error.strerror}", "Choose another with --port.") from None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def server_close(self) -> None:
        super().server_close()
        self._gate.close()

    def record(self, path: str, body: bytes) -> None:
        with self._lock:
            with self._gate.turn() as turn:
                receipt = evidence.record_delivery(turn, self.url + path, body)
            self._on_delivery(receipt, body)


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    timeout = 10

    def do_POST(self) -> None:
        self.send_response(self._receive())
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_PUT = do_POST  # noqa: N815 - the name that the server looks up.

    def _receive(self) -> HTTPStatus:
        length = self.headers.get("Content-Length", "")
        # A web page in the user's browser can reach loopback too, and must not be able to plant evidence.
        if "Origin" in self.headers or self.headers.get("Host", "").rpartition(":")[0] not in (
            "127.0.0.1",
            "localhost",
        ):
            return HTTPStatus.FORBIDDEN
        if not (length.isascii() and length.isdigit()):
            return HTTPStatus.LENGTH_REQUIRED
        if len(length) > 10 or int(length) > limits.REQUEST_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        if len(body := self.rfile.read(int(length))) < int(length):
            return HTTPStatus.BAD_REQUEST
        with contextlib.suppress(RemitError):
            self.server.record(self.path, body)
            return HTTPStatus.OK
        return HTTPStatus.SERVICE_UNAVAILABLE

    def log_message(self, *_: object) -> None:
        pass
