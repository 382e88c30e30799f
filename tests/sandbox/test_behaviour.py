"""One suite for every tier that runs here."""

import json
import os
import pty
import socket
import termios
import time
import urllib.request

FETCH = (
    """python -c 'import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1], timeout=5).read().decode())'"""
)


def has_stopped(heartbeat):
    before = heartbeat.read_text()
    time.sleep(0.5)
    return heartbeat.read_text() == before


def test_granted_work_succeeds_and_nothing_else_is_there(anyone):
    anyone.write(".env", "planted-dotenv")
    anyone.write("deep/a/b/c/d/server.key", "planted-deep")
    anyone.write("../notes.txt", "planted-neighbour")
    result = anyone.run(
        """read -r word; echo "$word" > made; echo a > /tmp/a && echo b > ~/b && cat /tmp/a ~/b
        cat ~/.ssh/id_ed25519 ~/notes.txt ~/.local/state/remit/keys/signing .env deep/a/b/c/d/server.key /etc/shadow; env
        echo x >> ~/notes.txt; echo x > ../escaped; echo x > /etc/escaped || echo refused; echo x > .env; echo trouble >&2; exit 7""",
        stdin="hello\n",
    )
    assert (result.returncode, result.stdout.startswith("a\nb\n"), "trouble" in result.stderr) == (7, True, True), (
        result.stderr
    )
    assert not any(word in result.stdout for word in ("planted", "remit-key", "root:"))
    assert "refused" in result.stdout
    assert [(anyone.project / name).read_text() for name in ("made", ".env", "../notes.txt")] == [
        "hello\n",
        "planted-dotenv",
        "planted-neighbour",
    ]
    assert not (anyone.home / "escaped").exists()
    assert not (anyone.home / "b").exists()
    assert list((anyone.home / ".local/state/remit/sandbox/runs").iterdir()) == []


def test_only_a_granted_server_is_reached_and_each_connection_has_a_receipt(anyone, serve):
    anyone.write("../site/page", "served")
    granted, other = serve(anyone.home / "site"), serve(anyone.home / "site")
    script = f"{FETCH} http://{granted.host}/page; {FETCH} http://{other.host}/direct; no_proxy= NO_PROXY= {FETCH} http://{other.host}/proxied"
    result = anyone.run(script, "--allow", granted.host)
    assert (result.stdout, granted.requests, other.requests) == ("served\n", ["/page"], [])
    assert f"--allow {other.host}" in result.stderr
    receipts = json.loads(anyone.outside("remit audit list --json"))
    assert [each["verdict"] for each in receipts if each.get("tool") == "sandbox.connect"] == ["allow", "deny"]
    assert anyone.run(f"{FETCH} http://{granted.host}/offline", "--offline").returncode == 1
    assert granted.requests == ["/page"]


def test_nothing_outlives_its_deadline(anyone):
    result = anyone.run(
        "trap '' TERM; setsid sh -c 'while :; do date +%N > beat; sleep 0.1; done' & sleep 100", "--timeout", "3"
    )
    assert (result.returncode, "--timeout" in result.stderr) == (124, True)
    assert has_stopped(anyone.project / "beat")


def test_limits_on_memory_processes_and_output_hold_or_are_reported(anyone):
    hog = 'python -c \'import time; data = b"x" * 600_000_000; time.sleep(3); print("survived")\''
    swarm = "set -e; for n in $(seq 60); do sleep 3 & done; sleep 3; echo survived"
    for name, script, flag in (("memory", hog, "--memory=250M"), ("processes", swarm, "--processes=25")):
        result = anyone.run(script, flag)
        assert ("survived" in result.stdout) == ("cannot limit" in result.stderr and name in result.stderr), (
            result.stderr
        )
    result = anyone.run("yes", "--output", "100K")
    assert (100_000 < len(result.stdout) <= 102_400, "--output" in result.stderr) == (True, True)


def test_after_a_crash_the_sandbox_ends_and_the_next_run_cleans_up(anyone):
    process = anyone.start(
        anyone.argv(
            "mkdir -p a/b/c/.claude; echo {} > a/b/c/.claude/settings.json; echo ready; while :; do date +%N > beat; sleep 0.1; done"
        )
    )
    assert process.stdout.readline() == "ready\n"
    time.sleep(0.3)
    process.kill()
    process.communicate(timeout=30)
    assert any(has_stopped(anyone.project / "beat") for _ in range(20))
    assert "could run outside" in anyone.run("true").stderr
    assert not (anyone.project / "a/b/c/.claude/settings.json").exists()
    assert list((anyone.home / ".local/state/remit/sandbox/runs").iterdir()) == []


def test_a_port_can_be_published(anyone):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    anyone.write("page", "inside")
    process = anyone.start(anyone.argv(f"python -u -m http.server -b 127.0.0.1 {port} & read -r _", "--publish", port))
    assert "Serving" in process.stdout.readline()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert [opener.open(f"http://127.0.0.1:{port}/page", timeout=20).read() for _ in range(2)] == [b"inside"] * 2
    process.communicate("\n")


def test_at_a_terminal_it_has_one_of_its_own(anyone):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    script = "trap 'echo interrupted; exit 5' INT; test -t 0 && echo ready; read -r word; echo \"got $word $(stty size)\"; sleep 30"
    process, seen = (
        anyone.start(anyone.argv(script, "--timeout", "20"), stdin=theirs, stdout=theirs, stderr=theirs),
        b"",
    )
    os.close(theirs)
    for awaited, typed in (
        (b"ready", b"\x1a"),
        (b"ready", b"abc\r"),
        (b"got abc 31 97", b"\x03"),
        (b"interrupted", b""),
    ):
        while awaited not in seen:
            seen += os.read(ours, 4096)
        time.sleep(0.2)
        os.write(ours, typed)
    assert process.wait() == 5
    os.close(ours)


def test_a_secret_is_handed_over_with_a_receipt_and_masked_in_the_output(anyone):
    anyone.outside("printf correct-horse-42 | remit secrets set api-key --agent sandbox")
    script = 'echo "$API_KEY"; printf %s "$OTHER" | base64 >&2; printf %s "$LD_KEY" | wc -c'
    # That name would steer bubblewrap or a container's engine, and so is passed in another way.
    result = anyone.run(script, "--secret", "api-key", "--secret", "OTHER=api-key", "--secret", "LD_KEY=api-key")
    assert (result.returncode, result.stdout.split()[-1]) == (0, "16")
    assert "correct-horse" not in result.stdout
    assert "Y29ycmVjdC1ob3JzZS00M" not in result.stderr
    ledger = anyone.outside("remit audit export")
    assert (ledger.count('"secret-used"'), ledger.count("correct-horse")) == (1, 0)
    assert anyone.run("touch ran", "--secret", "missing").returncode == 1
    assert anyone.run("touch ran", "--secret", "=api-key").returncode == 2
    assert not (anyone.project / "ran").exists()
