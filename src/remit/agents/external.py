"""`executor = "claude_code"`: Claude Code does the work, inside a sandbox, with each of its calls going to the gate."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from remit.agents import gating, journal, loop
from remit.agents.models.conversation import Model, Usage
from remit.agents.project import Definition
from remit.agents.results import CallRecord, EndedError, Event, Termination
from remit.agents.run import Actor, Run
from remit.agents.settings import ModelSettings
from remit.agents.tools.base import Done, Ready
from remit.agents.tools.workplace import Workplace
from remit.authority.terms import profile_text
from remit.core.calls import digest_of, freeze
from remit.core.decisions import Verdict
from remit.core.effects import OUTBOUND_KINDS
from remit.core.errors import RemitError
from remit.core.home import users_home
from remit.core.labels import Sensitivity
from remit.effects.contracts import Contract, Origin
from remit.effects.network import endpoint
from remit.effects.repository import find_project
from remit.gate.admin import Admin
from remit.gate.changes import Issue
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.requests import Caller
from remit.gate.reserving import Reserved
from remit.gate.sessions import Memory, own_prompt_note
from remit.gate.summaries import what
from remit.gate.wording import why
from remit.hosts import containment, hook_client, launcher
from remit.hosts.claude_code import HOOK_SWITCHES, ClaudeCode
from remit.hosts.launcher import Answering
from remit.hosts.protection import Protection
from remit.ledger.receipts import Receipt
from remit.sandbox import streams
from remit.sandbox.granted import Extras
from remit.sandbox.plan import Limits, Mount
from remit.sandbox.running import start
from remit.sandbox.surroundings import hosts_in

TOOL = "claude_code"

_HOST = ClaudeCode()
_USUAL: dict[str, Any] = {"max_turns": 12, "seconds": 900, "tokens": 100_000}
_MODES = ("acceptEdits", "bypassPermissions", "default", "dontAsk", "manual", "plan")
# With either of these set, it runs no hooks.
_HOOKS_ON = dict.fromkeys(HOOK_SWITCHES, "0")
# A hook says this at the start, which shows that nothing else has switched hooks off.
_PROOF = "remit-hooks-run"
_POLL_SECONDS = 0.1
# What each count of tokens is called in a message, and in a result.
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}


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
    if not gate.authority.current().has_ever_covered(_HOST.name, project, is_host=True):
        Admin(gate, "command-line").apply(Issue(profile_text("coding"), "coding", _HOST.name, project))


def overhear(run: Run, outsider: str, *, is_the_task: bool) -> None:
    """The program has a session of its own, whose hook would report the task as the user's words."""
    gate = run.runtime.gate
    with gate.vault.transaction():
        memory = Memory(gate.vault, gate.home, Caller(_HOST.name, run.id, _target(run), {}))
        memory.meet_outsider(outsider)
        memory.add([own_prompt_note(run.task.encode(errors="replace").decode())] * is_the_task)


async def converse(run: Run, actor: Actor, task: str) -> str:
    # If its answer was held and the run parked, the program has done its work.
    finished = run.journal.results if run.journal else {}
    if TOOL in finished:
        return await loop.respond(run, actor, finished[TOOL].text)
    definition, session = actor.definition, _Session(run, actor)
    is_local = endpoint(run.runtime.variables.get("ANTHROPIC_BASE_URL", "api.anthropic.com")).is_loopback
    model = Model(ModelSettings("anthropic", definition.meta("model") or TOOL), "", is_local)
    if run.sensitivity is Sensitivity.SECRET or (run.sensitivity is Sensitivity.CONFIDENTIAL and not is_local):
        problem = f"The data is {run.sensitivity}, and Claude Code's model may not see it"
        run.record_route(actor, None, problem)
        raise EndedError(Termination.POLICY_DENIAL, problem)
    run.record_route(actor, model, f"Sends {run.sensitivity} data to Claude Code's {model.place} model")

    given = {key: definition.meta(key) for key in ("model", "allowed_tools", "permission_mode") if definition.meta(key)}
    call = freeze(TOOL, {"task": task, "target": _target(run)} | given)
    origin = Origin(definition.meta("version"), digest_of(definition.source.text))
    needs_approval = definition.meta("human_approval").lower() == "true"
    contract = Contract(fixed={_HOST.program: "program"}, result="outside", approval=needs_approval, manifest=origin)

    async def launch(reserved: Reserved) -> Done:
        reserved.spend(call)
        soon = asyncio.get_running_loop().call_soon_threadsafe
        return await run.runtime.in_thread(lambda gate: session.play(gate, task, lambda each: soon(run.listener, each)))

    calls = _InnerCalls(run, actor)
    watching = asyncio.create_task(calls.watch(session.wait))
    try:
        async with run.within(run.options.get("seconds") or definition.agent.timeout or _USUAL["seconds"]):
            outcome = await gating.carry_out(run, actor, Ready(call, contract, launch))
    finally:
        watching.cancel()
        run.turns += len(session.counts)
        run.spend(model, session.usage)
        run.calls += calls.finish(was_cut_short=session.is_working)
        await asyncio.wait([watching])
    if outcome.record.status != "ran":
        refused = outcome.record.status == "refused"
        raise EndedError(
            Termination.POLICY_DENIAL if refused else session.termination, outcome.record.reason.rstrip(".")
        )
    finished[TOOL] = journal.Result(outcome.text, is_error=False)
    return await loop.respond(run, actor, outcome.text)


def _target(run: Run) -> str:
    target = os.path.realpath(run.options.get("target") or run.runtime.project.root)
    if not os.path.isdir(target):
        raise RemitError(f"{target} is not a folder")
    return target


def _sum(tables: Iterable[dict[str, Any]], key: str) -> int:
    return sum(int(each.get(key) or 0) for each in tables)


class _InnerCalls:
    """The program's own calls. They reach the gate through its hooks, so only the ledger knows of them."""

    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._last = run, actor, run.runtime.gate.ledger.span().last
        self._records: dict[int, CallRecord] = {}
        self._unobserved: dict[int, Receipt] = {}
        self._held: list[int] = []

    async def watch(self, wait: float) -> None:
        """Show each call as it ends, and ask about each hold while its hook waits."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._catch_up()
            while self._held:
                hold = self._held.pop(0)
                await gating.wait_for_answer(self._run, hold, time.monotonic() + wait)
                if self._run.runtime.gate.hold_state(hold) is State.PENDING:
                    self._show(self._records[hold])

    def finish(self, *, was_cut_short: bool) -> list[CallRecord]:
        self._catch_up()
        for number, receipt in self._unobserved.items():
            record = self._records[number]
            record.status, record.reason = "failed", "Claude Code's own settings did not let it run"
            if was_cut_short:
                record.reason = "It was cut short, and may have had its effect"
                if any(effect.kind in OUTBOUND_KINDS for effect in receipt.effects):
                    record.status = "uncertain"
            self._show(record)
        return list(self._records.values())

    def _catch_up(self) -> None:
        for each in reversed(list(self._run.runtime.gate.ledger.newest_first("session", self._run.id, self._last))):
            self._last = each.id
            if each.agent == _HOST.name and each.kind == "decision":
                self._decided(each)
            elif each.kind == "observation" and (number := each.decision or 0) in self._unobserved:
                del self._unobserved[number]
                if each.event != "ran":
                    self._records[number].status, self._records[number].reason = "failed", "It ended with an error"
                self._show(self._records[number])

    def _decided(self, receipt: Receipt) -> None:
        record = CallRecord(self._actor.name, receipt.tool or "", "ran", what(receipt), receipt=receipt.id)
        # A call that is decided again after its hold is still one call.
        self._records.pop(receipt.hold or 0, None)
        self._held = [each for each in self._held if each != receipt.hold]
        self._records[receipt.id] = record
        if receipt.lets_it_run:
            self._unobserved[receipt.id] = receipt
            return
        record.status, record.rule = "refused", receipt.rule or ""
        record.reason = next(
            (why(each) for each in receipt.refusals if each.rule == receipt.rule), receipt.reason or ""
        )
        if receipt.verdict is Verdict.HOLD:
            record.reason = f"Nobody approved it{' in time' * bool(self._run.wait)}. {record.reason}"
        if receipt.hold == receipt.id:
            self._held.append(receipt.id)
        else:
            self._show(record)

    def _show(self, record: CallRecord) -> None:
        self._run.listener(Event("call", self._actor.name, call=record))


class _Session:
    """One run of the program, whose output is a line of JSON for each event."""

    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._budget = run, actor, _USUAL | run.options
        self._protection = Protection(run.runtime.home, _HOST, os.environ)
        # Hooks that the user has installed run anyway, and a second set would ask about each call twice.
        self._brings_hooks = not _HOST.is_configured(self._protection.settings_path)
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
        launcher.install_files(home, [_HOST])
        try:
            hook_client.start_service(str(home.root))
        except hook_client.HookError as error:
            raise RemitError(f"remit cannot work, because {error}") from None
        home.contained_hosts.mkdir(mode=0o700, parents=True, exist_ok=True)
        place = Workplace(run, self._actor, cwd=_target(run), also=(_HOST.name,))
        environment = {**run.runtime.variables} | _HOOKS_ON
        # Its settings, and any hooks in them, were looked for where the real variable says, and not where .env does.
        if not os.environ.get(_HOST.folder_variable):
            environment.pop(_HOST.folder_variable, None)
        hosts = containment.model_hosts(_HOST, environment)
        if run.sensitivity is Sensitivity.CONFIDENTIAL:
            # Its own settings could name another model than the local one that was checked.
            hosts = hosts_in(environment["ANTHROPIC_BASE_URL"])
        with tempfile.TemporaryDirectory(dir=home.contained_hosts, ignore_cleanup_errors=True) as copies:
            mounts = [Mount(os.path.realpath(users_home(os.environ)), "write", copies), *containment.way_to_gate(home)]
            mounts += containment.own_state(_HOST, home, place.site.project, os.environ, Path(copies))
            mounts += [Mount(folder, "read") for folder in filter(None, [self._budget.get("plugin_dir")])]
            variables = {"REMIT_HOME": str(home.root)} | containment.own_variables(_HOST, environment)
            # The run keeps the time, since its clock stops while a person is asked.
            extras = Extras(mounts, [_HOST.program], variables, Limits(seconds=None), containment.hooks_python())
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
        argv = [_HOST.program, "--print", "--output-format", "stream-json", "--verbose", "--strict-mcp-config"]
        argv += ["--session-id", self._run.id, "--max-turns", str(self._budget["max_turns"])]
        own = self._protection.hooks() if self._brings_hooks else {}
        hooks = {event: [{"hooks": [_HOST.hook_entry(event, hook)]}] for event, hook in own.items()}
        proof = {"type": "command", "command": f"echo {_PROOF} >&2"}
        hooks.setdefault(_HOST.start_event, []).append({"hooks": [proof]})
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
