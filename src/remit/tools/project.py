"""A project's tools, read from its manifests, and whether a person has trusted what they depend on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from remit.authority.store import Authority
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.effects.contracts import Contract
from remit.effects.manifests import manifest_contracts
from remit.effects.repository import find_project
from remit.gate import projects
from remit.tools import validation
from remit.tools.arguments import as_text
from remit.tools.manifest import Argument, Line, Manifest, Reader, Server, Servers, Types
from remit.tools.scope import Scope, ScopeFile

T = TypeVar("T")

_TYPED_LINE = Argument(type="line", required=True, description="The line to type")


@dataclass(frozen=True)
class Tool:
    """One thing that a model can call. A session's or a browser's manifest has one for each of its commands."""

    name: str
    description: str
    path: Path
    manifest: Manifest
    arguments: dict[str, Argument]
    contract: Contract
    line: Line | None = None

    def schema(self) -> dict[str, Any]:
        properties = {name: _property(each) for name, each in self.arguments.items()}
        required = [name for name, each in self.arguments.items() if each.required]
        inputs = {"type": "object", "properties": properties, "required": required}
        return {"name": self.name, "description": self.description, "inputSchema": inputs}


@dataclass(frozen=True)
class Loaded:
    """One manifest: its tools, or what is wrong with it."""

    path: Path
    tools: list[Tool] = field(default_factory=list)
    problem: str | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tools[0].manifest.tool.name if self.tools else self.path.name.partition(".")[0]


def root_of(folder: str | Path) -> Path:
    """Return the nearest folder of the project, from this one up, that has manifests or agents, or else this one."""
    start = Path(os.path.realpath(folder))
    # With no repository to mark its top, a project is still known from inside one of its own folders.
    inside = (each.parent for each in (start, start.parent) if each.name in ("agents", "tools", "policies"))
    top = min(Path(find_project(str(start))), next((each for each in inside if _is_root(each)), start))
    above = (each for each in (start, *start.parents) if each.is_relative_to(top))
    return next(filter(_is_root, above), start)


def _is_root(folder: Path) -> bool:
    patterns = (*projects.SETTINGS, *(f"agents/*{suffix}" for suffix in projects.SOURCES))
    return bool(projects.manifest_paths(folder)) or any(any(folder.glob(each)) for each in patterns)


class Project:
    """Each file is read once, so what is checked against the Trust is what is used."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._texts: dict[Path, str | None] = {}

    def manifests(self) -> list[Loaded]:
        paths = projects.manifest_paths(self.root)
        if len(paths) > limits.PROJECT_FILES:
            raise RemitError(f"{self.root / 'tools'} has more than {limits.PROJECT_FILES} manifests")
        found = [self.load(path) for path in paths]
        names = [each.name for each in found if each.tools]
        return [
            Loaded(each.path, problem=f"{each.path}: another manifest is named `{each.name}` too. Rename one.")
            if each.tools and names.count(each.name) > 1
            else each
            for each in found
        ]

    def load(self, path: Path) -> Loaded:
        try:
            if (text := self._text(path)) is None:
                raise RemitError(f"{path} is not there")
            reader = Reader(text, str(path))
            return Loaded(path, self._tools(path, text, reader), warnings=reader.warnings)
        except RemitError as error:
            return Loaded(path, problem=str(error))

    def tools(self) -> list[Tool]:
        return [tool for each in self.manifests() for tool in each.tools]

    def named(self, name: str) -> list[Tool]:
        """Return the tool of that name, or each command of the session or browser."""
        for each in (found := self.manifests()):
            if tools := [tool for tool in each.tools if name in (tool.name, each.name)]:
                return tools
        for each in found:
            if each.problem and each.name == name.partition(".")[0]:
                raise RemitError(each.problem.removesuffix("."))
        raise RemitError(f"There is no tool {name!r} in {self.root / 'tools'}", "See `remit tools list`.")

    def text_of(self, tool: Tool) -> str:
        return self._text(tool.path) or ""

    def scope(self) -> Scope | None:
        found = self._read(self.root / projects.SCOPE, ScopeFile, strictly=True)
        return found.scope if found else None

    def server(self, name: str) -> Server:
        path = self.root / projects.SERVERS
        path = Path.home() / ".symbiont" / projects.SERVERS if self._text(path) is None else path
        servers = (self._read(path, Servers) or Servers()).servers
        if name not in servers:
            raise RemitError(f"There is no MCP server {name!r}", f"Add [servers.{name}] to {projects.SERVERS}.")
        return servers[name]

    def problems(self) -> list[str]:
        """Return what is wrong with the files that manifests share."""
        problems = []
        for name, shape in ((projects.TYPES, Types), (projects.SCOPE, ScopeFile), (projects.SERVERS, Servers)):
            try:
                self._read(self.root / name, shape, strictly=shape is ScopeFile)
            except RemitError as error:
                problems.append(str(error))
        return problems

    def require_trust(self, authority: Authority, tool: Tool, more: Mapping[str, str]) -> None:
        """`more` has the signed form of the programs and policies that go with the tool, by path from the root."""
        paths = [tool.path, self.root / projects.TYPES, self.root / projects.SCOPE]
        paths += [self.root / projects.SERVERS] * (tool.manifest.back_end == "mcp")
        texts = {os.path.relpath(path, self.root): self._text(path) for path in paths} | dict(more)
        trust = projects.trust_of(authority, str(self.root))
        signed = {name.removeprefix(projects.BESIDE): digest for name, digest in (trust.files if trust else {}).items()}
        # Taking a policy away would loosen, so that is a change too.
        gone = (
            name for name in (trust.files if trust else ()) if os.path.dirname(name) == f"{projects.BESIDE}policies"
        )
        for name in (*texts, *(name.removeprefix(projects.BESIDE) for name in gone)):
            text = texts.get(name)
            if signed.get(name) != (None if text is None else digest_of(text)):
                state = "has changed since it was trusted" if name in signed else "has not been trusted"
                raise RemitError(f"{name} {state}", "The user can read it, and sign it with `remit trust`.")

    def _tools(self, path: Path, text: str, reader: Reader) -> list[Tool]:
        manifest = reader.read(Manifest)
        types = (self._read(self.root / projects.TYPES, Types) or Types()).types
        declared = validation.checked_arguments(reader, manifest.args, types, "args")
        validation.check(reader, manifest, declared)
        contracts = manifest_contracts(text, self._text(self.root / projects.TYPES) or "")
        about, tools = manifest.tool, []
        for key, each in manifest.subcommands.items():
            where = (about.mode, "commands", key)
            own = validation.checked_arguments(reader, each.args, types, *where, "args")
            line = each if isinstance(each, Line) else None
            if line and (own.keys() & declared.keys() or "command" in declared):
                raise reader.error(where, "An argument is declared twice", "Give it another name.")
            own = {**own, "command": _TYPED_LINE} if line else own
            name = f"{about.name}.{key}"
            tools.append(Tool(name, each.description, path, manifest, declared | own, contracts[name], line))
        return tools or [Tool(about.name, about.description, path, manifest, declared, contracts[about.name])]

    def _read(self, path: Path, shape: type[T], *, strictly: bool = False) -> T | None:
        if (text := self._text(path)) is None:
            return None
        reader = Reader(text, str(path))
        value = reader.read(shape)
        # A misspelt `exclude` would widen the scope.
        for warning in reader.misspelt if strictly else ():
            raise RemitError(f"{warning.partition(' is ignored')[0]} is not known", "Use targets, domains or exclude.")
        return value

    def _text(self, path: Path) -> str | None:
        if path not in self._texts:
            try:
                self._texts[path] = read_text(path, limits.DOCUMENT_BYTES)
            except (FileNotFoundError, NotADirectoryError):
                self._texts[path] = None
            except OSError as error:
                raise RemitError(f"{path}: {error.strerror}") from None
        return self._texts[path]


def checked_files(folder: str) -> dict[str, str]:
    """Return what a Trust would sign, unless a manifest or a file beside it is wrong."""
    files, tools = projects.own_files(folder), Project(Path(folder))
    for problem in filter(None, (*tools.problems(), *(each.problem for each in tools.manifests()))):
        raise RemitError(problem.removesuffix("."))
    return files


def _property(argument: Argument) -> dict[str, Any]:
    shown: dict[str, Any] = {"type": "string", "description": argument.description or ""}
    if argument.type == "enum":
        shown["enum"] = [as_text(each) for each in argument.allowed or ()]
    return shown if argument.default is None else shown | {"default": as_text(argument.default)}
