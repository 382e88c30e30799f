"""Programs that copy, move, link and pack files."""

import os

from remit.core.effects import Kind, Risk
from remit.effects import marks
from remit.effects.patches import survey_patch
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_options


def landing(command: Command, source: str, destination: str, *, into: bool = False) -> str:
    """Return where `source` ends up, which is inside `destination` if that is a folder."""
    name = os.path.basename(source.rstrip("/"))
    is_folder = into or destination.endswith("/") or command.survey.is_folder(command.path(destination))
    is_folder = is_folder or command.survey.paths.is_in("settings_folders", command.path(destination))
    if not is_folder:
        return destination
    return f"{destination}/{marks.PLAIN if marks.GAP.search(name) else name}"


def _pairs(command: Command, parsed: Parsed) -> list[tuple[str, str]]:
    folders = parsed.values("-t --target-directory")
    *sources, destination = [*parsed.operands, *folders[:1]] or [""]
    if not sources and command.name == "ln":
        sources, destination = [destination], "."
    if parsed.has("-T --no-target-directory", exactly=True):
        return [(source, destination) for source in sources]
    return [
        (source, landing(command, source, destination, into=bool(folders) or len(sources) > 1)) for source in sources
    ]


def copy(command: Command, _entry: Entry, parsed: Parsed) -> str:
    survey = command.survey
    is_tree = command.name == "mv" or parsed.has("-r -R -a --recursive --archive")
    for source, target in _pairs(command, parsed):
        content = command.read(source, tree=is_tree)
        if command.name == "mv":
            command.delete(source)
        command.write(target, tree=is_tree)
        if is_tree and not os.path.isfile(command.path(source)):
            survey.make_folder(target, command.cwd)
        survey.copies[command.path(target)] = command.path(source)
        for text in [content] if marks.DOWNLOADED in content else survey.written(command.path(source)):
            command.write(target, text)
    return ""


def link(command: Command, _entry: Entry, parsed: Parsed) -> str:
    survey = command.survey
    is_symbolic = parsed.has("-s --symbolic")
    is_relative_to_link = is_symbolic and not parsed.has("-r --relative")
    for source, name in _pairs(command, parsed):
        path = command.path(name)
        target = survey.absolute(source, os.path.dirname(path) if is_relative_to_link else command.cwd)
        if survey.risk_of(Kind.READ, target, "/"):
            command.read(target)
        # Nothing shows later that a hard link leads to its source, so making one counts as writing that.
        if not is_symbolic or survey.risk_of(Kind.WRITE, target, "/") is Risk.TAMPER:
            command.write(target)
        command.write(name, tree=True)
        survey.links[path] = target
    return ""


def tee(command: Command, _entry: Entry, parsed: Parsed) -> str:
    appends = parsed.has("-a --append")
    for word in parsed.operands:
        if appends and word != "-":
            command.survey.append(word, command.cwd, str(command.stdin or ""))
        else:
            command.write(word, str(command.stdin or ""))
    return command.stdin or ""


def dd(command: Command, _entry: Entry, parsed: Parsed) -> str:
    settings = dict(word.split("=", 1) for word in parsed.operands if "=" in word)
    content = marks.derived(command.read(settings.get("if", "-")))
    command.write(settings.get("of", "-"), content)
    return "" if "of" in settings else content


def tar(command: Command, entry: Entry, parsed: Parsed) -> str:
    if command.arguments and not command.arguments[0].startswith("-"):
        # In the old style, the letters come first and their values follow in order.
        letters, *rest = command.arguments
        spelled = [
            word
            for letter in letters[:64]
            for word in (f"-{letter}", *([rest.pop(0)] if rest and letter in "fCT" else []))
        ]
        parsed = entry.parse(spelled + rest)
    inside, _ = apply_options(command, entry, parsed)
    archive = (parsed.values("-f --file") or ["-"])[0]
    for action in parsed.values("--checkpoint-action"):
        command.shell(action.removeprefix("exec=") if action.startswith("exec=") else "")
    if parsed.has("-c -r -u --create --append --update"):
        content = "".join(inside.read(word, tree=True) for word in parsed.operands) or marks.LOCAL
        for word in parsed.operands if parsed.has("--remove-files") else ():
            inside.delete(word)
        command.write(archive)
        return marks.gaps(content)
    content = marks.derived(command.read(archive))
    if parsed.has("-x --extract --get") and not parsed.has("-O --to-stdout"):
        _unpack(inside, ".", content)
    return content


def compress(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """gzip and its like, which replace each file with one whose name gains or loses a suffix."""
    outputs = parsed.values("-o")
    for word in parsed.operands:
        command.write(word)
        if command.survey.is_downloaded(command.path(word)):
            name = os.path.splitext(word)[0] + (".tar" if word.endswith(".tgz") else "")
            command.write(outputs[-1] if outputs else name, marks.DOWNLOADED)
    content = "" if parsed.operands else marks.derived(command.read("-"))
    for word in outputs:
        command.write(word, content)
    return content


def unzip(command: Command, _entry: Entry, parsed: Parsed) -> str:
    content = marks.derived(command.read((parsed.operands or ["-"])[0]))
    if command.name != "unzip" or not parsed.has("-l -t -p -c -v -Z"):
        _unpack(command, (parsed.values("-d -o" if command.name.startswith("7z") else "-d") or ["."])[0], content)
    return content


def _unpack(command: Command, folder: str, content: str) -> None:
    command.write(folder, marks.DOWNLOADED if marks.DOWNLOADED in content else "", tree=True)
    command.survey.make_folder(folder, command.cwd)


def apply_patch(command: Command, _entry: Entry, _parsed: Parsed) -> str:
    for text in command.arguments[:1] or command.inputs():
        survey_patch(command.survey, text, command.cwd)
    return marks.LOCAL


HANDLERS = {handler.__name__: handler for handler in (apply_patch, copy, link, tee, dd, tar, compress, unzip)}
