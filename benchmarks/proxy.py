"""Measures what the MCP proxy adds to a call: `make bench-mcp`. Direct and proxied samples alternate, in one run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / ".cache/mcp/node_modules/.bin"
SAMPLES = 1000
TARGET_MS = 2


class Client:
    def __init__(self, command, folder):
        environment = {"HOME": str(folder.parent), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=folder, env=environment
        )
        self.number = 0
        client = {"name": "bench", "version": "1"}
        self.time("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.time("tools/list", {})

    def time(self, method, params):
        """Return the milliseconds until the whole answer has been read."""
        self.number += 1
        line = json.dumps({"jsonrpc": "2.0", "id": self.number, "method": method, "params": params}).encode() + b"\n"
        began = time.perf_counter()
        self.process.stdin.write(line)
        self.process.stdin.flush()
        while True:
            data, ended = self.process.stdout.readline(), time.perf_counter()
            if (answer := json.loads(data)).get("id") == self.number:
                assert not answer["result"].get("isError"), answer
                return (ended - began) * 1000

    def close(self):
        self.process.stdin.close()
        self.process.wait()


def compare(title, server, folder, call, *, samples=SAMPLES, run=1, pause=0.0, options=()):
    """Each side makes `run` calls in a row. With a `pause`, the proxy has finished with one call before the next."""
    proxy = [Path(sys.executable).with_name("remit"), "mcp", "proxy", "--name", "bench", *options, "--"]
    sides = {Client(server, folder): [], Client([*proxy, *server], folder): []}
    for start in range(0, samples, run):
        for client, times in sides.items():
            times += [client.time("tools/call", call(number)) for number in range(start, start + run)]
            time.sleep(pause)
    direct, proxied = map(statistics.median, sides.values())
    for client in sides:
        client.close()
    print(f"{title:<48} direct {direct:7.2f} ms   proxied {proxied:7.2f} ms   added {proxied - direct:6.2f} ms")
    return proxied - direct


def echo(number):
    return {"name": "echo", "arguments": {"message": f"message {number}"}}


def read(number):
    return {"name": "read_text_file", "arguments": {"path": f"file{number}.txt"}}


def read_large(_):
    return {"name": "read_text_file", "arguments": {"path": "large.txt"}}


def main():
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "project")).mkdir()
        for number in range(SAMPLES):
            (folder / f"file{number}.txt").write_text(f"line {number} of an ordinary file\n" * 30)
        (folder / "large.txt").write_text("0123456789abcdefghi\n" * 1_000_000)
        everything, filesystem = [PROGRAMS / "mcp-server-everything"], [PROGRAMS / "mcp-server-filesystem", folder]
        wrapped = ("--host", "claude-desktop")
        added = [
            compare("echo", everything, folder, echo, pause=0.002),
            compare("echo, back to back", everything, folder, echo, run=100, pause=0.002),
            compare("Reading a file", filesystem, folder, read, pause=0.002),
            compare("Reading a file, back to back", filesystem, folder, read, run=100, pause=0.002),
            compare("Reading a file, as wrap starts the proxy", filesystem, folder, read, pause=0.002, options=wrapped),
        ]
        compare("Reading 20 MB", filesystem, folder, read_large, samples=3, pause=1)
    print(f"The most added to an ordinary call is {max(added):.2f} ms, against a target of {TARGET_MS}.")
    return int(max(added) >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
