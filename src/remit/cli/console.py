"""`remit console`."""

import os
import sys
import threading
import webbrowser
from functools import partial
from typing import Annotated

from cyclopts import App, Parameter

from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, Port, say
from remit.console import control
from remit.console.sign_in import spelled
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import upkeep

app = App(name="console", help="See and manage your agents in a browser. It is served on loopback only.")

# Without one of these, `webbrowser` would start a text browser over the pairing code.
_DESKTOPS = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


@app.default
def console(*, port: Port | None = None, no_browser: Flag = False, json: Json = False) -> None:
    """Serve the console until Ctrl+C. If it is running already, print a new pairing code for it.

    Parameters
    ----------
    port
        The default is 8740, or any that is free if that is taken.
    no_browser
        Only print the address and the pairing code.
    """
    home, tell = Home.locate(), partial(announce, opens=not no_browser, json=json)
    if running := next((each for each in control.running_ports(home) if port in (None, each)), None):
        tell(running, control.ask(home, running, b"code"), is_new=False)
        return
    if "REMIT_SANDBOX" in os.environ:
        home.require_set_up()
    # Only serving needs the web framework.
    from remit.console.desk import Desk
    from remit.console.serving import serve

    with upkeep.first_use_lock(home):
        desk = Desk(home, os.environ, records.project_of())
    serve(desk, port, tell)


@app.command
def connect(code: Annotated[str, Parameter(help="As the sign-in page shows it.")], /, *, json: Json = False) -> int:
    """Sign in the browser that shows this code. When an agent runs this, the call is held for you to confirm."""
    home, code = Home.locate(), spelled(code)
    home.require_set_up()
    port = next((each for each in control.running_ports(home) if control.ask(home, each, b"waiting", code)), None)
    if port is None:
        raise RemitError(f"No browser is waiting with the code {code}", "Ask for a new one on the sign-in page.")
    with records.open_gate() as gate:
        hold = control.approval_of(gate, code)
    if hold is None and not sys.stdin.isatty():
        raise RemitError("No person has confirmed this", f"Run `remit console connect {code}` in your own terminal.")
    if hold is None and not terminal.confirm(f"Does your own browser show {code}? It gets full use of the console."):
        return 1
    how = f"under hold {hold.id}" if hold else "at a terminal"
    upkeep.record_notice(home, "connect", "console", f"Confirmed the connect request {code}, {how}")
    if not control.ask(home, port, b"confirm", code):
        raise RemitError("The request has expired", "Ask for a new one on the sign-in page.")
    terminal.print_json({"connected": True}) if json else say("That browser is now signed in.")
    return 0


def announce(port: int, code: str, *, opens: bool, json: bool, page: str = "", is_new: bool = True) -> None:
    url = f"http://127.0.0.1:{port}"
    # A browser sends no server the part after the `#`.
    link = f"{url}/sign-in{f'?next={page}' if page else ''}#{code}"
    if json:
        terminal.print_json({"url": url, "pairing_code": code, "link": link})
    else:
        say("The console is at ", (url, "bold"))
        say("Pairing code: ", (code, "bold green"), (" (it works once, for 5 minutes)", "dim"))
        say(("Or open ", "dim"), link)
        say(("Ctrl+C stops it." if is_new else "It was running already.", "dim"))
        sys.stdout.flush()
    if opens and (sys.platform == "darwin" or any(map(os.environ.get, _DESKTOPS))):
        threading.Thread(target=webbrowser.open, args=(link,), daemon=is_new).start()
