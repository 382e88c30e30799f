"""CodeBuddy and WorkBuddy, as their documents describe them. Both follow Claude Code."""

import json
from pathlib import Path
from typing import Any

from remit.gate.requests import Approvals
from remit.hosts.claude_code import all_hooks_disabled
from remit.hosts.command_host import CommandHost
from remit.hosts.host import Environment, Fields


class CodeBuddy(CommandHost):
    name = "codebuddy"
    title = "CodeBuddy"
    program = "codebuddy"
    folder = ".codebuddy"
    lets_past: tuple[str, ...] = ("everything, until you have reviewed the hooks in /hooks",)
    shared = ("settings.json", "mcp.json", "CODEBUDDY.md", "skills")
    variables = ("CODEBUDDY_*",)
    skill_folders: tuple[str, ...] = (".codebuddy/skills",)
    skill_tool = ("Skill", "skill")
    can_ask = True

    def approvals(self, fields: Fields, environment: Environment) -> Approvals:
        """Its documents do not say what becomes of `ask` in a mode that asks nothing."""
        asks_nothing = fields.get("permission_mode") in ("bypassPermissions", "dontAsk")
        return "host" if self.can_ask and not asks_nothing else "inbox"

    def rewrite(self, arguments: Fields) -> Fields:
        return {"modifiedInput": arguments}

    def replacement(self, response: Any) -> bytes:
        return super().replacement(response if isinstance(response, str) else json.dumps(response))

    def is_trusted(self, settings: Path, project: Path) -> bool | None:
        return None

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        return all_hooks_disabled(self, settings, project)


class WorkBuddy(CodeBuddy):
    """Only its denial is documented, so nothing else is relied on."""

    name = "workbuddy"
    title = "WorkBuddy"
    program = "workbuddy"
    folder = ".workbuddy"
    tools_of = "codebuddy"
    lets_past = ("everything, in any build that does not run hooks",)
    skill_folders = (".workbuddy/skills",)
    can_ask = False
    can_rewrite = False
