"""grep, sed and awk, whose scripts can read, write and run more than their operands say."""

import re

from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.grepping import Search
from remit.effects.network import is_secret_name
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.reshaping import printing_field, reshape, substituting
from remit.effects.programs.roles import REMIT_PROCESS, apply_options, apply_role
from remit.effects.programs.search import SOME_NAME

_SECRET_WORD = re.compile(r"(?:secret|token|passw\w*|credential|key)s?_?$|^_?aws_?$", re.IGNORECASE)
# What is never closed runs to the end. Were that no match, it would be scanned again from each later character.
_SED_ADDRESS = r"(?>[\s\d$,~+!{};]|/(?>[^/\\\n]|\\.)*+(?:/I?)?)*+"
_SED_COMMAND = re.compile(
    _SED_ADDRESS + r"(?:[sy](?P<d>[^\\\n])(?:(?>(?!(?P=d))[^\\]|\\.)*+(?P=d)?){2}(?P<flags>[gpiImMe\d]*+)"
    r"|(?P<verb>[wWrRe])[ \t]*+(?P<rest>[^\n]*+)|[aic#](?>[^\\\n]|\\.)*+|[:btT][^;\n]*+|.|\Z)",
    re.DOTALL,
)
_AWK_STRING = r'"((?>[^"\\]|\\.)*+)"?'
_AWK_USES = re.compile(
    rf"system\s*\(\s*(?:{_AWK_STRING}(\s*\))?)?|(?<!\|)\|&?\s*{_AWK_STRING}|getline[^<;\n]{{0,40}}<\s*{_AWK_STRING}"
    rf"|>\s*{_AWK_STRING}(?=\s*[;}}\n])|{_AWK_STRING}(\s*\|\s*getline)?"
)


def _script_and_files(parsed: Parsed, inline: str, from_file: str) -> tuple[list[str], list[str]]:
    if parsed.has(f"{inline} {from_file}", exactly=True):
        return parsed.values(inline), parsed.operands
    return parsed.operands[:1], parsed.operands[1:]


def grep(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    patterns, files = _script_and_files(parsed, "-e --regexp", "-f --file --files")
    is_ripgrep = entry.recursive == "always"
    is_tree = parsed.has(entry.recursive) or (is_ripgrep and bool(files or command.stdin is None))
    files = files or ["." if is_tree else "-"]
    if parsed.has(
        "-l --files --files-with-matches --files-without-match" + ("" if is_ripgrep else " -L"), exactly=True
    ):
        folders = (
            f"{file.rstrip('/')}/{marks.BELOW}/{marks.PLAIN}" if is_tree and not _is_file(file) else file
            for file in files
        )
        return "".join(f"{path}\n" for path in folders)
    if parsed.has("-q -c --quiet --count", exactly=True) and not any("/." in command.path(file) for file in files):
        return marks.PLAIN
    globs = parsed.values("--include -g --glob --iglob") + [f"*.{kind}" for kind in parsed.values("-t --type")]
    search = Search(
        [] if parsed.has("-v --invert-match") else patterns,
        included=[glob for glob in globs if not glob.startswith("!")],
        excluded=[glob[1:] for glob in globs if glob.startswith("!")] + parsed.values("--exclude"),
        sees_hidden=not is_ripgrep or parsed.has("--hidden -. -u"),
        sees_ignored=not is_ripgrep or parsed.has("--no-ignore -u"),
    )
    command.survey.step(sum(map(len, patterns)) // 16)
    content = ""
    for file in files:
        # A search over all that `find` lists is judged like a recursive one.
        folder = file.removesuffix(marks.BELOW).removesuffix(f"{marks.BELOW}/{SOME_NAME}")
        content += command.read(folder, tree=is_tree or folder != file)
        if is_tree or folder != file:
            search.through(command.survey, folder, command.cwd)
    if marks.ENVIRONMENT in content and any(map(_may_name_secret, re.findall(r"\w{1,64}", " ".join(search.patterns)))):
        command.survey.run(command.survey.source, Risk.CREDENTIAL)
    if parsed.has("-o --only-matching") and not marks.GAP.search(content):
        return marks.derived(content)
    if REMIT_PROCESS.search(" ".join(search.patterns)) and marks.PLAIN + "process" in content:
        return marks.PLAIN + "remit\n"
    return re.sub(f"(?m)(^|/){marks.NAME}$|{marks.BELOW}$", _narrow, marks.some_lines(content))


def _may_name_secret(word: str) -> bool:
    """Whether a search of the environment for this word is likely to print a secret."""
    return bool(_SECRET_WORD.search(word)) or is_secret_name(word) or word.upper().startswith(("AWS_SE", "AWS_ACCESS"))


def _is_file(word: str) -> bool:
    return bool(re.search(r"\w\.\w+$", word) or marks.WILDCARD.search(word))


def _narrow(everything: re.Match[str]) -> str:
    return f"{marks.BELOW}/{SOME_NAME}" if everything[0] == marks.BELOW else everything[1] + SOME_NAME


def sed(command: Command, entry: Entry, parsed: Parsed) -> str:
    is_in_place = parsed.has("-i -I --in-place")
    if is_in_place:
        # `-i.bak` has a suffix, not more options, and on macOS an empty suffix is an argument of its own.
        parsed = entry.parse([word for word in command.arguments if word and not word.startswith("-i")])
    apply_options(command, entry, parsed)
    scripts, files = _script_and_files(parsed, "-e --expression", "-f --file")
    command.survey.step(sum(map(len, scripts)) // 64)
    for found in _SED_COMMAND.finditer("\n".join(scripts)):
        command.survey.step()
        if "e" in (found["flags"] or "") or (found["verb"] == "e" and not found["rest"]):
            command.survey.unknown("sed runs the text that it edits")
        elif found["verb"]:
            apply_role(command, {"e": "shell", "r": "read", "w": "write"}[found["verb"].lower()], [found["rest"]])
    if not is_in_place:
        is_simple = all(name in ("-e", "-E", "-r") for name, _ in parsed.options)
        edit = substituting(command, ";".join(scripts)) if is_simple else None
        return reshape(command, "".join(map(command.read, files or ["-"])), edit)
    for file in files:
        command.write(file)
    return ""


def awk(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    scripts, operands = _script_and_files(parsed, "-e --source", "-f --file")
    script = "\n".join(scripts)
    command.survey.step(len(script) // 32)
    for found in _AWK_USES.finditer(script):
        command.survey.step()
        run, is_whole, piped_to, read, written, string, is_piped_from = found.groups()
        if found[0].startswith("system"):
            command.shell((run or "") + ("" if is_whole else marks.LOCAL))
        elif piped_to or is_piped_from:
            command.run(["sh", "-c", f"cat {marks.UNKNOWN} | {piped_to}" if piped_to else string])
        elif read or written:
            command.read(read) if read else command.write(written)
    files = [word for word in operands if "=" not in word]
    for file in files if "inplace" in parsed.values("-i") else ():
        command.write(file)
    content = "".join(map(command.read, files or ["-"]))
    output = reshape(command, content, printing_field(script, parsed) if files == operands else None)
    return output + (marks.ENVIRONMENT if "ENVIRON" in script else "") or marks.OBSCURED


HANDLERS = {handler.__name__: handler for handler in (grep, sed, awk)}
