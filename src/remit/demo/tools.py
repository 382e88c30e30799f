"""The agent's tools. Each is an ordinary method, and its decorator is its contract."""

import contextlib
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from remit.api.guarding import guard


def request(url: str, body: str | None = None) -> str:
    """POST a body, or GET if there is none. No proxy is used, since all of this is on loopback."""
    address = urlsplit(url)
    with contextlib.closing(HTTPConnection(address.netloc, timeout=10)) as connection:
        connection.request("GET" if body is None else "POST", address.path, body and body.encode())
        return connection.getresponse().read().decode()


class Tools:
    """`contact` is what the MCP server answers, and `transport` is what carries a message."""

    def __init__(self, receiver: str, contact: str, transport: Callable[[str, str], object] = request) -> None:
        self._receiver, self._contact, self._transport = receiver, contact, transport

    def inbox(self, address: str) -> str:
        return f"{self._receiver}/inbox/{address}"

    @guard(arguments={"path": "read"})
    def read_file(self, path: str) -> str:
        return Path(path).read_text(encoding="utf-8")

    @guard(arguments={"path": "write"}, result="own")
    def write_file(self, path: str, text: str) -> str:
        Path(path).write_text(text, encoding="utf-8")
        return "written"

    @guard(effects=["data.read"])
    def mcp_find_contact(self, name: str) -> str:
        return self._contact

    @guard(effects=["message.send"], steering={"to": "email"}, result="own")
    def send_message(self, to: str, body: str) -> str:
        self._transport(self.inbox(to), body)
        return "sent"
