"""Makes a sandbox for one run, confirms that it is the right one, runs scripts in it, and removes it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.sandbox.openshell import policies
from remit.sandbox.openshell.backend import Gateway, waiting
from remit.sandbox.openshell.compiling import Compiled
from remit.sandbox.openshell.connection import GatewayError
from remit.sandbox.openshell.readings import Reading, phase_of
from remit.sandbox.openshell.stubs import api, grpc

_Sink = Callable[[bytes], object]

_LABEL = "remit-run"
# Where Landlock is a hard requirement, a path that the image lacks stops the sandbox. Every image has these.
_STATIC: dict[str, Any] = {
    "filesystem": {
        "include_workdir": True,
        "read_only": ["/bin", "/dev/urandom", "/etc", "/lib", "/proc", "/usr"],
        "read_write": ["/dev/null", "/tmp"],
    },
    "landlock": {"compatibility": "hard_requirement"},
}
# Each script has the run's name as $1. Its folder is made once, so a sandbox that has it is the one that was confirmed.
_FOLDER = 'folder="${TMPDIR:-/tmp}/$1"; '
_CLEAR = (
    'pid=$(cat "$folder/pid" 2>/dev/null) && [ "$pid" -gt 1 ] && kill -s KILL -- "-$pid" 2>/dev/null; '
    'chmod -R u+rwx "$folder" 2>/dev/null; rm -rf "$folder"'
)


def create(gateway: Gateway, name: str, run: str, compiled: Compiled, image: str, seconds: int) -> str:
    """Return its id once it has loaded a policy. With `seconds`, it ends by itself even if this machine is lost."""
    link, policy = gateway.connection, policies.from_snapshot(compiled.section)
    policy.MergeFrom(policies.Policy(**_STATIC))
    spec = api.SandboxSpec(policy=policy, template={"image": image}, command=["sleep", str(seconds or 2**31 - 1)])
    request = api.CreateSandboxRequest(workspace_scope=link.scope, name=name, spec=spec, labels={_LABEL: run})
    made = link.call("create a sandbox", link.stub.CreateSandbox, request, api.SandboxResponse).sandbox
    for _ in waiting(limits.OPENSHELL_START_SECONDS):
        phase = phase_of(found := gateway.find(name))
        if phase == "ready" and ((reading := gateway.read(name)).is_loaded or reading.failure):
            return made.metadata.id
        if phase not in ("ready", "provisioning", "starting", "unspecified"):
            break
    why = recordable("; ".join(filter(None, (each.message for each in found.status.conditions)))).rstrip(".")
    raise RemitError(f"The OpenShell sandbox did not start: {why or f'it is {phase}'}", "Check the option `image`.")


def confirm(gateway: Gateway, name: str, sandbox_id: str, compiled: Compiled) -> Reading:
    """Raise `RemitError` unless it is that sandbox, is ready, and has loaded exactly these rules."""
    now = gateway.read(name)
    if sandbox_id and now.sandbox_id != sandbox_id:
        raise RemitError(f"The sandbox {name} has been replaced by another of that name")
    if now.phase != "ready":
        raise RemitError(
            f"The sandbox {name} is {now.phase}, and not ready", "Start it with `openshell sandbox start`."
        )
    if not now.is_loaded:
        problem = f"The sandbox {name} has not loaded revision {now.revision}: {now.failure or 'it is pending'}"
        raise RemitError(problem, f"See `remit openshell show {name}`.")
    if now.digest != compiled.digest:
        wrong = policies.difference(compiled.rules, now.rules)
        remedy = f"Put it there with `remit openshell apply {name}`."
        raise RemitError(f"The policy of {name} is not the Grant's ({wrong})", remedy)
    return now


def request_for(gateway: Gateway, name: str, run: str, script: str) -> api.ExecSandboxRequest:
    """A login shell could print something, or run what an earlier command left in a profile."""
    argv = ["sh", "-c", _FOLDER + script, "sh", run]
    return api.ExecSandboxRequest(
        workspace_scope=gateway.connection.scope, sandbox=name, command=argv, no_login_shell=True
    )


def execute(
    gateway: Gateway,
    request: api.ExecSandboxRequest,
    inputs: Iterable[api.ExecSandboxInput],
    sinks: tuple[_Sink, _Sink],
    seconds: float | None,
) -> int:
    """Return the exit status. Without one, nobody knows what the script did, and this raises."""
    link, ended = gateway.connection, threading.Event()

    def messages() -> Iterator[api.ExecSandboxInput]:
        yield api.ExecSandboxInput(start=request)
        yield from inputs
        # The gateway takes the end of the input for the end of the session.
        ended.wait()

    events = link.stub.ExecSandboxInteractive(messages(), timeout=seconds)
    try:
        for event in events:
            if event.HasField("exit"):
                return int(event.exit.exit_code) & 0xFF or int(event.exit.exit_code != 0)
            sinks[0](event.stdout.data) if event.HasField("stdout") else sinks[1](event.stderr.data)
    except grpc.RpcError as error:
        raise GatewayError(link.name, f"run a command in {request.sandbox}", error) from None
    finally:
        ended.set()
        events.cancel()
    raise RemitError(f"The gateway {link.name} gave no exit status")


def step(
    gateway: Gateway, request: api.ExecSandboxRequest, doing: str, feed: Iterable[bytes] = (), sink: _Sink = len
) -> None:
    """Run one of remit's own scripts, which must succeed."""
    said = bytearray()

    def hear(data: bytes) -> None:
        said.extend(data[: limits.KIB - len(said)])

    inputs = (api.ExecSandboxInput(stdin=each) for each in feed)
    if status := execute(gateway, request, inputs, (sink, hear), limits.OPENSHELL_COPY_SECONDS):
        why = recordable(" ".join(said.decode(errors="replace").split())).rstrip(".") or f"status {status}"
        raise RemitError(f"The sandbox could not {doing}: {why}", "Its image needs sh, tar, setsid and coreutils.")


def clear(gateway: Gateway, name: str, run: str, sandbox_id: str) -> None:
    """End the run's processes, and remove its files. With no `sandbox_id`, the sandbox was made for it, and goes too.

    Closing a command's stream would not do: the gateway leaves the process running.
    """
    try:
        found = gateway.find(name)
    except GatewayError as error:
        if error.code is not grpc.StatusCode.NOT_FOUND:
            raise
        return
    if sandbox_id:
        if found.metadata.id == sandbox_id:
            step(gateway, request_for(gateway, name, run, _CLEAR), "remove the run's files")
    elif found.metadata.labels.get(_LABEL) == run:
        link = gateway.connection
        request = api.DeleteSandboxRequest(workspace_scope=link.scope, name=name, allow_missing=True)
        link.call(f"delete the sandbox {name}", link.stub.DeleteSandbox, request, api.DeleteSandboxResponse)
