"""Runs a call that the gate has let through, on its back end, and fills in its envelope."""

import asyncio
import json
import os
import shlex
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import CutShortError, RemitError
from remit.gate.gate import Gate
from remit.gate.requests import Caller
from remit.mcp.names import server_name
from remit.mcp.once import call_once
from remit.mcp.pins import Pins
from remit.mcp.schemapin import Checking, Signing
from remit.sandbox import streams
from remit.sandbox.tier import SandboxError
from remit.secrets.dispatch import Handed, hand_over
from remit.tools import files, outputs, web
from remit.tools.containing import Containment, Job
from remit.tools.envelopes import Envelope
from remit.tools.manifest import Http, Mcp, Server, Session
from remit.tools.preparing import Prepared
from remit.tools.templates import PLACEHOLDER, SECRET
from remit.tools.terminals import Terminal, identity

_PIPES: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
_RAW_OUTPUT = ".remit-raw"
_LOG_LINES = 20


@dataclass(frozen=True)
class Parts:
    """What runs besides the manifest: the project's trusted files by their paths, a parser, and an MCP server."""

    programs: Mapping[str, bytes] = field(default_factory=dict)
    parser: str | None = None
    server: Server | None = None


@dataclass
class Dispatch:
    gate: Gate
    caller: Caller
    containment: Containment
    prepared: Prepared
    parts: Parts
    decision: int
    envelope: Envelope
    handed: Handed = field(default_factory=lambda: Handed({}))

    def command(self) -> None:
        prepared, envelope = self.prepared, self.envelope
        argv = prepared.argv(envelope.scan_id.partition("-")[0])
        envelope.fields["command"] = shlex.join(argv)
        with files.workspace(prepared.grant, self.parts.programs) as workspace:
            status, out, errors, trouble, refused = self._captured(self._job(argv, prepared.variables()), workspace)
            ending = {"exit_code": status, "stderr": errors.decode(errors="replace")}
            envelope.fields |= ending | ({"refused_connections": refused} if refused else {})
            self._take(out)
            envelope.results = outputs.parse("text", out) | ending
            if trouble or status:
                raise CutShortError(trouble) if trouble else RemitError(f"It exited with status {status}")
            created = workspace.created()
            envelope.files = workspace.evidence()
            # A program that was told where to write its report prints only its progress.
            if prepared.names_output_file and (report := created or workspace.written(files.OUTPUT_FILE)):
                envelope.fields["stdout"] = out.decode(errors="replace")
                self._take(report)
            self._parse(ending)
            envelope.fields["created_files"] = workspace.publish(created)

    def http(self, table: Http) -> None:
        tool, envelope = self.prepared.tool, self.envelope
        envelope.fields |= {key: value for key, value in self.prepared.resolved().items() if key.startswith("http_")}
        self._hand_over(web.secret_names(table))
        request = web.build(table, tool.arguments, self.prepared.checked.values, self.handed.values)
        status, body = web.send(request, tool.manifest.tool.timeout_seconds, self.containment.granted_hosts())
        is_success = web.is_success(table, status)
        envelope.fields |= {"http_status": status, "exit_code": int(not is_success), "stderr": ""}
        self._take(body)
        envelope.results = outputs.parse("text", envelope.raw)
        if not is_success:
            raise RemitError(f"The server answered with status {status}")
        if body:
            self._parse()

    def mcp(self, table: Mcp, server: Server) -> None:
        prepared, envelope, name = self.prepared, self.envelope, server_name(table.server)
        envelope.fields |= {"mcp_server": table.server, "mcp_tool": table.tool}
        key = server.public_key_url
        key = str(own) if key and (own := Path(self.caller.cwd, key)).is_file() else key
        pins = Pins(self.gate, name, Signing.load(Checking.STRICT if key else Checking.TOFU, key))
        named = (each for text in server.env.values() for each in PLACEHOLDER.findall(text) if each.startswith(SECRET))
        self._hand_over([each.removeprefix(SECRET) for each in named])
        secrets = {SECRET + each: value for each, value in self.handed.values.items()}
        variables = {
            key: PLACEHOLDER.sub(lambda found: secrets.get(found[1], found[0]), text)
            for key, text in server.env.items()
        }
        job = self._job([server.command, *server.args], variables)
        job = replace(job, paths=[word for word in server.args if word.startswith("/") and os.path.isfile(word)])
        log, arguments = deque[bytes](maxlen=_LOG_LINES), prepared.upstream_arguments(table.field_map)
        with files.workspace(prepared.grant, self.parts.programs) as workspace:
            with self.containment.start(job, workspace, _PIPES | {"stdin": subprocess.PIPE}) as contained:
                process = contained.running.process
                one, two, three = (pipe.fileno() for pipe in (process.stdin, process.stdout, process.stderr) if pipe)
                try:
                    result = asyncio.run(call_once(name, (one, two, three), pins, table.tool, arguments, log.append))
                except RemitError:
                    if not contained.trouble:
                        raise
                finally:
                    envelope.fields["stderr"] = self.handed.mask(b"\n".join(log)).decode(errors="replace")
            if contained.trouble:
                raise CutShortError(contained.trouble)
            # Read again, so that it is held to the limits on any other output.
            envelope.results = outputs.parse("json", json.dumps(result).encode())
            envelope.raw = json.dumps(self.handed.mask(envelope.results)).encode()
            envelope.fields["exit_code"] = int(result.get("isError") is True)
            if envelope.fields["exit_code"]:
                raise RemitError("The tool reported an error")
            envelope.status = "executed"
            if self.parts.parser:
                self._parse()
            created = workspace.created()
            envelope.fields["created_files"] = workspace.publish(created and self.handed.mask(created))

    def session(self, table: Session, terminals: dict[str, Terminal]) -> None:
        """`terminals` are the caller's session's own, by manifest."""
        prepared, envelope, name = self.prepared, self.envelope, self.prepared.tool.manifest.tool.name
        is_last = bool(prepared.tool.line and prepared.tool.line.finalize)
        if terminal := terminals.get(name):
            if terminal.began_as != identity(prepared, self.parts.programs):
                terminals.pop(name).close()
                raise RemitError("The session began with another manifest or other arguments, and has been ended")
            if terminal.count >= table.max_interactions:
                terminal.close()
                raise RemitError(f"The session has had its {table.max_interactions} interactions")
        elif len(terminals) >= limits.TOOL_TERMINALS:
            raise RemitError(f"{limits.TOOL_TERMINALS} terminal sessions are open already")
        try:
            if terminal is None:
                terminals[name] = terminal = Terminal(table, prepared, self.parts.programs)
                job = self._job(prepared.argv(envelope.scan_id.partition("-")[0]), {"TERM": "dumb"})
                # If a later line could name a host, the proxy must be there from the start.
                may_reach = any(line.extract_target or line.args for line in table.commands.values())
                hosts = job.hosts or (list if may_reach else None)
                terminal.start(self.containment, replace(job, seconds=table.session_timeout_seconds, hosts=hosts))
            envelope.fields |= {"session_id": terminal.id, "command": prepared.checked.values["command"]}
            output, prompt = terminal.type(prepared, prepared.checked.hosts, is_last=is_last)
            status = terminal.status if prompt is None else 0
            self._take(output.encode())
            state = "finalized" if is_last and not status else "ended" if prompt is None else "ready"
            envelope.fields |= {"exit_code": status, "stderr": ""}
            envelope.results = {"output": output, "prompt": prompt or "", "session_state": state}
            envelope.results["interaction_count"] = terminal.count
            if status:
                raise RemitError(f"Its program exited with status {status}")
            if is_last:
                envelope.fields["created_files"] = terminal.workspace.publish(terminal.workspace.created())
        except BaseException:
            is_last = True  # What state it is in is not known.
            raise
        finally:
            if terminal and (is_last or terminal.ending):
                terminals.pop(name).close()

    def _hand_over(self, names: Sequence[str]) -> None:
        self.handed = hand_over(self.gate, self.caller, names, tool=self.prepared.tool.name, decision=self.decision)

    def _job(self, argv: Sequence[str], variables: Mapping[str, str]) -> Job:
        hosts = [*self.prepared.checked.hosts, *self.containment.granted_hosts()]
        seconds, scope = self.prepared.tool.manifest.tool.timeout_seconds, self.prepared.scope
        return Job(argv, seconds, variables, partial(list, hosts) if hosts else None, lambda: scope)

    def _captured(self, job: Job, workspace: files.Workspace) -> tuple[int, bytes, bytes, str | None, list[str]]:
        out, errors = bytearray(), bytearray()
        try:
            with self.containment.start(job, workspace, _PIPES) as contained:
                process = contained.running.process
                pipes = [pipe.fileno() for pipe in (process.stdout, process.stderr) if pipe]
                streams.pump(contained.running, {pipes[0]: out.extend, pipes[1]: errors.extend})
                process.wait()
        except SandboxError:
            self.envelope.fields["stderr"] = errors.decode(errors="replace")
            raise
        return contained.running.outcome.status, bytes(out), bytes(errors), contained.trouble, list(contained.refused)

    def _take(self, raw: bytes) -> None:
        """Secrets go before anything else sees the output, a parser included."""
        self.envelope.raw = self.handed.mask(raw)
        self.envelope.fields["output_hash"] = digest_of(self.envelope.raw)

    def _parse(self, beside_text: Mapping[str, Any] = {}) -> None:
        envelope, table = self.envelope, self.prepared.tool.manifest.output
        if self.parts.parser:
            envelope.results = self._custom(self.parts.parser)
        else:
            kind = table.parser.strip().lower().removeprefix("builtin:") or table.format
            envelope.results = outputs.parse(kind, envelope.raw)
            if kind in ("text", "xml"):
                envelope.results |= beside_text
        if warnings := outputs.schema_warnings(table.schema, envelope.results):
            envelope.fields["schema_warnings"] = warnings

    def _custom(self, parser: str) -> Any:
        """A parser gets a sandbox of its own, with the output and nothing else: no input, secret or network."""
        own = {name: data for name, data in self.parts.programs.items() if name == parser}
        nothing = replace(self.prepared.grant, read=(), create=None)
        with files.workspace(nothing, own | {_RAW_OUTPUT: self.envelope.raw}) as workspace:
            job = Job([parser, _RAW_OUTPUT], self.prepared.tool.manifest.tool.timeout_seconds)
            status, out, errors, trouble, _ = self._captured(job, workspace)
        if trouble or status:
            raise RemitError(
                f"The parser failed: {trouble or errors.decode(errors='replace').strip()[-500:] or status}"
            )
        return outputs.parse("json", out)
