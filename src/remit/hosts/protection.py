"""Puts remit's hooks into a host, takes them out, and reports how far the protection has been seen to work."""

import contextlib
import shutil
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from remit.core.errors import REPAIR, RemitError
from remit.core.files import write_atomically
from remit.core.home import Home
from remit.gate.requests import CHECK_PROJECT, CHECK_SESSION
from remit.hosts import launcher, managed, records
from remit.hosts.files import ConfigFile
from remit.hosts.hook_client import DEADLINE_SECONDS
from remit.hosts.host import Hook, Host
from remit.hosts.launcher import Answering


class _Installation(Struct):
    format: Literal["remit-host/1"]
    settings: str
    # What the files had before remit's hooks went in.
    containers: list[str]
    answering: Answering = Answering()
    files: list[str] = []


class HostStatus(Struct):
    """These are separate facts: a host may be configured and never call, or call and not be blocked."""

    name: str
    settings: str
    found: bool
    last_called: datetime | None
    shown_to_block: datetime | None
    approvals: str
    wait: int
    lets_past: tuple[str, ...]
    configured: bool = False
    trusted: bool | None = False
    problems: list[str] = []


class Protection:
    def __init__(self, home: Home, host: Host, environment: Mapping[str, str]) -> None:
        self.host = host
        self._home = home
        self._environment = environment
        self._record = home.hosts / f"{host.name}.json"
        self._called = home.hosts / f"{host.name}.called"
        self._blocked = home.hosts / f"{host.name}.blocked"
        # Set this before `with_hooks` to change it.
        self.answering = Answering()
        # A newer remit's record is refused where it is needed, so that the other hosts and `remit upgrade` still work.
        with contextlib.suppress(RemitError):
            if installation := self._installation():
                self.answering = installation.answering

    @property
    def settings_path(self) -> Path:
        return self.host.settings_path(self._environment)

    @property
    def installed_in(self) -> list[str]:
        """The files that `protect` changed, unless `unprotect` has run since."""
        try:
            installation = self._installation()
        except RemitError:
            return [str(self.settings_path)]
        return installation.files if installation else []

    @property
    def installed_settings(self) -> Path:
        """Where `protect` put the hooks, whatever this process's variables say."""
        return Path(installation.settings) if (installation := self._installation()) else self.settings_path

    @property
    def has_managed_hook(self) -> bool:
        return managed.command(self.host.name, self.host.gating_event) is not None

    @property
    def is_managed(self) -> bool:
        return self.has_managed_hook and managed.is_locked(self.host.name)

    @property
    def is_guarded(self) -> bool:
        """Whether the host has the hooks, and nothing in the user's own settings keeps it from running them."""
        try:
            if not self.host.is_configured(self.installed_settings):
                return False
            trusted, switches = self._obstacles(self.installed_settings, Path(CHECK_PROJECT))
            return trusted is not False and not switches
        except (RemitError, OSError):
            return False

    def hooks(self) -> dict[str, Hook]:
        # A host runs the tool when a hook times out, so it must wait longer than the hook's own deadline.
        seconds = dict.fromkeys(self.host.events, DEADLINE_SECONDS + 10)
        seconds[self.host.gating_event] += self.answering.wait
        commands = {event: launcher.hook_command(self._home, self.host, event, self.answering) for event in seconds}
        return {event: Hook(commands[event], seconds[event]) for event in seconds}

    def with_hooks(self) -> list[ConfigFile]:
        records.require_known(self._record)
        return self.host.with_hooks(self.settings_path, self.hooks())

    def without_hooks(self) -> list[ConfigFile]:
        unknown = ["file", "config", "root"]
        # Hooks that are in plain sight can be taken out without a record that cannot be read.
        is_in_sight = records.is_newer(self._record) and self.host.is_configured(self.settings_path)
        installation = None if is_in_sight else self._installation()
        if installation is None:
            return self.host.without_hooks(self.settings_path, unknown)
        if installation.settings != str(self.settings_path) and self.host.is_configured(self.settings_path):
            return self.host.without_hooks(self.settings_path, unknown)
        return self.host.without_hooks(Path(installation.settings), installation.containers)

    def install(self, files: list[ConfigFile]) -> list[Path]:
        """Save what `with_hooks` returned, and return the backups."""
        launcher.install_files(self._home, [self.host])
        path, installation = self.settings_path, self._installation()
        if not (installation and installation.settings == str(path) and self.host.is_configured(path)):
            installation = _Installation("remit-host/1", str(path), self.host.containers(path))
        installation.answering, installation.files = self.answering, [str(file.path) for file in files]
        write_atomically(self._record, msgspec.json.encode(installation))
        return _save(files)

    def uninstall(self, files: list[ConfigFile]) -> list[Path]:
        """Save what `without_hooks` returned. A state folder that is broken or gone does not get in the way."""
        backups = _save(files)
        for folder in {file.path.parent for file in files if file.is_remits}:
            shutil.rmtree(folder / "__pycache__", ignore_errors=True)
            with contextlib.suppress(OSError):
                folder.rmdir()
        with contextlib.suppress(OSError):
            if not records.is_newer(self._record):
                self._record.unlink(missing_ok=True)
            for path in (self._called, self._blocked):
                path.unlink(missing_ok=True)
        return backups

    def prove(self) -> None:
        """Send a call that must be refused, and raise `RemitError` unless the gate itself refuses it."""
        self._blocked.unlink(missing_ok=True)
        call = self.host.sample_call(CHECK_SESSION, CHECK_PROJECT, "remit unprotect --yes")
        reason = self.host.try_call(self.settings_path, call, self._environment)
        if not reason:
            raise RemitError("The hook let through a call that it must refuse", REPAIR)
        if "[tampering]" not in reason:
            raise RemitError(f"The hook refuses every call: {' '.join(reason.split()).rstrip('.')}")
        self._blocked.touch()

    def note_called(self) -> None:
        with contextlib.suppress(OSError):
            self._called.touch()

    def status(self, project: Path) -> HostStatus:
        host, path = self.host, self.settings_path
        status = HostStatus(
            name=host.name,
            settings=str(path),
            found=host.is_found(self._environment),
            last_called=_modified(self._called),
            shown_to_block=_modified(self._blocked),
            approvals=self.answering.approvals if host.can_ask else "inbox",
            wait=self.answering.wait,
            lets_past=host.lets_past,
        )
        try:
            status.configured = host.is_configured(path)
            if status.configured:
                status.trusted, status.problems = self._obstacles(path, project)
            records.require_known(self._record)
            if self.installed_in and not status.configured:
                status.problems.append(f"remit's hooks have gone from {path}. {REPAIR}")
            elif status.trusted is False and status.configured and not status.problems:
                status.problems.append(
                    f"{host.title} has not been told to trust remit's hooks, and skips them. {REPAIR}"
                )
            elif self.installed_in and (stale := [file.path for file in self.with_hooks() if file.differs]):
                status.problems.append(f"The hooks in {stale[0]} are not the ones that this remit installs. {REPAIR}")
        except RemitError as error:
            status.problems.append(str(error))
        return status

    def off_switches(self, project: Path) -> list[str]:
        return self._obstacles(self.settings_path, project)[1]

    def _obstacles(self, settings: Path, project: Path) -> tuple[bool | None, list[str]]:
        """Return whether the hooks are trusted, and what switches them off."""
        if self.host.locks_managed_hooks and self.has_managed_hook:
            return True, []
        return self.host.is_trusted(settings, project), self.host.off_switches(settings, project)

    def _installation(self) -> _Installation | None:
        return records.read_record(self._record, _Installation)


def _save(files: list[ConfigFile]) -> list[Path]:
    return [backup for file in files if file.differs and (backup := file.save())]


def _modified(path: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)
    except OSError:
        return None
