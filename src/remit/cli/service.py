"""`remit service` and `remit logs`."""

import time
from collections import deque
from typing import Annotated

from cyclopts import App, Parameter, validators

from remit.cli import records, terminal
from remit.cli.terminal import Json, say
from remit.core.home import Home
from remit.core.text import visible
from remit.hosts import launcher
from remit.hosts.registry import HOSTS
from remit.lifecycle import units
from remit.service import client

app = App(name="service", help="A hook starts the service when it is needed. Install it to have it always ready.")


@app.command
def install(*, json: Json = False) -> None:
    """Have systemd or launchd start the service at login, and restart it if it stops."""
    home = Home.locate()
    home.require_set_up()
    launcher.refuse_throwaway_environment()
    unit = units.unit_for(home)
    client.stop(home)
    unit.install()
    units.await_service(home)
    pid = client.running_pid(home)
    terminal.print_json({"path": str(unit.path), "pid": pid}) if json else say(
        f"Installed {unit.path}. Running, process {pid}."
    )


@app.command
def uninstall(*, json: Json = False) -> None:
    """Take the service away from systemd or launchd. Hooks go on starting it when they need it."""
    unit = units.unit_for(Home.locate())
    if was_installed := unit.is_installed:
        unit.uninstall()
    terminal.print_json({"was_installed": was_installed}) if json else say(
        f"Removed {unit.path}." if was_installed else "It was not installed."
    )


@app.command
def start(*, json: Json = False) -> None:
    """Start the service in the background."""
    home = Home.locate()
    home.require_set_up()
    units.start(home)
    pid = client.running_pid(home)
    terminal.print_json({"pid": pid}) if json else say(f"Running, process {pid}.")


@app.command
def stop(*, json: Json = False) -> None:
    """Stop the service. The next tool call starts it again."""
    was_running = units.stop(Home.locate())
    terminal.print_json({"was_running": was_running}) if json else say(
        "Stopped." if was_running else "It was not running."
    )


@app.command
def run() -> None:
    """Run the service in the foreground."""
    from remit.service.server import serve

    home = Home.locate()
    home.require_set_up()
    serve(home)


@app.command(name="set-up", show=False)
def set_up() -> None:
    """Make the state folder and a first Grant, and touch no host. The plugin packages call this on first use."""
    home = Home.locate()
    launcher.refuse_throwaway_environment()
    records.first_use(home)
    launcher.install_files(home, HOSTS.values())


def logs(
    *,
    lines: Annotated[int, Parameter(name=["--lines", "-n"], validator=validators.Number(gte=0, lte=10**6))] = 50,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"], show_default=False)] = False,
    json: Json = False,
) -> None:
    """Show the service's log: starts and stops, refusals, reloads and errors.

    Parameters
    ----------
    lines
        How many of the last lines.
    follow
        Keep printing new lines. With --json, each is a JSON string on a line of its own.
    """
    path = Home.locate().log
    text = path.read_bytes() if path.exists() else b""
    last = list(deque(text.decode(errors="replace").splitlines(), lines))
    if json and not follow:
        terminal.print_json(last)
        return
    while True:
        for line in last:
            terminal.print_json(line) if json else print(visible(line), flush=True)
        if not follow:
            return
        time.sleep(0.5)
        earlier, text = text, path.read_bytes() if path.exists() else b""
        last = text.removeprefix(earlier).decode(errors="replace").splitlines()
