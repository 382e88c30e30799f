"""Builds the command line's parser. A command's code is imported only when it runs."""

import shlex
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter, UnusedCliTokensError

from remit.cli.overview import COMMANDS, SUMMARY, Commands
from remit.core.errors import UsageError


def build_app(arguments: Sequence[str] = ()) -> App:
    """A summary lets a command be listed without its code. The one that `arguments` name describes itself."""
    app = App(
        name="remit",
        help=SUMMARY,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    words = [each for each in arguments if not each.startswith("-")]
    for name, target, summary in (each for commands in COMMANDS.values() for each in commands):
        app.command(f"remit.cli.{target}", name=name, help=None if name in words[:1] else summary)
    *outer, chosen = app.parse_commands(words)[1]
    for each in (*outer, chosen):
        # After a command, it may be meant for another program.
        each.version_flags = ()
    if chosen.default_command and chosen.default_command.__doc__:
        chosen.help = chosen.default_command.__doc__
    return app


def usage_error(error: CycloptsError) -> UsageError:
    """Put the parser's complaint in the form that every other error has."""
    problem = " ".join(str(error).split()).partition(" Available commands:")[0].rstrip(".")
    if problem.startswith('Unknown command "repl"') and not error.command_chain:
        return UsageError("remit has no `repl`", "To try an agent, use `remit shell` or `remit run`.")
    if isinstance(error, UnusedCliTokensError):
        problem = f"{shlex.join(error.unused_tokens or ())} was not expected, and may need a flag before it or quotes"
    return UsageError(problem, f"See `{' '.join(['remit', *(error.command_chain or ())])} --help`.")


def add_commands(app: App, commands: Commands, group: Group | None = None) -> None:
    for order, (name, target, summary) in enumerate(commands):
        app.command(f"remit.cli.{target}", name=name, help=summary, group=group, sort_key=order)
