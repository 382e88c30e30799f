"""git. Its subcommands are in the catalogue as `git-NAME`; this has the parts that need the repository."""

import os
import re

from remit.core.effects import Effect, Kind, Place, Risk
from remit.effects import marks, repository
from remit.effects.programs.catalogue import Entry, find_entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_entry, apply_options

_RUNS_A_COMMAND = re.compile(
    r"core\.(?:pager|editor|sshcommand|fsmonitor|askpass|gitproxy)|sequence\.editor|diff\.external|pager\..*"
    r"|credential\.(?:.*\.)?helper|.*\.(?:textconv|clean|smudge|process|driver|cmd|program|uploadpack|receivepack)"
)
_OUTLASTS = re.compile(r"core\.hookspath|init\.templatedir|include(?:if\..*)?\.path|url\..*|remote\..*\.(?:push)?url")
_ADDRESS = re.compile(r"[\w+-]+://|[^/]+:")
_FILE_NAME = re.compile(r"\w\.(?!x$)[a-z]{1,4}$|/$")
_OTHER_SUBCOMMAND = Entry(operands="text...", here="write")


def git(command: Command, entry: Entry, parsed: Parsed) -> str:
    command, _ = apply_options(command, entry, parsed)
    named = [*command.variables.get("GIT_DIR", ()), *command.variables.get("GIT_WORK_TREE", ())]
    for folder in named + parsed.values("--git-dir") + parsed.values("--work-tree"):
        command = command.within(folder.removesuffix(".git") or ".")
    name, *arguments = parsed.operands or ["help"]
    for key, _, value in (setting.partition("=") for setting in parsed.values("-c")):
        key = key.lower()
        if key == f"alias.{name.lower()}":
            return command.shell(value[1:] if value.startswith("!") else " ".join(["git", value, *arguments]))
        if _RUNS_A_COMMAND.fullmatch(key):
            command.shell(value.removeprefix("!"))
        elif key.startswith(("url.", "remote.")):
            command.survey.unknown("a setting changes where git connects, or what it pushes")
    subcommand = find_entry(f"git-{name}") or _OTHER_SUBCOMMAND
    chosen, own = subcommand.select(arguments, subcommand.parse(arguments))
    if own.has("--help", exactly=True):
        return marks.LOCAL
    if chosen.risk:
        command.flag(chosen.risk)
    return HANDLERS.get(chosen.handler, apply_entry)(command, chosen, own)


def _root(command: Command) -> str:
    command.survey.step(10 + 2 * command.cwd.count("/"))
    return command.cwd if marks.MARK.search(command.cwd) else repository.find_project(command.cwd)


def git_push(command: Command, _entry: Entry, parsed: Parsed) -> str:
    if parsed.has("-n --dry-run", exactly=True):
        return ""
    survey = command.survey
    remote, *refs = parsed.values("--repo") + parsed.operands or ["origin"]
    is_forced = parsed.has("-f --force --force-with-lease --mirror -d --delete --prune")
    if is_forced or any(ref.startswith(("+", ":")) and ref != ":" for ref in refs):
        command.flag(Risk.REMOTE_HISTORY)
    elif any(marks.gaps(ref) not in ("", marks.LOCAL, marks.UNKNOWN) for ref in refs):
        survey.unknown("what to push is worked out as the command runs")
    known = repository.remote_urls(_root(command))
    urls = known.get(remote, [remote])
    is_existing = remote in known or any(remote in each for each in known.values())
    is_new = remote in survey.new_remotes or any(url in survey.scene.new_remotes for url in urls)
    if is_new or (not is_existing and (_ADDRESS.match(remote) or marks.GAP.search(remote))):
        survey.reach(urls[0] if _ADDRESS.match(urls[0]) else marks.UNKNOWN, sends=True)
    elif not is_existing and remote.startswith(("/", ".")):
        command.write(remote)
    else:
        survey.add(Effect(Kind.SEND, marks.show(remote), Place.REMOTE))
    return ""


def git_fetch(command: Command, entry: Entry, parsed: Parsed) -> str:
    apply_options(command, entry, parsed)
    remote = (parsed.operands or ["origin"])[0]
    if remote.startswith("ext::"):
        command.shell(remote.removeprefix("ext::"))
    elif _ADDRESS.match(remote):
        command.survey.reach(remote)
    else:
        command.survey.add(Effect(Kind.REQUEST, marks.show(remote), Place.REMOTE))
    if entry.here:
        command.write(".")
    return marks.LOCAL


def git_clone(command: Command, entry: Entry, parsed: Parsed) -> str:
    if not parsed.operands:
        return ""
    git_fetch(command, entry, parsed)
    source, *rest = parsed.operands
    note_clone(command, source, rest, marks.DOWNLOADED if _ADDRESS.match(source) else "")
    return ""


def note_clone(command: Command, source: str, rest: list[str], content: str) -> None:
    """The folder is the next operand, or else is named after the source."""
    name = os.path.basename(source.rstrip("/")).removesuffix(".git")
    folder = rest[0] if rest else marks.PLAIN if marks.GAP.search(name) else name
    command.write(folder, content, tree=True)
    command.survey.make_folder(folder, command.cwd)


def git_remote_add(command: Command, _entry: Entry, parsed: Parsed) -> str:
    command.write(".")
    command.survey.add_remote(parsed.operands)
    return ""


def git_checkout(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """With a path it overwrites that file; with a branch it loses nothing."""
    command.write(".")
    if parsed.has("-B"):
        command.flag(Risk.LOST_WORK)
    if parsed.has("-b --orphan --ours --theirs -t --track") and not parsed.has("-f --force"):
        return ""
    is_path = any(
        marks.NAME in word or os.path.lexists(command.path(word)) or _FILE_NAME.search(word) for word in parsed.operands
    )
    is_path = is_path and not repository.has_branch(_root(command), parsed.operands[0])
    if is_path or len(parsed.operands) > 1 or parsed.separator is not None or parsed.has("-f --force -p --patch"):
        command.flag(Risk.LOST_WORK)
    return ""


def git_config(command: Command, _entry: Entry, parsed: Parsed) -> str:
    verb = parsed.operands[0] if parsed.operands and "." not in parsed.operands[0] else ""
    key, *values = parsed.operands[bool(verb) :] or [""]
    is_change = (
        bool(values) or verb in ("unset", "edit") or parsed.has("--unset --unset-all -e --edit --remove-section")
    )
    if not is_change or parsed.has("--get --get-all --get-regexp", exactly=True):
        return marks.LOCAL
    if parsed.has("--global --system"):
        home = "".join(command.variables.get("HOME", ())) or command.survey.scene.home
        own = "".join(command.variables.get("GIT_CONFIG_GLOBAL", ())) or f"{home}/.gitconfig"
        command.write("/etc/gitconfig" if parsed.has("--system") else own)
    command.write((parsed.values("-f --file") or ["."])[0])
    key, value = key.lower(), "".join(values)
    runs_later = _RUNS_A_COMMAND.fullmatch(key) and not re.fullmatch(r"[\w-]*", value)
    if values and (runs_later or _OUTLASTS.fullmatch(key) or (key.startswith("alias.") and value.startswith("!"))):
        command.flag(Risk.PERSISTENCE)
    return ""


def git_worktree_add(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """A new worktree joins the project. One over existing or hidden files is an ordinary write."""
    for word in parsed.operands[:1]:
        path = command.path(word)
        is_fresh = not marks.GAP.search(path) and "/." not in path and not os.path.lexists(path)
        if is_fresh and command.survey.paths.place(Kind.WRITE, os.path.realpath(command.cwd)) is Place.PROJECT:
            command.survey.paths.new_worktrees.append(os.path.realpath(path))
        command.survey.make_folder(word, command.cwd)
    return ""


def git_show(command: Command, entry: Entry, parsed: Parsed) -> str:
    """Subcommands that print files, named as `PATH` or `REVISION:PATH`."""
    apply_options(command, entry, parsed)
    if parsed.has("--name-only", exactly=True):
        return f"{marks.BELOW}/{marks.PLAIN}\n"
    is_log = "log" in command.argv and not parsed.has("-p -u --patch -L")
    for word in () if is_log or parsed.has("--stat --name-status --quiet", exactly=True) else parsed.operands:
        path = word.rpartition(":")[2]
        if not marks.MARK.search(path) and command.survey.risk_of(Kind.READ, path, command.cwd):
            command.read(path)
    return marks.LOCAL


def git_root(command: Command, _entry: Entry, _parsed: Parsed) -> str:
    return _root(command) + "\n"


HANDLERS = {
    handler.__name__: handler
    for handler in (
        git, git_push, git_fetch, git_clone, git_remote_add, git_checkout, git_config, git_worktree_add, git_show,
        git_root,
    )
}  # fmt: skip
