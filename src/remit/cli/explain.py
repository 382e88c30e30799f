"""`remit explain`."""

import os
import shlex
import sys
from typing import Annotated

import msgspec
from cyclopts import Parameter

from remit.cli import terminal
from remit.cli.receipts import show_effects
from remit.cli.terminal import Json, say
from remit.core import limits
from remit.core.calls import freeze
from remit.core.decisions import Verdict
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.core.redaction import redact
from remit.gate import upkeep
from remit.gate.rehearsal import rehearse
from remit.gate.requests import CHECK_SESSION, Answer, Caller, Proposal
from remit.gate.team_judge import TEAM_RULE
from remit.hosts.hook_client import SHOWN_VARIABLES
from remit.hosts.registry import HOSTS


def local_proposal(tool: str, arguments: dict[str, object], cwd: str | None = None) -> Proposal:
    """Return a call as Claude Code would make it here, with the variables that its hook would pass on."""
    host = HOSTS["claude-code"]
    environment = {
        name: value if value.startswith("/") or os.fsencode(name) in SHOWN_VARIABLES else None
        for name, value in os.environ.items()
    }
    caller = Caller(host.name, CHECK_SESSION, os.path.abspath(cwd or "."), environment)
    return Proposal(caller, freeze(tool, arguments), host.contracts)


def rehearse_command(home: Home, command: str) -> Answer:
    return rehearse(home, local_proposal("Bash", {"command": command}))


def explain(*words: Annotated[str, Parameter(name="COMMAND", allow_leading_hyphen=True)], json: Json = False) -> None:
    """Show how a shell command would be judged in this folder, and why. Nothing is run or recorded.

    Parameters
    ----------
    words
        The command, in quotes, or - to read it from standard input.
    """
    if not words:
        raise UsageError("Say what to explain", "For example: remit explain 'make clean'")
    home, command = Home.locate(), shlex.join(words) if words[1:] else words[0]
    command = sys.stdin.read(limits.COMMAND_CHARS + 1) if command == "-" else command
    answer = rehearse_command(home, command)
    decision, receipt, way = answer.decision, answer.receipt, _way_to_allow(answer, command)
    if json:
        fields = {
            "verdict": answer.verdict,
            "advisory": receipt.advisory,
            "rule": decision.rule,
            "reason": decision.reason,
        }
        fields |= {"remedy": decision.remedy, "allow_with": way, "project": receipt.project}
        terminal.print_json(fields | msgspec.to_builtins({"effects": receipt.effects, "refusals": receipt.refusals}))
        return
    say(terminal.verdict(decision.verdict), f"  {decision.reason} ", (f"[{decision.rule}]", "dim"))
    say()
    show_effects(receipt)
    say()
    if receipt.advisory and decision.rule.startswith(TEAM_RULE):
        say(f"It would run all the same, because your team's policy is in {receipt.mode} mode.")
    elif receipt.advisory:
        say(f"It would run all the same, because remit is {'paused' if receipt.paused else f'in {receipt.mode} mode'}.")
    if decision.remedy:
        say(("The agent is told: ", "bold"), decision.remedy)
    if way:
        say(("To allow just this: " if decision.verdict is Verdict.HOLD else "To change that: ", "bold"), way)
    if decision.verdict is Verdict.ALLOW:
        say("remit judges the command line. It cannot see inside the programs that it runs, but")
        say("`remit sandbox run` and `remit contain` can confine them.")
    if not upkeep.has_granted(home):
        say(("This is the answer of the coding profile. Run `remit protect` to enforce it.", "dim"))


def _way_to_allow(answer: Answer, command: str) -> str | None:
    decision = answer.decision
    if any(each.rule.startswith(TEAM_RULE) for each in answer.receipt.refusals):
        return None
    if decision.verdict is Verdict.HOLD:
        return f"remit allow --project --command {shlex.quote(redact(command))}"
    if decision.verdict is Verdict.ALLOW or decision.firm:
        return None
    return "remit policy check" if decision.rule.startswith("cedar:") else f"remit grant edit {answer.receipt.grant}"
