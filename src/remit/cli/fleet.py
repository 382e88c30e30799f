"""`remit fleet`."""

from cyclopts import App, Group

_COMMANDS = {
    "On a device": [],
    "The control plane": [
        ("serve", "fleet_serve:serve", "Serve the pages and the API."),
        ("worker", "fleet_serve:worker", "Do the control plane's background work."),
        ("migrate", "fleet_serve:migrate", "Bring the database up to this version."),
    ],
}

app = App(name="fleet", help="A team's inventory and policy, enforced by the gate on each device.")
for _position, (_title, _commands) in enumerate(_COMMANDS.items()):
    _group = Group(_title, sort_key=_position)
    for _order, (_name, _target, _summary) in enumerate(_commands):
        app.command(f"remit.cli.{_target}", name=_name, help=_summary, group=_group, sort_key=_order)
