"""Starts proxies and servers for a user, and speaks to them in raw lines."""

import contextlib
import itertools
import json
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import AcceptContracts, Approve
from remit.gate.gate import Gate
from remit.gate.holds import State

SUPPORT = Path(__file__).parent
INSTALLED = SUPPORT.parents[1] / ".cache/mcp"
CONTRACTS = """
[mcp__test__do]
result = "own"

[mcp__test__send]
effects = ["message.send"]
steering = { to = "email" }
result = "own"
"""


def installed(path):
    if not (INSTALLED / path).exists():
        pytest.skip(f"{path} is not installed: run `make mcp-servers`")
    return str(INSTALLED / path)


def npm_program(name):
    return [installed("node_modules/.bin/node"), installed(f"node_modules/.bin/{name}")]


def tool(name, **more):
    return {"name": name, "description": f"The {name} tool.", "inputSchema": {"type": "object"}} | more


def text_of(answer):
    return answer["result"]["content"][0]["text"]


def eventually(look, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Client:
    def __init__(self, process, errors):
        self.process, self._errors = process, errors
        self.lines, self._ids = queue.Queue(), itertools.count(1)
        threading.Thread(target=lambda: [self.lines.put(line) for line in process.stdout], daemon=True).start()

    @property
    def stderr(self):
        return self._errors.read_text()

    def write(self, data):
        self.process.stdin.write((data if isinstance(data, bytes) else data.encode()) + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0"} | message))

    def read(self):
        return json.loads(self.lines.get(timeout=30))

    def ask(self, method, /, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        while "method" in (answer := self.read()):
            pass
        assert answer["id"] == number, answer
        return answer

    def call(self, name, /, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)

    def tools(self):
        return [each["name"] for each in self.ask("tools/list")["result"]["tools"]]

    def hello(self, **capabilities):
        self.ask(
            "initialize",
            protocolVersion="2025-11-25",
            capabilities=capabilities,
            clientInfo={"name": "t", "version": "1"},
        )
        self.send(method="notifications/initialized")
        return self


class Rig(contextlib.ExitStack):
    def __init__(self, user, folder):
        super().__init__()
        self.user, self.folder, self._numbers = user, folder, itertools.count()
        self.server = [sys.executable, "-I", "-S", str(SUPPORT / "mcp_server.py"), str(folder)]
        self.offer(tool("do"), tool("send"), tool("other"))
        (folder / "log").touch()
        user.environment["PATH"] = f"{INSTALLED}/node_modules/.bin:{os.defpath}"

    def offer(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def heard(self, method=None):
        found = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [each for each in found if method in (None, each.get("method"))]

    def command(self, *options, name="test", server=None):
        behind = [] if "--url" in options else ["--", *(server or self.server)]
        return list(map(str, [self.user.program, "mcp", "proxy", "--name", name, *options, *behind]))

    def start(self, command, **variables):
        errors = self.folder / f"stderr-{next(self._numbers)}"
        with errors.open("wb") as file:
            process = subprocess.Popen(
                command, stdin=-1, stdout=-1, stderr=file, cwd=self.user.project, env=self.user.environment | variables
            )
        self.callback(self._stop, client := Client(process, errors))
        return client

    def proxy(self, *options, **how):
        return self.start(self.command(*options, **how)).hello()

    def listener(self, *options, **how):
        client = self.start(self.command("--listen", 0, *options, **how))
        return eventually(lambda: client.stderr.partition(" at ")[2].strip())

    def http_server(self, command):
        """Start a server that takes its port from PORT, and return its address and its process."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        client = self.start(command, PORT=str(port))

        def is_up():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(is_up)
        return f"http://127.0.0.1:{port}/mcp", client.process

    @contextlib.contextmanager
    def gate(self):
        upkeep.set_up(self.user.state)
        with contextlib.closing(Gate(self.user.state)) as gate:
            yield gate

    def change(self, change):
        with self.gate() as gate:
            return Admin(gate, "test").apply(change)

    def accept(self, contracts=CONTRACTS):
        self.change(AcceptContracts(contracts))
        return self

    def holds(self, state=State.PENDING):
        with self.gate() as gate, gate.vault.transaction():
            return gate.holds.in_states([state])

    def approve(self):
        [hold] = eventually(self.holds)
        self.change(Approve(hold.id, hold.digest))

    def receipts(self, **wanted):
        with self.gate() as gate:
            found = list(gate.ledger.newest_first())[::-1]
        return [each for each in found if all(getattr(each, name) == value for name, value in wanted.items())]

    def _stop(self, client):
        client.process.terminate()
        client.process.wait(20)
        assert "Traceback" not in client.stderr, client.stderr
