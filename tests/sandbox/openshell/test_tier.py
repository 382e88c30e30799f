import contextlib
import io
import json
import os
import signal
import socket
import subprocess
import tarfile
import time
from types import SimpleNamespace

import psutil
import pytest

from remit.core.errors import RemitError
from remit.sandbox import contained, copied_changes
from remit.sandbox.copied_files import listing
from remit.sandbox.openshell import copying
from remit.sandbox.plan import Mount, Network, Plan
from remit.sandbox.tiers import tier_named
from tests.support.model_server import call
from tests.support.openshell_rules import lets_through

RUN = ("sandbox", "run", "--tier", "openshell")


def at_the_command(server, action):
    server.before_command = lambda request: action(request) if "setsid" in request.command[2] else None


def commands_sent(box):
    return sum("setsid" in each.command[2] for each in box.commands.requests)


def events(remit):
    return [json.loads(line) for line in remit("audit", "export").splitlines()]


def test_a_command_runs_on_a_copy_in_a_sandbox_of_its_own(user, server):
    for name, text in {"kept": "old", "gone": "", ".env": "TOKEN=planted", ".git/config": ""}.items():
        (user.project / name).write_text(text)
    requests = []
    server.before_command = requests.append
    script = 'cat .env "$1" -; echo "$WORD" >&2; rm gone; mkdir d; echo new >d/made; ln kept twin; ln -s kept link; echo x >.git/config; exit 7'  # fmt: skip
    typed = "typed\n" * 20_000
    done = user.remit(*RUN, "--env", "WORD=it's\nsecret", "--allow", "a.example.com", "--allow", "localhost:5432", "--", "sh", "-c", script, "sh", user.project / "kept", status=7, stdin=typed)  # fmt: skip
    assert done.stdout == "old" + typed
    assert "it's\nsecret\n" in done.stderr
    assert "secret" not in str(requests), "the gateway logs command lines"
    assert f"dropped: {user.project}/.git/config" in done.stderr
    assert "kept these hosts shut: localhost:5432" in done.stderr
    found = {name: (user.project / name).read_text() for name in ("d/made", "twin", "link", ".env", ".git/config")}
    assert found == {"d/made": "new\n", "twin": "old", "link": "old", ".env": "TOKEN=planted", ".git/config": ""}
    assert not (user.project / "gone").exists()
    policy = server.created[0].spec.policy
    asked = [("a.example.com", "GET"), ("pypi.org", "GET"), ("a.example.com", "POST"), ("b.example.com", "GET")]
    assert [lets_through(policy, host, 443, method) for host, method in asked] == [True, True, False, False]
    assert (server.sandboxes, list(user.state.openshell.glob("runs/*"))) == ({}, [])


def test_a_terminal_is_passed_through(user):
    ours, theirs = os.openpty()
    argv = [user.program, *RUN, "--", "sh", "-c", 'test -t 0 && echo asking && read -r word && echo "got $word"']
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, env=user.environment, cwd=user.project) as process:
        os.close(theirs)
        shown = b""
        while b"asking" not in shown:
            shown += os.read(ours, 999)
        os.write(ours, b"hello\r")
        while b"got hello" not in shown:
            shown += os.read(ours, 999)
    os.close(ours)
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [("down", "cannot be used"), ("fail_start", "image was not found"), ("widen", "extra: elsewhere"), ("lose_create", "could not create")],
)  # fmt: skip
def test_nothing_runs_or_is_left_if_the_sandbox_is_not_right(remit, server, fault, words):
    server.faults.add(fault)
    assert words in remit(*RUN, "--", "true", status=1)
    assert ("ExecSandboxInteractive" in server.calls, server.sandboxes) == (False, {})


def test_a_shared_sandbox_is_confirmed_at_the_last_moment_and_left_clean(remit, server):
    box = server.add_sandbox("box")
    server.before_command = lambda request: "tar -x" in request.command[2] and server.tamper("box")
    assert "extra: elsewhere.example.net:443" in remit(*RUN, "--option", "sandbox=box", "--", "true", status=1)
    assert (commands_sent(box), list(box.commands.folder.iterdir())) == (0, [])
    remit("openshell", "apply", "box", "--yes")
    at_the_command(server, lambda _: server.tamper("box"))
    assert "was changed while `echo` ran" in remit(*RUN, "--option", "sandbox=box", "--", "echo")


def test_a_sandbox_that_takes_the_name_does_not_get_the_command(remit, server):
    server.add_sandbox("box")
    at_the_command(server, lambda _: server.add_sandbox("box"))
    said = remit(*RUN, "--option", "sandbox=box", "--", "echo", "it", "worked", status=1)
    assert "was replaced" in said
    assert "it worked" not in said


def test_a_broken_stream_is_uncertain_and_is_not_run_again(remit, user, server):
    box = server.add_sandbox("box")
    at_the_command(server, lambda _: "cut")
    said = remit(*RUN, "--option", "sandbox=box", "--", "sh", "-c", "touch made; echo; sleep 60", status=1)
    assert "Nobody knows what the command did" in said
    assert (commands_sent(box), (user.project / "made").exists()) == (1, False)
    assert "uncertain" in str(events(remit))


def test_running_out_of_time_ends_the_command_over_there(remit, server, monkeypatch):
    box, started = server.add_sandbox("box"), []

    def clock():
        """It stands still until the command is under way."""
        with contextlib.suppress(psutil.Error):
            started.extend(each for each in box.commands.running() if each.name() == "sleep")
        return 10 * bool(started)

    monkeypatch.setattr("remit.sandbox.running.time", SimpleNamespace(monotonic=clock))
    said = remit(*RUN, "--option", "sandbox=box", "--timeout", "3s", "--", "sh", "-c", "sleep 60 & wait", status=124)
    assert "uncertain" in said
    assert started
    assert all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in started)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_what_an_ended_remit_leaves_is_cleared_and_told(remit, user, server, how):
    argv, pipe = [user.program, *RUN, "--", "sh", "-c", "echo begun; sleep 60"], subprocess.PIPE
    if how == signal.SIGKILL:
        server.faults.add("fail_delete")
    with subprocess.Popen(argv, stdout=pipe, stderr=pipe, text=True, env=user.environment) as process:
        assert process.stdout.readline() == "begun\n"
        process.send_signal(how)
        said = process.communicate()[1]
    if how == signal.SIGKILL:
        deadline = time.monotonic() + 20
        while not any("driver" in each.read_text() for each in user.state.openshell.glob("runs/*")):
            assert time.monotonic() < deadline, "the watchdog did not try"
            time.sleep(0.05)
        assert len(server.sandboxes) == 1
        said = remit(*RUN, "--offline", "--", "true")
    assert "`sh`, begun in OpenShell" in said
    assert (server.sandboxes, list(user.state.openshell.glob("runs/*"))) == ({}, [])
    assert str(events(remit)).count("was cut short") == 1


def test_what_the_tier_cannot_do_is_refused_before_anything_is_sent(remit, user, server):
    assert "cannot publish" in remit(*RUN, "--publish", "5173", "--", "true", status=1)
    assert "is called 'other'" in remit(*RUN, "--option", "gateway=other", "--", "true", status=1)
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind("socket")
        assert "given the socket" in remit(*RUN, "--read", "socket", "--", "true", status=1)
    with pytest.raises(RemitError, match="decided at each connection"):
        contained.run(
            user.state, tier_named("openshell"), Plan("/", (), {}, network=Network(lambda *_: None)), ["true"]
        )
    assert server.calls == []


def test_an_agents_tools_run_there_and_a_write_sends_nothing_beside_its_file(studio, server):
    studio.configure('[sandbox]\ntier = "openshell"\n[sandbox.openshell]\nimage = "tools:1"')
    studio.permit_all()
    studio.tool("greet", "echo greetings")
    studio.write(".env", "TOKEN=planted", is_trusted=False)
    seen = []
    at_the_command(server, lambda request: seen.extend(each.read_text() for each in server.sandboxes[request.sandbox].commands.folder.rglob(".env")))  # fmt: skip
    result = studio.run(call("edit_file", path="a.txt", content="one"), call("shell", command="cat a.txt >b.txt"), call("greet"), "Done.")  # fmt: skip
    assert "greetings" in str(studio.model.heard[-1].results), result
    assert (studio.read("b.txt"), studio.read(".env"), set(seen)) == ("one", "TOKEN=planted", {""})
    assert ([each.spec.template.image for each in server.created], server.sandboxes) == (["tools:1"] * 3, {})


def archive_of(*members):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, target, 0o755
            tar.addfile(member)
    archive.seek(0)
    return archive


def test_an_archive_cannot_write_outside_the_project(tmp_path):
    (project := tmp_path / "project").mkdir()
    mounts = [Mount(str(project), "write")]
    listed, spool = listing(mounts, 2**20), tmp_path / "spool"
    sent, top = copying.pack(listed, io.BytesIO()), (f".{project}", tarfile.DIRTYPE, "")
    link = [(f".{project}/out", tarfile.SYMTYPE, str(tmp_path)), (f".{project}/out/planted", tarfile.REGTYPE, "")]
    copying.changes(archive_of(top, *link, (f".{tmp_path}/planted", tarfile.REGTYPE, "")), sent, mounts, spool)
    assert "its folder was not copied" in copied_changes.apply(spool, mounts, listed)[0]
    copying.changes(archive_of(top, (f".{project}/../planted", tarfile.REGTYPE, "")), sent, mounts, spool)
    with pytest.raises(RemitError, match="not a plain path"):
        copied_changes.apply(spool, mounts, listed)
    assert not (tmp_path / "planted").exists()
