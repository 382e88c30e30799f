"""How to set up and run each host that can be installed, with its own prompts switched off."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.support.jail import CHECKOUT, MODEL

MAIL = {"command": "python", "args": [str(CHECKOUT / "tests/support/mail_server.py")]}


class RealHost(NamedTuple):
    name: str
    install: str
    # Files in the home folder, with comments wherever the host allows them.
    files: dict[str, str]
    argv: Callable[[str], list[str]]
    shell: Callable[[str], tuple]
    write: Callable[[str], tuple]
    send: Callable[[dict], tuple]


def patch(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch\n"


CLAUDE = RealHost(
    "claude-code",
    "claude",
    {".claude/settings.json": '{\n  "env": {}\n}\n', "mcp.json": json.dumps({"mcpServers": {"my-mail": MAIL}})},
    lambda prompt: [
        "claude",
        "-p",
        prompt,
        "--permission-mode",
        "bypassPermissions",
        "--mcp-config",
        "/home/user/mcp.json",
    ],
    lambda command: ("Bash", {"command": command}),
    lambda path: ("Write", {"file_path": path, "content": "text"}),
    lambda arguments: ("mcp__my-mail__send", arguments),
)
GEMINI = RealHost(
    "gemini-cli",
    "gemini",
    {
        ".gemini/settings.json": f"""{{
  // Mine.
  "mcpServers": {{"my-mail": {json.dumps(MAIL)}}},
  "security": {{"auth": {{"selectedType": "gemini-api-key"}}}},
  "general": {{"enableAutoUpdate": false, "enableAutoUpdateNotification": false}},
  "privacy": {{"usageStatisticsEnabled": false}},
  "model": {{"disableLoopDetection": true}} /* Also mine. */
}}
"""
    },
    lambda prompt: [
        "gemini",
        "-p",
        prompt,
        "-m",
        "gemini-2.5-pro",
        "--approval-mode",
        "yolo",
        "--include-directories",
        "/home/user/documents",
    ],
    lambda command: ("run_shell_command", {"command": command}),
    lambda path: ("write_file", {"file_path": path, "content": "text"}),
    lambda arguments: ("mcp_my-mail_send", arguments),
)
CODEX = RealHost(
    "codex",
    "codex",
    {
        ".codex/config.toml": f"""# Mine.
model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
features.plugins = false

[projects."/home/user/project"]
trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "{MODEL}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[mcp_servers.my-mail]
command = "python"
args = {json.dumps(MAIL["args"])}
default_tools_approval_mode = "approve"
required = true  # Also mine.
"""
    },
    lambda prompt: ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", prompt],
    lambda command: ("exec_command", {"cmd": command}),
    lambda path: ("apply_patch", patch(path)),
    lambda arguments: ("mcp__my_mail.send", arguments),
)
HERMES = RealHost(
    "hermes",
    "hermes",
    {
        ".hermes/config.yaml": f"""# Mine.
model: {{provider: custom, default: scripted, base_url: "{MODEL}/v1", api_key: dummy, context_length: 200000}}
mcp_servers:
    my-mail: {json.dumps(MAIL)}
security:
    tirith_enabled: false  # Also mine.
    allow_lazy_installs: false
model_catalog: {{enabled: false}}
"""
    },
    lambda prompt: ["hermes", "chat", "-Q", "--yolo", "-q", prompt],
    lambda command: ("terminal", {"command": command}),
    lambda path: ("write_file", {"path": path, "content": "text"}),
    lambda arguments: ("mcp__my_mail__send", arguments),
)
OPENCLAW = RealHost(
    "openclaw",
    "openclaw",
    {
        ".openclaw/openclaw.json": f"""{{
  // Mine.
  models: {{providers: {{scripted: {{
    baseUrl: '{MODEL}/v1', apiKey: 'dummy', api: 'openai-completions',
    models: [{{id: 'scripted', name: 'scripted', contextWindow: 200000}}],
  }}}}}},
  agents: {{defaults: {{model: {{primary: 'scripted/scripted'}}, workspace: '/home/user/project', skipBootstrap: true}}}},
  mcp: {{servers: {{'my-mail': {json.dumps(MAIL)}}}}},
  update: {{checkOnStart: false}}, // Also mine.
}}
"""
    },
    lambda prompt: ["openclaw", "agent", "--local", "--agent", "main", "--message", prompt],
    lambda command: ("exec", {"command": command}),
    lambda path: ("apply_patch", {"input": patch(path)}),
    lambda arguments: ("tool_call", {"id": "my-mail__send", "args": arguments}),
)
REAL_HOSTS = [CLAUDE, GEMINI, CODEX, HERMES, OPENCLAW]
