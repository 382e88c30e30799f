"""The entry point, and the one place where an error becomes a message and an exit status."""

import gc
import io
import os
import sys

import remit
from remit.cli.overview import overview


def run(arguments: list[str]) -> int:
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (remit.RemitError, OSError) as error:
        return _report(error)
    return status or 0


def _dispatch(arguments: list[str]) -> int | None:
    """A command returns its exit status, or nothing for 0."""
    match arguments:
        case [] | ["--help" | "-h" | "help"]:
            return print(overview(is_styled=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
        case ["--version" | "version"]:
            return print(remit.__version__)
        case ["help", *names]:
            arguments = [*(name for name in names if name[:1] != "-"), "--help"]
    from cyclopts import CycloptsError

    from remit.cli import terminal
    from remit.cli.commands import build_app, usage_error

    try:
        with terminal.keeping_stdout("--json" in arguments[: [*arguments, "--"].index("--")]):
            status: int | None = build_app(arguments)(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise usage_error(error) from None
    return status


def _report(error: Exception) -> int:
    from remit.cli.terminal import tell
    from remit.core.errors import UsageError, explained

    message = explained(error) if isinstance(error, OSError) else error
    tell(f"remit: {message}")
    for line in getattr(error, "excerpt", ()):
        print(line, file=sys.stderr)
    return 2 if isinstance(error, UsageError) else 1


def main() -> None:
    # Importing makes many objects and next to no garbage.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    # Nor is it worth searching them once more on the way out.
    gc.freeze()
    sys.exit(status)
