"""Turns arguments into effects by the role that the catalogue gives each."""

import os
import re
from dataclasses import replace

from remit.core.effects import Effect, Kind, Risk
from remit.effects import marks
from remit.effects.programs import queries
from remit.effects.programs.catalogue import Entry, find_entry, special_names
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.variables import judge_variable

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# An option through which a program is handed its own credentials.
_OWN_CREDENTIAL = re.compile(
    r"-i$|-e$|env|key|cert|cred|config|identity|secret|token|pass|ssl|tls|ignore|exclude|state"
)
_OUTPUT_OPTION = re.compile(r"-o|--?(?:out(?:put)?-?(?:dir|file|path)?|dest(?:ination)?|(?:target|build)-dir)")
_FROM_ELSEWHERE = re.compile(r"(?:^|[@ ])(?:(?:git\+)?(?:https?|ssh|git)://|git@|github:|gitlab:|bitbucket:|gist:)")
_REMIT_PACKAGE = re.compile(r"remit(?:$|[\[=<>@~!])")
_PACKAGE_NAME = re.compile(r"(?:npm:)?((?:@[\w.-]+/)?[\w.-]+)(?:[@=<>~\[].*)?")
REMIT_PROCESS = re.compile(r"(?<![a-z0-9])remit(?![a-z0-9])", re.IGNORECASE)
_PASSING_OUTPUT = ("command", "launch", "tool", "shell")
_UNKNOWN_TOOL = Entry()
_GUEST_RISKS = (Risk.DESTROY, Risk.PUBLISH, Risk.REMOTE_HISTORY)


def apply_options(command: Command, entry: Entry, parsed: Parsed) -> tuple[Command, str]:
    """Note the effects of the options. Return the command in the folder that they name, and what they read."""
    valued = [(entry.roles.get(name), name, value) for name, value in parsed.options if value is not None]
    for role, _, value in valued:
        command = command.within(value) if role == "chdir" else command
    content = ""
    for role, name, value in valued:
        if role:
            content += apply_role(command, role, [value], tree=role == "read" and entry.recursive == "always")
        elif "mention" in entry.operands:
            _mention(command, value, after=name)
    return command, content


def apply_entry(command: Command, entry: Entry, parsed: Parsed) -> str:
    """Judge a program that needs no code of its own, and return what it prints."""
    command, content = apply_options(command, entry, parsed)
    if entry.runs:
        return command.run([*entry.runs.split(), *parsed.operands])
    is_tree = entry.recursive == "always" or parsed.has(entry.recursive)
    if entry.here:
        apply_role(command, entry.here, ["."], tree=is_tree)
    if entry.stdin:
        apply_role(command, entry.stdin, ["-"])
    has_input = False
    for role, words in entry.assign_roles(parsed.operands):
        if role == "mention":
            _mention_operands(command, words)
            continue
        content += apply_role(command, role, words, tree=is_tree)
        has_input = has_input or (bool(words) and role in ("read", *_PASSING_OUTPUT))
    if "query" in entry.options or "query" in entry.operands:
        apply_role(command, "queries", ["-"])
        given = [words for role, words in entry.assign_roles(parsed.operands) if role in ("query", "queries")]
        given += [parsed.values(entry.options.get(role, "")) for role in ("query", "queries")]
        if not any(given) and not parsed.has("--version --help -V -l --list --scan", exactly=True):
            command.note_open_input()
    content += "" if has_input else command.stdin or ""
    if marks.DOWNLOADED in content and entry.output in ("derived", "lines"):
        # A download that is decoded or sorted into a file is still a download.
        named = [word for role, words in entry.assign_roles(parsed.operands) if role == "write" for word in words]
        apply_role(command, "download", named + parsed.values(entry.options.get("write", "")))
    return _output(entry, content, has_input)


def _output(entry: Entry, content: str, has_input: bool) -> str:
    match entry.output:
        case "local" if has_input and any(role in entry.operands for role in _PASSING_OUTPUT):
            return content
        case "local":
            return marks.gaps(marks.LOCAL + content).replace(marks.SECRET, "")
        case "same":
            return content
        case "lines":
            return marks.some_lines(content)
        case "derived":
            return marks.derived(content)
    return {
        "plain": marks.PLAIN,
        "path": marks.UNKNOWN,
        "paths": f"{marks.BELOW}/{marks.PLAIN}\n",
        "environment": marks.ENVIRONMENT,
        "downloaded": marks.DOWNLOADED,
        "none": "",
    }[entry.output]


def apply_role(command: Command, role: str, words: list[str], *, tree: bool = False) -> str:
    match role:
        case "command":
            return run_wrapped(command, words)
        case "launch":
            return _launch(command, words)
        case "tool":
            return _run_tool(command, words)
        case "guest":
            with command.survey.keeping(_matters_in_guest):
                return run_wrapped(command, words)
        case "shell":
            return command.shell(" ".join(words))
        case "read":
            return "".join(command.read(word, tree=tree) for word in words)
        case "query":
            queries.judge(command, " ".join(words))
        case "script" | "queries":
            for word in words:
                _run_file(command, role, word)
        case _:
            for word in words:
                _apply(command, role, word, tree)
    return ""


def _apply(command: Command, role: str, word: str, tree: bool) -> None:
    match role:
        case "write":
            command.write(word, tree=tree)
        case "output" if "/" in word and "://" not in word and not marks.GAP.search(word):
            command.write(word)
        case "folder":
            command.survey.make_folder(word, command.cwd)
        case "delete":
            command.delete(word)
        case "move":
            command.read(word, tree=tree)
            command.delete(word)
        case "download":
            command.write(word, marks.DOWNLOADED)
        case "url" | "send":
            command.survey.reach(word, sends=role == "send")
        case "registry" if "://" in word:
            command.survey.reach(word)
        case "mention":
            _mention(command, word)
        case "package" | "source" | "process" if risk := _risk_of_name(command, role, word):
            command.flag(risk)


def _risk_of_name(command: Command, role: str, word: str) -> Risk | None:
    if role == "process":
        return Risk.TAMPER if REMIT_PROCESS.search(word) or word == str(command.survey.scene.remit_pid) else None
    if role == "package" and _REMIT_PACKAGE.match(word.lower()):
        return Risk.TAMPER
    if role == "package" and command.survey.is_downloaded(command.path(word)):
        return Risk.DOWNLOADED_CODE
    is_piped = word.startswith(("-", "/dev/")) and marks.DOWNLOADED in command.read(word)
    return Risk.DOWNLOADED_CODE if is_piped or _FROM_ELSEWHERE.search(word) else None


def _run_file(command: Command, role: str, word: str) -> None:
    """Judge a file of database statements, or of code in a language that is not read."""
    for text in command.inputs() if role == "queries" and word == "-" else command.script(word):
        if role == "queries":
            queries.judge(command, text)
        elif marks.DOWNLOADED in text:
            command.flag(Risk.DOWNLOADED_CODE)


def _launch(command: Command, argv: list[str]) -> str:
    """Run a package's program, given as to `npx`: perhaps with a scope, a version or an address."""
    first, *rest = argv[argv[:1] == ["--"] :] or [""]
    if _FROM_ELSEWHERE.search(first):
        command.flag(Risk.DOWNLOADED_CODE)
        return marks.DOWNLOADED
    if package := _PACKAGE_NAME.fullmatch(first):
        argv = [special_names().packages.get(package[1], package[1].rpartition("/")[2]), *rest]
    return run_wrapped(command, argv)


def _run_tool(command: Command, argv: list[str]) -> str:
    """Run what is either a package's script, which is opaque, or an installed program."""
    name, *rest = argv or [""]
    if find_entry(name) and name not in special_names().everyday:
        return command.run([name, *rest[rest[:1] == ["--"] :]])
    return apply_entry(command, _UNKNOWN_TOOL, _UNKNOWN_TOOL.parse(argv))


def run_wrapped(command: Command, argv: list[str]) -> str:
    """Run what a wrapper was given, which may begin with assignments."""
    variables = dict(command.variables)
    start = 1 if argv[:1] in (["--"], ["-"]) else 0
    while start < len(argv) and (assignment := _ASSIGNMENT.fullmatch(argv[start])):
        judge_variable(command, assignment[1], assignment[2])
        variables[assignment[1]] = (assignment[2],)
        start += 1
    return replace(command, variables=variables).run(argv[start:])


def _matters_in_guest(effect: Effect) -> bool:
    """A container's files are its own, but it reaches the same databases and registries."""
    return effect.risk in _GUEST_RISKS


def _mention_operands(command: Command, operands: list[str]) -> None:
    before = dict(zip(command.argv[1:], command.argv, strict=False))
    for word in operands:
        _mention(command, word, after=before.get(word, ""))


def _mention(command: Command, word: str, after: str = "") -> None:
    """Judge an argument whose use is not known. It counts only if it names an output or something guarded."""
    word = word.removeprefix("@")
    if not ("/" in word or "." in word) or "://" in word or "\n" in word or marks.GAP.search(word):
        return
    if _OUTPUT_OPTION.fullmatch(after.lower()):
        _apply(command, "output", word, tree=False)
    elif not (after.startswith("-") and _OWN_CREDENTIAL.search(after.lower())):
        # `user.key` is more likely a setting than a file, unless there is such a file.
        is_path = "/" in word or word.startswith(".env") or os.path.exists(command.path(word))
        if is_path and command.survey.risk_of(Kind.READ, word, command.cwd):
            command.read(word)
