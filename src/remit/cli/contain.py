"""`remit contain`."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from remit.cli import records, terminal
from remit.cli.sandbox import Command, Options, launch
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.gate.sessions import note_lost_result
from remit.hosts import containment
from remit.hosts.registry import HOSTS
from remit.sandbox.plan import Limits, Mount
from remit.service import client

# A conversation has no natural length.
_USUAL = Limits(seconds=None, output_bytes=None)


def contain(*command: Command, options: Options | None = None) -> int:
    """Run a whole agent inside a sandbox, such as: remit contain -- claude

    It reaches only this project, a private copy of its own state, its model, package registries, the project's git
    remotes and the gate's agent side. For an agent that remit does not know, pass its model with --allow and its key
    with --env.
    """
    options = options or Options()
    if not command:
        raise UsageError("Say what to run", "For example: remit contain -- claude")
    home, project = Home.locate(), records.project_of()
    host = next((each for each in HOSTS.values() if each.program == os.path.basename(command[0])), None)
    extras = options.extras(command[0], _USUAL)
    records.first_use(home)
    client.start(home)
    home.contained_hosts.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=home.contained_hosts, ignore_cleanup_errors=True) as copies,
        _kept_running(home),
    ):
        mounts = [Mount(os.path.realpath(Path.home()), "write", copies), *containment.way_to_gate(home)]
        variables, hosts = {"REMIT_HOME": str(home.root)}, []
        if host:
            mounts += containment.own_state(host, home, project, os.environ, Path(copies))
            variables, hosts = (
                variables | containment.own_variables(host, os.environ),
                containment.model_hosts(host, os.environ),
            )
            if shutil.which(command[0]) and not host.is_configured(host.settings_path(os.environ)):
                warning = f"{host.title} is contained, but its calls are not checked. Run `remit protect {host.name}`."
                terminal.tell(f"remit: {warning}")
        extras = replace(
            extras,
            mounts=[*mounts, *extras.mounts],
            variables=variables | dict(extras.variables),
            folders=containment.hooks_python(),
        )
        return launch(host.name if host else "sandbox", "sandbox.contain", command, options, extras, hosts)


@contextlib.contextmanager
def _kept_running(home: Home) -> Iterator[None]:
    """A hook inside cannot start the service, nor say that a result did not reach it."""
    ended = threading.Event()

    def keep() -> None:
        while not ended.wait(1):
            if client.running_pid(home) is None:
                note_lost_result(home)
                with contextlib.suppress(RemitError):
                    client.start(home)

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
