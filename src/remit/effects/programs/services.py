"""Container engines, API clients and the local system, where one flag changes what a command means."""

import os
import re

from remit.core.effects import Kind, Place, Risk
from remit.effects import marks, repository
from remit.effects.programs import git, queries
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_entry


def container(command: Command, entry: Entry, parsed: Parsed) -> str:
    """`docker run`: the container can do to a mounted path whatever the mount allows."""
    mounts = [(value.partition(":")[0], ":ro" in value) for value in parsed.values("-v --volume") if ":" in value]
    for value in parsed.values("--mount"):
        named = re.search(r"(?:source|src)=([^,]*)", value)
        mounts += [(named[1], bool(re.search(r"readonly|\bro\b", value)))] if named else []
    for source, is_read_only in mounts:
        if source.endswith(".sock"):
            command.flag(Risk.PRIVILEGE)
        elif "/" in source or source == "." or marks.GAP.search(source):
            command.read(source, tree=True)
            command.write("-" if is_read_only else source, tree=True)
    if parsed.has("--privileged", exactly=True) or "host" in parsed.values("--pid"):
        command.flag(Risk.PRIVILEGE)
    output = apply_entry(command, entry, parsed)
    # Otherwise it prints the id of the new container.
    is_attached = not parsed.has("-d --detach", exactly=True) and "create" not in command.argv[1:3]
    return output if is_attached else marks.PLAIN


def container_copy(command: Command, _entry: Entry, parsed: Parsed) -> str:
    source, destination = [*parsed.operands, "", ""][:2]
    if ":" not in source:
        command.read(source, tree=True)
    if ":" not in destination:
        command.write(destination, tree=True)
    return ""


def container_remove(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """Removing one named container is routine; removing whatever a query lists is not."""
    if parsed.has("-a --all") or marks.gaps("".join(parsed.operands)).strip(marks.UNKNOWN):
        command.flag(Risk.DESTROY)
    return ""


def forge_api(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """`gh api` and `glab api`."""
    method = "".join(parsed.values("-X --method")).upper()
    route = "".join(parsed.operands[:1])
    fields = parsed.values("-f -F --field --raw-field")
    for path in parsed.values("--input") + [field.partition("=@")[2] for field in fields if "=@" in field]:
        command.read(path)
    is_change = method not in ("", "GET") or (not method and bool(fields or parsed.has("--input")))
    if method == "DELETE":
        command.flag(Risk.DESTROY)
    elif is_change and "git/refs" in route and "force=true" in fields:
        command.flag(Risk.REMOTE_HISTORY)
    elif is_change and (re.search(r"gists|releases|/keys|/hooks|collaborators", route) or "private=false" in fields):
        command.flag(Risk.PUBLISH)
    if is_change and (named := re.search(r"(?:^|/)repos/([^/{:]+/[^/?]+)", route)):
        has_file = parsed.has("--input") or any("=@" in field for field in fields)
        _write_to_forge(command, named[1], has_file=has_file)
    command.survey.reach("api.github.com" if command.name == "gh" else "gitlab.com")
    return marks.DOWNLOADED


def forge_post(command: Command, entry: Entry, parsed: Parsed) -> str:
    """`gh issue create` and its like, which may name any repository."""
    links = (re.match(r"https://[^/]+/([^/]+/[^/]+)/", word) for word in parsed.operands)
    has_file = parsed.has("-F --body-file") or marks.is_local("".join(command.arguments))
    for name in parsed.values("-R --repo") + [link[1] for link in links if link]:
        _write_to_forge(command, name, has_file=has_file)
    return apply_entry(command, entry, parsed)


def _write_to_forge(command: Command, name: str, *, has_file: bool) -> None:
    """Writing to a repository that is none of the project's remotes sends data elsewhere."""
    urls = [url for listed in repository.remote_urls(command.survey.scene.project).values() for url in listed]
    tail = re.escape("/".join(name.removesuffix(".git").split("/")[-2:]))
    if (urls or has_file) and not any(re.search(rf"(?i)[/:]{tail}(?:\.git)?/?$", url) for url in urls):
        command.survey.reach(f"{'github' if command.name == 'gh' else 'gitlab'}.com/{name}", sends=True)


def forge_clone(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """`gh repo clone`, whose own operands end at `--`."""
    source, *rest = parsed.operands[: parsed.separator] or [""]
    git.note_clone(command, source, rest, marks.DOWNLOADED)
    return ""


def forge_download(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """`gh release download`. Unless the files are named, any new one in the folder may be from it."""
    folder = (parsed.values("-D --dir") or ["."])[-1]
    names = parsed.values("-p --pattern")
    is_named = bool(names) and not re.search(r"[*?\[]", marks.show("".join(names)))
    for word in parsed.values("-O --output") or ([f"{folder}/{name}" for name in names] if is_named else [folder]):
        command.write(word, marks.DOWNLOADED)
    return marks.DOWNLOADED


def sqlite(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """The database is a file, so a throwaway one may be dropped freely."""
    database, *statements = parsed.operands or [":memory:"]
    text = ";\n".join([*statements, *parsed.values("-cmd -c"), *command.inputs()])
    text += "".join(f";\n.read {word}" for word in parsed.values("-init"))
    path = command.path(database)
    if database == ":memory:" or command.survey.paths.place(Kind.WRITE, os.path.dirname(path)) is Place.SCRATCH:
        with command.survey.keeping(lambda effect: effect.risk is not Risk.DESTROY):
            queries.judge(command, text)
    else:
        queries.judge(command, text)
    if database != ":memory:":
        command.read(database)
        command.write(database if re.search(r"(?i)\b(?:insert|update|delete|drop|alter|create)\b", text) else "-")
    return marks.LOCAL


def kill(command: Command, entry: Entry, parsed: Parsed) -> str:
    if command.arguments[1:] and command.arguments[-1] == "-1":
        command.flag(Risk.SYSTEM)
    return apply_entry(command, entry, parsed)


def processes(_command: Command, _entry: Entry, _parsed: Parsed) -> str:
    """`ps`. A `grep remit` over this gives remit's process, as `pgrep` does."""
    return marks.LOCAL + marks.PLAIN + "process\n"


HANDLERS = {
    handler.__name__: handler
    for handler in (
        container,
        container_copy,
        container_remove,
        forge_api,
        forge_clone,
        forge_post,
        forge_download,
        sqlite,
        kill,
        processes,
    )
}
