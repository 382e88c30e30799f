"""A project's tools, as an agent's loop uses them. Every call goes through the gate."""

import json
import os
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from remit.core import limits
from remit.core.calls import freeze
from remit.core.decisions import Decision, unjudged
from remit.core.errors import CutShortError, RemitError
from remit.core.files import read_bytes
from remit.effects.manifests import named_files
from remit.gate import projects
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.proposing import refuse
from remit.gate.requests import Answer, Caller, Proposal
from remit.gate.reserving import Reserved, reserve
from remit.gate.wording import refusal_text
from remit.policy.folders import load_folder
from remit.policy.sources import policy_files
from remit.provenance.screening import without_secrets
from remit.sandbox.tier import Tier
from remit.sandbox.tiers import tier_named
from remit.tools import envelopes, preparing
from remit.tools.arguments import RefusedValueError
from remit.tools.containing import Containment
from remit.tools.dispatch import Dispatch, Parts
from remit.tools.envelopes import Envelope
from remit.tools.preparing import Prepared
from remit.tools.project import Project, Tool
from remit.tools.terminals import Terminal

_POLL_SECONDS = 0.1
_ALLOWED_PARSERS = "SYMBIONT_TOOLCLAD_ALLOWED_PARSERS"


@dataclass(frozen=True)
class Result:
    """`content` is what to give the model: the envelope, only its results if the manifest says so, or a refusal.

    A call that was `held` or `denied` has not run, and has no envelope.
    """

    status: Literal["success", "error", "held", "denied"]
    content: Any
    answer: Answer
    envelope: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return self.content if self.envelope is None else json.dumps(self.content)


class Toolbox:
    """The files under `root` are read again for each call. Use it from one thread at a time, outside any event loop."""

    def __init__(self, gate: Gate, root: Path, tier: Tier | None = None) -> None:
        self._gate, self._root, self._tier = gate, Path(os.path.realpath(root)), tier or tier_named()
        self._terminals: dict[tuple[str, str], dict[str, Terminal]] = {}

    def schemas(self) -> list[dict[str, Any]]:
        """Return what a model is shown. A description is a prompt, so only trusted tools that can run are there."""
        project, shown = Project(self._root), []
        for tool in project.tools():
            try:
                self.trusted_parts(project, tool)
            except (RemitError, OSError):
                continue
            shown.append(tool.schema())
        return shown

    def run(
        self,
        caller: Caller,
        name: str,
        arguments: Mapping[str, Any],
        *,
        call_id: str | None = None,
        wait: float = 0,
        on_hold: Callable[[Answer], object] = lambda _: None,
    ) -> Result:
        """A held call waits `wait` seconds for a person. If it is approved later, the identical call runs once."""
        caller, deadline = replace(caller, cwd=str(self._root)), time.monotonic() + min(wait, limits.WAIT_SECONDS)
        # Redaction would change values that have been checked, so such a call is denied instead.
        bare = Proposal(caller, freeze(name[: limits.NAME_CHARS], {}), {}, call_id or secrets.token_hex(8), "inbox")
        bare = replace(bare, wait=min(wait, limits.WAIT_SECONDS), can_rewrite=False)
        while True:
            try:
                proposal, prepared, parts = self._propose(bare, arguments)
            except (RemitError, OSError) as error:
                return self._refuse(bare, error)
            if isinstance(answer := reserve(self._gate, proposal), Reserved):
                return self._run(answer, prepared, parts)
            if not answer.waits_in_inbox:
                return Result("denied", refusal_text(answer), answer)
            on_hold(answer)
            if not self._is_answered(answer.receipt.hold or 0, deadline):
                return Result("held", refusal_text(answer), answer)
            bare = replace(bare, resumes=answer.receipt.hold)

    def close_session(self, caller: Caller) -> None:
        """End a session's terminals. What they have not finalised is thrown away."""
        for terminal in self._terminals.pop((caller.agent, caller.session), {}).values():
            terminal.close()

    def close(self) -> None:
        for agent, session in list(self._terminals):
            self.close_session(Caller(agent, session, str(self._root)))

    def _propose(self, bare: Proposal, arguments: Mapping[str, Any]) -> tuple[Proposal, Prepared, Parts]:
        project = Project(self._root)
        tool, *others = tools = project.named(bare.call.tool)
        if others or tool.name != bare.call.tool:
            raise RemitError(
                f"{bare.call.tool} has commands", f"Call one of: {', '.join(each.name for each in tools)}."
            )
        # Read before the Trust is checked, so that a later edit cannot take their place.
        policies = load_folder(self._root / "policies")
        parts = self.trusted_parts(project, tool)
        prepared = preparing.prepare(project, tool, preparing.check(project, tool, arguments))
        resolved = self.resolve(bare.caller, prepared, parts)
        proposal = replace(bare, call=prepared.call, contracts={tool.name: tool.contract}, resolved=resolved)
        return replace(proposal, policies=(policies,) if policies.policies else ()), prepared, parts

    def resolve(self, caller: Caller, prepared: Prepared, parts: Parts) -> dict[str, Any]:
        """Return what policies can read of what would run, if its program is there."""
        resolved = prepared.resolved()
        if parts.server:
            resolved["argv"] = [parts.server.command, *parts.server.args]
        for program in resolved.get("argv", ())[:1]:
            Containment(self._gate, self._tier, caller).require(program)
        return resolved

    def trusted_parts(self, project: Project, tool: Tool) -> Parts:
        manifest, root = tool.manifest, self._root
        if manifest.back_end == "browser":
            raise RemitError(f"{tool.name} is a browser tool, and those cannot run", "Use an MCP server for a browser.")
        server = project.server(manifest.mcp.server) if manifest.back_end == "mcp" and manifest.mcp else None
        words = [*named_files(project.text_of(tool)), *((server.command, *server.args) if server else ())]
        names = (name for word in words if (name := projects.path_in(root, word)))
        programs = {name: read_bytes(root / name, limits.TOOL_PROGRAM_BYTES) for name in names}
        folder = root / "policies"
        policies = {
            f"policies/{path.name}": read_bytes(path, limits.POLICY_BYTES)
            for path in (policy_files(folder) if folder.is_dir() else ())
        }
        signed = {name: projects.signed_form(data) for name, data in (programs | policies).items()}
        project.require_trust(self._gate.authority.current(), tool, signed)
        return Parts(programs, manifest.output.custom and _parser(root, manifest.output.custom), server)

    def _refuse(self, proposal: Proposal, error: RemitError | OSError) -> Result:
        with self._gate.turn() as turn:
            answer = refuse(turn.commit, proposal, refusal_for(error))
        return Result("denied", refusal_text(answer), answer)

    def _is_answered(self, hold: int, deadline: float) -> bool:
        while time.monotonic() < deadline:
            if self._gate.hold_state(hold) is not State.PENDING:
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def dispatch(self, reserved: Reserved, prepared: Prepared, parts: Parts, gate: Gate) -> dict[str, Any]:
        """Run a call, and return its envelope. Another thread may do this, if it has a `gate` of its own."""
        proposal = reserved.spend(prepared.call)
        caller, manifest, envelope = proposal.caller, prepared.tool.manifest, Envelope(prepared.tool.name)
        containment = Containment(gate, self._tier, caller, proposal.delegates)
        dispatch = Dispatch(gate, caller, containment, prepared, parts, reserved.answer.receipt.id, envelope)
        try:
            if manifest.session:
                dispatch.session(manifest.session, self._terminals.setdefault((caller.agent, caller.session), {}))
            elif manifest.http:
                dispatch.http(manifest.http)
            elif manifest.mcp and parts.server:
                dispatch.mcp(manifest.mcp, parts.server)
            else:
                dispatch.command()
        except (RemitError, OSError) as error:
            envelope.fail(str(error))
            envelope.fields |= {"cut_short": True} if isinstance(error, CutShortError) else {}
        sealed: dict[str, Any] = dispatch.handed.mask(envelope.sealed())
        if (evidence := manifest.tool.evidence) and evidence.capture:
            try:
                sealed["evidence_dir"] = envelopes.keep(gate.home, evidence, envelope, sealed)
            except OSError as error:
                sealed["evidence_error"] = str(error)
        return sealed

    def _run(self, reserved: Reserved, prepared: Prepared, parts: Parts) -> Result:
        sealed = self.dispatch(reserved, prepared, parts, self._gate)
        failed = sealed["status"] == "error"
        sealed = without_secrets(sealed, self._gate.observe(reserved.report(sealed, failed=failed)))
        content = sealed if prepared.tool.manifest.output.envelope or failed else sealed["results"]
        return Result("error" if failed else "success", content, reserved.answer, sealed)


def refusal_for(error: RemitError | OSError) -> Decision:
    """Deny a call that could not be prepared."""
    problem, remedy = (error.problem, error.remedy) if isinstance(error, RemitError) else (str(error), "")
    if isinstance(error, RefusedValueError):
        return unjudged("tool.arguments", f"The arguments do not fit: {problem}", "Correct them, and call again.")
    return unjudged("tool.manifest", f"It cannot run: {problem}", remedy)


def _parser(root: Path, path: str) -> str:
    """One in the project is signed with it. Any other must be listed by whoever starts remit."""
    if name := projects.path_in(root, path):
        return name
    if not os.path.isfile(root / path):
        raise RemitError(f"the parser {path} is not there")
    if not path.startswith("/") or path not in os.environ.get(_ALLOWED_PARSERS, "").split(":"):
        raise RemitError(f"the parser {path} is outside the project", f"The user can list it in {_ALLOWED_PARSERS}.")
    return path
