import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.jail import NOBODY

PROGRAMS = {"bubblewrap": "bwrap", "gvisor": "runsc", "podman": "podman"}
# Python may be in root's home folder. This shows it to another user, in a mount namespace of its own.
AS_NOBODY = f"""
if [ "${{1#/root/}}" != "$1" ]; then
  mount --bind "$1" /mnt && mount -t tmpfs -o mode=755 none /root && mkdir -p "$1" && mount --move /mnt "$1"
fi
shift
exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"
"""


class Person:
    """Someone with a home folder, a project and a key, who runs `remit sandbox`."""

    def __init__(self, folder, tier, *, is_ordinary):
        self.folder, self.tier, self.home = folder, tier, folder / "home"
        self.project = self.home / "project"
        self._becomes_nobody = is_ordinary and os.getuid() == 0
        self.write("../.ssh/id_ed25519", "planted-key")
        self.write("../.gitconfig", '[user]\nname = Ana \\"A\\" Lima\nemail = ana@example.com\n')
        self.project.mkdir(exist_ok=True)
        path = f"{Path(sys.executable).parent}:{os.path.dirname(shutil.which('npm') or '/usr/bin/')}:/usr/sbin:{os.defpath}"
        self.environment = {
            "HOME": str(self.home),
            "PATH": path,
            "PLANTED_TOKEN": "planted-variable",
            "XDG_RUNTIME_DIR": str(folder),
        }
        self.outside("git init -q -b main")

    def write(self, path, text):
        (file := Path(os.path.normpath(self.home / "project" / path))).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def start(self, argv, **options):
        if self._becomes_nobody:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.folder], check=True)
            argv = [
                "unshare",
                "--mount",
                "sh",
                "-ec",
                AS_NOBODY,
                "sh",
                sys.base_prefix,
                *argv,
            ]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(argv, env=self.environment, **({"cwd": self.project} | streams | options))

    def outside(self, script):
        out, errors = (process := self.start(["sh", "-ec", script])).communicate()
        assert process.returncode == 0, errors
        return out

    def argv(self, script, *flags):
        return ["remit", "sandbox", "run", "--tier", self.tier, *map(str, flags), "--", "sh", "-c", script]

    def run(self, script, *flags, stdin="", **options):
        process = self.start(self.argv(script, *flags), **options)
        out, errors = process.communicate(stdin, timeout=90)
        assert "/src/remit/" not in errors, errors
        return subprocess.CompletedProcess(script, process.returncode, out, errors)


def someone(tier, *, is_ordinary):
    if not shutil.which(PROGRAMS[tier]):
        pytest.skip(f"needs {PROGRAMS[tier]}")
    folder = Path(tempfile.mkdtemp(prefix="remit-test-"))
    yield Person(folder, tier, is_ordinary=is_ordinary)
    # Without root, Podman leaves a process to keep its user namespace.
    for pause in folder.glob("libpod/tmp/pause.pid"):
        os.kill(int(pause.read_text()), signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(
    params=[(tier, is_ordinary) for tier in PROGRAMS for is_ordinary in sorted({True, os.getuid() != 0})],
    ids=lambda each: each[0] + "-user" * each[1],
)
def anyone(request):
    """Each tier, as an ordinary user, and as root too if the tests are run so."""
    yield from someone(request.param[0], is_ordinary=request.param[1])


@pytest.fixture
def person():
    yield from someone("bubblewrap", is_ordinary=False)


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.path)


@pytest.fixture
def serve():
    servers = []

    def start(folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Files, directory=folder))
        server.requests, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
