"""Claude Code."""

from pathlib import Path

from remit.gate.requests import Approvals
from remit.hosts.command_host import CommandHost, readable
from remit.hosts.host import Environment, Fields
from remit.hosts.json_file import JsonFile
from remit.hosts.settings import SettingsFile

HOOK_SWITCHES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
_TRUE = ("1", "true", "yes", "on")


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
    locks_managed_hooks = True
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
        for file in _settings_files(self, settings, project):
            given = (name for name in HOOK_SWITCHES if str(file.at("env", name)).strip().lower() in _TRUE)
            found += (
                f"{file.path} sets {name}, so {self.title} does not call remit. Remove that line." for name in given
            )
        return found + all_hooks_disabled(self, settings, project)


def all_hooks_disabled(host: CommandHost, settings: Path, project: Path) -> list[str]:
    return [
        f"{file.path} sets disableAllHooks, so {host.title} does not call remit. Remove that line."
        for file in _settings_files(host, settings, project)
        if file.at("disableAllHooks") is True
    ]


def _settings_files(host: CommandHost, settings: Path, project: Path) -> list[JsonFile]:
    return list(
        readable(settings, *(project / host.folder / name for name in ("settings.json", "settings.local.json")))
    )
