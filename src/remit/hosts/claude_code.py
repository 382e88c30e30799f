"""Claude Code."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from remit.core import limits
from remit.core.calls import freeze, parse_object
from remit.core.decisions import Verdict
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.requests import Answer, Approvals, Caller, Proposal, Report
from remit.gate.wording import notice_text, refusal_text
from remit.hosts.host import Event, Prompted, Started, load_contracts
from remit.hosts.settings import SettingsFile

_IGNORED = ("PermissionRequest", "PostToolBatch", "Stop", "SubagentStop", "SessionEnd")
# The host also submits reports from background tasks and other agents as prompts, each inside a tag of its own.
_NOT_THE_USERS = re.compile(
    r"<(?:task-notification|channel|[a-z]+(?:-[a-z]+)*-(?:message|notification|event|reminder))\b"
)


class ClaudeCode:
    name = "claude-code"
    title = "Claude Code"
    gating_event = "PreToolUse"
    result_events: tuple[str, ...] = ("PostToolUse", "PostToolUseFailure")
    other_events: tuple[str, ...] = ("SessionStart", "UserPromptSubmit")

    @cached_property
    def contracts(self) -> Mapping[str, Contract]:
        return load_contracts(self.name)

    def parse(self, payload: bytes, environment: Mapping[str, str | None]) -> Event:
        fields = parse_object(payload, "The hook's input")
        event = _text(fields, "hook_event_name")
        if event in _IGNORED:
            return None
        cwd = _text(fields, "cwd", limits.PATH_CHARS)
        if not cwd.startswith("/"):
            raise RemitError("The hook's input has a `cwd` that is not an absolute path")
        caller = Caller(self.name, _text(fields, "session_id"), os.path.normpath(cwd), environment)
        if event == "SessionStart":
            return Started(caller, has_history=fields.get("source") not in (None, "startup", "clear"))
        if event == "UserPromptSubmit":
            prompt = fields.get("prompt")
            is_users = (
                isinstance(prompt, str) and fields.get("source") in (None, "user", "sdk") and not fields.get("agent_id")
            )
            return Prompted(caller, str(prompt)) if is_users and not _NOT_THE_USERS.search(str(prompt)) else None
        if event not in (self.gating_event, *self.result_events):
            raise RemitError("The hook's input names an event that remit does not know")
        if not isinstance(fields.get("tool_input"), dict):
            raise RemitError("The hook's input has no object in `tool_input`")
        call = freeze(_text(fields, "tool_name"), fields["tool_input"])
        call_id = _text(fields, "tool_use_id") if fields.get("tool_use_id") else None
        proposal = Proposal(caller, call, self.contracts, call_id, _approvals(fields, environment))
        if event == "PostToolUseFailure":
            return Report(proposal, fields.get("error"), failed=True)
        return proposal if event == self.gating_event else Report(proposal, _unwrapped(fields.get("tool_response")))

    def render(self, answer: Answer) -> bytes:
        """`allow` is silence: saying it aloud would skip the host's own permission prompt."""
        reply: dict[str, Any] = {}
        is_asked = answer.verdict is Verdict.HOLD and not answer.waits_in_inbox
        if not answer.verdict.lets_it_run:
            reply = self._decision("ask" if is_asked else "deny", refusal_text(answer))
        if answer.arguments is not None and (is_asked or answer.verdict.lets_it_run):
            output = reply.setdefault("hookSpecificOutput", {"hookEventName": self.gating_event})
            output |= {"updatedInput": answer.arguments, "additionalContext": "remit redacted part of this call."}
        if notice := notice_text(answer):
            reply["systemMessage"] = notice
        return json.dumps(reply).encode() if reply else b""

    def denial(self, reason: str) -> bytes:
        return json.dumps(self._decision("deny", reason)).encode()

    def denial_reason(self, output: bytes) -> str | None:
        with contextlib.suppress(RemitError):
            match parse_object(output, "The output"):
                case {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": str(reason)}}:
                    return reason
        return None

    def sample_call(self, session: str, cwd: str, command: str) -> bytes:
        fields = {"hook_event_name": self.gating_event, "session_id": session, "cwd": cwd, "tool_name": "Bash"}
        return json.dumps(fields | {"tool_input": {"command": command}}).encode()

    def is_found(self, environment: Mapping[str, str]) -> bool:
        return (
            bool(shutil.which("claude", path=environment.get("PATH")))
            or self.settings_path(environment).parent.is_dir()
        )

    def settings_path(self, environment: Mapping[str, str]) -> Path:
        folder = environment.get("CLAUDE_CONFIG_DIR") or Path(environment.get("HOME") or Path.home(), ".claude")
        return Path(folder, "settings.json").absolute()

    def hook_entry(self, event: str, command: str, seconds: int) -> dict[str, Any]:
        # The host runs the tool when a hook times out, so the client's own deadline comes first.
        entry = {"type": "command", "command": command, "timeout": seconds + 10}
        return entry | {"onFailure": "block"} if event == self.gating_event else entry

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        found = []
        with contextlib.suppress(RemitError, OSError):
            if line := SettingsFile(settings).first_line_that_is_not_json():
                found.append(
                    f"{settings}:{line}: {self.title} ignores a settings file that has comments or trailing commas,"
                    " and so does not call remit. Remove them."
                )
        for path in dict.fromkeys(
            [settings, project / ".claude/settings.json", project / ".claude/settings.local.json"]
        ):
            with contextlib.suppress(RemitError, OSError):
                if SettingsFile(path).value.get("disableAllHooks") is True:
                    found.append(f"{path} sets disableAllHooks, so {self.title} does not call remit. Remove that line.")
        return found

    def _decision(self, decision: str, reason: str) -> dict[str, Any]:
        output = {
            "hookEventName": self.gating_event,
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        }
        return {"hookSpecificOutput": output}


def _approvals(fields: dict[str, Any], environment: Mapping[str, str | None]) -> Approvals:
    """A headless run has nobody to ask, and would refuse the call with no way to approve it."""
    is_headless = environment.get("CLAUDE_CODE_ENTRYPOINT") == "sdk-cli" or fields.get("permission_mode") == "dontAsk"
    return "inbox" if is_headless else "host"


def _unwrapped(response: Any) -> Any:
    """An MCP tool's result comes as blocks of content. One block of text is the result itself."""
    match response:
        case [{"type": "text", "text": str(text)}] | {"content": [{"type": "text", "text": str(text)}]}:
            return text
    return response


def _text(fields: dict[str, Any], name: str, limit: int = limits.NAME_CHARS) -> str:
    value = fields.get(name)
    if not isinstance(value, str) or not value or len(value) > limit or not _is_plain(value):
        raise RemitError(f"The hook's input has no usable `{name}`")
    return value


def _is_plain(text: str) -> bool:
    return "\0" not in text and text.encode(errors="replace").decode() == text
