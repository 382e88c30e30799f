"""The table of commands, and the page that lists them. That needs no library, so it appears at once."""

SUMMARY = "Checks every tool call of an AI agent before it runs, and leaves signed proof."

# Each command's name, its `module:name` in this folder, and its summary.
Commands = list[tuple[str, str, str]]

COMMANDS: dict[str, Commands] = {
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
        ("deploy", "deploy:deploy", "Package an agent, and start it on Docker, Cloud Run or AWS."),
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
        ("docs", "docs:docs", "Read the manual."),
        ("logs", "service:logs", "Show the service's log."),
        ("service", "service:app", "Install, start or stop the resident service."),
        ("completion", "completion:completion", "Print the script for Tab completion in your shell."),
        ("backup", "upkeep:backup", "Save your keys, Grants, policies and ledger in one file."),
        ("restore", "upkeep:restore", "Put a backup in place."),
        ("upgrade", "upkeep:upgrade", "Change to another version, or roll back."),
        ("uninstall", "upkeep:uninstall", "Take remit out of every host, and keep your data."),
    ],
}


def overview(*, is_styled: bool) -> str:
    def bold(text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if is_styled else text

    lines = [bold("Usage: remit COMMAND"), "", SUMMARY]
    for title, commands in COMMANDS.items():
        lines += ["", bold(title), *(f"  {name:<12}{summary}" for name, _, summary in commands)]
    lines += ["", "Start with `remit demo`, then `remit protect` or `remit init`."]
    return "\n".join([*lines, "See also `remit COMMAND --help`, `remit docs` and `remit --version`."])
