"""Checks that a manifest's tables agree with each other, so that a mistake shows before any call does."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from remit.core import limits
from remit.core.errors import RemitError
from remit.effects.manifests import HOST_TYPES, TEXT_TYPES
from remit.mcp.headers import TOKEN
from remit.tools import arguments, templates
from remit.tools.manifest import NAME, NAME_RULE, Argument, Http, Limited, Manifest, ProjectType, Reader
from remit.tools.templates import PLACEHOLDER, SECRET

_OWN_PLACEHOLDERS = ("_scan_id", "_output_file", "_evidence_dir")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_FRAMING = ("host", "content-length", "transfer-encoding")


def checked_arguments(
    reader: Reader, declared: Mapping[str, Argument], types: Mapping[str, ProjectType], *where: str
) -> dict[str, Argument]:
    """Return the arguments in order, each with a built-in type."""
    if len(declared) > limits.TOOL_ARGUMENTS:
        raise reader.error(where, f"There are more than {limits.TOOL_ARGUMENTS} arguments")
    result = {}
    for name, given in sorted(declared.items(), key=lambda pair: pair[1].position):
        with _at(reader, *where, name):
            if not NAME.fullmatch(name):
                raise RemitError(NAME_RULE)
            result[name] = argument = _with_base(given, types)
        if argument.feeds_decision and argument.type in TEXT_TYPES:
            reader.warn((*where, name), f"`{name}` is free text, and feeds a decision", "Make it an enum.")
    return result


def _with_base(argument: Argument, types: Mapping[str, ProjectType]) -> Argument:
    own = types.get(argument.type)
    if own and argument.type.lower() in arguments.TYPE_NAMES:
        raise RemitError(f"toolclad.toml redefines the type `{argument.type}`", "Give it another name.")
    inherited = {key: getattr(own, key) for key in Limited.__struct_fields__ if own and getattr(argument, key) is None}
    argument = replace(argument, type=(own.base if own else argument.type).strip().lower(), **inherited)
    if argument.type not in arguments.TYPE_NAMES:
        known = ", ".join([*arguments.TYPE_NAMES, *types])
        raise RemitError(f"There is no type `{argument.type}`", f"Use one of: {known}.")
    if argument.type == "enum" and not [arguments.as_text(each) for each in argument.allowed or ()]:
        raise RemitError("An enum needs `allowed`")
    if argument.type == "regex_match" and argument.pattern is None:
        raise RemitError("A regex_match needs `pattern`")
    try:
        if (default := arguments.as_text(argument.default)) and argument.type not in ("path", "credential_file"):
            arguments.checked(argument, default, Path())
    except RemitError as error:
        raise RemitError(f"The default is refused, because {error.problem}") from None
    return argument


def check(reader: Reader, manifest: Manifest, declared: Mapping[str, Argument]) -> None:
    """Raise `RemitError` at the first thing that could never run."""
    kind = manifest.back_end
    if kind in ("session", "browser") and not manifest.subcommands:
        raise reader.error(("tool", "mode"), f"The mode `{kind}` needs [{kind}], and a [{kind}.commands.NAME]")
    if kind != "session" and manifest.session:
        raise reader.error(("session",), "[session] does nothing here", 'Add mode = "session" to [tool].')
    for name in (name for name in manifest.subcommands if not NAME.fullmatch(name)):
        raise reader.error((kind, "commands", name), NAME_RULE)
    with _at(reader, "filesystem"):
        _check_files(manifest, declared)
    if kind == "http" and manifest.http:
        _check_http(reader, manifest.http, declared)
    elif kind == "mcp" and manifest.mcp:
        sent = [manifest.mcp.field_map.get(name, name) for name in declared]
        if len(set(sent)) < len(sent) or manifest.mcp.field_map.keys() - declared.keys():
            raise reader.error(("mcp", "field_map"), "`field_map` must give declared arguments different names")
    elif manifest.session:
        _check_command(reader, manifest, declared, manifest.session.startup_command, ("session", "startup_command"))
    elif kind == "command" and manifest.command.template:
        _check_command(reader, manifest, declared, manifest.command.template, ("command", "template"))
    elif kind == "command" and not (manifest.command.executor or manifest.tool.binary):
        raise reader.error(("tool",), "The tool has nothing to run", "Add [command] with a `template`.")


def _check_files(manifest: Manifest, declared: Mapping[str, Argument]) -> None:
    entries = [*manifest.filesystem.read, *manifest.filesystem.create]
    if entries and manifest.back_end in ("http", "browser"):
        raise RemitError("Only a command, a session or an MCP server can be given files")
    if len(set(entries)) < len(entries):
        raise RemitError("A file is listed twice")
    for entry in entries:
        if found := PLACEHOLDER.fullmatch(entry):
            _known([found[1]], declared)
        elif "{" in entry or entry.startswith(("/", "~")) or ".." in entry.split("/") or not entry.isprintable():
            raise RemitError(f"{entry!r} is not a relative path, or one whole {{argument}}")


def _check_command(
    reader: Reader, manifest: Manifest, declared: Mapping[str, Argument], template: str, where: tuple[str, ...]
) -> None:
    command = manifest.command
    plain = [*declared, *command.defaults, *_OWN_PLACEHOLDERS]
    for name, value in command.defaults.items():
        with _at(reader, "command", "defaults", name):
            templates.words(arguments.as_text(value))
    for name, table in command.mappings.items():
        with _at(reader, "command", "mappings", name):
            _known([name], declared)
            _known([each for text in table.values() for each in _placeholders(text)], plain)
    for name, conditional in command.conditionals.items():
        with _at(reader, "command", "conditionals", name):
            _known([key for key, _, _ in templates.comparisons(conditional.when)], declared)
            _known(_placeholders(conditional.template), plain)
    with _at(reader, *where):
        chosen, words = templates.fragments(command, dict.fromkeys(declared, "")), templates.words(template)
        if not words or not words[0].text or templates.placeholders(words[0].text):
            raise RemitError("A command begins with the name of a program, and never with a placeholder")
        for word in (word for word in words if word.placeholder not in chosen):
            if stray := chosen.keys() & templates.placeholders(word.text):
                raise RemitError(f"{{{min(stray)}}} stands for whole words", "Put spaces, and no quotes, around it.")
            _known(templates.placeholders(word.text), [*plain, *chosen])
    is_script = os.path.basename(words[0].text) in _SHELLS and len(words) > 2 and words[1].text.endswith("c")
    if is_script and declared.keys() & templates.placeholders(words[2].text):
        reader.warn(
            where, "A shell will read a value as part of its script", "Pass it as in sh -c 'echo \"$1\"' sh {a}."
        )


def _check_http(reader: Reader, http: Http, declared: Mapping[str, Argument]) -> None:
    with _at(reader, "http", "url"):
        _known(PLACEHOLDER.findall(http.url), declared)
        origin = re.match(r"(?i)https?://([^/?#]+)", http.url)
        first = PLACEHOLDER.match(http.url)
        if first and first[1] in declared and declared[first[1]].type == "url":
            if http.url[first.end() :][:1] not in "/?":
                raise RemitError("After an argument of type `url` comes `/`, `?` or nothing")
        elif not origin or "@" in origin[1]:
            raise RemitError("The URL must begin with http:// or https://, and have no credentials in it")
        for name in PLACEHOLDER.findall(origin[1]) if origin else ():
            is_whole_host = declared[name].type in HOST_TYPES and re.fullmatch(
                rf"(?i)\w+://\{{{name}\}}(?:[:/?].*)?", http.url
            )
            if not is_whole_host and declared[name].type not in ("enum", "port"):
                raise RemitError(
                    f"`{name}` could choose any host", "Make it an enum, or a scope_target that is the whole host."
                )
    for name, text in http.headers.items():
        with _at(reader, "http", "headers", name):
            if not TOKEN.fullmatch(name) or name.lower() in _FRAMING:
                raise RemitError(f"A manifest cannot set the header {name!r}")
            _known([each for each in PLACEHOLDER.findall(text) if not each.startswith(SECRET)], declared)
    with _at(reader, "http", "body_template"):
        _known([each for each in PLACEHOLDER.findall(http.body_template) if not each.startswith(SECRET)], declared)


def _placeholders(template: str) -> list[str]:
    return [name for word in templates.words(template) for name in templates.placeholders(word.text)]


def _known(names: list[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        if name.startswith(SECRET):
            raise RemitError("A secret here would be seen by others", "Put it in a header, a body or a server's `env`.")
        raise RemitError(f"`{name}` is not declared", f"Add [args.{name}], or write {{{{ and }}}} for plain braces.")


@contextlib.contextmanager
def _at(reader: Reader, *path: str) -> Iterator[None]:
    try:
        yield
    except RemitError as error:
        raise reader.error(path, error.problem, error.remedy) from None
