"""The sandbox of one tool: programs, its own working folder, and only the hosts that its call or the Grant names."""

import contextlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from remit.authority.terms import parse_terms
from remit.core import limits
from remit.core.errors import RemitError
from remit.effects.repository import find_project
from remit.gate.gate import Gate, own_paths
from remit.gate.projects import path_in
from remit.gate.requests import Caller
from remit.sandbox.gated import Gated
from remit.sandbox.granted import Extras, Site, bare_plan, named_hosts
from remit.sandbox.plan import Limits, Network
from remit.sandbox.running import Running, start
from remit.sandbox.tier import Tier
from remit.tools.files import Workspace
from remit.tools.scope import Scope

_WATCH_SECONDS = 0.05
STOPPED = {
    "time": "It ran out of time",
    "memory": "It used too much memory",
    "processes": "It started too many processes",
    "output": "It printed too much",
    "cancelled": "Its run was stopped",
}


@dataclass(frozen=True)
class Job:
    """`hosts` and `scope` are asked at each connection. With no `hosts`, there is no network."""

    argv: Sequence[str]
    seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)
    hosts: Callable[[], Sequence[str]] | None = None
    scope: Callable[[], Scope | None] = lambda: None
    # Outside the project, and shown read-only.
    paths: Sequence[str] = ()


@dataclass
class Contained:
    running: Running
    refused: dict[str, None]
    excess: str | None = None

    @property
    def trouble(self) -> str | None:
        """Why remit ended it, if it did."""
        return self.excess or STOPPED.get(self.running.stopped or "")


class Containment:
    def __init__(self, gate: Gate, tier: Tier, caller: Caller, delegates: Sequence[str] = ()) -> None:
        self._gate, self._tier, self._caller = gate, tier, caller
        self._delegates = delegates
        self._root = Path(caller.cwd)

    def granted_hosts(self) -> list[str]:
        """Return the hosts that the Grant names. Unlike a coding sandbox, a tool gets no registry or remote."""
        own, *others = map(self._hosts_of, (self._caller.agent, *self._delegates))
        return [host for host in own if all(host in each for each in others)]

    def _hosts_of(self, agent: str) -> list[str]:
        grant = self._gate.authority.current().grant_for(agent, find_project(self._caller.cwd))
        return named_hosts(parse_terms(grant.terms)) if grant else []

    def require(self, program: str) -> None:
        is_there = path_in(self._root, program) or shutil.which(program, path=os.environ.get("PATH"))
        if self._tier.uses_this_system and not is_there:
            raise RemitError(f"{program} is not installed, or not on the PATH")

    @contextlib.contextmanager
    def start(self, job: Job, workspace: Workspace, streams: dict[str, Any]) -> Iterator[Contained]:
        home, user = self._gate.home, os.path.realpath(Path.home())
        project = find_project(self._caller.cwd)
        site = Site(project, str(workspace.folder), user, own_paths(home), os.environ, self._tier.uses_this_system)
        argv = [self._copied(word, workspace, is_program=not place) for place, word in enumerate(job.argv)]
        bounds = Limits(job.seconds, output_bytes=limits.TOOL_OUTPUT_BYTES)
        plan = bare_plan(
            site, Extras(workspace.mounts, argv[:1], job.variables, bounds, [*job.paths, *_home_of(argv[0])])
        )
        with contextlib.ExitStack() as stack:
            refused: dict[str, None] = {}
            if job.hosts:
                # The proxy's threads get a gate of their own, since a session goes on between calls.
                gate = stack.enter_context(contextlib.closing(Gate(home)))
                gated = Gated(gate, self._caller.agent, replace(site, cwd=self._caller.cwd), self._delegates)
                plan, refused = replace(plan, network=_network(gated, job.hosts, job.scope)), gated.refused
            contained = Contained(stack.enter_context(start(home, self._tier, plan, argv, streams)), refused)
            stack.enter_context(_watching(contained, workspace))
            yield contained
        contained.excess = contained.excess or workspace.excess()

    def _copied(self, word: str, workspace: Workspace, *, is_program: bool) -> str:
        """A word that names one of the project's files stands for the call's copy of it, if it has one."""
        name = path_in(self._root, word) if is_program or word.startswith("/") else None
        return f"./{name}" if name and (workspace.folder / name).is_file() else word


def _home_of(program: str) -> list[str]:
    """A program that is named by its full path may be a link, as the Python of a virtual environment is."""
    above = os.path.dirname(os.path.dirname(program))
    return [above if os.path.isfile(f"{above}/pyvenv.cfg") else program] if program.startswith("/") else []


def _network(gated: Gated, hosts: Callable[[], Sequence[str]], scope: Callable[[], Scope | None]) -> Network:
    def refusal(host: str, port: int) -> str | None:
        is_excluded = (current := scope()) is not None and current.excludes(host)
        return gated.network(() if is_excluded else hosts()).refusal(host, port)

    return Network(refusal, gated.network(hosts()).forwarded)


@contextlib.contextmanager
def _watching(contained: Contained, workspace: Workspace) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_WATCH_SECONDS) and not contained.excess:
            contained.excess = workspace.excess()
        if contained.excess:
            contained.running.stop()

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
