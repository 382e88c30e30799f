"""Turns a model's arguments into exactly what would run. A dry run and a real call both come through here."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from remit.core import limits
from remit.core.addresses import with_port
from remit.core.calls import Call, freeze
from remit.core.errors import RemitError
from remit.core.text import shorten
from remit.effects.manifests import HOST_TYPES
from remit.gate.projects import SCOPE
from remit.tools import arguments, files, templates, web
from remit.tools.arguments import RefusedValueError
from remit.tools.manifest import Argument, Line
from remit.tools.project import Project, Tool
from remit.tools.scope import Scope

_NO_SCOPE = f"nothing is in scope, since the project has no {SCOPE}"


@dataclass
class Checked:
    """`values` has each argument that passed, and is empty text for one that is absent. `hosts` are `host[:port]`."""

    values: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    # The hosts that a session's line names.
    targets: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Prepared:
    tool: Tool
    checked: Checked
    grant: files.FileGrant
    scope: Scope | None

    @property
    def call(self) -> Call:
        given: dict[str, Any] = {name: value for name, value in self.checked.values.items() if value}
        return freeze(self.tool.name, given | ({"target": self.checked.targets} if self.checked.targets else {}))

    def argv(self, scan_id: str = "{_scan_id}") -> list[str]:
        manifest, values = self.tool.manifest, self.checked.values
        if template := manifest.session.startup_command if manifest.session else manifest.command.template:
            own = {"_scan_id": scan_id, "_evidence_dir": files.EVIDENCE_FOLDER}
            own["_output_file"] = self.grant.create or files.OUTPUT_FILE
            return templates.build(template, manifest.command, values, own)
        if manifest.command.executor:
            return [manifest.command.executor]
        template = " ".join([shlex.quote(manifest.tool.binary), *(f"{{{name}}}" for name in values)])
        return templates.build(template, manifest.command, values, {})

    @property
    def names_output_file(self) -> bool:
        command = self.tool.manifest.command
        chosen = templates.fragments(command, self.checked.values) if command.template else {}
        return any("{_output_file}" in text for text in (command.template, *chosen.values()))

    def variables(self) -> dict[str, str]:
        """An executor has no template, and gets its values in its environment."""
        command = self.tool.manifest.command
        values = self.checked.values if command.executor and not command.template else {}
        return {f"TOOLCLAD_ARG_{name.upper().replace('-', '_')}": value for name, value in values.items()}

    def upstream_arguments(self, field_map: Mapping[str, str]) -> dict[str, Any]:
        def typed(kind: str, value: str) -> Any:
            return value == "true" if kind == "boolean" else int(value) if kind in arguments.UNQUOTED_TYPES else value

        given = ((name, value) for name, value in self.checked.values.items() if value)
        return {field_map.get(name, name): typed(self.tool.arguments[name].type, value) for name, value in given}

    def resolved(self) -> dict[str, Any]:
        """What policies read as `context.invocation.resolved`. It has no secret in it."""
        manifest, kind = self.tool.manifest, self.tool.manifest.back_end
        found: dict[str, Any] = {"back_end": kind, "hosts": self.checked.hosts, "read": list(self.grant.read)}
        found["create"] = [self.grant.create] * bool(self.grant.create)
        if kind == "http" and (http := manifest.http):
            request = web.build(
                http, self.tool.arguments, self.checked.values, dict.fromkeys(web.secret_names(http), "x")
            )
            return found | {"http_method": request.method, "http_url": request.url}
        if kind == "mcp" and manifest.mcp:
            return found | {"mcp_server": manifest.mcp.server, "mcp_tool": manifest.mcp.tool}
        return found if kind == "browser" else found | {"argv": (argv := self.argv()), "command": shlex.join(argv)}


def check(project: Project, tool: Tool, given: Mapping[str, Any], *, needs_scope: bool = True) -> Checked:
    """Without `needs_scope`, a project that has no scope file passes, so that a manifest can be tried first."""
    result, scope = Checked(), project.scope()
    for name in [name for name in given if name not in tool.arguments][: limits.TOOL_ARGUMENTS]:
        result.problems[shorten(str(name), 80)] = "the tool has no such argument"

    def in_scope(target: str) -> None:
        if scope:
            scope.check(target)
        elif needs_scope:
            raise RefusedValueError(_NO_SCOPE)

    given = dict(given)
    if tool.line:
        try:
            given |= _read_line(tool, tool.line, given, result)
            for target in result.targets:
                in_scope(target)
        except RefusedValueError as error:
            result.problems["command"] = error.problem
    for name, argument in tool.arguments.items():
        if tool.line and name == "command":
            continue
        try:
            text = arguments.as_text(given.get(name)) or arguments.as_text(argument.default)
            if argument.required and not text:
                raise RefusedValueError("it is required")
            value = text and arguments.checked(argument, text, project.root)
            if value and (argument.type in HOST_TYPES or argument.scope_check):
                host, port = _host(argument, value)
                in_scope(host)
                result.hosts.append(_pattern(host, port))
                _check_browsing(tool, host)
            result.values[name] = value
        except RefusedValueError as error:
            result.problems[name] = error.problem
    ports = [int(value) for name, value in result.values.items() if value and tool.arguments[name].type == "port"]
    result.hosts += result.targets
    result.hosts += [
        _pattern(host, port) for host in result.hosts if not re.search(r"^[^:]*:\d+$|\]", host) for port in ports
    ]
    return result


def prepare(project: Project, tool: Tool, checked: Checked) -> Prepared:
    if checked.problems:
        problems = "; ".join(f"`{name}`: {problem}" for name, problem in checked.problems.items())
        raise RefusedValueError(problems)
    prepared = Prepared(
        tool, checked, files.granted(project.root, tool.manifest.filesystem, checked.values), project.scope()
    )
    if sum(map(len, map(os.fsencode, prepared.resolved().get("argv", ())))) > 128 * limits.KIB - 1:
        raise RemitError("The command would be longer than 128 KiB")
    return prepared


def _host(argument: Argument, value: str) -> tuple[str, int | None]:
    return arguments.endpoint(value) if "://" in value or argument.type == "url" else (arguments.target(value), None)


def _pattern(host: str, port: int | None) -> str:
    return host if port is None else with_port(host, port)


def _check_browsing(tool: Tool, host: str) -> None:
    if browser := tool.manifest.back_end == "browser" and tool.manifest.browser:
        try:
            own = Scope(domains=browser.scope.allowed_domains, exclude=browser.scope.blocked_domains)
            if own.excludes(host) or not browser.scope.allow_external:
                own.check(host)
        except (RefusedValueError, ValueError):
            raise RefusedValueError("[browser.scope] does not allow it") from None


def _read_line(tool: Tool, line: Line, given: Mapping[str, Any], result: Checked) -> dict[str, str]:
    """Check a line for a session. Return the arguments that the groups of its pattern give."""
    text, session = arguments.as_text(given.get("command")), tool.manifest.session
    if not text or not text.isprintable():
        raise RefusedValueError("it must be one line, with no tab or control character")
    if len(text.encode()) > limits.TOOL_LINE_BYTES:
        raise RefusedValueError(f"it is longer than {limits.TOOL_LINE_BYTES:,} bytes")
    if session and "injection" in map(str.lower, session.interaction.input_sanitize):
        arguments.without_shell(text)
    if not (found := arguments.search(line.pattern, text)):
        raise RefusedValueError(f"it does not match the pattern {line.pattern}")
    groups = {name: value or "" for name, value in found.groupdict().items()}
    if line.extract_target:
        # The whole of the word counts, even where the pattern takes in only a part of it.
        start, end = found.span("target") if groups.get("target") else (len(text) - 1, len(text))
        named = text[text.rfind(" ", 0, start) + 1 : (text + " ").index(" ", end - 1 if start == end else end)]
        named = named.rpartition("=")[2]
        result.targets += [_host(_TARGET, each)[0] for each in re.split("[ ,]+", named.strip())]
    result.values["command"] = text
    return {name: value for name, value in groups.items() if name in line.args}


_TARGET = Argument(type="scope_target")
