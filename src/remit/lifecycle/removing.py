"""Takes remit out of everything that calls it. Like `unprotect`, it needs no service and no sound ledger."""

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping

from remit.core.errors import RemitError
from remit.core.files import lock_holder
from remit.core.home import Home
from remit.effects.repository import find_project
from remit.gate import upkeep
from remit.hosts import mcp_configs
from remit.hosts.mcp_configs import McpConfig
from remit.hosts.mcp_wrapping import Wrapping, wrapped_configs
from remit.hosts.protection import Protection
from remit.lifecycle import protecting, units


class Removal:
    """One part that fails does not stop the others."""

    def __init__(self, home: Home, environment: Mapping[str, str], folder: str) -> None:
        self._home, self._project = home, find_project(folder)
        self._hosts = protecting.every_host(home, environment)
        plans = protecting.plan(self._hosts, Protection.without_hooks)
        self._plans = [each for each in plans if each.changed or each.protection.installed_in]
        self._unit = units.unit_for(home, environment)
        recorded = wrapped_configs(home)
        known = (*mcp_configs.locations(environment, self._project), *recorded)
        self._configs = list({os.path.realpath(each.path): each for each in known}.values())
        self._recorded = {os.path.realpath(each.path) for each in recorded}
        self.steps = [f"Take the hooks out of {each.protection.host.title}" for each in self._plans]
        self.steps += [f"Take the proxy out of {each.config.path}" for each in self._unwrapped([])]
        self.steps += [f"Remove {self._unit.path}"] * self._unit.is_installed
        servers = {lock_holder(each): each.parent.name for each in sorted(home.ports.glob("*/lock"))[::-1]}
        self.steps += [f"Stop remit's server on port {port}" for process, port in servers.items() if process]

    def carry_out(self) -> list[str]:
        """Return what could not be done."""
        problems = [f"{each.protection.host.title}: {each.error}" for each in self._plans if each.error]
        for plan in self._plans:
            with _noting(problems):
                protecting.uninstall(self._home, [plan], "command-line")
        # A host may keep its hooks and its servers in one file, so that is read again now.
        for wrapping in self._unwrapped(problems):
            with _noting(problems):
                wrapping.save()
        failed = [each.protection for each in self._plans if each.error]
        for protection in self._hosts:
            if protection.has_managed_hook:
                problems.append(
                    f"{protection.host.title} has managed hooks. Run `sudo remit fleet managed --uninstall`."
                )
            elif protection not in failed and protecting.is_protected(protection, self._project):
                problems.append(f"{protection.host.title} still has remit's plugin. Uninstall that in the host.")
        if self._unit.is_installed:
            with _noting(problems):
                self._unit.uninstall()
        units.stop(self._home)
        locks = (*self._home.consoles.glob("*/lock"), *self._home.ports.glob("*/lock"))
        # One process can have several ports, and a second signal would cut its jobs short.
        for process in {*filter(None, map(lock_holder, locks))}:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGTERM)
        if self.steps:
            with contextlib.suppress(RemitError, OSError):
                upkeep.record_notice(self._home, "uninstall", "remit", "; ".join(self.steps))
        return problems

    def _unwrapped(self, problems: list[str]) -> Iterator[Wrapping]:
        for location in self._configs:
            # A file that remit never changed is not remit's problem.
            with _noting(problems if os.path.realpath(location.path) in self._recorded else []):
                wrapping = Wrapping(self._home, McpConfig(location))
                for entry in wrapping.config.entries():
                    wrapping.unwrap(entry)
                if wrapping.has_changed:
                    yield wrapping


@contextlib.contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except (RemitError, OSError) as error:
        problems.append(str(error))
