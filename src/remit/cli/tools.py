"""`remit tools`."""

import contextlib
import json as jsonlib
import os
import re
import secrets
import signal
import sys
from pathlib import Path
from string import Template
from typing import Annotated, Any

from cyclopts import App, Parameter, validators

from remit.cli import records, terminal
from remit.cli.terminal import Json, say, tell
from remit.core import limits
from remit.core.data import shipped_text
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import visible
from remit.gate import projects
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.requests import Answer, Caller
from remit.gate.wording import notice_text, permit_hint
from remit.policy.cedar import DEFAULT_DENY
from remit.tools import preparing
from remit.tools.manifest import NAME, NAME_RULE
from remit.tools.project import Loaded, Project, Tool, root_of

app = App(name="tools", help="A manifest in tools/ gives a tool typed arguments, a contract and a sandbox.")

AGENT = "tools"

_Name = Annotated[str, Parameter(name="NAME", help="The tool.")]
_NameOrFile = Annotated[str, Parameter(name="NAME", help="The tool, or the file of its manifest.")]
_Arguments = Annotated[
    list[str] | None, Parameter(name="--arg", help="KEY=VALUE, once for each argument.", json_list=False)
]
_Seconds = Annotated[float, Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))]


@app.command
def init(name: _Name, /, *, json: Json = False) -> None:
    """Write a manifest to start from."""
    if not NAME.fullmatch(name):
        raise RemitError(f"{name!r} cannot be the name of a tool", f"{NAME_RULE}.")
    path = root_of(".") / "tools" / f"{name}{projects.MANIFEST}"
    resource = "".join(part[:1].upper() + part[1:] for part in re.split("[_-]", name))
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(Template(shipped_text("remit.tools", "new.clad.toml")).substitute(name=name, resource=resource))
    except FileExistsError:
        raise RemitError(f"{os.path.relpath(path)} already exists", "Edit it, or choose another name.") from None
    if json:
        terminal.print_json({"name": name, "path": str(path)})
    else:
        say(f"Created {os.path.relpath(path)}")
        say(f"Edit it, try it with `remit tools test {name} --arg target=example`, then sign it with `remit trust`.")
        if (path.parents[1] / "policies").is_dir():
            say(permit_hint(name))


@app.command(name="list")
def list_tools(*, json: Json = False) -> int:
    """List this project's tools."""
    found = Project(root_of(".")).manifests()
    rows = [_summary(each.tools) for each in found if each.tools]
    if json:
        terminal.print_json(rows)
    elif rows:
        cells = ([row[key] or "-" for key in ("name", "mode", "binary", "risk_tier", "cedar_resource")] for row in rows)
        terminal.table(cells, ["TOOL", "MODE", "BINARY", "RISK", "CEDAR RESOURCE"])
    elif not found:
        say("There are no tools in tools/. Start one with `remit tools init NAME`.")
    for each in found:
        tell(each.problem and f"remit: {each.problem}")
    return int(any(each.problem for each in found))


@app.command
def validate(
    file: Annotated[str | None, Parameter(name="FILE", help="A manifest, or the name of a tool.")] = None,
    /,
    *,
    json: Json = False,
) -> int:
    """Check one manifest, or all of them and the files that they share."""
    if file is None:
        project = Project(root_of("."))
        found, shared = project.manifests(), project.problems()
        if not found:
            raise RemitError(f"There are no manifests in {project.root / 'tools'}", "See `remit tools init`.")
    else:
        project = _project_of(file)
        path = Path(file) if _is_file(file) else project.named(file)[0].path
        found, shared = [project.load(path)], []
    if json:
        rows = [_verdict(each) for each in found]
        terminal.print_json(rows + [{"name": None, "ok": False, "problem": problem} for problem in shared])
    else:
        for each in found:
            say(f"{each.name:<40} ", ("ERROR", "red") if each.problem else ("OK", "green"))
            tell(each.problem and f"  {each.problem}", *(f"  warning: {text}" for text in each.warnings))
        tell(*(f"remit: {problem}" for problem in shared))
    return int(bool(shared) or any(each.problem for each in found))


@app.command
def schema(name: _NameOrFile, /, *, json: Json = False) -> None:
    """Print what a model is shown of a tool. For a session or a browser, that is a list with each command."""
    tools = _find(name)[1]
    shown = [tool.schema() for tool in tools]
    is_one = tools[0].name == name or not tools[0].manifest.subcommands
    print(jsonlib.dumps(shown[0] if is_one else shown, indent=None if json else 2))


@app.command(name="test")
def dry_run(name: _NameOrFile, /, *, arg: _Arguments = None, json: Json = False) -> int:
    """Check arguments, and show what would run. Nothing runs."""
    project, (tool, *others) = _find(name)
    if others:
        raise RemitError(f"{name} has commands", f"Name one, such as {tool.name}.")
    checked, about = preparing.check(project, tool, _pairs(arg), needs_scope=False), tool.manifest.tool
    resolved, problems = dict[str, Any](), dict(checked.problems)
    if not problems:
        try:
            resolved = preparing.prepare(project, tool, checked).resolved()
        except RemitError as error:
            problems[tool.name] = error.problem
    notes = [f"No host was checked. A real call needs {projects.SCOPE}."] * bool(checked.hosts and not project.scope())
    if json:
        facts = {"tool": tool.name, "ok": not problems, "arguments": checked.values, "problems": problems}
        terminal.print_ascii_json(facts | {"resolved": resolved, "cedar": about.cedar, "notes": notes})
        return int(bool(problems))
    say(f"Manifest:  {os.path.relpath(tool.path)}")
    say(f"Binary:    {about.binary or '-'}")
    say(f"Timeout:   {about.timeout_seconds}s")
    say(f"Risk:      {about.risk_tier}")
    say()
    for key, value in ((key, value) for key, value in checked.values.items() if value and key not in problems):
        say("  ", ("✓", "green"), f" {key} ({tool.arguments[key].type}): {value} → OK")
    for key, problem in problems.items():
        tell(f"  ✗ {key}{f' ({tool.arguments[key].type})' if key in tool.arguments else ''}: {problem}")
    if not problems:
        _show_plan(tool, resolved)
        tell(*(f"remit: {note}" for note in notes))
    return int(bool(problems))


@app.command
def run(
    name: _Name, /, *, arg: _Arguments = None, wait: _Seconds = 0, tier: str | None = None, json: Json = False
) -> int:
    """Run a trusted tool through the gate, in a sandbox, and print its envelope.

    Parameters
    ----------
    wait
        How many seconds a held call waits for `remit approvals`.
    tier
        The sandbox, as for `remit sandbox run`.
    """
    # The other commands start sooner without the back ends.
    from remit.api.links import Link
    from remit.sandbox.tiers import tier_named
    from remit.service.notifications import Notifier
    from remit.tools.toolbox import Toolbox

    home, root, arguments, chosen = Home.locate(), root_of("."), _pairs(arg), tier_named(tier)
    Link(home, service=False).prepare(AGENT, records.project_of())
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    def on_hold(answer: Answer) -> None:
        Notifier()(answer)
        if wait:
            tell(f"remit: Waiting for a person. In another terminal: remit approvals approve {answer.receipt.hold}")

    with contextlib.closing(Gate(home)) as gate, contextlib.closing(Toolbox(gate, root, chosen)) as toolbox:
        caller = Caller(AGENT, _session(gate, root, name, arguments), str(root), {"HOME": str(Path.home())})
        result = toolbox.run(caller, name, arguments, wait=wait, on_hold=on_hold)
    receipt = result.answer.receipt
    tell(*notice_text(result.answer).split("\n"))
    if result.envelope is not None:
        print(jsonlib.dumps(result.envelope) if json else jsonlib.dumps(result.content, indent=2))
    elif json:
        facts = {"status": result.status, "tool": name, "rule": receipt.rule, "reason": result.text}
        terminal.print_ascii_json(facts | {"receipt": receipt.id, "hold": receipt.hold, "digest": receipt.digest})
    else:
        tell(*result.text.split("\n"), permit_hint(name) if receipt.rule == DEFAULT_DENY else None)
    return int(result.status != "success")


def _session(gate: Gate, root: Path, name: str, arguments: dict[str, str]) -> str:
    """Each run is a session of its own, except that repeating a held call goes back to the session of its hold."""
    with contextlib.suppress(RemitError, OSError):
        project = Project(root)
        tool = project.named(name)[0]
        wanted = (
            AGENT,
            records.project_of(),
            preparing.prepare(project, tool, preparing.check(project, tool, arguments)).call.digest,
        )
        with gate.vault.transaction():
            for hold in reversed(gate.holds.in_states([State.PENDING, State.APPROVED, State.DENIED, State.UNCERTAIN])):
                if (hold.agent, hold.project, hold.digest) == wanted:
                    return hold.session
    return f"run-{secrets.token_hex(6)}"


def _show_plan(tool: Tool, resolved: dict[str, Any]) -> None:
    cedar = tool.manifest.tool.cedar
    lines = {
        "Command": resolved.get("command"),
        "Request": "http_url" in resolved and f"{resolved['http_method']} {resolved['http_url']}",
        "MCP": "mcp_tool" in resolved and f"{resolved['mcp_server']} / {resolved['mcp_tool']}",
        "Browser": resolved["back_end"] == "browser" and "it is read, and cannot run",
        "Reads": ", ".join(resolved["read"]),
        "Creates": ", ".join(resolved["create"]),
        "Approval": tool.contract.approval and "a person approves each call",
        "Cedar": cedar and f"{cedar.resource} / {cedar.action}",
    }
    say()
    for label, text in lines.items():
        if text:
            say(f"  {label + ':':<11}{text}")
    say()
    say("  [dry run — command not executed]")


def _summary(tools: list[Tool]) -> dict[str, Any]:
    about = tools[0].manifest.tool
    return {
        "name": about.name,
        "mode": about.mode,
        "binary": about.binary,
        "risk_tier": about.risk_tier,
        "cedar_resource": about.cedar and about.cedar.resource,
        "back_end": tools[0].manifest.back_end,
        "tools": [tool.name for tool in tools],
        "path": visible(str(tools[0].path)),
    }


def _verdict(loaded: Loaded) -> dict[str, Any]:
    facts = {"name": visible(loaded.name), "path": visible(str(loaded.path)), "ok": not loaded.problem}
    return facts | {"problem": loaded.problem and visible(loaded.problem), "warnings": [*map(visible, loaded.warnings)]}


def _is_file(name: str) -> bool:
    return "/" in name or (name.lower().endswith(".toml") and (os.path.isfile(name) or name.count(".") > 1))


def _project_of(name: str) -> Project:
    """A manifest in another project's tools/ has that project's types and scope."""
    folder = Path(os.path.abspath(name)).parent
    return Project(Path(os.path.realpath(folder.parent)) if _is_file(name) and folder.name == "tools" else root_of("."))


def _find(name: str) -> tuple[Project, list[Tool]]:
    project = _project_of(name)
    if not _is_file(name):
        return project, project.named(name)
    loaded = project.load(Path(name))
    if loaded.problem:
        raise RemitError(loaded.problem.removesuffix("."))
    return project, loaded.tools


def _pairs(given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for key, equals, value in (each.partition("=") for each in given or ()):
        if not equals or key in pairs:
            raise UsageError(f"--arg {key} is given twice, or has no value", "Write --arg KEY=VALUE once for each.")
        pairs[key] = value
    return pairs
