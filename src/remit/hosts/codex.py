"""Codex. It skips a hook in silence until config.toml says that it is trusted, so remit writes that too."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from remit.core.calls import digest_of
from remit.core.documents import parse_toml
from remit.core.errors import FormatError, RemitError
from remit.hosts.command_host import CommandHost
from remit.hosts.files import ConfigFile, unreadable
from remit.hosts.host import Fields, Hook
from remit.hosts.settings import SettingsFile, is_remits_hook


class Codex(CommandHost):
    name = "codex"
    title = "Codex"
    program = "codex"
    folder = ".codex"
    folder_variable = "CODEX_HOME"
    settings_name = "hooks.json"
    lets_past = ("text typed into a running command (remit holds a bare shell instead)", "its hosted web search")
    shared = ("hooks.json", "config.toml", "AGENTS.md", "prompts", "rules")
    login = ("auth.json",)
    variables = ("CODEX_*", "OPENAI_*")
    endpoints = ("api.openai.com", "auth.openai.com", "chatgpt.com")
    skill_folders = ("~/.agents/skills", ".agents/skills", ".codex/skills")
    has_on_failure = True
    locks_managed_hooks = True

    def rewrite(self, arguments: Fields) -> Fields:
        """It takes new arguments only beside `allow`, which here does not skip its own prompt."""
        return {"permissionDecision": "allow", "updatedInput": arguments}

    def replacement(self, response: Any) -> bytes:
        reason = response if isinstance(response, str) else json.dumps(response)
        return json.dumps({"decision": "block", "reason": reason}).encode()

    def settings_path(self, environment: Mapping[str, str]) -> Path:
        """Trust is kept by path, so this must be spelled as Codex spells it."""
        folder = environment.get(self.folder_variable)
        return super().settings_path({self.folder_variable: os.path.realpath(folder)} if folder else environment)

    def with_hooks(self, settings: Path, hooks: Mapping[str, Hook]) -> list[ConfigFile]:
        [file] = super().with_hooks(settings, hooks)
        return [file, _trusting(file)]

    def without_hooks(self, settings: Path, keep: Collection[str]) -> list[ConfigFile]:
        [file] = super().without_hooks(settings, keep)
        config = _trusting(file)
        config.may_delete = "config" not in keep
        return [file, config]

    def containers(self, settings: Path) -> list[str]:
        return super().containers(settings) + ["config"] * settings.with_name("config.toml").exists()

    def is_trusted(self, settings: Path, project: Path) -> bool | None:
        state = _Config(settings.with_name("config.toml")).state
        ours = [(state.get(key, {}), hashed) for key, _, hashed in _hooks(SettingsFile(settings)) if hashed]
        return all(each.get("trusted_hash") == hashed and each.get("enabled") is not False for each, hashed in ours)

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        found = []
        if line := SettingsFile(settings).first_line_that_is_not_json():
            found.append(
                f"{settings}:{line}: {self.title} ignores a file with comments or trailing commas. Remove them."
            )
        for path in dict.fromkeys([settings.with_name("config.toml"), project / ".codex/config.toml"]):
            with contextlib.suppress(RemitError):
                match _Config(path).table:
                    case {"features": {"hooks": False} | {"codex_hooks": False}}:
                        found.append(f"{path} sets features.hooks to false, so {self.title} does not call remit.")
        return found


class _Config(ConfigFile):
    @property
    def table(self) -> dict[str, Any]:
        try:
            return parse_toml(self.text)
        except FormatError as error:
            raise unreadable(self.path, error) from None

    @property
    def state(self) -> dict[str, dict[str, Any]]:
        match self.table:
            case {"hooks": {"state": dict(state)}}:
                return {key: each for key, each in state.items() if isinstance(each, dict)}
        return {}

    def check(self) -> None:
        _ = self.table

    def forget(self, key: str) -> None:
        """Take out the table as `trust` wrote it, or as Codex has since rewritten it."""
        header = rf"""\[hooks\.state\.(?:{re.escape(_quoted(key))}|'{re.escape(key)}')\]"""
        self.text = re.sub(
            rf"(?:(?:\r?\n){{1,2}}|\A){header}(?:\r?\n(?:trusted_hash|enabled) *=[^\r\n]*)*", "", self.text
        )

    def trust(self, key: str, hashed: str) -> None:
        if self.state.get(key) != {"trusted_hash": hashed}:
            self.forget(key)
            end = len(self.text.rstrip("\r\n"))
            table = f'\n\n[hooks.state.{_quoted(key)}]\ntrusted_hash = "{hashed}"'.replace("\n", self.newline)
            self.text = self.text[:end] + table + self.text[end:]


def _trusting(hooks: ConfigFile) -> _Config:
    """Return config.toml as it should be once `hooks` is saved."""
    config, before = _Config(hooks.path.with_name("config.toml")), SettingsFile(hooks.path)
    old = list(_hooks(before))
    before.text = hooks.text
    new = list(_hooks(before))
    for key, _, hashed in old:
        if hashed and (key, hashed) not in [(each[0], each[2]) for each in new]:
            config.forget(key)
    # A key has its hook's position in it, so the user's own would lose their trust when ours come out.
    theirs = ([key for key, _, hashed in sorted(each, key=lambda hook: hook[1]) if not hashed] for each in (old, new))
    for key, moved in zip(*theirs, strict=True):
        config.text = config.text.replace(f".{_quoted(key)}]", f".{_quoted(moved)}]")
    for key, _, hashed in new:
        if hashed:
            config.trust(key, hashed)
    try:
        config.check()
    except RemitError:
        problem = f"remit cannot add to `hooks` as {config.path} writes it"
        raise RemitError(problem, "Write it as a [hooks] table, and not in braces.") from None
    return config


def _hooks(file: SettingsFile) -> Iterator[tuple[str, str, str | None]]:
    """Yield the key and event of each hook, and if it is remit's, the hash by which Codex trusts it."""
    events = file.at("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        label = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
        for group_place, group in enumerate(groups if isinstance(groups, list) else ()):
            entries = group.get("hooks") if isinstance(group, dict) else None
            for place, entry in enumerate(entries if isinstance(entries, list) else ()):
                hashed = None
                if is_remits_hook(entry):
                    identity = group | {"event_name": label, "hooks": [entry | {"async": False}]}
                    hashed = digest_of(json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False))
                yield f"{file.path}:{label}:{group_place}:{place}", label, hashed


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)
