"""`remit sandbox`."""

import contextlib
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json
from remit.core import limits, times
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.gate.gate import Gate, own_paths
from remit.sandbox import probing, runs
from remit.sandbox.gated import Gated
from remit.sandbox.granted import Extras, Site, granted_hosts, granted_plan
from remit.sandbox.plan import Limits, Mount, Outcome, Plan
from remit.sandbox.streams import Sink, write_all
from remit.sandbox.tier import Tier
from remit.sandbox.tiers import tier_named
from remit.secrets.names import checked_name, folded

app = App(name="sandbox", help="The Grant that decides a call also builds its sandbox.")

Command = Annotated[
    str, Parameter(name="COMMAND", allow_leading_hyphen=True, help="The program and its arguments, after --.")
]
_Port = Annotated[list[int], Parameter(validator=validators.Number(gte=1, lte=65535), show_default=False)]
_Texts = Annotated[list[str], Parameter(show_default=False)]
_Paths = Annotated[list[Path], Parameter(show_default=False)]

_STOPPED = {
    "time": "It ran out of time. Give it more with --timeout.",
    "memory": "It used too much memory. Give it more with --memory.",
    "processes": "It started too many processes. Allow more with --processes.",
    "output": "It printed too much. Allow more with --output.",
}


@Parameter(name="*")
@dataclass
class Options:
    """
    Parameters
    ----------
    tier
        bubblewrap, seatbelt, docker, podman, gvisor, firecracker or openshell. The default is bubblewrap, or seatbelt
        on macOS.
    option
        NAME=VALUE for the tier, such as image=python:3.13.
    allow
        Also reach this HOST on ports 80 and 443, or HOST:PORT. This machine's own is localhost:PORT.
    offline
        Have no network at all.
    publish
        Make this port inside reachable on this machine's loopback.
    read
        Also show this path, read-only.
    write
        Also show this path, writable.
    env
        Pass on this variable, or set NAME=VALUE.
    secret
        Give it this stored secret as a variable, and mask it in the output. Also VARIABLE=NAME.
    ssh_agent
        Let it use your SSH agent, and read your known hosts.
    timeout
        How long it may run, such as 90s, or none.
    memory
        How much memory it may use, such as 512M, or none.
    processes
        How many processes it may have, or none.
    output
        How much it may print, such as 10M, or none.
    """

    tier: str | None = None
    option: _Texts = field(default_factory=list)
    allow: _Texts = field(default_factory=list)
    offline: Flag = False
    publish: _Port = field(default_factory=list)
    read: _Paths = field(default_factory=list)
    write: _Paths = field(default_factory=list)
    env: _Texts = field(default_factory=list)
    secret: _Texts = field(default_factory=list)
    ssh_agent: Flag = False
    timeout: str | None = None
    memory: str | None = None
    processes: str | None = None
    output: str | None = None

    def chosen_tier(self) -> Tier:
        return tier_named(self.tier, dict(each.partition("=")[::2] for each in self.option))

    def extras(self, program: str, usual: Limits) -> Extras:
        shown = dict.fromkeys(self.read, "read") | dict.fromkeys(self.write, "write")
        variables = {
            name: value if equals else os.environ.get(name)
            for name, equals, value in (each.partition("=") for each in self.env)
        }
        if self.ssh_agent:
            variables["SSH_AUTH_SOCK"] = os.environ.get("SSH_AUTH_SOCK")
            shown |= {
                path: "read"
                for path in (Path(variables["SSH_AUTH_SOCK"] or "/nowhere"), Path.home() / ".ssh/known_hosts")
                if path.exists()
            }
        for name in (name for name, value in variables.items() if value is None or not name):
            raise UsageError(f"The variable {name!r} is not set")
        for path in (path for path in shown if not path.exists()):
            raise UsageError(f"{path} is not there")
        mounts = [
            Mount(os.path.realpath(path), "read" if access == "read" else "write") for path, access in shown.items()
        ]
        seconds = (
            None if self.timeout == "none" else usual.seconds if not self.timeout else times.parse_seconds(self.timeout)
        )
        chosen = Limits(
            seconds,
            _amount(self.memory, usual.memory_bytes),
            _amount(self.processes, usual.processes),
            _amount(self.output, usual.output_bytes),
        )
        return Extras(mounts, [program], {name: value or "" for name, value in variables.items()}, chosen)


@app.command
def run(*command: Command, options: Options | None = None) -> int:
    """Run a command with only this project, package registries and git remotes. Its exit status is passed on."""
    options = options or Options()
    if not command:
        raise UsageError("Say what to run", "For example: remit sandbox run -- make test")
    return launch("sandbox", "sandbox.run", command, options, options.extras(command[0], Limits()), ())


@app.command
def tiers(*, json: Json = False) -> None:
    """Try each tier, and say how to get those that do not work here."""
    found = probing.try_tiers()
    if json:
        terminal.print_json(found)
    else:
        terminal.table([("ok", "green") if each.ok else ("no", "dim"), each.name, each.detail] for each in found)


def launch(agent: str, tool: str, argv: Sequence[str], options: Options, extras: Extras, hosts: Sequence[str]) -> int:
    home, tier = Home.locate(), options.chosen_tier()
    if options.offline and (options.allow or options.publish):
        raise UsageError("--offline leaves no network for --allow or --publish")
    for host in (
        host for host in options.allow if not re.fullmatch(r"[\w.*/-]+(?::\d+)?|\[[\da-f:]+\](?::\d+)?", host)
    ):
        raise UsageError(f"{host!r} is not a host", "Write it like example.com, '*.example.com' or localhost:5432.")
    if tier.uses_this_system and not shutil.which(argv[0]):
        _tell(f"{argv[0]} was not found, or cannot be run.")
        return 127
    records.first_use(home)
    for note in runs.clean_up(home):
        _tell(note)
    user = os.path.realpath(Path.home())
    site = Site(records.project_of(), os.getcwd(), user, own_paths(home), os.environ, tier.uses_this_system)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with contextlib.closing(Gate(home)) as gate, _remarks_of(tier):
        gated = Gated(gate, agent, site)
        with gated.call(tool, argv, tier) as allowed:
            plan = granted_plan(gated.terms, site, extras, gated.team_terms)
            if not options.offline:
                reachable = [*granted_hosts(gated.terms, site), *hosts, *options.allow]
                plan = replace(plan, network=gated.network(reachable, options.publish))
            if unenforced := tier.unenforced(plan.limits):
                _tell(f"The {tier.title} tier cannot limit this here: {'; '.join(unenforced)}.")
            with _secrets(gate, gated, tool, allowed.decision, options.secret) as (variables, sinks):
                plan = replace(plan, environment={**plan.environment, **variables})
                outcome = allowed.run_attached(plan, sinks)
    _explain(outcome, plan, site, list(gated.refused))
    return outcome.status


@contextlib.contextmanager
def _remarks_of(tier: Tier) -> Iterator[None]:
    try:
        yield
    finally:
        for remark in tier.remarks():
            _tell(remark)


@contextlib.contextmanager
def _secrets(
    gate: Gate, gated: Gated, tool: str, decision: int, wanted: Sequence[str]
) -> Iterator[tuple[dict[str, str], tuple[Sink, Sink]]]:
    """Yield the variables that hold the secrets, and where the output goes."""
    out, errors = partial(write_all, 1), partial(write_all, 2)
    if not wanted:
        yield {}, (out, errors)
        return
    from remit.secrets.dispatch import hand_over  # Most runs have none, and start faster without it.

    names = {}
    for variable, equals, name in (each.partition("=") for each in wanted):
        if equals and not variable.isidentifier():
            raise UsageError(f"{variable!r} is not the name of a variable", "Write --secret VARIABLE=NAME.")
        names[variable if equals else folded(checked_name(variable))] = name if equals else variable
    handed = hand_over(gate, gated.caller, list(names.values()), tool=tool, decision=decision)
    with handed.masking(out) as masked_out, handed.masking(errors) as masked_errors:
        yield {variable: handed.values[name] for variable, name in names.items()}, (masked_out, masked_errors)


def _explain(outcome: Outcome, plan: Plan, site: Site, refused: list[str]) -> None:
    for note in outcome.notes:
        _tell(note)
    if outcome.stopped:
        _tell(_STOPPED[outcome.stopped])
    elif outcome.status and refused:
        first = refused[0].removesuffix(":443")
        _tell(f"The sandbox refused connections to {', '.join(refused[:5])}. To grant one: --allow {first}")
    elif outcome.status and sys.stderr.isatty():
        hidden = [
            os.path.relpath(each.path)
            for each in plan.mounts
            if each.access == "hidden" and each.path.startswith(site.project)
        ]
        but = f", less {', '.join(hidden[:5])}" if hidden else ""
        _tell(f"Of your files, the sandbox shows only {site.project}{but}. Add a path with --read or --write.")


def _tell(text: str) -> None:
    terminal.tell(f"remit: {text}")


def _amount(text: str | None, usual: int | None) -> int | None:
    if text is None or text == "none":
        return usual if text is None else None
    found = re.fullmatch(r"(?i)([1-9]\d{0,11})(?:([kmg])i?b?)?", text)
    if found is None:
        raise UsageError(f"{text!r} is not an amount", "Write it like 200, 512M or 4G, or none.")
    return int(found[1]) * int(limits.KIB ** " kmg".index((found[2] or " ").lower()))
