"""One run of the program in its sandbox. Its output is a line of JSON for each event."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from remit.agents.models.conversation import Usage
from remit.agents.results import Event, Termination
from remit.agents.run import Actor, Run
from remit.agents.tools.base import Done
from remit.agents.tools.workplace import Workplace
from remit.core.errors import RemitError
from remit.core.home import users_home
from remit.core.labels import Sensitivity
from remit.gate.gate import Gate
from remit.hosts import containment, hook_client, launcher
from remit.hosts.claude_code import HOOK_SWITCHES, ClaudeCode
from remit.hosts.launcher import Answering
from remit.hosts.protection import Protection
from remit.sandbox import streams
from remit.sandbox.granted import Extras
from remit.sandbox.plan import Limits, Mount
from remit.sandbox.running import start
from remit.sandbox.surroundings import hosts_in

TOOL = "claude_code"
HOST = ClaudeCode()
USUAL: dict[str, Any] = {"max_turns": 12, "seconds": 900, "tokens": 100_000}

# With either of these set, it runs no hooks.
_HOOKS_ON = dict.fromkeys(HOOK_SWITCHES, "0")
# A hook says this at the start, which shows that nothing else has switched hooks off.
_PROOF = "remit-hooks-run"
# What each count of tokens is called in a message, and in a result.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


def target_of(run: Run) -> str:
    target = os.path.realpath(run.options.get("target") or run.runtime.project.root)
    if not os.path.isdir(target):
        raise RemitError(f"{target} is not a folder")
    return target


class Session:
    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._budget = run, actor, USUAL | run.options
        self._protection = Protection(run.runtime.home, HOST, os.environ)
        # Hooks that the user has installed run anyway, and a second set would ask about each call twice.
        self._brings_hooks = not HOST.is_configured(self._protection.settings_path)
        if self._brings_hooks:
            self._protection.answering = Answering("inbox", int(run.wait))
        self.wait = min(run.wait, self._protection.answering.wait)
        self._pending, self._result = bytearray(), dict[str, Any]()
        # A sub-agent in the background can carry on after a result, and then there is another.
        self.is_working = True
        self._runs_hooks = self._is_ungated = False
        self.counts: dict[str, dict[str, Any]] = {}
        self.termination = Termination.ERROR

    @property
    def usage(self) -> Usage:
        # A result's own `usage` leaves out sub-agents, and a message's count of output is only its first piece's.
        totals = self._result.get("modelUsage", {}).values()
        fresh, output, read, written = (
            max(_sum(self.counts.values(), name), _sum(totals, total)) for name, total in _COUNTS.items()
        )
        return Usage(fresh + read + written, output, read, written, self._result.get("total_cost_usd"))

    def play(self, gate: Gate, task: str, tell: Callable[[Event], object]) -> Done:
        run, home, errors = self._run, gate.home, bytearray()
        launcher.install_files(home, [HOST])
        try:
            hook_client.start_service(str(home.root))
        except hook_client.HookError as error:
            raise RemitError(f"remit cannot work, because {error}") from None
        home.contained_hosts.mkdir(mode=0o700, parents=True, exist_ok=True)
        place = Workplace(run, self._actor, cwd=target_of(run), also=(HOST.name,))
        environment = {**run.runtime.variables} | _HOOKS_ON
        # Its settings, and any hooks in them, were looked for where the real variable says, and not where .env does.
        if not os.environ.get(HOST.folder_variable):
            environment.pop(HOST.folder_variable, None)
        hosts = containment.model_hosts(HOST, environment)
        if run.sensitivity is Sensitivity.CONFIDENTIAL:
            # Its own settings could name another model than the local one that was checked.
            hosts = hosts_in(environment["ANTHROPIC_BASE_URL"])
        with tempfile.TemporaryDirectory(dir=home.contained_hosts, ignore_cleanup_errors=True) as copies:
            mounts = [Mount(os.path.realpath(users_home(os.environ)), "write", copies), *containment.way_to_gate(home)]
            mounts += containment.own_state(HOST, home, place.site.project, os.environ, Path(copies))
            mounts += [Mount(folder, "read") for folder in filter(None, [self._budget.get("plugin_dir")])]
            variables = {"REMIT_HOME": str(home.root)} | containment.own_variables(HOST, environment)
            # The run keeps the time, since its clock stops while a person is asked.
            extras = Extras(mounts, [HOST.program], variables, Limits(seconds=None), containment.hooks_python())
            plan = place.whole_project(gate, extras)
            plan = replace(plan, network=place.network(gate, hosts))
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            with start(home, place.tier, plan, self._argv(), pipes) as running:
                process = running.process

                def take(data: bytes) -> None:
                    self._take(data, tell)
                    spent = (usage := self.usage).input - usage.cache_read + usage.output
                    if self._is_ungated:
                        running.stop()
                    elif spent > self._budget["tokens"] and self.is_working:
                        self.termination = Termination.MAX_TOKENS
                        running.stop()

                out, err = (pipe.fileno() for pipe in (process.stdout, process.stderr) if pipe)
                streams.pump(running, {out: take, err: errors.extend}, task.encode(errors="replace"))
                process.wait()
        for note in running.outcome.notes:
            tell(Event("note", self._actor.name, note))
        return self._ending(running.outcome.stopped, errors.decode(errors="replace").strip()[-400:])

    def _argv(self) -> list[str]:
        definition = self._actor.definition
        argv = [HOST.program, "--print", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
        argv += ["--session-id", self._run.id, "--max-turns", str(self._budget["max_turns"])]
        own = self._protection.hooks() if self._brings_hooks else {}
        hooks = {event: [{"hooks": [HOST.hook_entry(event, hook)]}] for event, hook in own.items()}
        proof = {"type": "command", "command": f"echo {_PROOF} >&2"}
        hooks.setdefault(HOST.start_event, []).append({"hooks": [proof]})
        settings = {"disableAllHooks": False, "env": _HOOKS_ON, "hooks": hooks}
        notes = "\n\n".join(filter(None, (definition.meta("system_prompt"), definition.notes)))
        allowed = re.findall(r"(?:[^,(]|\([^)]*\))+", definition.meta("allowed_tools"))
        options = {
            "settings": json.dumps(settings),
            "model": definition.meta("model"),
            "append-system-prompt": notes,
            "permission-mode": definition.meta("permission_mode"),
            "allowedTools": ",".join(map(str.strip, allowed)),
            "plugin-dir": self._budget.get("plugin_dir"),
        }
        return argv + [f"--{name}={value}" for name, value in options.items() if value]

    def _take(self, data: bytes, tell: Callable[[Event], object]) -> None:
        self._pending += data
        if b"\n" not in data:
            return
        *lines, self._pending = self._pending.split(b"\n")
        for line in lines:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                event = json.loads(line)
                if event["type"] == "result":
                    self._result, self.is_working = event, False
                elif event["type"] == "system":
                    self._runs_hooks |= event["subtype"] == "hook_response" and _PROOF in event["stderr"]
                    self._is_ungated |= event["subtype"] == "init" and not self._runs_hooks
                elif event["type"] == "assistant":
                    self.is_working = True
                    if (name := str(event["message"]["id"])) not in self.counts:
                        tell(Event("turn", self._actor.name, TOOL))
                    self.counts[name] = dict(event["message"]["usage"])

    def _ending(self, stopped: str | None, errors: str) -> Done:
        if self._is_ungated:
            return Done("Claude Code is not running hooks, so remit cannot see its calls. It was stopped", failed=True)
        answer = str(self._result.get("result") or "")
        is_spent = self.is_working and self.termination is Termination.MAX_TOKENS
        if self._result.get("subtype") == "success" and not (self._result.get("is_error") or is_spent):
            return Done(answer)
        problem = f"Claude Code failed: {answer or errors or stopped or 'it gave no result'}"
        if self._result.get("subtype") == "error_max_turns":
            self.termination = Termination.MAX_ITERATIONS
            problem = f"Claude Code had not finished after {self._budget['max_turns']} turns"
        elif self.termination is Termination.MAX_TOKENS:
            problem = f"The run has used its {self._budget['tokens']:,} tokens"
        return Done(problem, failed=True)


def _sum(tables: Iterable[dict[str, Any]], key: str) -> int:
    return sum(int(each.get(key) or 0) for each in tables)
