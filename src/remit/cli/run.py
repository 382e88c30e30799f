"""`remit run`."""

import asyncio
import contextlib
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators
from msgspec.structs import replace

from remit.agents.invocations import RepeatError
from remit.agents.project import AgentProject
from remit.agents.results import RunResult
from remit.agents.running import Request, run_agents
from remit.agents.runtime import Runtime
from remit.agents.teams import Pattern
from remit.cli import terminal
from remit.cli.progress import Asking, Progress, show_answer
from remit.cli.terminal import Flag, Json
from remit.core import limits, times
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.labels import Sensitivity
from remit.tools.project import root_of

_Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=10**10))]
_Turns = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=10_000))]
_APPROVAL_SECONDS = 120


@Parameter(name="*", group="Several agents")
@dataclass
class Team:
    """
    Parameters
    ----------
    chain
        Each works on the answer of the one before.
    parallel
        All work at once, and each answer is given.
    race
        All work at once, and the first answer stops the others.
    debate
        They answer each other, and the first concludes.
    rounds
        How many times each speaks in a debate.
    protocol
        Refuse any message between agents that this protocol of remit.toml does not allow.
    """

    chain: Flag = False
    parallel: Flag = False
    race: Flag = False
    debate: Flag = False
    rounds: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=20))] = 2
    protocol: str | None = None

    @property
    def pattern(self) -> Pattern | None:
        flags: dict[Pattern, bool] = {
            "chain": self.chain,
            "parallel": self.parallel,
            "race": self.race,
            "debate": self.debate,
        }
        chosen = [name for name, is_given in flags.items() if is_given]
        if chosen[1:]:
            raise UsageError("Pass only one of --chain, --parallel, --race and --debate")
        return next(iter(chosen), None)


@Parameter(name="*", group="Limits")
@dataclass
class Budget:
    """
    Parameters
    ----------
    max_iterations
        How many times an agent may ask its model.
    max_turns
        The same, for an external executor. Its default is 12.
    budget_tokens
        How many tokens the whole run may use.
    budget_timeout
        How long it may take, such as 15m. Waiting for a person does not count.
    """

    max_iterations: _Turns = None
    max_turns: _Turns = None
    budget_tokens: _Count = None
    budget_timeout: str | None = None

    @property
    def seconds(self) -> float | None:
        return None if self.budget_timeout is None else times.parse_seconds(self.budget_timeout)


def run(
    agent: str,
    /,
    *,
    task: Annotated[str | None, Parameter(name=["--input", "-i"], allow_leading_hyphen=True)] = None,
    invocation_id: str | None = None,
    label: Sensitivity = Sensitivity.PUBLIC,
    model: str | None = None,
    tier: str | None = None,
    approval_terminal: Flag = False,
    approval_timeout: Annotated[
        int | None,
        Parameter(name=["--wait", "--approval-timeout"], validator=validators.Number(gte=1, lte=limits.WAIT_SECONDS)),
    ] = None,
    target: Path | None = None,
    plugin_dir: Path | None = None,
    team: Team | None = None,
    budget: Budget | None = None,
    json: Json = False,
) -> int:
    """Run an agent. Its answer goes to standard output, and what it did to standard error.

    The exit status is 0 if it completed, 1 if it failed, 2 if it is unresolved, and 3 if that has been reconciled.

    Parameters
    ----------
    agent
        A name or a file in agents/. Several have commas between.
    task
        The task, or - to read it from standard input.
    invocation_id
        A UUID. Using it again gives the saved result, and never runs anything.
    label
        How sensitive the input is. Confidential data goes only to a local model.
    model
        Use this [models] table of remit.toml.
    tier
        Use this sandbox, in place of the project's.
    approval_terminal
        Ask about held calls on standard input, even if that is no terminal.
    approval_timeout
        How many seconds a held call waits, here or in the inbox. With no terminal, the default is not to wait.
    target
        For an external executor, the folder that it works in.
    plugin_dir
        For an external executor, a plugin to load.
    """
    team, budget, names = team or Team(), budget or Budget(), tuple(filter(None, map(str.strip, agent.split(","))))
    home, asks = Home.locate(), approval_terminal or (sys.stdin.isatty() and not json)
    project = AgentProject(root_of(Path(names[0]).parent if names and os.path.isfile(names[0]) else "."))
    project.definition(names[0] if names else agent)
    runtime, progress = Runtime(home, project, model=model, tier=tier), Progress(is_quiet=json)
    project.export_secrets()
    for warning in project.warnings:
        progress.tell(f"remit: {warning}")
    if task is None and sys.stderr.isatty():
        progress.tell("remit: There is no --input, so the task is {}.")
    turns, seconds = budget.max_iterations or budget.max_turns, budget.seconds
    given: dict[str, Any] = {
        "max_iterations": turns,
        "max_total_tokens": budget.budget_tokens,
        "timeout_seconds": seconds,
    }
    options: dict[str, Any] = {"max_turns": turns, "tokens": budget.budget_tokens, "seconds": seconds}
    options |= {"target": target and str(target), "plugin_dir": plugin_dir and os.path.realpath(plugin_dir)}
    request = Request(
        names,
        _input(task),
        team.pattern,
        team.rounds,
        label,
        team.protocol,
        invocation_id,
        replace(project.settings.run, **{name: value for name, value in given.items() if value}),
        approval_timeout or _APPROVAL_SECONDS * asks,
        Asking(runtime.gate, progress, asks_here=asks),
        progress,
        {name: value for name, value in options.items() if value},
    )
    try:
        result, is_saved = asyncio.run(_until_stopped(runtime, request))
    except RepeatError as error:
        if json:
            terminal.print_json({"invocation_id": invocation_id, "state": error.state, "problem": str(error)})
        progress.tell(f"remit: {error}")
        return error.status
    if json:
        lists = {name: result.calls_that(name) for name in ("refused", "failed", "uncertain")}
        terminal.print_ascii_json(msgspec.to_builtins(result) | lists | {"saved": is_saved})
    else:
        progress.end_line()
        show_answer(result.answer, was_streamed=progress.has_streamed(result.answer))
        progress.sum_up(result, is_saved=is_saved)
    return result.status


def _input(task: str | None) -> str:
    if task == "-":
        return sys.stdin.buffer.read(4 * limits.RUN_INPUT_CHARS + 4).decode("utf-8-sig", "replace")
    return "{}" if task is None else task


async def _until_stopped(runtime: Runtime, request: Request) -> tuple[RunResult, bool]:
    """A signal ends the run's sandboxes and records how it ended. A second one does not wait for that."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(run_agents(runtime, request))

    def stop(number: int) -> None:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
        task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stop, number)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            return await task
        raise RemitError("It was stopped before it began")
    finally:
        await runtime.close()
