"""Measures remit beside its peers, in one run: the hook, the service and the command line."""

import argparse
import contextlib
import functools
import itertools
import json
import os
import selectors
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from measuring import medians, report

from remit.core.home import Home
from remit.gate import upkeep
from remit.hosts import hook_client
from remit.hosts.settings import SettingsFile
from remit.service import client

REMIT = Path(sys.executable).with_name("remit")
SESSIONS = 64
# Each use has its own number, so that nothing is answered from a cache.
COMMANDS = [
    "git status --short && git diff --stat HEAD~{}",
    "pytest -q tests/test_{}.py 2>&1 | tail -20",
    "cd src && sed -i 's/old/new/g' app{}.py",
    "rm -rf build/{} && npm run build",
    "git reset --hard HEAD~{}",
]


class Install:
    """remit, protecting a home folder of its own."""

    def __init__(self, folder, policies=0):
        self.project = folder / "project"
        (self.project / ".git").mkdir(parents=True)
        (self.project / "src").mkdir()
        self.home = Home(folder / "state")
        self.environment = {"HOME": str(folder), "PATH": os.environ["PATH"], "REMIT_HOME": str(self.home.root)}
        subprocess.run(
            [REMIT, "protect", "claude-code", "--yes"], env=self.environment, check=True, capture_output=True
        )
        self.hook = SettingsFile(folder / ".claude/settings.json").hooks()["PreToolUse"][0]["command"]
        tools = ["Bash", *(f"tool{number}" for number in range(policies))][:policies]
        policy = 'forbid(principal, action == Action::"tool_call::{}", resource) when {{ context.tool_input has x }};\n'
        (self.home.policies / "many.cedar").write_text("".join(map(policy.format, tools)))
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(self.project), "tool_name": "Bash"}
        commands = (command.format(number) for number in itertools.count() for command in COMMANDS)
        self.payloads = (json.dumps(event | {"tool_input": {"command": command}}).encode() for command in commands)

    def launch(self, command):
        """Start a hook as the host does, and wait for its reply."""
        payload = next(self.payloads)
        argv = ["/bin/sh", "-c", command]
        result = subprocess.run(
            argv, input=payload, env=self.environment, cwd=self.project, capture_output=True, check=True
        )
        assert bool(result.stdout) == (b"--hard" in payload), result

    def body(self, payload):
        return f"HOME={self.environment['HOME']}\0\0".encode() + payload

    def over_socket(self):
        body = self.body(next(self.payloads))
        reply = hook_client.exchange(str(self.home.root), "agent", [b"hook", b"claude-code", b"PreToolUse"], body)
        assert bool(reply) == (b"--hard" in body), reply

    def tell(self, session, event, **fields):
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(self.project)} | fields
        body = self.body(json.dumps(payload).encode())
        return hook_client.exchange(str(self.home.root), "agent", [b"hook", b"claude-code", event.encode()], body)

    def browse(self, session, calls):
        """Make calls that each return 10 KB, with links, addresses and a secret in it."""
        for number in range(calls):
            if number % 100 == 0:
                self.tell(session, "UserPromptSubmit", prompt=f"Look into topic {number}. " * 20)
            links = (f"https://site{number}.example.net/{place} by u{place}@example.net" for place in range(20))
            text = f"api_key = k{number:08}Qz81mPx\n" + "".join(f"{link} {'word ' * 90}\n" for link in links)
            call = {
                "tool_name": "WebSearch",
                "tool_input": {"query": f"topic {number}"},
                "tool_use_id": f"{session}{number}",
            }
            assert not self.tell(session, "PreToolUse", **call)
            self.tell(session, "PostToolUse", tool_response=text, **call)

    def follow_link(self, session):
        """This takes every kind of look into a session's past: its prompts, links and labels."""
        address = "https://site0.example.net/7"
        assert not self.tell(session, "PreToolUse", tool_name="WebFetch", tool_input={"url": address})

    def resident_megabytes(self):
        pid = str(client.running_pid(self.home))
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", pid])) / 1024


def sign_and_commit(folder):
    key, database = Ed25519PrivateKey.generate(), sqlite3.connect(folder / "floor.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE receipts (body, signature)"
    )
    body = b"x" * 700
    return lambda: database.execute("INSERT INTO receipts VALUES (?, ?)", (body, key.sign(body)))


def under_load(install, seconds):
    """Return the decisions a second, and each one's wait in milliseconds. A session asks again once answered."""
    waits, began = [], time.perf_counter()
    with upkeep.open_ledger(install.home) as ledger, selectors.DefaultSelector() as waiting:
        before = ledger.head().receipts

        def ask(session):
            body = install.body(next(install.payloads).replace(b'"s"', b'"load%d"' % session))
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(str(install.home.agent_socket))
            connection.sendall(b"%s hook claude-code PreToolUse %d\n%s" % (hook_client.PROTOCOL, len(body), body))
            waiting.register(connection, selectors.EVENT_READ, (session, time.perf_counter(), b"--hard" in body))

        for session in range(SESSIONS):
            ask(session)
        while waiting.get_map():
            for (connection, _, _, (session, asked, is_held)), _ in waiting.select():
                reply = connection.recv(65536)
                assert b'"ask"' in reply if is_held else reply == hook_client.PROTOCOL + b" 0\n", reply
                waits.append((time.perf_counter() - asked) * 1000)
                waiting.unregister(connection)
                connection.close()
                if time.perf_counter() - began < seconds:
                    ask(session)
        rate = len(waits) / (time.perf_counter() - began)
        assert ledger.verify().receipts >= before + len(waits)
    return rate, waits


def run_quietly(install, *argv):
    return lambda: subprocess.run(argv, env=install.environment, check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the cc-safety-net program")
    peer = f"{parser.parse_args().peer.absolute()} hook --coding-cli"
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        plain, ten, thousand = (Install(folder / str(count), count) for count in (0, 10, 1000))
        for install in (plain, ten, thousand):
            stack.callback(client.stop, install.home)
        stack.enter_context(contextlib.chdir("/"))

        ours, theirs = medians(lambda: plain.launch(plain.hook), lambda: plain.launch(peer), 20, 5)
        figures = f"{ours:.1f} ms, cc-safety-net {theirs:.1f} ms, {theirs / ours:.1f} times faster (target 8)"
        results = [report("Launch to reply", figures, theirs / ours >= 8)]

        bare = run_quietly(plain, sys.executable, "-I", "-S", "-c", "import posix; posix._exit(0)")
        for name, action, target in (
            ("That hook", lambda: plain.launch(plain.hook), None),
            ("remit --help", run_quietly(plain, REMIT, "--help"), 150),
        ):
            ours, floor = medians(action, bare, 10, 5)
            figures = f"{ours:.1f} ms, a Python that does nothing {floor:.1f} ms" + (
                f" (target {target} ms)" if target else ""
            )
            results.append(report(name, figures, target is None or ours <= target))

        ours, floor = medians(plain.over_socket, sign_and_commit(folder), 20, 100)
        figures = f"{ours:.2f} ms, sign and commit alone {floor:.2f} ms, {ours / floor:.1f} times (target 8)"
        results.append(report("Over the socket", figures, ours / floor <= 8))

        rate, waits = under_load(plain, 10)
        figures = f"{rate:,.0f} a second (target 1,000), p99 {statistics.quantiles(waits, n=100)[-1]:.0f} ms"
        results.append(
            report(f"From {SESSIONS} sessions", f"{figures}; bare commits {1000 / floor:,.0f}", rate >= 1000)
        )

        few, many = medians(ten.over_socket, thousand.over_socket, 20, 50)
        figures = f"{many:.2f} ms, with 10 {few:.2f} ms, {many / few:.2f} times (target 2)"
        results.append(report("With 1,000 policies", figures, many / few <= 2))

        size = plain.resident_megabytes()
        results.append(report("Idle service, after those calls", f"{size:.0f} MB (target 100)", size < 100))

        new, old = (Install(folder / name) for name in ("new", "old"))
        for install, calls in ((new, 1), (old, 10_000)):
            stack.callback(client.stop, install.home)
            install.browse("s", calls)
        for name, act in (("a command", Install.over_socket), ("a link", lambda each: each.follow_link("s"))):
            fresh, long = medians(functools.partial(act, new), functools.partial(act, old), 20, 50)
            figures = f"{long:.2f} ms, in a new session {fresh:.2f} ms, {long / fresh:.2f} times (target 2)"
            results.append(report(f"After 10,000 calls and 100 MB, {name}", figures, long / fresh <= 2))
        size = old.resident_megabytes()
        results.append(
            report("That service", f"{size:.0f} MB, the new one {new.resident_megabytes():.0f} MB", size < 100)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
