"""Builds the command line's parser. A command's code is imported only when it runs."""

from collections.abc import Sequence

from cyclopts import App, Group, Parameter

import remit
from remit.cli.overview import COMMANDS, SUMMARY, Commands


def build_app(arguments: Sequence[str] = ()) -> App:
    """A summary lets a command be listed without its code. The one that `arguments` name describes itself."""
    app = App(
        name="remit",
        help=SUMMARY,
        version=remit.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    words = [each for each in arguments if not each.startswith("-")]
    for name, target, summary in (each for commands in COMMANDS.values() for each in commands):
        app.command(f"remit.cli.{target}", name=name, help=None if name in words[:1] else summary)
    *_, chosen = app.parse_commands(words)[1]
    if chosen.default_command and chosen.default_command.__doc__:
        chosen.help = chosen.default_command.__doc__
    return app


def add_commands(app: App, commands: Commands, group: Group | None = None) -> None:
    for order, (name, target, summary) in enumerate(commands):
        app.command(f"remit.cli.{target}", name=name, help=summary, group=group, sort_key=order)
