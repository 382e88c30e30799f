"""The table of commands, and the one place where an error becomes a message and an exit status."""

import gc
import io
import os
import sys

from cyclopts import App, CycloptsError, Group, Parameter

import remit
from remit.core.errors import RemitError, UsageError
from remit.core.text import visible

_COMMANDS = {
    "Guard": [
        ("protect", "protect:protect", "Put remit's hooks into an agent host."),
        ("unprotect", "protect:unprotect", "Take the hooks out again."),
        ("mcp", "mcp:app", "Put a proxy in front of MCP servers, and pin their tools."),
        ("status", "status:status", "Show what is guarded, and how that is known."),
        ("console", "console:app", "See and manage all of it in a browser."),
        ("pause", "allow:pause", "Stop enforcing for a while, such as 15m."),
        ("resume", "allow:resume", "End a pause."),
        ("demo", "demo:demo", "Watch an agent go through the gate, in four scenes."),
    ],
    "Inspect": [
        ("discover", "discover:discover", "List your agents, Skills and MCP servers, and which are guarded."),
        ("skills", "skills:app", "Scan, install, update and sign Skills."),
        ("findings", "findings:app", "List and accept what discovery and scans have found."),
        ("models", "models:app", "List and try the models that your hosts are set to use."),
    ],
    "Decide": [
        ("explain", "explain:explain", "Show how a shell command would be judged, and why."),
        ("approvals", "approvals:app", "Read and answer held calls."),
        ("allow", "allow:allow", "Turn a hold into a narrow standing exception."),
        ("replay", "replay:replay", "Judge recorded traces, and run nothing."),
    ],
    "Contain": [
        ("contain", "contain:contain", "Run a whole agent inside a sandbox."),
        ("sandbox", "sandbox:app", "Run one command inside a sandbox."),
        ("openshell", "openshell:app", "Compile a Grant for NVIDIA OpenShell, apply it, and roll it back."),
        ("tools", "tools:app", "Write, check and run tools that a manifest describes."),
    ],
    "Build": [
        ("init", "init:init", "Start an agent project here."),
        ("new", "init:new", "Start one from a template."),
        ("run", "run:run", "Run an agent, or several."),
        ("deploy", "deploy:deploy", "Package an agent, and start it with Docker, on Cloud Run or on AWS."),
        ("shell", "shell:shell", "Write, run and approve agents in one terminal workspace."),
        ("dsl", "dsl:dsl", "Check a .symbi file, and show what is in it."),
        ("fmt", "dsl:fmt", "Format .symbi files."),
        ("knowledge", "knowledge:app", "Add documents that agents can search, and search them."),
        ("improve", "improve:app", "Test and approve the changes that agents propose to themselves."),
        ("agentpin", "agentpin:app", "Issue and verify agents' identities."),
        ("agents-md", "init:agents_md", "Describe this project's agents in AGENTS.md."),
    ],
    "Serve": [
        ("up", "up:up", "Serve this project's agents: API, webhooks, schedules and chat."),
        ("cron", "cron:app", "Add, pause and follow schedules."),
        ("jobs", "jobs:app", "Follow jobs, and answer their holds, on every worker."),
        ("chat", "chat:app", "Connect Slack, Teams or Mattermost."),
        ("fleet", "fleet:app", "Join a team's fleet, or serve one."),
        ("keys", "keys:app", "Make and revoke API keys."),
    ],
    "Authorise": [
        ("grant", "grant:app", "List, show, issue, edit, suggest and revoke Grants."),
        ("intent", "intent:app", "Narrow a session to one task."),
        ("session", "session:app", "Inspect sessions, and sign their contexts and sources."),
        ("contract", "contract:app", "Draft and accept contracts for tools."),
        ("addresses", "addresses:app", "Keep the address book."),
        ("secrets", "secrets:app", "Keep credentials that tools get only as they run."),
        ("policy", "policy:app", "Check, try and test Cedar policies."),
        ("trust", "trust:trust", "Sign this project's agents, tools, policies and contracts."),
        ("schemapin", "schemapin:app", "Pin and verify MCP servers' entries in a config file."),
    ],
    "Prove": [
        ("audit", "audit:app", "List, show, verify and export receipts."),
        ("task", "task:app", "See whether tasks were seen to be done."),
        ("raw", "raw:app", "Keep one task's arguments and results, encrypted, for a while."),
        ("receiver", "task:receiver", "Observe deliveries on a loopback port."),
    ],
    "Maintain": [
        ("doctor", "doctor:doctor", "Check that everything works, and mend it with --repair."),
        ("logs", "service:logs", "Show the service's log."),
        ("service", "service:app", "Install, start or stop the resident service."),
        ("backup", "upkeep:backup", "Save your keys, Grants, policies and ledger in one file."),
        ("restore", "upkeep:restore", "Put a backup in place."),
        ("upgrade", "upkeep:upgrade", "Change to another version, or roll back."),
        ("uninstall", "upkeep:uninstall", "Take remit out of every host, and keep your data."),
    ],
}


def build_app() -> App:
    app = App(
        name="remit",
        help="Checks every tool call of an AI agent before it runs, and leaves signed proof.",
        version=remit.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for position, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=position)
        for order, (name, target, summary) in enumerate(commands):
            app.command(f"remit.cli.{target}", name=name, help=summary, group=group, sort_key=order)
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_COMMANDS))
    return app


def run(arguments: list[str]) -> int:
    """A command returns its exit status, or nothing for 0."""
    try:
        status: int | None = build_app()(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RemitError, OSError) as error:
        message = (
            f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)
        )
        print(f"remit: {visible(message)}", file=sys.stderr)
        for line in getattr(error, "excerpt", ()):
            print(line, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return status or 0


def main() -> None:
    # Importing makes many objects and next to no garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    # Nor is it worth searching them once more on the way out.
    gc.freeze()
    sys.exit(status)
