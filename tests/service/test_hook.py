"""The installed hook and the service, as separate processes."""

import contextlib
import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from remit.core import limits
from remit.gate import upkeep
from remit.gate.changes import Issue
from remit.hosts import hook_client
from remit.service import client
from tests.support.user import read_reply


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_allow_is_silence_and_a_hold_is_ask(protected):
    result = protected.run_hook(protected.payload("ls"))
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert [protected.ask(command)[0] for command in ("sudo ls", "remit resume")] == ["ask", "deny"]
    assert read_reply(protected.run_hook(b"\xef\xbb\xbf" + protected.payload("ls") + b"\r\n"))[0] == "silent"


def test_input_that_makes_no_sense_is_denied(protected):
    call = protected.payload("ls")
    inputs = [
        b"",
        b"not json",
        call[:-5],
        b"[]",
        b"{}",
        b"\xff" * 10,
        b"[" * 1_000_000,
        call.replace(b'"ls"', b"[" * 200 + b"]" * 200),
        call.replace(b'"ls"', b"7"),
        call.replace(b"PreToolUse", b"Unheard"),
        protected.payload("ls", cwd="relative"),
        protected.payload("ls", tool_input="ls"),
        protected.payload("x" * 100 * limits.MIB),
    ]
    assert [read_reply(protected.run_hook(data))[0] for data in inputs] == ["deny"] * len(inputs)
    assert protected.ask("ls")[0] == "silent"


def test_odd_but_valid_arguments_are_judged(protected):
    arguments = {"command": "echo \ud800 > \udc80", "timeout": 2**70, "ratio": 0.1, "nothing": None}
    assert protected.ask("", tool_input=arguments)[0] == "silent"


def test_the_client_and_the_service_agree_on_the_size_limit():
    assert hook_client.REQUEST_BYTES == limits.REQUEST_BYTES


def test_only_paths_among_the_variables_reach_the_gate(protected):
    protected.environment |= {"OUT": "/tmp/out", "ELSEWHERE": str(protected.home), "WORD": "build"}
    assert [protected.ask(f'rm -r "${name}/a"')[0] for name in ("OUT", "ELSEWHERE", "WORD")] == ["silent", "ask", "ask"]


def test_the_session_start_fixes_the_project(protected):
    protected.run_hook(protected.payload("", event="SessionStart"), "SessionStart")
    assert protected.ask("touch a", cwd=str(protected.home))[0] == "ask"


def test_an_approval_in_the_host_is_recorded(protected):
    protected.ask("sudo ls", tool_use_id="t1")
    protected.run_hook(protected.payload("sudo ls", event="PostToolUse", tool_use_id="t1"), "PostToolUse")
    held, seen = protected.json("audit", "list")[-2:]
    assert (seen["kind"], seen["decision"], seen["digest"]) == ("observation", held["id"], held["digest"])


def test_the_agents_socket_cannot_change_authority(protected):
    change = msgspec.json.encode(Issue('default = "allow"', "agent"))
    with contextlib.chdir("/"), pytest.raises(ConnectionError):
        hook_client.exchange(str(protected.state.root), "agent", [b"admin"], change)
    assert protected.ask("sudo ls")[0] == "ask"
    assert all(path.stat().st_mode & 0o077 == 0 for path in (protected.state.root, protected.state.admin_socket))


def test_a_client_that_stalls_or_babbles_does_not_hold_up_others(protected):
    with contextlib.chdir(protected.state.agent_socket.parent), contextlib.ExitStack() as stack:
        for data in (b"remit/1 hook claude-code PreToolUse 99\n", b"\0" * 5000, b"remit/1 ping 99999999999\n"):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect("socket")
            connection.sendall(data)
        assert protected.ask("ls")[0] == "silent"


def test_a_hung_service_is_a_denial_and_can_be_repaired(protected):
    copy = protected.state.hook / "remit_client.py"
    copy.write_text(copy.read_text().replace("DEADLINE_SECONDS = 20", "DEADLINE_SECONDS = 1"))
    os.kill(client.running_pid(protected.state), signal.SIGSTOP)
    decision, reason = protected.ask("ls")
    assert (decision, "doctor --repair" in reason) == ("deny", True)
    protected.remit("doctor", "--repair")
    assert protected.ask("ls")[0] == "silent"


@pytest.mark.parametrize("missing", ["remit_hook.py", "remit_client.py", "python"])
def test_a_missing_script_or_interpreter_is_a_denial_that_names_the_repair(protected, missing):
    command = protected.hook_command()
    if missing == "python":
        command = "/gone" + command
    else:
        (protected.state.hook / missing).unlink()
    decision, reason = read_reply(protected.run_hook(protected.payload("ls"), command=command))
    assert (decision, "remit doctor --repair" in reason) == ("deny", True)


def test_a_state_folder_with_a_long_and_odd_path(user):
    user.state = type(user.state)(user.home / ('it\'s a "very" $long path ' * 6))
    user.environment["REMIT_HOME"] = str(user.state.root)
    user.remit("protect", "claude-code", "--yes")
    assert [user.ask("ls")[0], user.ask("sudo ls")[0]] == ["silent", "ask"]


def test_the_service_ends_when_its_folder_goes(protected):
    with protected.state.log.open() as log:
        shutil.rmtree(protected.state.root)
        wait_until(lambda: "were replaced" in log.read())


def test_kill_9_under_32_hooks_loses_no_answered_decision(protected):
    command, answered, finished = protected.hook_command(), {}, threading.Event()

    def keep_calling(worker):
        for number in range(10_000):
            if finished.is_set():
                return
            call_id = f"{worker}-{number}"
            payload = protected.payload("sudo ls" if number % 2 else "ls", tool_use_id=call_id, session_id=f"s{worker}")
            decision, _ = read_reply(protected.run_hook(payload, command=command))
            if decision != "deny":
                answered[call_id] = {"silent": "allow", "ask": "hold"}[decision]

    with ThreadPoolExecutor(32) as pool:
        workers = [pool.submit(keep_calling, worker) for worker in range(32)]
        try:
            for kills in range(1, 4):
                wait_until(lambda kills=kills: len(answered) > 100 * kills and client.running_pid(protected.state))
                os.kill(client.running_pid(protected.state), signal.SIGKILL)
        finally:
            finished.set()
    for worker in workers:
        worker.result()
    with upkeep.open_ledger(protected.state) as ledger:
        ledger.verify()
        recorded = {receipt.call_id: receipt.verdict for receipt in ledger.newest_first()}
    assert answered.items() <= recorded.items()
    assert json.loads(protected.remit("audit", "verify", "--json").stdout)["ok"]
