"""Hands the programs that a script starts back to the shell analyser."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts.values import Function, Items, Keywords, Table, Value, Values, options


def run(
    command: Command, given: Sequence[Value], keywords: Keywords, paths: Callable[[Value], list[str]], *, is_shell: bool
) -> Value:
    """Return what the program prints. Its settings are keywords, or a table among the arguments."""
    values, settings = Values(command.survey), dict(keywords)
    for table in [value for value in given if isinstance(value, Table)]:
        settings |= {name: table.entries[name] for name in ("cwd", "input", "shell") if name in table.entries}
    first, *rest = [value for value in given if not isinstance(value, Table | Function)] or [marks.UNKNOWN]
    stdin = values.text(settings["input"]) if "input" in settings else command.stdin
    wants_shell = is_shell or settings.get("shell", "False") != "False"
    outputs = []
    for folder in paths(settings.get("cwd", ".")):
        inner = replace(command.within(folder), stdin=stdin)
        for program in options(first):
            is_line = wants_shell or not (rest or isinstance(program, Items))
            for argv in values.combinations(_words(values, [program] if is_shell else [program, *rest])):
                if is_line:
                    code = " ".join(argv)
                    command.survey.step(4 + len(code) // 16)
                    outputs.append(inner.shell(code))
                else:
                    # `os.execvp` names the program twice.
                    outputs.append(inner.run(argv[1:] if argv[:1] == argv[1:2] else argv))
    return values.either(outputs)


def _words(values: Values, arguments: list[Value]) -> list[Value]:
    """Spread each list in order, and of several lists that an argument may be, all of them."""
    words: list[Value] = []
    for argument in arguments:
        has_list = any(isinstance(option, Items) for option in options(argument))
        words += values.flat([argument]) if has_list else [argument]
    return words
