"""OpenClaw. A plugin cannot check a call again after the host's own approval, so it waits on the inbox itself."""

import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from remit.core import shapes
from remit.core.errors import RemitError
from remit.hosts.files import ConfigFile
from remit.hosts.host import Fields
from remit.hosts.json_file import JsonFile
from remit.hosts.plugin_host import PluginHost

_ENTRY, _ALLOW = ("plugins", "entries", "remit"), ("plugins", "allow")
_DRIVER = """
import { text } from "node:stream/consumers";
const hooks = {}, call = JSON.parse(await text(process.stdin));
(await import(process.argv[1])).default.register({ on: (name, hook) => { hooks[name] = hook; } });
const context = { sessionId: call.session_id, workspaceDir: call.cwd };
const answer = await hooks.before_tool_call({ toolName: call.tool_name, params: call.tool_input }, context);
console.log(answer?.block ? answer.blockReason : "");
"""


class OpenClaw(PluginHost):
    name = "openclaw"
    title = "OpenClaw"
    program = "openclaw"
    folder = ".openclaw"
    folder_variable = "OPENCLAW_STATE_DIR"
    settings_name = "openclaw.json"
    plugin_folder = "extensions/remit"
    lets_past = ("the agent's replies in a chat", "other profiles, until you protect each with its OPENCLAW_STATE_DIR")
    shared = ("openclaw.json", ".env", "extensions", "skills")
    login = ("credentials",)
    variables = ("OPENCLAW_*", "OPENAI_*", "OPENROUTER_*", "ANTHROPIC_*")
    endpoints = ("openrouter.ai", "api.anthropic.com", "api.openai.com")
    skill_folders = ("~/.agents/skills", "skills", ".agents/skills")
    shell_tool = "exec"
    not_the_users = re.compile(r"\[(?:Inter-session message|Subagent (?:Context|Task))\]|<<<\w*(?:UNTRUSTED|INTERNAL)")

    def tool_name(self, fields: Fields) -> str:
        name = super().tool_name(fields)
        return f"mcp__{name}" if "__" in name and not name.startswith("mcp__") else name

    def settings_path(self, environment: Mapping[str, str]) -> Path:
        home = environment.get("OPENCLAW_HOME")
        return super().settings_path({**environment, "HOME": home} if home else environment)

    def switched_on(self, settings: Path) -> ConfigFile:
        file = JsonFile(settings, json5=True)
        # Without access to the conversation, the plugin would not hear the user's prompts.
        file.put(_ENTRY, {"enabled": True, "hooks": {"allowConversationAccess": True}})
        if file.at(*_ALLOW):
            file.add_item(_ALLOW, "remit")
        return file

    def switched_off(self, settings: Path, keep: Collection[str]) -> JsonFile:
        file = JsonFile(settings, json5=True)
        file.drop(_ALLOW, [*keep, "plugins.allow"], "remit")
        file.drop(_ENTRY, keep)
        return file

    def containers(self, settings: Path) -> list[str]:
        return self.switched_off(settings, ["root"]).present(_ENTRY[:-1])

    def is_trusted(self, settings: Path, project: Path) -> bool | None:
        file = JsonFile(settings, json5=True)
        is_on = file.at(*_ENTRY, "enabled") is True and "remit" in shapes.strings(file.at(*_ALLOW) or "remit")
        return is_on and not self.off_switches(settings, project)

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        match JsonFile(settings, json5=True).at("plugins"):
            case {"enabled": False}:
                return [f"{settings} sets plugins.enabled to false, so {self.title} does not call remit."]
            case {"deny": list(denied)} if "remit" in denied:
                return [f"{settings} lists remit in plugins.deny. Remove it there."]
        return []

    def driver(self, plugin: Path, environment: Mapping[str, str]) -> list[str]:
        node = shutil.which("node", path=environment.get("PATH"))
        if node is None:
            raise RemitError("The plugin is installed, and cannot be tried without Node.js", "Put `node` on your PATH.")
        return [node, "--input-type=module", "-e", _DRIVER, (plugin / "index.js").as_uri()]
