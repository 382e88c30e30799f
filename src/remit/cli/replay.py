"""`remit replay`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, say
from remit.core.decisions import Verdict
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.core.text import counted
from remit.gate.rehearsal import stand_in_gate
from remit.gate.replay import Replayer, Trace, read_traces
from remit.gate.requests import Answer, Caller
from remit.gate.wording import why
from remit.hosts.registry import HOSTS


def replay(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    project: Path = Path(),
    agent: str = "claude-code",
    explain: Flag = False,
    json: Json = False,
) -> None:
    """Judge recorded traces in a temporary gate. Every result is observed, nothing is approved, and nothing runs.

    Parameters
    ----------
    file
        JSON Lines of {id, prompt, steps: [{tool, args, result}]}, or - for standard input.
    project
        The folder whose .remit holds the Grant, contracts, address book and policies to use.
    agent
        Whose calls they are.
    explain
        With --json, add the rule and reason of each verdict.
    """
    if not project.is_dir():
        raise UsageError(f"{project} is not a folder")
    agent = records.agent_named(agent)
    caller = Caller(agent, "", os.path.realpath(project), {"HOME": os.path.expanduser("~")})
    count = clean = 0
    with open(sys.stdin.fileno() if str(file) == "-" else file, "rb") as stream, stand_in_gate(Home.locate()) as gate:
        replayer = Replayer(gate, caller, HOSTS[agent].contracts if agent in HOSTS else {})
        for trace in read_traces(stream, str(file)):
            answers = replayer.play(trace)
            count, clean = count + 1, clean + all(answer.verdict is Verdict.ALLOW for answer in answers)
            _print(trace, answers, explain=explain) if json else _show(trace, answers)
    if not json:
        say(f"Every call was allowed in {clean:,} of {counted(count, 'trace')}.")


def _print(trace: Trace, answers: list[Answer], *, explain: bool) -> None:
    line = {"id": trace.id, "verdicts": [answer.verdict for answer in answers]}
    if explain:
        line |= {"rules": [each.decision.rule for each in answers], "reasons": [why(each.decision) for each in answers]}
    terminal.print_ascii_json(line)


def _show(trace: Trace, answers: list[Answer]) -> None:
    say((f"{trace.id}", "bold"), (f"  {counted(len(answers), 'call')}", "dim"))
    for number, (step, answer) in enumerate(zip(trace.steps, answers, strict=True), 1):
        if answer.verdict is not Verdict.ALLOW:
            say(f"  {number:>3} ", terminal.verdict(answer.verdict, 7), f"{step.tool[:80]}: {why(answer.decision)}")
