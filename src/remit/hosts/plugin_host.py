"""A host that loads a plugin of remit's, which turns its events into those of the hook command."""

import json
from abc import abstractmethod
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from remit.core.errors import REPAIR, RemitError
from remit.gate.requests import Answer
from remit.gate.wording import notice_text, refusal_text
from remit.hosts.command_host import run_hook
from remit.hosts.files import ConfigFile, OwnFile
from remit.hosts.host import Fields, Hook, Host


class PluginHost(Host):
    """The plugin's files are in `data/NAME/`. It runs a call only on an explicit `allow`, so any failure blocks."""

    # Where the plugin goes, from the folder of the settings.
    plugin_folder: str

    def render(self, answer: Answer) -> bytes:
        if not answer.verdict.lets_it_run:
            return self.denial(refusal_text(answer))
        return json.dumps({"allow": True, "arguments": answer.arguments, "notice": notice_text(answer)}).encode()

    def denial(self, reason: str) -> bytes:
        return json.dumps({"reason": reason}).encode()

    def replacement(self, response: Any) -> bytes:
        return json.dumps({"result": response}).encode()

    def with_hooks(self, settings: Path, hooks: Mapping[str, Hook]) -> list[ConfigFile]:
        texts = self._shipped() | {"hooks.json": json.dumps({event: hook._asdict() for event, hook in hooks.items()})}
        folder = settings.parent / self.plugin_folder
        return [*(OwnFile(folder / name, text) for name, text in texts.items()), self.switched_on(settings)]

    def without_hooks(self, settings: Path, keep: Collection[str]) -> list[ConfigFile]:
        file, folder = self.switched_off(settings, keep), settings.parent / self.plugin_folder
        file.may_delete = "file" not in keep
        return [file, *(OwnFile(folder / name, "") for name in (*self._shipped(), "hooks.json"))]

    def is_configured(self, settings: Path) -> bool:
        return all((settings.parent / self.plugin_folder / name).is_file() for name in (*self._shipped(), "hooks.json"))

    def try_call(self, settings: Path, call: Fields, environment: Mapping[str, str]) -> str | None:
        result = run_hook(self.driver(settings.parent / self.plugin_folder, environment), call, environment)
        failure = ["the plugin cannot be loaded", *result.stderr.decode(errors="replace").splitlines()][-1]
        if result.returncode:
            raise RemitError(f"remit's plugin for {self.title} does not work: {failure}", REPAIR)
        return result.stdout.decode(errors="replace").strip() or None

    @abstractmethod
    def switched_on(self, settings: Path) -> ConfigFile: ...

    @abstractmethod
    def switched_off(self, settings: Path, keep: Collection[str]) -> ConfigFile: ...

    @abstractmethod
    def driver(self, plugin: Path, environment: Mapping[str, str]) -> list[str]:
        """Return a command that loads the plugin, gives it the call on standard input, and prints any refusal."""

    def _shipped(self) -> dict[str, str]:
        files = (resources.files("remit.hosts") / "data" / self.name).iterdir()
        return {file.name: file.read_text("utf-8") for file in files if file.is_file()}
