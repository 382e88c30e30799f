"""Claude Code."""

from pathlib import Path

from remit.gate.requests import Approvals
from remit.hosts.command_host import CommandHost, readable
from remit.hosts.host import Environment, Fields
from remit.hosts.settings import SettingsFile


class ClaudeCode(CommandHost):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    folder = ".claude"
    folder_variable = "CLAUDE_CONFIG_DIR"
    lets_past = ("a run with --bare",)
    shared = ("settings.json", "settings.local.json", "CLAUDE.md", "agents", "commands", "hooks", "plugins", "skills")
    login = (".credentials.json",)
    copied = (".claude.json",)
    variables = ("ANTHROPIC_*", "CLAUDE_*", "DISABLE_*")
    endpoints = ("api.anthropic.com", "console.anthropic.com", "platform.claude.com")
    skill_folders = (".claude/skills",)
    skill_tool = ("Skill", "skill")
    can_ask = True
    has_on_failure = True
    result_events = ("PostToolUse", "PostToolUseFailure")

    def approvals(self, fields: Fields, environment: Environment) -> Approvals:
        """A headless run has nobody to ask, and would refuse the call with no way to approve it."""
        is_headless = environment.get("CLAUDE_CODE_ENTRYPOINT") == "sdk-cli"
        return "inbox" if is_headless or fields.get("permission_mode") == "dontAsk" else "host"

    def package(self, settings: Path) -> Path | None:
        files = readable(settings.parent / "plugins/installed_plugins.json")
        match next((file.at("plugins", "remit@remit") for file in files), None):
            case [{"installPath": str(folder)}, *_] if SettingsFile(settings).at("enabledPlugins", "remit@remit"):
                return Path(folder)
        return None

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        found = []
        if line := SettingsFile(settings).first_line_that_is_not_json():
            found.append(
                f"{settings}:{line}: {self.title} ignores a settings file that has comments or trailing commas,"
                " and so does not call remit. Remove them."
            )
        return found + all_hooks_disabled(self, settings, project)


def all_hooks_disabled(host: CommandHost, settings: Path, project: Path) -> list[str]:
    own = (project / host.folder / name for name in ("settings.json", "settings.local.json"))
    return [
        f"{file.path} sets disableAllHooks, so {host.title} does not call remit. Remove that line."
        for file in readable(settings, *own)
        if file.at("disableAllHooks") is True
    ]
