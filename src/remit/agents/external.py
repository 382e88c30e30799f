"""`executor = "claude_code"`: Claude Code does the work, inside a sandbox, with each of its calls going to the gate."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from remit.agents import gating, loop
from remit.agents.models.conversation import Model, Usage
from remit.agents.project import Definition
from remit.agents.results import CallRecord, EndedError, Event, Termination
from remit.agents.run import Actor, Run
from remit.agents.settings import ModelSettings
from remit.agents.tools.base import Done, Ready
from remit.agents.tools.workplace import Workplace
from remit.authority.records import Grant
from remit.authority.terms import profile_text
from remit.core import limits
from remit.core.calls import digest_of, freeze
from remit.core.errors import RemitError
from remit.core.home import users_home
from remit.core.labels import Sensitivity
from remit.effects.contracts import Contract, Origin
from remit.effects.network import endpoint
from remit.effects.repository import find_project
from remit.gate.admin import Admin
from remit.gate.changes import Issue
from remit.gate.gate import Gate
from remit.gate.reserving import Reserved
from remit.gate.summaries import what
from remit.gate.wording import why
from remit.hosts import containment, hook_client, launcher
from remit.hosts.claude_code import ClaudeCode
from remit.hosts.launcher import Answering
from remit.hosts.protection import Protection
from remit.sandbox import streams
from remit.sandbox.granted import Extras
from remit.sandbox.plan import Limits, Mount
from remit.sandbox.running import start

TOOL = "claude_code"

_HOST = ClaudeCode()
_USUAL: dict[str, Any] = {"max_turns": 12, "seconds": 900, "tokens": 100_000}
_MODES = ("acceptEdits", "bypassPermissions", "default", "dontAsk", "manual", "plan")


def is_external(definition: Definition) -> bool:
    executor = definition.meta("executor").strip().lower().replace("-", "_")
    if executor not in ("", TOOL):
        raise RemitError(f"{definition.file}: there is no executor {executor!r}", f'Use "{TOOL}", or leave it out.')
    return bool(executor)


def check(run: Run, actor: Actor) -> None:
    if not shutil.which(_HOST.program):
        raise RemitError(f"{actor.name} needs Claude Code, and `{_HOST.program}` is not on the PATH")
    if (mode := actor.definition.meta("permission_mode")) and mode not in _MODES:
        raise RemitError(
            f"{actor.definition.file}: there is no permission_mode {mode!r}", f"Use one of: {', '.join(_MODES)}."
        )
    settings = _HOST.settings_path(os.environ)
    # Its hooks are how its calls reach the gate.
    for problem in _HOST.off_switches(settings, Path(_target(run))):
        raise RemitError(problem.rstrip("."))
    gate, project = run.runtime.gate, find_project(_target(run))
    run.runtime.ensure_grant(actor.definition, project)
    authority = gate.authority.current()
    # A Grant that was revoked was meant to end, so only a host that never had one is given one.
    if not any(
        each.agent in (None, _HOST.name) and each.project in (None, project)
        for each in authority.records
        if isinstance(each, Grant) and not each.skill
    ):
        Admin(gate, "command-line").apply(Issue(profile_text("coding"), "coding", _HOST.name, project))


async def converse(run: Run, actor: Actor, task: str) -> str:
    definition, session = actor.definition, _Session(run, actor)
    is_local = endpoint(run.runtime.variables.get("ANTHROPIC_BASE_URL", "api.anthropic.com")).is_loopback
    model = Model(ModelSettings("anthropic", definition.meta("model") or TOOL), "", is_local)
    if run.sensitivity is Sensitivity.SECRET or (run.sensitivity is Sensitivity.CONFIDENTIAL and not is_local):
        problem = f"The data is {run.sensitivity}, and Claude Code's model may not see it"
        run.record(actor, "model", problem, rule="route.none", labels=(str(run.sensitivity),))
        raise EndedError(Termination.POLICY_DENIAL, problem)
    place = "local" if is_local else "remote"
    reason = f"Sends {run.sensitivity} data to Claude Code's {place} model"
    run.record(actor, "model", reason, rule=f"route.{place}", subject=model.title, labels=(str(run.sensitivity),))

    given = {key: definition.meta(key) for key in ("model", "allowed_tools", "permission_mode") if definition.meta(key)}
    call = freeze(TOOL, {"task": task, "target": _target(run)} | given)
    origin = Origin(definition.meta("version"), digest_of(definition.source.text))
    needs_approval = definition.meta("human_approval").lower() == "true"
    contract = Contract(fixed={_HOST.program: "program"}, result="outside", approval=needs_approval, manifest=origin)

    async def launch(reserved: Reserved) -> Done:
        reserved.spend(call)
        soon = asyncio.get_running_loop().call_soon_threadsafe
        return await run.runtime.in_thread(lambda gate: session.play(gate, task, lambda each: soon(run.listener, each)))

    first = run.runtime.gate.ledger.span().last
    try:
        outcome = await gating.carry_out(run, actor, Ready(call, contract, launch))
    finally:
        run.turns += len(session.counts)
        run.spend(model, session.usage)
        run.calls += _inner_calls(run, actor, first)
    if outcome.record.status != "ran":
        refused = outcome.record.status == "refused"
        raise EndedError(
            Termination.POLICY_DENIAL if refused else session.termination, outcome.record.reason.rstrip(".")
        )
    return await loop.respond(run, actor, outcome.text)


def _target(run: Run) -> str:
    target = os.path.realpath(run.options.get("target") or run.runtime.project.root)
    if not os.path.isdir(target):
        raise RemitError(f"{target} is not a folder")
    return target


def _inner_calls(run: Run, actor: Actor, after: int) -> list[CallRecord]:
    receipts = [
        each for each in run.runtime.gate.ledger.newest_first("session", run.id, after) if each.agent == _HOST.name
    ]
    seen = {each.decision: each.event for each in receipts if each.kind == "observation"}
    records = []
    for each in (each for each in reversed(receipts) if each.kind == "decision"):
        record = CallRecord(actor.name, each.tool or "", "ran", what(each), receipt=each.id)
        if not each.lets_it_run:
            record.status, record.rule = "refused", each.rule or ""
            record.reason = why(each.refusals[0]) if each.refusals else each.reason or ""
        elif seen.get(each.id) != "ran":
            record.status, record.reason = "failed", "It failed, or Claude Code's own settings did not let it run"
        records.append(record)
    return records


class _Session:
    """One run of the program, whose output is a line of JSON for each event."""

    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._budget = run, actor, _USUAL | run.options
        self._pending, self._result = bytearray(), dict[str, Any]()
        self.counts: dict[str, dict[str, Any]] = {}
        self.termination = Termination.ERROR

    @property
    def usage(self) -> Usage:
        every = [self._result["usage"]] if "usage" in self._result else list(self.counts.values())
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        fresh, output, read, written = (sum(int(each.get(name) or 0) for each in every) for name in names)
        return Usage(fresh + read + written, output, read, written, self._result.get("total_cost_usd"))

    def play(self, gate: Gate, task: str, tell: Callable[[Event], object]) -> Done:
        run, home, errors = self._run, gate.home, bytearray()
        launcher.install_files(home, [_HOST])
        try:
            hook_client.start_service(str(home.root))
        except hook_client.HookError as error:
            raise RemitError(f"remit cannot work, because {error}") from None
        home.contained_hosts.mkdir(mode=0o700, parents=True, exist_ok=True)
        place = Workplace(run, self._actor, cwd=_target(run), also=(_HOST.name,))
        environment = {**run.runtime.variables}
        with tempfile.TemporaryDirectory(dir=home.contained_hosts, ignore_cleanup_errors=True) as copies:
            mounts = [Mount(os.path.realpath(users_home(os.environ)), "write", copies), *containment.way_to_gate(home)]
            mounts += containment.own_state(_HOST, home, place.site.project, os.environ, Path(copies))
            mounts += [Mount(folder, "read") for folder in filter(None, [self._budget.get("plugin_dir")])]
            variables = {"REMIT_HOME": str(home.root)} | containment.own_variables(_HOST, environment)
            bounds = Limits(self._budget["seconds"], output_bytes=limits.SANDBOX_OUTPUT_BYTES)
            extras = Extras(mounts, [_HOST.program], variables, bounds, containment.hooks_python())
            plan = place.whole_project(gate, extras)
            plan = replace(plan, network=place.network(gate, containment.model_hosts(_HOST, environment)))
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            with start(home, place.tier, plan, self._argv(gate), pipes) as running:
                process = running.process

                def take(data: bytes) -> None:
                    self._take(data, tell)
                    spent = (usage := self.usage).input - usage.cache_read + usage.output
                    if spent > self._budget["tokens"] and not self._result:
                        self.termination = Termination.MAX_TOKENS
                        running.stop()

                out, err = (pipe.fileno() for pipe in (process.stdout, process.stderr) if pipe)
                streams.pump(running, {out: take, err: errors.extend}, task.encode(errors="replace"))
                process.wait()
        for note in running.outcome.notes:
            tell(Event("note", self._actor.name, note))
        return self._ending(running.outcome.stopped, errors.decode(errors="replace").strip()[-400:])

    def _argv(self, gate: Gate) -> list[str]:
        definition = self._actor.definition
        argv = [_HOST.program, "--print", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
        argv += ["--session-id", self._run.id, "--max-turns", str(self._budget["max_turns"])]
        settings: dict[str, Any] = {"disableAllHooks": False}
        # Hooks that the user has installed run anyway, and a second set would ask about each call twice.
        protection = Protection(gate.home, _HOST, os.environ)
        if not _HOST.is_configured(protection.settings_path):
            protection.answering = Answering("inbox", int(self._run.wait))
            hooks = protection.hooks().items()
            settings["hooks"] = {event: [{"hooks": [_HOST.hook_entry(event, hook)]}] for event, hook in hooks}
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
                    self._result = event
                elif event["type"] == "assistant":
                    if (name := str(event["message"]["id"])) not in self.counts:
                        tell(Event("turn", self._actor.name, TOOL))
                    self.counts[name] = dict(event["message"]["usage"])

    def _ending(self, stopped: str | None, errors: str) -> Done:
        answer = str(self._result.get("result") or "")
        if self._result.get("subtype") == "success" and not self._result.get("is_error"):
            return Done(answer)
        problem = f"Claude Code failed: {answer or errors or stopped or 'it gave no result'}"
        if self._result.get("subtype") == "error_max_turns":
            self.termination = Termination.MAX_ITERATIONS
            problem = f"Claude Code had not finished after {self._budget['max_turns']} turns"
        elif stopped == "time":
            self.termination, problem = (
                Termination.TIMEOUT,
                f"It ran out of time, after {self._budget['seconds']:g} seconds",
            )
        elif self.termination is Termination.MAX_TOKENS:
            problem = f"The run has used its {self._budget['tokens']:,} tokens"
        return Done(problem, failed=True)
