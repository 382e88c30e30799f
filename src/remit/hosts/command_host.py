"""A host that runs a command for each event, and lists those commands in a JSON file."""

import contextlib
import json
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from remit.core.calls import parse_object
from remit.core.decisions import Verdict
from remit.core.errors import REPAIR, RemitError
from remit.gate.requests import Answer
from remit.gate.wording import notice_text, refusal_text
from remit.hosts import managed
from remit.hosts.files import ConfigFile
from remit.hosts.hook_client import DEADLINE_SECONDS
from remit.hosts.host import Fields, Hook, Host
from remit.hosts.json_file import JsonFile
from remit.hosts.settings import SettingsFile


def run_hook(argv: Sequence[str], call: Fields, environment: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
    try:
        payload = json.dumps(call).encode()
        return subprocess.run(argv, input=payload, capture_output=True, env=environment, timeout=DEADLINE_SECONDS + 10)
    except subprocess.TimeoutExpired:
        raise RemitError("The hook did not answer", REPAIR) from None


def readable(*paths: Path) -> Iterator[JsonFile]:
    """A file that does not parse switches nothing off."""
    for path in dict.fromkeys(paths):
        with contextlib.suppress(RemitError):
            yield JsonFile(path)


class CommandHost(Host):
    # Whether the host can be told to block when a hook fails.
    has_on_failure = False

    def render(self, answer: Answer) -> bytes:
        """`allow` is silence: saying it aloud would skip some hosts' own permission prompts."""
        is_asked = answer.verdict is Verdict.HOLD and not answer.waits_in_inbox
        reply = {} if answer.verdict.lets_it_run else self.refusal(refusal_text(answer), is_asked=is_asked)
        if answer.arguments is not None and (is_asked or answer.verdict.lets_it_run):
            output = reply.setdefault("hookSpecificOutput", {"hookEventName": self.gating_event})
            output |= self.rewrite(answer.arguments)
        if notice := notice_text(answer):
            reply["systemMessage"] = notice
        return json.dumps(reply).encode() if reply else b""

    def refusal(self, reason: str, *, is_asked: bool = False) -> Fields:
        output = {"permissionDecision": "ask" if is_asked else "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self.gating_event} | output}

    def rewrite(self, arguments: Fields) -> Fields:
        return {"updatedInput": arguments, "additionalContext": "remit redacted part of this call."}

    def denial(self, reason: str) -> bytes:
        return json.dumps(self.refusal(reason)).encode()

    def replacement(self, response: Any) -> bytes:
        output = {"hookEventName": self.result_events[0], "updatedToolOutput": response}
        return json.dumps({"hookSpecificOutput": output}).encode()

    def hook_entry(self, event: str, hook: Hook) -> Fields:
        entry = {"type": "command", "command": hook.command, "timeout": hook.seconds}
        return entry | {"onFailure": "block"} if self.has_on_failure and event == self.gating_event else entry

    def with_hooks(self, settings: Path, hooks: Mapping[str, Hook]) -> list[ConfigFile]:
        file = SettingsFile(settings)
        file.set_hooks({event: self.hook_entry(event, hook) for event, hook in hooks.items()})
        return [file]

    def without_hooks(self, settings: Path, keep: Collection[str]) -> list[ConfigFile]:
        file = SettingsFile(settings)
        file.remove_hooks(keep)
        file.may_delete = "file" not in keep
        return [file]

    def containers(self, settings: Path) -> list[str]:
        file = SettingsFile(settings)
        file.remove_hooks(keep=["root"])
        return file.containers()

    def is_configured(self, settings: Path) -> bool:
        return self._gating_command(settings) is not None

    def package(self, settings: Path) -> Path | None:
        """Return the folder of remit's plugin package, if the user installed that and has it switched on."""
        return None

    def try_call(self, settings: Path, call: Fields, environment: Mapping[str, str]) -> str | None:
        command = self._gating_command(settings)
        if command is None:
            raise RemitError(f"{settings} has no hook that sends every tool call to remit", REPAIR)
        result = run_hook(["/bin/sh", "-c", command], call, environment)
        with contextlib.suppress(RemitError):
            reply = parse_object(result.stdout, "The output")
            reason = str(reply.get("reason") or reply.get("hookSpecificOutput", {}).get("permissionDecisionReason"))
            if self.refusal(reason).items() <= reply.items():
                return reason
        return result.stderr.decode(errors="replace").strip() if result.returncode == 2 else None

    def _gating_command(self, settings: Path) -> str | None:
        if everyones := managed.command(self.name, self.gating_event):
            return everyones
        if entry := next(filter(None, SettingsFile(settings).hooks().get(self.gating_event, ())), None):
            return str(entry["command"])
        package = self.package(settings)
        match package and JsonFile(package / "hooks/hooks.json").at("hooks", self.gating_event):
            case [{"hooks": [{"command": str(command)}]}]:
                return command.replace("${CLAUDE_PLUGIN_ROOT}", str(package)).replace("${extensionPath}", str(package))
        return None
