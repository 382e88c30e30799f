import contextlib
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.sandbox import contained, streams
from remit.sandbox.firecracker_machine import AGENT_FOLDER
from remit.sandbox.plan import Limits, Mount, Plan
from remit.sandbox.running import start
from remit.sandbox.tier import SandboxError
from remit.sandbox.tiers import tier_named
from tests.support.model_server import call

MKE2FS = shutil.which("mke2fs", path="/usr/sbin:/sbin")
pytestmark = pytest.mark.skipif(
    not (MKE2FS and shutil.which("bwrap") and os.path.exists("/usr/bin/python3")),
    reason="the stand-in for Firecracker needs bubblewrap, e2fsprogs and /usr/bin/python3",
)


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class Rig:
    """The stand-in, a kernel and a root image, and a project to run in."""

    def __init__(self, scratch, folder):
        self.scratch, self.folder, self.project = scratch, folder, folder / "project"
        self.project.mkdir()
        for name in ("firecracker", "jailer"):
            program = f"{sys.executable} -IS {Path(__file__).with_name('firecracker_stand_in.py')}"
            (folder / name).write_text(f'#!/bin/sh\nexec {program} {scratch} {name} "$@"\n')
            (folder / name).chmod(0o755)
        (folder / "kernel").write_bytes(b"\x7fELF")
        self.options = {"firecracker_binary": f"{folder}/firecracker", "kernel_image_path": f"{folder}/kernel"}
        self.options |= {"kernel_sha256": digest(folder / "kernel"), "rootfs_path": f"{folder}/rootfs"}
        (folder / "tree/remit").mkdir(parents=True)
        for path in AGENT_FOLDER.glob("guest*.py"):
            shutil.copy(path, folder / "tree/remit")
        self.build()

    def build(self):
        subprocess.run([MKE2FS, "-qF", "-t", "ext4", "-d", "tree", "rootfs", "4M"], cwd=self.folder, check=True)
        self.options["rootfs_sha256"] = digest(self.folder / "rootfs")

    def parts(self, mounts=(), limit=None, **options):
        mounts = (Mount("/tmp", "temporary"), Mount(str(self.project), "write"), *mounts)
        plan = Plan(str(self.project), mounts, {"PATH": "/usr/bin", "GIVEN": "a secret"}, limit or Limits(seconds=30))
        return Home(self.folder / "state"), tier_named("tier3", self.options | options), plan

    def run(self, script, stdin=b"", **more):
        return contained.run(*self.parts(**more), ["sh", "-c", script], stdin)

    def write(self, name, text="old"):
        (self.project / name).parent.mkdir(parents=True, exist_ok=True)
        (self.project / name).write_text(text)
        return str(self.project / name)

    def save_for(self, user):
        user.state.root.mkdir(parents=True)
        lines = [
            "\ufeff[sandbox.firecracker] # pasted",
            *(f'{name} = "{value}"' for name, value in self.options.items()),
        ]
        user.state.firecracker_settings.write_text("\r\n".join(lines))

    def seen(self):
        return json.loads((self.scratch / "seen.json").read_text())


@pytest.fixture
def rig(tmp_path):
    # Not under `tmp_path`, which the guest's user cannot enter.
    with tempfile.TemporaryDirectory(prefix="remit-vm-") as scratch:
        os.chmod(scratch, 0o711)
        yield Rig(Path(scratch), tmp_path.resolve())


def wait_until_gone(processes):
    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 10
    while any(map(alive, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_command_has_its_streams_status_and_nothing_else(rig, monkeypatch):
    monkeypatch.setenv("OUTSIDE", "1")
    data = os.urandom(1_000_000)
    script = "cat; (env; grep -E 'CapEff|NoNewPrivs' /proc/self/status) >/dev/stderr; sleep 100 & exit 7"
    outcome = rig.run(script, data, vcpus="2", limit=Limits(30, 256 * limits.MIB))
    assert (outcome.status, outcome.stdout == data, outcome.unenforced) == (7, True, ())
    told = {"PATH=/usr/bin", "GIVEN=a secret", f"PWD={rig.project}", "CapEff:\t" + "0" * 16, "NoNewPrivs:\t1"}
    assert {line for line in outcome.stderr.decode().splitlines() if not line.startswith(("_=", "SHLVL"))} == told
    seen = rig.seen()
    assert seen["config"]["machine-config"] == {"vcpu_count": 2, "mem_size_mib": 256}
    assert seen["config"]["drives"][0]["is_read_only"]
    assert not {"GIVEN", "OUTSIDE"} & seen["environment"].keys()
    assert not psutil.pid_exists(seen["pid"])
    assert not list((rig.folder / "state/sandbox/runs").iterdir())


def test_a_missing_program_and_a_signal(rig):
    assert contained.run(*rig.parts(), ["absent"]).status == 127
    assert rig.run("kill -TERM $$").status == 128 + signal.SIGTERM


def test_changes_come_back(rig):
    for name in ("kept", "edited", "gone/deep/file", "was-folder/file", "was-file", "script", "odd \udcff\n"):
        rig.write(name)
    alone = rig.folder / "alone"
    alone.write_text("old")
    before = (rig.project / "kept").stat()
    outcome = rig.run(
        f"""set -e; printf new > edited; rm -r gone was-folder was-file; printf new > was-folder; mkdir -p was-file/in
        cp odd* was-file/in/copy; chmod 4755 script; ln -s kept link; mkfifo pipe; chmod 555 was-file/in
        printf new > {alone}; echo scratch > /tmp/scratch; stat -c %Y kept""",
        mounts=[Mount(str(alone), "write")],
    )
    assert (outcome.status, outcome.stderr, int(outcome.stdout)) == (0, b"", int(before.st_mtime))
    files = {str(path.relative_to(rig.project)): path.read_text() for path in rig.project.rglob("*") if path.is_file()}
    unchanged = dict.fromkeys(["kept", "link", "script", "odd \udcff\n", "was-file/in/copy"], "old")
    assert files == unchanged | {"edited": "new", "was-folder": "new"}
    assert ((rig.project / "kept").stat().st_ino, alone.read_text()) == (before.st_ino, "new")
    assert [(rig.project / name).stat().st_mode & 0o7777 for name in ("script", "was-file/in")] == [0o755, 0o555]
    assert os.readlink(rig.project / "link") == "kept"
    assert not {"gone", "pipe"} & set(os.listdir(rig.project))


def test_hidden_and_read_only_paths_stay_so(rig):
    (rig.folder / "outside").write_text("outside")
    (rig.project / "link").symlink_to(rig.folder / "outside")
    rig.write("keys/key", "hidden")
    mounts = [Mount(rig.write(".env", "hidden"), "hidden"), Mount(f"{rig.project}/keys", "hidden")]
    mounts += [Mount(rig.write(".git/config"), "read"), Mount("/usr/share/remit-test/file", "read", rig.write("shown"))]
    attempts = ["echo x > .env", "echo x > keys/new", "echo x > .git/config", "mv .git moved", "cat link", "touch /x"]
    script = "".join(f"({each}) 2>/dev/null && echo '{each}'; " for each in attempts)
    outcome = rig.run(script + "cat .env /usr/share/remit-test/file; ls keys; echo new > .git/HEAD", mounts=mounts)
    assert (outcome.stdout, outcome.stderr) == (b"old", b"")
    assert [(rig.project / name).read_text() for name in (".env", "keys/key", ".git/HEAD")] == [
        "hidden",
        "hidden",
        "new\n",
    ]


def test_what_changed_outside_meanwhile_is_not_lost(rig):
    rig.write("both")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def run():
        with start(*rig.parts(), ["sh", "-c", "echo inside > both; echo; read _"], pipes) as running:
            running.process.stdout.readline()
            rig.write("both", "outside")
            running.process.communicate(b"\n")

    with pytest.raises(SandboxError, match="status 0, but 1 of its changes"):
        run()
    assert [path.read_text() for path in sorted(rig.project.iterdir())] == ["outside", "inside\n"]


@pytest.mark.parametrize(
    ("script", "limit", "reason"),
    [
        ("sleep 100", Limits(seconds=1.5), "time"),
        ("yes", Limits(seconds=30, output_bytes=1000), "output"),
        ("for _ in 1 2 3 4 5 6; do sleep 100 & done; wait", Limits(seconds=30, processes=4), "processes"),
    ],
)
def test_a_limit_ends_the_machine_and_its_changes(rig, script, limit, reason):
    outcome = rig.run(f"touch new; {script}", limit=limit)
    assert (outcome.stopped, os.listdir(rig.project)) == (reason, [])


def test_copies_are_bounded_both_ways(rig):
    with pytest.raises(SandboxError, match="too much to copy back"):
        rig.run("truncate -s 1G sparse", mem_mib="64")
    assert not os.listdir(rig.project)
    os.truncate(rig.write("large"), 60 * limits.MIB)
    with pytest.raises(SandboxError, match="mem_mib"):
        rig.run("true", mem_mib="64")


@pytest.mark.parametrize("image", ["kernel", "rootfs"])
def test_each_image_is_checked_before_anything_starts(rig, image):
    with pytest.raises(SandboxError, match=f"no digest.*set {image}_sha256 to {digest(rig.folder / image)}"):
        rig.run("true", **{f"{image}_sha256": ""})
    with (rig.folder / image).open("ab") as file:
        file.write(b"\0")
    with pytest.raises(SandboxError, match=f"does not match {image}_sha256"):
        rig.run("true")
    assert not (rig.scratch / "seen.json").exists()


def test_an_image_with_the_wrong_agent_or_none(rig, monkeypatch):
    agent, wire = rig.folder / "tree/remit/guest.py", rig.folder / "tree/remit/guest_wire.py"
    wire.write_text(wire.read_text().replace("remit-guest/1", "remit-guest/0"))
    rig.build()
    with pytest.raises(SandboxError, match="another version"):
        rig.run("true")
    agent.chmod(0o644)
    rig.build()
    with pytest.raises(SandboxError, match=r"stopped as it started.*Kernel panic.*guest\*\.py"):
        rig.run("true")
    agent.write_text("#!/bin/sh\nexec sleep 100\n")
    agent.chmod(0o755)
    rig.build()
    monkeypatch.setattr(limits, "MICROVM_BOOT_SECONDS", 0.5)
    with pytest.raises(SandboxError, match=r"silent for 0\.5 s"):
        rig.run("true")


@pytest.mark.parametrize(
    ("name", "value"),
    [("vcpus", "3"), ("mem_mib", "lots"), ("rootfs_sha256", "abc"), ("jailer_uid", "0"), ("cpus", "1")],
)
def test_wrong_options_are_named(rig, monkeypatch, name, value):
    with pytest.raises(RemitError, match=name):
        rig.run("true", **{name: value})
    monkeypatch.setenv("REMIT_HOME", str(rig.folder))
    (rig.folder / "firecracker.toml").write_text(f'# mine\n{name} = "{value}"\n')
    with pytest.raises(RemitError, match=rf"firecracker\.toml:2: .*{name}"):
        rig.run("true")


@pytest.mark.parametrize("is_jailed", [False, True])
def test_a_writable_root_is_a_copy_and_a_socket_is_reached(rig, is_jailed):
    options = {"rootfs_read_only": "false"} | ({"jailer_binary": f"{rig.folder}/jailer"} if is_jailed else {})
    if is_jailed and os.geteuid():
        with pytest.raises(SandboxError, match="started by root"):
            rig.run("true", **options)
        return

    def shout():
        with listener.accept()[0] as connection:
            connection.sendall(connection.makefile("rb").read().upper())

    client = "import socket as s; c = s.socket(s.AF_UNIX); c.connect('/run/s'); c.send(b'hi'); c.shutdown(1); print(c.recv(9))"
    with socket.create_server(f"{rig.scratch}/s", family=socket.AF_UNIX) as listener:
        threading.Thread(target=shout, daemon=True).start()
        outcome = rig.run(f'python3 -c "{client}"', mounts=[Mount("/run/s", "read", f"{rig.scratch}/s")], **options)
    assert outcome.stdout == b"b'HI'\n"
    assert rig.seen()["jailed_as"] == (65534 if is_jailed else None)
    assert "/state/sandbox/runs/" in rig.seen()["image"]


def test_a_terminal_passes_its_size_and_keys(rig):
    out = bytearray()

    def watch(data):
        out.extend(data)
        if out.endswith(b"30 100\r\n"):
            os.write(ours, b"\x03")

    with streams.pseudo_terminal() as (ours, theirs):
        termios.tcsetwinsize(ours, (30, 100))
        with start(
            *rig.parts(), ["sh", "-c", "trap 'exit 9' INT; stty size; while :; do sleep 0.1; done"], theirs
        ) as running:
            streams.pump(running, {ours: watch})
            running.process.wait()
    assert running.outcome.status == 9, out


def test_the_network_is_the_gates_proxy(rig, user):
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")

    rig.save_for(user)
    with HTTPServer(("127.0.0.1", 0), Hello) as server, socket.create_server(("127.0.0.1", 0)) as other:
        threading.Thread(target=server.handle_request, daemon=True).start()
        granted, refused = server.server_port, other.getsockname()[1]
        (user.project / "get.py").write_text(f"""import os, urllib.request as u, http.client as h
open("got", "wb").write(u.urlopen("http://localhost:{granted}").read())
proxy = h.HTTPConnection(os.environ["HTTP_PROXY"].removeprefix("http://"))
proxy.request("CONNECT", "127.0.0.1:{refused}")
print(proxy.getresponse().status)""")
        result = user.remit(
            "sandbox", "run", "--tier", "firecracker", "--allow", f"localhost:{granted}", "--", "python3", "get.py"
        )
    assert ((user.project / "got").read_text(), result.stdout) == ("hello", "403\n")
    receipts = [json.loads(line).get("receipt", {}) for line in user.remit("audit", "export").stdout.splitlines()]
    connections = [each["verdict"] for each in receipts if each.get("tool") == "sandbox.connect" and "verdict" in each]
    assert connections == ["allow", "deny"]


def test_the_watchdog_ends_the_machine_when_remit_is_killed(rig, user):
    rig.save_for(user)
    argv = [
        user.program,
        "sandbox",
        "run",
        "--tier",
        "firecracker",
        "--offline",
        "--",
        "sh",
        "-c",
        "echo up; sleep 100",
    ]
    with subprocess.Popen(
        argv, cwd=user.project, env=user.environment, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL
    ) as remit:
        assert remit.stdout.readline() == b"up\n"
        started = psutil.Process(remit.pid).children(recursive=True)
        remit.kill()
    assert rig.seen()["pid"] in [each.pid for each in started]
    wait_until_gone(started)


def test_an_agents_edit_copies_nothing_beside_its_file(rig, studio):
    options = "".join(f'{name} = "{value}"\n' for name, value in rig.options.items())
    studio.configure(f'[sandbox]\ntier = "firecracker"\n[sandbox.firecracker]\nmem_mib = 64\n{options}')
    studio.permit_all()
    # There would be no room for this in the machine.
    with (studio.root / "large").open("wb") as file:
        file.truncate(64 * limits.MIB)
    result = studio.run(call("edit_file", path="a.txt", content="one"), "Done.")
    assert [each.status for each in result.calls] == ["ran"], result
    assert (studio.read("a.txt"), (studio.root / "large").stat().st_size) == ("one", 64 * limits.MIB)
