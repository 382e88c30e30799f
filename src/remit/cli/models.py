"""`remit models`."""

import os

from cyclopts import App

from remit.cli import terminal
from remit.cli.terminal import Json, say
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.discovery.assets import Scope, Search, origin
from remit.discovery.connectors.hosts import Setup, setups
from remit.discovery.models import Model, models_in
from remit.discovery.trials import attempt

app = App(name="models", help="List and try the models that your hosts are set to use.")

_NONE = "No host names a model in its settings"


@app.command(name="list")
def list_models(*, json: Json = False) -> None:
    """List the models in your hosts' settings. This contacts none of them."""
    rows = [
        [recordable(model.name), host, recordable(model.provider), origin(model.address) or ""]
        for host, _, model in _models()
    ]
    if json:
        terminal.print_json([dict(zip(("name", "host", "provider", "address"), row, strict=True)) for row in rows])
    else:
        terminal.table(rows, ["MODEL", "HOST", "PROVIDER", "ADDRESS"]) if rows else say(f"{_NONE}.")


@app.command(name="test")
def try_models(name: str | None = None, /, *, json: Json = False) -> int:
    """Send a model one short request, with its host's address and API key. That costs a few tokens.

    Parameters
    ----------
    name
        A model or a host. The default is all of them.
    """
    chosen = [each for each in _models() if name is None or name.lower() in (each[0].lower(), each[2].name.lower())]
    if not chosen:
        raise RemitError(f"No model or host is called {name}" if name else _NONE, "See `remit models list`.")
    trials = [attempt(model, host, setup.path.parent, setup.environment) for host, setup, model in chosen]
    if json:
        terminal.print_json(trials)
    else:
        terminal.table(
            [
                ("ok", "green") if each.ok else ("failed", "red"),
                each.name,
                each.host,
                f"{each.seconds:.1f} s",
                each.detail,
            ]
            for each in trials
        )
    return int(not all(each.ok for each in trials))


def _models() -> list[tuple[str, Setup, Model]]:
    return [
        (setup.host.name + (f"/{setup.profile}" if setup.profile else ""), setup, model)
        for setup in setups(Search(Scope(), os.environ))
        for model in models_in(setup.host.name, setup.settings, setup.environment)
    ]
