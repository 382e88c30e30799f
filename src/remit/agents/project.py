"""An agent project, read once and checked against its Trust. Nothing that changes on disk later reaches a run."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from remit.agents import SYMBI_PREFIX
from remit.agents.identity.settings import AgentPinSettings
from remit.agents.language.rules import compile_rules
from remit.agents.language.source import Agent, MemoryBlock, Source, parse
from remit.agents.protocols.monitor import Monitor
from remit.agents.protocols.syntax import parse_protocol
from remit.agents.settings import Settings, read_settings
from remit.authority.store import Authority
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.core.files import read_bytes, read_text
from remit.core.home import Home
from remit.core.text import some_of
from remit.gate import projects, upkeep
from remit.knowledge.settings import MEMORY_FILE, KnowledgeSettings
from remit.policy.inline import InlineRules
from remit.tools.project import root_of

if TYPE_CHECKING:
    from remit.policy.cedar import Policies

# Symbiont reads these for parts that remit does not have.
_UNREAD = ("policies/managed-cli/", "policies/eval/")
_TRUST = "Read the change, and sign it with `remit trust`."

_SECRET_VARIABLES = ("TOOLCLAD_SECRET_", "QDRANT_API_KEY", "REMIT_MASTER_KEY", "SYMBIONT_MASTER_KEY")


@dataclass(frozen=True)
class Definition:
    """`file` is its path from the project's root, and `notes` is the text of `agents/NAME.md`."""

    source: Source
    agent: Agent
    file: str
    notes: str

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def principal(self) -> str:
        return SYMBI_PREFIX + self.agent.name

    @cached_property
    def rules(self) -> InlineRules:
        return compile_rules(self.source, self.agent)

    def check_rules(self) -> None:
        """Raise `RemitError` if one of them cannot be enforced."""
        _ = self.rules

    @property
    def memory(self) -> MemoryBlock | None:
        is_kept = str(self.agent.settings.get("memory")).lower() in ("persistent", "encrypted")
        return next(iter(self.source.memories), MemoryBlock(self.name) if is_kept else None)

    def meta(self, key: str) -> str:
        value = self.source.metadata.get(key, "")
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


class AgentProject:
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self.variables = projects.read_variables(self.root)
        self.signed = projects.own_files(str(self.root))
        self.texts = {projects.from_project(name): text for name, text in self.signed.items()}
        self.settings, self.warnings = read_settings(self.texts)
        self.warnings += [
            f"{name} is not read. Move it to policies/, or to policies/run/."
            for name in self.texts
            if name.startswith(_UNREAD)
        ]
        self._sources: dict[str, Source] = {}
        self._added: dict[str, Source] = {}

    def add(self, text: str, origin: str, name: str | None = None) -> list[Definition]:
        """Take in agents that are in no file. It is for the caller to know that a person has authorised them.

        With a `name`, there is one, and that is what it is called.
        """
        source = parse(text, origin)
        if not source.agents:
            raise RemitError(f"{origin} has no agent", "Add one, such as: agent helper { }")
        if name and source.agents[1:]:
            raise RemitError(f"{origin} has several agents", "Add each by itself.")
        source = replace(source, agents=(replace(source.agents[0], name=name),)) if name else source
        for agent in source.agents:
            if any(other.lower() == agent.name.lower() for other in self.definitions):
                raise RemitError(f"There is already an agent {agent.name}", "Choose another name.")
        self._added[origin] = source
        for cached in ("definitions", "memory_files"):
            self.__dict__.pop(cached, None)
        return [self.definitions[each.name] for each in source.agents]

    def sources(self) -> Iterator[tuple[str, Source | RemitError]]:
        """Yield each source with where it is from, or else why it does not parse."""
        for file in self.files:
            try:
                yield file, self._source(file)
            except RemitError as error:
                yield file, error
        yield from self._added.items()

    def export_secrets(self) -> None:
        """These are read from the environment by whatever needs them. No other variable of `.env` is put there."""
        for name, value in self.variables.items():
            if name.startswith(_SECRET_VARIABLES) and not name.endswith("_FILE"):
                os.environ.setdefault(name, value)

    def untrusted(self, authority: Authority) -> list[str]:
        names = [projects.from_project(each) for each in projects.untrusted(authority, str(self.root), self.signed)]
        is_served = self.files or any(name in self.texts for name in projects.SETTINGS)
        is_as_read = projects.model_addresses(self.variables) == self.texts.get(projects.VARIABLES, "")
        return names if is_as_read or not is_served else [*names, projects.VARIABLES]

    def require_trust(self, authority: Authority) -> str:
        """Return the id of the Trust that covers everything as it was read."""
        trust = projects.trust_of(authority, str(self.root))
        if trust is None:
            raise RemitError(f"The project in {self.root} has not been trusted", "Read it, and run `remit trust`.")
        if changed := self.untrusted(authority):
            raise RemitError(f"{some_of(changed)} changed since the project was trusted", _TRUST)
        return trust.id

    @cached_property
    def files(self) -> list[str]:
        return [name for name in self.texts if name.lower().endswith(projects.SOURCES)]

    def policies(self, surface: str) -> "Policies":
        """Those of `policies/`, and then those of the surface's own folder in it."""
        from remit.policy.cedar import Policies
        from remit.policy.folders import load_folder

        folders = (self.root / "policies", self.root / "policies" / surface)
        found = Policies([policy for folder in folders for policy in load_folder(folder).policies])
        # They were read from disk a second time, so that must have given what was signed.
        wanted = {name for name in self.texts if self.root / os.path.dirname(name) in folders}
        for name in wanted | {os.path.relpath(policy.path, self.root) for policy in found.policies}:
            self._as_signed(name, limits.POLICY_BYTES)
        return found

    def check_sources(self) -> None:
        for file in self.files:
            self._source(file)

    def monitor(self, name: str) -> Monitor:
        if (protocol := self.settings.protocols.get(name)) is None:
            known = ", ".join(self.settings.protocols) or "none"
            raise UsageError(f"There is no [protocols.{name}] in remit.toml", f"It has: {known}.")
        text = self.texts.get("remit.toml", "").replace("\r\n", "\n")
        line = text.count("\n", 0, max(0, text.find(protocol.steps))) + 1
        return Monitor(parse_protocol(protocol.steps, "remit.toml", line), protocol.timeout_seconds)

    def definition(self, wanted: str) -> Definition:
        """`wanted` is an agent's name, or a file's name or path. A file stands for its first agent."""
        # The name comes first, or a file called after one agent could stand in another for it.
        if named := self.definitions.get(wanted):
            return named
        path = os.path.relpath(os.path.realpath(wanted), self.root)
        for file in (file for file in self.files if file == path or Path(file).stem.lower() == wanted.lower()):
            own = list(self._definitions_in(file))
            if not own:
                raise RemitError(f"{file} has no agent", "Add one, such as: agent helper { }")
            return next((each for each in own if each.name.lower() == Path(file).stem.lower()), own[0])
        every = self.definitions
        if found := next((each for each in every.values() if each.name.lower() == wanted.lower()), None):
            return found
        self.check_sources()
        if not every:
            raise RemitError(f"There are no agents in {self.root / 'agents'}", "Start a project with `remit init`.")
        raise RemitError(f"There is no agent {wanted} in {self.root / 'agents'}", f"Use one of: {', '.join(every)}.")

    @cached_property
    def definitions(self) -> Mapping[str, Definition]:
        """Every agent by name. A file that does not parse is passed over until it is asked for."""
        found: dict[str, Definition] = {}
        for file in self.files:
            try:
                own = list(self._definitions_in(file))
            except RemitError:
                continue
            for each in own:
                if each.name not in found or Path(file).stem == each.name != Path(found[each.name].file).stem:
                    found[each.name] = each
        for origin, source in self._added.items():
            found |= {each.name: Definition(source, each, origin, "") for each in source.agents}
        return found

    @cached_property
    def memory_files(self) -> list[str]:
        """Their paths from the root. Read as plain files, their notes would lose their labels."""
        places = ((each.memory, name) for name, each in self.definitions.items())
        paths = (os.path.realpath(self.root / place.path / name / MEMORY_FILE) for place, name in places if place)
        return [os.path.relpath(path, self.root) for path in paths]

    def _definitions_in(self, file: str) -> Iterator[Definition]:
        source = self._source(file)
        return (Definition(source, each, file, self.texts.get(f"agents/{each.name}.md", "")) for each in source.agents)

    def _source(self, file: str) -> Source:
        if file not in self._sources:
            text = read_text(self.root / file, limits.SOURCE_BYTES)
            if text != self.texts[file]:
                # A large file is signed by its digest.
                text = self._as_signed(file, limits.SOURCE_BYTES).decode("utf-8-sig")
            self._sources[file] = parse(text, file)
        return self._sources[file]

    def _as_signed(self, name: str, limit: int) -> bytes:
        data = read_bytes(self.root / name, limit)
        if projects.signed_form(data) != self.texts.get(name):
            raise RemitError(f"{name} changed while the project was being read", _TRUST)
        return data


def under_real_variables(from_file: Mapping[str, str]) -> dict[str, str]:
    """A variable that is really set stands in place of the one in `.env`."""
    return {**from_file, **{name: each for name, each in os.environ.items() if each}}


def knowledge_here(home: Home) -> tuple[Path, KnowledgeSettings]:
    project = AgentProject(root_of("."))
    return project.root, _trusted_settings(home, project).knowledge


def identity_here(home: Home) -> tuple[Path, AgentPinSettings, dict[str, tuple[str, ...]]]:
    project = AgentProject(root_of("."))
    agents = {name: each.agent.capabilities for name, each in project.definitions.items()}
    return project.root, _trusted_settings(home, project).agentpin, agents


def _trusted_settings(home: Home, project: AgentProject) -> Settings:
    """They can name a server or a model, so a repository's own count only once they are signed."""
    settings, usual = project.settings, Settings()
    if (settings.knowledge, settings.agentpin) != (usual.knowledge, usual.agentpin):
        authority = upkeep.authority_or_empty(home)
        for name in (name for name in project.untrusted(authority) if name in projects.SETTINGS):
            raise RemitError(f"{name} is not trusted as it stands", _TRUST)
    return settings
