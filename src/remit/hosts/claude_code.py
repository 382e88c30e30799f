"""Claude Code."""

import contextlib
import json
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from remit.core import limits
from remit.core.calls import freeze, parse_object
from remit.core.decisions import Verdict
from remit.core.errors import RemitError
from remit.effects.tools import Contract
from remit.gate.requests import Answer, Caller, Proposal
from remit.gate.wording import notice_text, refusal_text
from remit.hosts.hook_client import DEADLINE_SECONDS
from remit.hosts.host import Event, Finished, Started, load_contracts
from remit.hosts.settings import SettingsFile

_IGNORED = ("UserPromptSubmit", "PermissionRequest", "PostToolBatch", "Stop", "SubagentStop", "SessionEnd")


class ClaudeCode:
    name = "claude-code"
    title = "Claude Code"
    gating_event = "PreToolUse"
    other_events: tuple[str, ...] = ("SessionStart", "PostToolUse", "PostToolUseFailure")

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
            return Started(caller)
        if event not in (self.gating_event, *self.other_events):
            raise RemitError("The hook's input names an event that remit does not know")
        if not isinstance(fields.get("tool_input"), dict):
            raise RemitError("The hook's input has no object in `tool_input`")
        call = freeze(_text(fields, "tool_name"), fields["tool_input"])
        proposal = Proposal(
            caller, call, self.contracts, _text(fields, "tool_use_id") if fields.get("tool_use_id") else None
        )
        return proposal if event == self.gating_event else Finished(proposal, failed=event == "PostToolUseFailure")

    def render(self, answer: Answer) -> bytes:
        """`allow` is silence: saying it aloud would skip the host's own permission prompt."""
        reply: dict[str, Any] = {}
        if answer.verdict is not Verdict.ALLOW:
            reply = self._decision("ask" if answer.verdict is Verdict.HOLD else "deny", refusal_text(answer))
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

    def hook_entry(self, event: str, command: str) -> dict[str, Any]:
        # The host runs the tool when a hook times out, so the client's own deadline comes first.
        entry = {"type": "command", "command": command, "timeout": DEADLINE_SECONDS + 10}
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


def _text(fields: dict[str, Any], name: str, limit: int = limits.NAME_CHARS) -> str:
    value = fields.get(name)
    if not isinstance(value, str) or not value or len(value) > limit or not _is_plain(value):
        raise RemitError(f"The hook's input has no usable `{name}`")
    return value


def _is_plain(text: str) -> bool:
    return "\0" not in text and text.encode(errors="replace").decode() == text
