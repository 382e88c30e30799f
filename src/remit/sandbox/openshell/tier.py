"""An NVIDIA OpenShell sandbox. It may be on another machine, so files are copied in and back.

OpenShell's own proxy keeps the network, by a policy that is compiled from the Grant and confirmed before each run.
"""

import collections
import contextlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import msgspec
import platformdirs

import remit
from remit.core import limits
from remit.core.errors import CutShortError, RemitError
from remit.core.home import Home
from remit.core.redaction import recordable
from remit.effects.scene import is_within
from remit.gate.upkeep import record_notice
from remit.sandbox import copied_changes, copied_files
from remit.sandbox.openshell import journal, registry
from remit.sandbox.plan import Limits, Mount, Network, access_to
from remit.sandbox.tier import Job, Process, SandboxError, Tier, unnamed_file

# What needs gRPC is imported once there is a gateway, since `remit doctor` loads every tier.
if TYPE_CHECKING:
    from remit.sandbox.openshell.compiling import Compiled

ANY_BINARY = "/**"
# Isolated, so that nothing is imported from the project. Its threads may be blocked, and are not waited for.
_RUNNER = (
    "import os, sys; sys.path.append(sys.argv[1]); from remit.sandbox.openshell.runner import main; os._exit(main())"
)
_VARIABLES = {"PATH": os.defpath, "LC_ALL": "C.UTF-8", "GRPC_VERBOSITY": "NONE"}


class OpenShell(Tier):
    name = "openshell"
    defaults: ClassVar = {"gateway": "", "workspace": "default", "sandbox": "", "image": "", "binaries": ANY_BINARY}
    is_remote = True
    takes_copies = True
    is_watched = False

    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(options)
        self._remarks, self._unfinished = collections.deque[str](maxlen=32), dict[str, Home]()

    @property
    def uses_this_system(self) -> bool:
        return False

    def unenforced(self, limits: Limits) -> list[str]:
        return ["memory"] * bool(limits.memory_bytes) + ["processes"] * bool(limits.processes)

    def handshake(self) -> str:
        found = registry.find(self.options["gateway"])
        from remit.sandbox.openshell.backend import Gateway

        with Gateway(found, workspace=self.options["workspace"]) as gateway:
            if not (health := gateway.check()).is_ok:
                raise RemitError(f"The gateway {health.name} cannot be used. {health.detail.rstrip('.')}")
        return f"the gateway {health.name} answers, as OpenShell {health.version}; no sandbox was started"

    def launch(self, job: Job) -> Process:
        gateway, shared = registry.find(self.options["gateway"]), self.options["sandbox"]
        from remit.sandbox.openshell.orders import Order, script_for

        if shared and self.options["image"]:
            raise SandboxError("A sandbox that is already there has its image", "Give `sandbox` or `image`.")
        home, compiled = Home(job.folder.parents[2]), self._policy(job.network)
        mounts, listed = _copied(job.mounts)
        job.state |= {"home": home, "mounts": mounts, "listed": listed, "shut": () if shared else compiled.notes}
        self._unfinished[job.name] = home
        # A gateway takes names of up to 19 characters.
        note = journal.Note(
            run=job.name,
            gateway=gateway,
            workspace=self.options["workspace"],
            sandbox=shared or job.name[:19],
            program=recordable(os.path.basename(job.argv[0])),
        )
        order = Order(
            note,
            bool(shared),
            self.options["image"],
            compiled,
            str(job.folder),
            script_for(job, mounts),
            mounts,
            listed,
            job.has_terminal,
            math.ceil(job.limits.seconds or 0),
        )
        with unnamed_file(json.dumps(msgspec.to_builtins(order)).encode()) as descriptor:
            return job.spawn(_runner(home, str(descriptor)), _VARIABLES, pass_fds=[descriptor], cwd="/")

    def finish(self, job: Job, status: int) -> int:
        from remit.sandbox.openshell.orders import CHANGES, RESULT, Result

        home = job.state["home"]
        self._settle(job.name, was_killed=status > 128)
        try:
            result = msgspec.convert(json.loads((job.folder / RESULT).read_bytes()), Result)
        except (FileNotFoundError, ValueError):
            if status > 128:
                return status
            raise SandboxError("The runner for OpenShell failed", "Check that the state folder has room.") from None
        if result.moved:
            record_notice(home, "drift", job.name, result.moved, "openshell")
            self._remarks.append(result.moved)
        if result.status is None:
            problem, remedy = result.failure or ("It gave no status", "")
            if result.was_sent:
                raise CutShortError(problem, "Nobody knows what the command did, so look before you run it again.")
            raise SandboxError(problem, remedy)
        ended = f"The command ended with status {result.status}, but"
        if result.failure:
            raise SandboxError(f"{ended} none of its changes were copied back. {result.failure[0]}")
        if (job.folder / CHANGES).exists():
            with _reworded("Check what the command did to the project's folders."):
                problems = copied_changes.apply(job.folder / CHANGES, job.state["mounts"], job.state["listed"])
            if problems:
                problem = (
                    f"{ended} {len(problems):,} of its changes could not be copied back. {'; '.join(problems[:5])}"
                )
                raise SandboxError(problem, "The rest were.")
        if result.dropped:
            self._remarks.append(f"Changes to what is read-only were dropped: {', '.join(result.dropped[:5])}.")
        if result.status and job.state["shut"]:
            self._remarks.append(f"OpenShell kept these hosts shut: {', '.join(job.state['shut'][:5])}.")
        return result.status

    def undoing(self, job: Job) -> list[str]:
        """The note is gone if the run has been finished with."""
        home = job.state["home"]
        script = f'kill -s KILL -- -{job.pid}; [ -e "$0" ] && exec "$@"'
        return ["/bin/sh", "-c", script, str(journal.path_of(home, job.name)), *_runner(home, job.name)]

    def remarks(self) -> list[str]:
        for run in list(self._unfinished):
            self._settle(run, was_killed=True)
        found = list(self._remarks)
        self._remarks.clear()
        return found

    def _settle(self, run: str, *, was_killed: bool) -> None:
        home = self._unfinished.pop(run)
        if was_killed and journal.path_of(home, run).exists():
            # In a session of its own, so that a second Ctrl+C only stops the waiting.
            clearing = _runner(home, run)
            subprocess.Popen(clearing, env=_VARIABLES, cwd="/", stdin=subprocess.DEVNULL, start_new_session=True).wait()
        self._remarks += journal.collect(home)

    def _policy(self, network: Network | None) -> "Compiled":
        """A sandbox that outlives the run has the hosts that the Grant names. The run's own has the run's."""
        from remit.sandbox.openshell.compiling import compile_grant, compile_hosts, no_network

        if network is None:
            return no_network()
        if network.published:
            raise SandboxError("The openshell tier cannot publish a port", "Use `openshell forward`, or another tier.")
        if network.grants is None:
            raise SandboxError(
                "This tool's hosts are decided at each connection, which OpenShell cannot ask about",
                "Use another tier for it.",
            )
        binaries = self.options["binaries"].split(",")
        first, *others = (
            compile_grant(terms, binaries) if self.options["sandbox"] else compile_hosts(terms, binaries, network.hosts)
            for terms in network.grants()
        )
        if any(each.digest != first.digest for each in others):
            raise SandboxError(
                "This agent and those that delegated to it have different Grants for their hosts",
                "Give them the same network rules, or use another tier.",
            )
        return first


def _copied(mounts: list[Mount]) -> tuple[list[Mount], list[copied_files.Listed]]:
    """Package managers' caches are not worth sending to and fro, so they start empty."""
    caches = os.path.join(platformdirs.user_cache_dir("remit"), "sandbox")
    mounts = [Mount(each.path, "temporary") if is_within(each.path, caches) else each for each in mounts]
    with _reworded("Use another tier, or a smaller folder."):
        listed = copied_files.listing(mounts, limits.OPENSHELL_COPY_BYTES)
    for each in listed:
        # One that is lying in the project is only left out.
        if each.kind == "socket" and (not each.below or access_to(each.path, mounts) != "write"):
            raise SandboxError(f"OpenShell cannot be given the socket {each.path}", "Use another tier for this.")
    return mounts, [each for each in listed if each.kind != "socket"]


@contextlib.contextmanager
def _reworded(remedy: str) -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise SandboxError(error.problem.replace("microVM", "sandbox"), remedy) from None


def _runner(home: Home, what: str) -> list[str]:
    return [sys.executable, "-I", "-c", _RUNNER, str(Path(remit.__file__).parents[1]), str(home.root), what]
