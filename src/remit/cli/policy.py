"""`remit policy`."""

import json as stdlib_json
import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from remit.cli import terminal
from remit.cli.explain import local_proposal
from remit.cli.terminal import Json, say
from remit.core import limits
from remit.core.calls import parse_object
from remit.core.decisions import Verdict
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import counted
from remit.effects.repository import find_project
from remit.gate.policies import repository_policies
from remit.gate.rehearsal import ask_policies
from remit.policy.check import check_folder, schema_text
from remit.tools.project import root_of

app = App(name="policy", help="Cedar policies can only tighten what a Grant allows.")
app.command(
    "remit.cli.hindsight:try_out", name="test", help="Show which past decisions a policy or Grant would change."
)


@app.command
def evaluate(
    *,
    stdin: Annotated[bool, Parameter(show_default=False)] = False,
    source: Annotated[Path | None, Parameter(name="--input")] = None,
    policies: str = "./policies",
    json: Json = False,
) -> None:
    """Ask a folder of policies about one call. The exit status is 0 for allow and deny alike.

    Parameters
    ----------
    stdin
        Read the call, a JSON object with tool_name and tool_input, from standard input.
    source
        Read the call from this file.
    policies
        The folder. If it is missing or empty, the answer is deny.
    """
    if not stdin and source is None:
        raise UsageError("Say where the call is", "Pass --stdin or --input FILE.")
    try:
        with open(sys.stdin.fileno() if stdin else source or "", "rb") as file:
            event = parse_object(file.read(limits.REQUEST_BYTES + 1), "The input")
    except OSError as error:
        raise UsageError(f"{source} cannot be read: {error.strerror}") from None
    except RemitError as error:
        raise UsageError(error.problem) from None

    tool, arguments, cwd = event.get("tool_name"), event.get("tool_input"), event.get("cwd")
    tool = tool if isinstance(tool, str) else "unknown"
    try:
        if not isinstance(arguments, dict | None):
            raise RemitError("tool_input is not an object")
        proposal = local_proposal(tool, arguments or {}, cwd if isinstance(cwd, str) and cwd.isprintable() else None)
        decision = ask_policies(Home.locate(), Path(policies), proposal)
        verdict, reason = decision.verdict, decision.reason
    except RemitError as error:
        verdict, reason = Verdict.DENY, error.problem
    # This output has no word for a hold, and nobody is here to approve one.
    answer = "allow" if verdict is Verdict.ALLOW else "deny"
    reason = f"held for approval: {reason}" if verdict is Verdict.HOLD else reason
    line = stdlib_json.dumps(
        {"decision": answer, "reason": reason, "tool": tool, "policies_dir": policies}, separators=(",", ":")
    )
    print(line if json else answer)
    if not json:
        print(line, file=sys.stderr)


@app.command
def check(policies: Path | None = None, *, json: Json = False) -> int:
    """Check policies against the schema.

    Parameters
    ----------
    policies
        The folder. The default is your own policies and this project's.
    """
    home = Home.locate()
    usual = (home.policies, repository_policies(find_project(os.getcwd())))
    agents = root_of(".") / "policies"
    own = (
        []
        if policies
        else sorted({path.parent for depth in ("*", "*/*") for path in agents.glob(f"{depth}.[cC][eE][dD][aA][rR]")})
    )
    folders = [policies] if policies else [*filter(Path.is_dir, usual), *own] or [Path("policies")]
    # An agent project's folders are read together, so no one of them has to permit anything.
    results = [(each, *check_folder(each, stands_alone=own == [each] or each not in own)) for each in folders]
    if json:
        terminal.print_json(
            [{"folder": str(each), "policies": count, "problems": found} for each, count, found in results]
        )
    for folder, count, problems in () if json else results:
        for problem in problems:
            say(
                (f"{problem.severity}: ", "bold red" if problem.severity == "error" else "bold yellow"), problem.message
            )
        say(f"{folder}: {counted(count, 'policy', 'policies')}, {counted(len(problems), 'problem')}")
    return int(any(problem.severity == "error" for _, _, problems in results for problem in problems))


@app.command
def schema(*, json: Json = False) -> None:
    """Print the Cedar schema."""
    terminal.print_json({"schema": schema_text()}) if json else terminal.print_document(schema_text())
