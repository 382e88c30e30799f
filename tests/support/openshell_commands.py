"""Runs the commands of one stand-in sandbox. As with a real gateway, a command outlives its caller and its timeout."""

import contextlib
import os
import queue
import shlex
import shutil
import subprocess
import threading

import grpc
import psutil
from openshell._proto import openshell_pb2 as api


class Commands:
    def __init__(self, folder):
        self.folder, self.requests, self._started = folder, [], []

    def start(self, request, inputs):
        """`inputs` are the rest of an interactive call. When they end, so does the whole channel."""
        self.requests.append(request)
        variables = {"PATH": os.defpath, "HOME": str(self.folder), "TMPDIR": str(self.folder), **request.environment}
        if request.tty:
            ours, theirs = os.openpty()
            stdin, streams, outputs = os.dup(ours), [theirs] * 3, {"stdout": ours}
        else:
            (source, stdin), (out, out_end), (errors, errors_end) = os.pipe(), os.pipe(), os.pipe()
            streams, outputs = [source, out_end, errors_end], {"stdout": out, "stderr": errors}
        argv = ["setsid", *["--ctty"] * request.tty, "/bin/sh", "-c", f"exec {shlex.join(request.command)}"]
        given = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        process = psutil.Popen(argv, cwd=request.workdir or self.folder, env=variables, **given)
        self._started.append(process)
        for descriptor in set(streams):
            os.close(descriptor)
        events = queue.Queue()
        _spawn(_feed, stdin, request, inputs, events)
        readers = [_spawn(_drain, name, descriptor, events) for name, descriptor in outputs.items()]
        _spawn(_wait, process, readers, request.execution_timeout.seconds or None, events)
        return _until_exit(events)

    def running(self):
        found = []
        for process in (each for each in self._started if each.poll() is None):
            with contextlib.suppress(psutil.Error):
                found += [process, *process.children(recursive=True)]
        return found

    def end(self):
        for process in self.running():
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


def _spawn(work, *arguments):
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


def _feed(descriptor, request, inputs, events):
    with contextlib.suppress(OSError, grpc.RpcError), open(descriptor, "wb") as file:
        for data in [request.stdin] if inputs is None else (each.stdin for each in inputs):
            file.write(data)
            file.flush()
        if inputs is not None:
            events.put(None)


def _drain(name, descriptor, events):
    with contextlib.suppress(OSError), open(descriptor, "rb", 0) as file:
        while data := file.read(32768):
            events.put(api.ExecSandboxEvent(**{name: {"data": data}}))


def _wait(process, readers, seconds, events):
    try:
        status = process.wait(seconds)
        for reader in readers:
            reader.join()
    except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
        status = 124
    events.put(api.ExecSandboxEvent(exit={"exit_code": 1 if status is None or status < 0 else status}))


def _until_exit(events):
    while event := events.get():
        yield event
        if event.HasField("exit"):
            return
