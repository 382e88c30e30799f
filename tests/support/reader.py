"""Follows one page as its reader would, at a terminal in a fresh home. It needs a network of its own, for the usual ports.

CONTRIBUTING.md says how a page's blocks are read. It prints each command and what came of it.
"""

import contextlib
import os
import pty
import re
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import ModelServer, call
from tests.support.pages import Page
from tests.support.user import User

# Commands that go on until they are stopped, and what each prints once it is ready.
SERVERS = {
    "remit approvals watch": "Ctrl+C",
    "remit console": "Ctrl+C",
    "remit fleet serve": "anyone",
    "remit up": "HTTP input",
}
# Variables, functions and the folder last from one command to the next.
SHELL = """set -a; source ~/.session; trap '{ export -p; declare -f; printf "cd %q\\n" "$PWD"; } > ~/.session' EXIT
set -eo pipefail\n"""
SILENCE_SECONDS = 120


class Reader:
    def __init__(self, user, model, stack):
        self.user, self.stack, self.said, self.hold = user, stack, "", None
        (programs := user.home / ".local/bin").mkdir(parents=True)
        # The host is there to be found and started. Its calls are sent through the installed hook.
        (programs / "claude").write_text("#!/bin/sh\n")
        (programs / "claude").chmod(0o755)
        (user.home / ".session").write_text("")
        subprocess.run(["git", "init", "-q", user.project], env=user.environment, check=True)
        self.environment = user.environment | {
            "PATH": f"{programs}:{user.program.parent}:{os.defpath}",
            "BROWSER": "true",
            "COLUMNS": "200",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "OPENAI_BASE_URL": f"{model.url}/v1",
        }

    def follow(self, block):
        if block.note.startswith("not run: "):
            return
        if block.note.startswith("the agent runs: "):
            self.said = self.user.ask(block.note.partition(": ")[2])[1]
            self.hold = re.search(r"remit allow (\d+)", self.said)[1]
        else:
            assert not block.note, f"The note {block.note!r} means nothing"
        if block.language == "sh":
            self.said = "".join(map(self.type, block.commands))
        elif block.language == "text":
            for line in block.text.splitlines():
                pattern = ".*".join(re.escape(part.strip()) for part in _plain(line).split("…"))
                assert re.search(pattern, "\n".join(map(_plain, self.said.splitlines()))), f"It did not print {line!r}"
        else:
            self.save(block)

    def save(self, block):
        name, _, text = block.text.partition("\n")
        folder = self.type("pwd").strip()
        (path := Path(folder, re.fullmatch(r"(?:#|//) (\S+)", name)[1])).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def type(self, command):
        print(f"$ {command}", flush=True)
        command = re.sub(r"\b42\b", self.hold, command) if self.hold else command
        ready = next((text for start, text in SERVERS.items() if command.startswith(start)), None)
        ours, theirs = pty.openpty()
        self.stack.callback(os.close, ours)
        process = subprocess.Popen(
            ["bash", "-c", SHELL + "exec " * bool(ready) + command],
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
            cwd=self.user.project,
            env=self.environment,
            start_new_session=True,
        )
        os.close(theirs)
        self.stack.callback(_stop, process)
        said = _converse(ours, ready)
        print(said, flush=True)
        assert "Traceback" not in said
        if ready:
            assert ready in said, "It ended, and should have gone on"
        else:
            assert (process.wait() != 0) == command.endswith("# fails"), f"Its status was {process.returncode}"
        return said


def _converse(terminal, ready):
    """Agree to whatever is asked, and return what is printed until the end, or until `ready`."""
    said = b""
    while not (ready and ready.encode() in said):
        assert select.select([terminal], [], [], SILENCE_SECONDS)[0], f"It is waiting, after: {said.decode()}"
        try:
            said += os.read(terminal, 65_536)
        except OSError:
            break
        if said.endswith(b"[y/N] "):
            os.write(terminal, b"y\n")
    return re.sub(r"\x1b\[[\d;]*m|\r", "", said.decode())


def _stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _plain(line):
    """Numbers and the widths of columns differ from one run to the next."""
    return re.sub(r"\d+", "0", " ".join(line.split()))


def main(page, folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "it must have loopback only"
    with User(Path(folder)) as user, ModelServer() as model, contextlib.ExitStack() as stack:
        changelog, readme = (call("edit_file", path=name, content="Text.\n") for name in ("CHANGELOG.md", "README.md"))
        model.plays(changelog, "Done.", agent="assistant")
        model.plays(call("count_lines", file="CHANGELOG.md"), changelog, readme, "Done.", agent="scribe")
        reader = Reader(user, model, stack)
        for block in Page(Path(page)).blocks:
            reader.follow(block)


if __name__ == "__main__":
    main(*sys.argv[1:])
