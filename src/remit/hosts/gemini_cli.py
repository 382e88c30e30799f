"""Gemini CLI. Its own way to ask hangs a headless run, and a hook cannot tell which kind of run it is in."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remit.core import shapes
from remit.effects.scene import is_within
from remit.gate.requests import Caller, Proposal, Report
from remit.hosts.command_host import CommandHost, readable
from remit.hosts.host import Event, Fields, Hook, Prompted, text_in

_WRAPPED = re.compile(r"<untrusted_context>\n(.*)\n</untrusted_context>", re.DOTALL)


class GeminiCli(CommandHost):
    name = "gemini-cli"
    title = "Gemini CLI"
    program = "gemini"
    folder = ".gemini"
    lets_past = ("everything in a folder that you have not trusted", "files that you attach with @")
    shared = (
        "settings.json",
        "trustedFolders.json",
        ".env",
        "GEMINI.md",
        "commands",
        "extensions",
        "policies",
        "skills",
    )
    login = ("oauth_creds.json", "google_accounts.json")
    variables = ("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_CLOUD_PROJECT")
    endpoints = ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com")
    skill_folders = ("~/.agents/skills", ".gemini/skills", ".agents/skills")
    skill_tool = ("activate_skill", "name")
    gating_event = "BeforeTool"
    result_events = ("AfterTool",)
    prompt_event = "BeforeAgent"
    ignored_events = ("AfterAgent", "Notification", "SessionEnd")
    shell_tool = "run_shell_command"

    def heard(self, caller: Caller, fields: Fields) -> Event:
        """The content of each file that the user attached follows their words."""
        event = super().heard(caller, fields)
        if isinstance(event, Prompted):
            return Prompted(caller, event.prompt.partition("--- Content from referenced files ---")[0])
        return event

    def tool_name(self, fields: Fields) -> str:
        if isinstance(context := fields.get("mcp_context"), dict):
            return f"mcp__{text_in(context, 'server_name')}__{text_in(context, 'tool_name')}"
        return super().tool_name(fields)

    def report(self, proposal: Proposal, fields: Fields) -> Report:
        response = fields.get("tool_response")
        text = _model_text(response)
        wrapped = _WRAPPED.fullmatch(text)
        return Report(
            proposal, wrapped[1] if wrapped else text, isinstance(response, dict) and bool(response.get("error"))
        )

    def refusal(self, reason: str, *, is_asked: bool = False) -> Fields:
        return {"decision": "deny", "reason": reason}

    def rewrite(self, arguments: Fields) -> Fields:
        return {"tool_input": arguments}

    def replacement(self, response: Any) -> bytes:
        """The model gets this as the tool's error."""
        reason = f"The call ran, and remit took secrets out of its result:\n{_model_text(response)}"
        return json.dumps(self.refusal(reason)).encode()

    def hook_entry(self, event: str, hook: Hook) -> Fields:
        return {"type": "command", "name": "remit", "command": hook.command, "timeout": hook.seconds * 1000}

    def settings_path(self, environment: Mapping[str, str]) -> Path:
        home = environment.get("GEMINI_CLI_HOME")
        return super().settings_path({"HOME": home} if home else environment)

    def package(self, settings: Path) -> Path | None:
        folder = settings.parent / "extensions/remit"
        for record in readable(folder / ".gemini-extension-install.json"):
            folder = Path(str(record.at("source"))) if record.at("type") == "link" else folder
        return folder if (folder / "hooks/hooks.json").is_file() else None

    def is_trusted(self, settings: Path, project: Path) -> bool | None:
        """In a folder that is not trusted it runs no hooks from any settings file, the user's included."""
        rules = [pair for file in readable(settings.with_name("trustedFolders.json")) for pair in file.value.items()]
        fitting = [
            (len(path), level != "DO_NOT_TRUST")
            for path, level in rules
            if is_within(str(project), str(Path(path).parent) if level == "TRUST_PARENT" else path.rstrip("/") or "/")
        ]
        if any(file.at("security", "folderTrust", "enabled") is False for file in readable(settings)):
            return True
        return max(fitting)[1] if fitting else None

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        found = []
        for file in readable(settings, project / ".gemini/settings.json"):
            if file.at("hooksConfig", "enabled") is False:
                found.append(f"{file.path} sets hooksConfig.enabled to false, so {self.title} does not call remit.")
            elif "remit" in shapes.strings(file.at("hooksConfig", "disabled")):
                found.append(f"{file.path} lists remit in hooksConfig.disabled. Remove it there.")
        if self.is_trusted(settings, project) is False:
            found.append(f"{self.title} does not trust {project}, and runs no hooks there. See its /permissions.")
        return found


def _model_text(response: Any) -> str:
    content = response.get("llmContent") if isinstance(response, dict) else response
    parts = content if isinstance(content, list) else [content]
    return "\n".join(str(part.get("text", "") if isinstance(part, dict) else part or "") for part in parts)
