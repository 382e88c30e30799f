"""Which of a project's agents, tools and files go into a bundle."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from remit.agents.language.source import Source, parse
from remit.agents.project import AgentProject, Definition
from remit.agents.runtime import Runtime
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.core.files import read_bytes
from remit.core.home import Home
from remit.effects.manifests import named_files
from remit.effects.repository import find_project
from remit.gate import projects, upkeep
from remit.gate.policies import repository_policies
from remit.policy.cedar import Policies
from remit.policy.sources import policy_files
from remit.tools.manifest import Server
from remit.tools.project import Project, Tool

# The folders of policies that `remit up` uses. Importing its own list would need the extra `up` here too.
SURFACES = ("coordinator", "http-input")

_SKIPPED = (".git", "__pycache__", ".DS_Store")


@dataclass(frozen=True)
class Contents:
    """`agents` begins with the one that was asked for. `files` are by their paths from the project's root."""

    project: AgentProject
    policies: list[Policies]
    agents: list[Definition]
    sources: list[Source]
    builtins: Sequence[str]
    tools: list[Tool]
    servers: dict[str, Server]
    files: dict[str, bytes]
    notes: list[str]


def gather(home: Home, root: Path, wanted: str | None, included: Sequence[Path]) -> Contents:
    project = AgentProject(root)
    first = _chosen(project, wanted)
    project.require_trust(upkeep.authority_or_empty(home))
    runtimes = [Runtime(home, project, surface=each) for each in SURFACES]
    for runtime in runtimes:
        asyncio.run(runtime.close())
    policies, manifests = [each.policies for each in runtimes], runtimes[0].manifests
    agents = _reachable(project, policies, first)
    sources, notes = _sources(project, agents)

    usable = (each for each in manifests.tools() if any(agent.rules.may_allow(each.name) for agent in agents))
    tools = [each for each in usable if each.manifest.back_end != "browser"]
    offered = {name for runtime in runtimes for each in agents for name in _builtins(runtime, each)}
    builtins = sorted(offered - {each.name for each in tools})
    servers = _servers(project, manifests, tools)

    names = {*projects.SETTINGS, projects.TYPES, projects.SCOPE, *(each.name for each in sources)}
    names |= {f"agents/{each.name}.md" for each in agents} | ({projects.SERVERS} if servers else set())
    # Taking any policy away could loosen.
    names |= {name for name in project.texts if name.startswith(("policies/", ".remit/"))}
    names |= {os.path.relpath(each.path, project.root) for each in tools}
    words = [word for each in tools for word in named_files(manifests.text_of(each))]
    words += [word for each in servers.values() for word in (each.command, *each.args)]
    names |= {name for word in words if (name := projects.path_in(project.root, word))}
    inputs = (projects.path_in(project.root, word) for each in tools for word in each.manifest.filesystem.read)
    data = {*filter(None, inputs), *(name for each in included for name in _included(project, each))}
    for name in sorted(data & project.texts.keys() - names - {projects.VARIABLES}):
        raise RemitError(f"{name} is part of an agent or a tool that {first.name} does not use", "Leave it out.")
    paths = {name: project.root / name for name in names & project.texts.keys() | data}
    # These need no signature, since they can only tighten.
    if (folder := repository_policies(find_project(str(project.root)))).is_dir():
        paths |= {f".remit/policies/{path.name}": path for path in policy_files(folder)}
    return Contents(project, policies, agents, sources, builtins, tools, servers, _read(project, paths), notes)


def _chosen(project: AgentProject, wanted: str | None) -> Definition:
    project.check_sources()
    if wanted is None and len(project.definitions) > 1:
        raise UsageError("Say which agent", f"Use one of: {', '.join(project.definitions)}.")
    return project.definition(wanted or next(iter(project.definitions), ""))


def _builtins(runtime: Runtime, agent: Definition) -> list[str]:
    return [
        each for each in runtime.builtins_of(agent) if agent.rules.may_allow(each) and runtime.policies.permits(each)
    ]


def _reachable(project: AgentProject, policies: list[Policies], first: Definition) -> list[Definition]:
    """A file goes whole, so the agents that share one go together."""
    found = [first]
    for each in found:
        each.check_rules()
        if each.meta("executor"):
            remedy = "Deploy an agent that has no `executor` in its file."
            raise RemitError(f"{each.name} has an external executor, which the image does not have", remedy)
        for other in project.definitions.values():
            action = f"delegate::{other.name}"
            may = any(own.permits("delegate", action) for own in policies) and each.rules.may_allow(action)
            is_wanted = other.file == each.file or (may and not other.meta("executor"))
            found += [other] if is_wanted and other not in found else []
    return found


def _sources(project: AgentProject, agents: list[Definition]) -> tuple[list[Source], list[str]]:
    """Return the agents' files, and those that hold only schedules, webhooks and channels for them."""
    names, own = {each.name for each in agents}, {each.file: each.source for each in agents}
    sources, notes = list[Source](), list[str]()
    for file in project.files:
        source = own.get(file) or parse(_read(project, {file: project.root / file})[file].decode("utf-8-sig"), file)
        named = [each.agent for each in source.schedules] + [each.agent for each in source.webhooks]
        targets = set(filter(None, [*named, *(each.default_agent for each in source.channels)]))
        if file in own and (others := sorted(targets - names)):
            problem = f"{file} has a schedule, webhook or channel for {others[0]}, which is not in this bundle"
            raise RemitError(problem, "Move that block to another file.")
        if file in own or (targets and targets <= names and not source.agents):
            sources.append(source)
        elif left := sorted(targets & names):
            notes.append(f"{file} stays here, with its blocks for {left[0]}. Move them to the agent's own file.")
    http = project.settings.http
    for other in sorted({http.agent, *(each.agent for each in http.routing_rules)} - {"", *names}):
        notes.append(f"[http] names {other}, which is not in this bundle, so requests for it fail.")
    return sources, notes


def _servers(project: AgentProject, manifests: Project, tools: list[Tool]) -> dict[str, Server]:
    names = sorted({each.manifest.mcp.server for each in tools if each.manifest.mcp})
    if names and projects.SERVERS not in project.texts:
        remedy = f"Add [servers.{names[0]}] to {projects.SERVERS}, and run `remit trust`."
        raise RemitError(f"The MCP server {names[0]} is not set up in the project", remedy)
    return {name: manifests.server(name) for name in names}


def _included(project: AgentProject, given: Path) -> Iterator[str]:
    path = Path(os.path.realpath(given))
    if not path.exists() or not path.is_relative_to(project.root):
        raise RemitError(f"{given} is not in {project.root}", "Include only the project's own files.")
    found = [path] if path.is_file() else []
    for folder, folders, files in os.walk(path):
        folders[:] = [each for each in folders if each not in _SKIPPED]
        found += [Path(folder, each) for each in files if each not in _SKIPPED]
        if len(found) > limits.BUNDLE_FILES:
            raise RemitError(f"{given} has more than {limits.BUNDLE_FILES:,} files", "Include less.")
    return (os.path.relpath(each, project.root) for each in found)


def _read(project: AgentProject, paths: dict[str, Path]) -> dict[str, bytes]:
    if len(paths) > limits.BUNDLE_FILES:
        raise RemitError(f"The bundle would have more than {limits.BUNDLE_FILES:,} files", "Include less.")
    files, size = {}, 0
    for name, path in sorted(paths.items()):
        is_signed = name in project.texts and name != projects.VARIABLES
        if not (is_signed or name.startswith(".remit/policies/") or path.resolve().is_relative_to(project.root)):
            raise RemitError(f"{name} is a link that leads out of the project", "Put a copy there, or leave it out.")
        files[name] = data = read_bytes(path, limits.TOOL_PROGRAM_BYTES)
        if is_signed and projects.signed_form(data) != project.texts[name]:
            raise RemitError(f"{name} changed while the project was being read", "Sign it with `remit trust`.")
        if (size := size + len(data)) > limits.BUNDLE_BYTES:
            raise RemitError(
                f"The bundle would be larger than {limits.BUNDLE_BYTES // limits.MIB} MiB", "Include less."
            )
    return files
