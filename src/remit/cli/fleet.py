"""`remit fleet`."""

from cyclopts import App, Group

from remit.cli.commands import add_commands

_COMMANDS = {
    "On a device": [
        ("join", "fleet_device:join", "Join a team's fleet, with a code."),
        ("status", "fleet_status:status", "Show the fleet, and the team's policy in force."),
        ("sync", "fleet_device:sync", "Take the team's policy, test it and report, now."),
        ("schedules", "fleet_device:schedules", "List the discovery schedules on offer."),
        ("confirm", "fleet_device:confirm", "Let a schedule run."),
        ("rotate", "fleet_device:rotate", "Change this device's key."),
        ("leave", "fleet_device:leave", "Leave the fleet."),
        ("managed", "fleet_managed:managed", "Put the hooks into hosts' managed settings, for every user."),
    ],
    "The control plane": [
        ("serve", "fleet_serve:serve", "Serve the pages and the API."),
        ("worker", "fleet_serve:worker", "Do the control plane's background work."),
        ("migrate", "fleet_serve:migrate", "Bring the database up to this version."),
    ],
}

app = App(name="fleet", help="A team's inventory and policy, enforced by the gate on each device.")
for _position, (_title, _commands) in enumerate(_COMMANDS.items()):
    add_commands(app, _commands, Group(_title, sort_key=_position))
