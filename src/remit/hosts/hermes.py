"""Hermes. Its shell hooks run the tool on every kind of failure, so remit is a plugin there."""

import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from remit.hosts.files import ConfigFile
from remit.hosts.plugin_host import PluginHost
from remit.hosts.yaml_file import YamlFile

_ENABLED = ("plugins", "enabled")
_DRIVER = """
import json, runpy, sys, types
hooks, call = {}, json.load(sys.stdin)
runpy.run_path(sys.argv[1])["register"](types.SimpleNamespace(register_hook=hooks.__setitem__))
answer = hooks["pre_tool_call"](tool_name=call["tool_name"], args=call["tool_input"], session_id=call["session_id"])
print(answer["message"] if answer and answer["action"] == "block" else "")
"""


class Hermes(PluginHost):
    name = "hermes"
    title = "Hermes"
    program = "hermes"
    folder = ".hermes"
    folder_variable = "HERMES_HOME"
    settings_name = "config.yaml"
    plugin_folder = "plugins/remit"
    lets_past = ("a run with --safe-mode", "other profiles, until you protect each with its HERMES_HOME")
    shared = ("config.yaml", ".env", "SOUL.md", "plugins")
    login = ("auth.json",)
    variables = ("HERMES_*", "OPENAI_*", "OPENROUTER_*", "ANTHROPIC_*")
    endpoints = ("openrouter.ai", "*.nousresearch.com", "api.anthropic.com", "api.openai.com")
    skill_tool = ("skill_view", "name")
    shell_tool = "terminal"
    not_the_users = re.compile(r"(?i)\[(?:important|system|async delegation)\b")

    def switched_on(self, settings: Path) -> ConfigFile:
        file = YamlFile(settings)
        file.add_item(_ENABLED, "remit")
        return file

    def switched_off(self, settings: Path, keep: Collection[str]) -> YamlFile:
        file = YamlFile(settings)
        file.drop_item(_ENABLED, "remit", keep)
        return file

    def containers(self, settings: Path) -> list[str]:
        return self.switched_off(settings, ()).present(_ENABLED)

    def is_trusted(self, settings: Path, project: Path) -> bool | None:
        return "remit" in YamlFile(settings).items(_ENABLED) and not self.off_switches(settings, project)

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        is_off = "remit" in YamlFile(settings).items(("plugins", "disabled"))
        return [f"{settings} lists remit in plugins.disabled. Run `hermes plugins enable remit`."] * is_off

    def driver(self, plugin: Path, environment: Mapping[str, str]) -> list[str]:
        return [sys.executable, "-I", "-c", _DRIVER, str(plugin / "__init__.py")]
