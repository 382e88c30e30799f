"""Puts remit's hooks into a host, takes them out, and reports how far the protection has been seen to work."""

import contextlib
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from remit.core.errors import REPAIR, RemitError
from remit.core.files import write_atomically
from remit.core.home import Home
from remit.gate.requests import CHECK_SESSION
from remit.hosts import launcher
from remit.hosts.hook_client import DEADLINE_SECONDS
from remit.hosts.host import Host
from remit.hosts.launcher import Answering
from remit.hosts.settings import SettingsFile


class _Installation(Struct):
    format: Literal["remit-host/1"]
    settings: str
    # What the file had before remit's hooks went in.
    containers: list[str]
    answering: Answering = Answering()


class HostStatus(Struct):
    """These are separate facts: a host may be configured and never call, or call and not be blocked."""

    name: str
    settings: str
    found: bool
    configured: bool
    last_called: datetime | None
    shown_to_block: datetime | None
    approvals: str
    wait: int
    problems: list[str]


class Protection:
    def __init__(self, home: Home, host: Host, environment: Mapping[str, str]) -> None:
        self.host = host
        self._home = home
        self._environment = environment
        self._record = home.hosts / f"{host.name}.json"
        self._called = home.hosts / f"{host.name}.called"
        self._blocked = home.hosts / f"{host.name}.blocked"
        # Set this before `with_hooks` to change it.
        self.answering = (self._installation() or _Installation("remit-host/1", "", [])).answering

    @property
    def settings_path(self) -> Path:
        return self.host.settings_path(self._environment)

    @property
    def installed_in(self) -> Path | None:
        """The file that `protect` changed, unless `unprotect` has run since."""
        installation = self._installation()
        return Path(installation.settings) if installation else None

    def with_hooks(self) -> SettingsFile:
        settings = SettingsFile(self.settings_path)
        settings.set_hooks(self._entries())
        return settings

    def without_hooks(self) -> SettingsFile:
        settings, installation = SettingsFile(self.settings_path), self._installation()
        if installation and not settings.hooks():
            settings = SettingsFile(Path(installation.settings))
        settings.remove_hooks(keep=installation.containers if installation else ["file", "root"])
        return settings

    def install(self, settings: SettingsFile) -> Path | None:
        """Save what `with_hooks` returned, and return the backup."""
        launcher.install_files(self._home, [self.host])
        before, installation = SettingsFile(settings.path), self._installation()
        if not (installation and before.hooks() and self.installed_in == settings.path):
            before.remove_hooks(keep=["root"])
            installation = _Installation("remit-host/1", str(settings.path), before.containers())
        installation.answering = self.answering
        write_atomically(self._record, msgspec.json.encode(installation))
        return settings.save() if settings.text != settings.original else None

    def uninstall(self, settings: SettingsFile) -> Path | None:
        """Save what `without_hooks` returned. A state folder that is broken or gone does not get in the way."""
        installation, backup = self._installation(), None
        if settings.text != (settings.original or ""):
            backup = settings.save(may_delete=installation is not None and "file" not in installation.containers)
        with contextlib.suppress(OSError):
            for path in (self._record, self._called, self._blocked):
                path.unlink(missing_ok=True)
        return backup

    def run_hook(self, payload: bytes) -> subprocess.CompletedProcess[bytes]:
        """Run the exact command that the settings hold, as the host would."""
        entries = SettingsFile(self.settings_path).hooks().get(self.host.gating_event) or [{}]
        if "command" not in entries[0]:
            raise RemitError(f"{self.settings_path} has no hook that sends every tool call to remit", REPAIR)
        argv = ["/bin/sh", "-c", entries[0]["command"]]
        try:
            return subprocess.run(
                argv, input=payload, capture_output=True, env=self._environment, timeout=DEADLINE_SECONDS + 5
            )
        except subprocess.TimeoutExpired:
            raise RemitError("The hook did not answer", REPAIR) from None

    def prove(self) -> None:
        """Send a call that must be refused, and raise `RemitError` unless the gate itself refuses it."""
        self._blocked.unlink(missing_ok=True)
        result = self.run_hook(self.host.sample_call(CHECK_SESSION, "/", "remit unprotect --yes"))
        reason = self.host.denial_reason(result.stdout) or result.stderr.decode(errors="replace").strip()
        if not reason:
            raise RemitError("The hook let through a call that it must refuse", REPAIR)
        if "[tampering]" not in reason:
            raise RemitError(f"The hook refuses every call: {' '.join(reason.split()).rstrip('.')}")
        self._blocked.touch()

    def note_called(self) -> None:
        with contextlib.suppress(OSError):
            self._called.touch()

    def status(self, project: Path) -> HostStatus:
        problems = self.host.off_switches(self.settings_path, project)
        try:
            hooks = SettingsFile(self.settings_path).hooks()
            if hooks and hooks != {event: [entry] for event, entry in self._entries().items()}:
                problems.append(
                    f"The hooks in {self.settings_path} are not the ones that this remit installs. {REPAIR}"
                )
            elif not hooks and self.installed_in:
                problems.append(f"remit's hooks have gone from {self.settings_path}. {REPAIR}")
        except RemitError as error:
            hooks = {}
            problems.append(str(error))
        return HostStatus(
            name=self.host.name,
            settings=str(self.settings_path),
            found=self.host.is_found(self._environment),
            configured=any(hooks.get(self.host.gating_event, ())),
            last_called=_modified(self._called),
            shown_to_block=_modified(self._blocked),
            approvals=self.answering.approvals,
            wait=self.answering.wait,
            problems=problems,
        )

    def _entries(self) -> dict[str, dict[str, Any]]:
        host = self.host
        # The hook's last request may begin up to a second after its wait is over.
        longest = DEADLINE_SECONDS + (self.answering.wait and self.answering.wait + 1)
        return {
            event: host.hook_entry(
                event,
                launcher.hook_command(self._home, host, event, self.answering),
                longest if event == host.gating_event else DEADLINE_SECONDS,
            )
            for event in (host.gating_event, *host.other_events, *host.result_events)
        }

    def _installation(self) -> _Installation | None:
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=_Installation)
        except (OSError, ValueError):
            return None


def _modified(path: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)
    except OSError:
        return None
