"""What remit needs from each host. The defaults read events in the form that Claude Code began, and most others use."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from remit.core import limits
from remit.core.calls import Call, freeze, parse_object
from remit.core.data import shipped_text
from remit.core.errors import RemitError, UsageError
from remit.core.home import users_home
from remit.effects.contracts import Contract, parse_contracts
from remit.effects.repository import find_project
from remit.gate.requests import Announcement, Answer, Approvals, Caller, Proposal, Report
from remit.hosts.files import ConfigFile

Fields = dict[str, Any]
Environment = Mapping[str, str | None]

_CALLED_FOR = re.compile(r"\A\s*/(?:skill )?([\w.-]+)(?:\s|\Z)|(?:\A|\s)\$([a-z][\w-]+)")


@dataclass(frozen=True, slots=True)
class Started:
    """A session that was resumed or forked `has_history`."""

    caller: Caller
    has_history: bool


@dataclass(frozen=True, slots=True)
class Prompted:
    caller: Caller
    prompt: str


@dataclass(frozen=True, slots=True)
class Overheard:
    """Someone other than the user has spoken to the agent."""

    caller: Caller


# None is an event that remit has no use for.
Event = Started | Prompted | Overheard | Proposal | Report | None


class Hook(NamedTuple):
    command: str
    # How long the host must wait for it.
    seconds: int


class Host(ABC):
    """A host is a subclass, a line in `registry.py`, and `data/NAME.toml` with the contracts of its tools.

    There, a table named `tool:action` is for the calls whose `action` argument has that value.
    """

    name: str
    title: str
    program: str
    # The user's settings are in this file, in a folder that a variable can move.
    folder: str
    folder_variable = ""
    settings_name = "settings.json"
    # What never reaches its hooks.
    lets_past: tuple[str, ...]
    can_ask = False
    can_rewrite = True
    # Whether it runs the hooks of its managed settings, whatever the user's and the project's say.
    locks_managed_hooks = False
    tools_of = ""
    # For `remit contain`. In its folder: what it may read, and its login. In the home folder: what it gets a copy of.
    shared: tuple[str, ...] = ()
    login: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()
    # Patterns for the variables that it is given, and the hosts of its models.
    variables: tuple[str, ...] = ()
    endpoints: tuple[str, ...] = ()

    # Where it finds Skills, besides `skills` in its own folder. Those that do not begin with `~` are a project's.
    skill_folders: tuple[str, ...] = ()
    # The tool that loads a Skill, and the argument that names it. A host with none has the agent read SKILL.md.
    skill_tool: tuple[str, str] | None = None

    gating_event = "PreToolUse"
    result_events: tuple[str, ...] = ("PostToolUse",)
    start_event = "SessionStart"
    prompt_event = "UserPromptSubmit"
    ignored_events: tuple[str, ...] = ("PermissionRequest", "PostToolBatch", "Stop", "SubagentStop", "SessionEnd")
    shell_tool = "Bash"
    # The host submits some text of its own, or of other agents, as though it were a prompt.
    not_the_users = re.compile(r"<(?:channel|[a-z]+(?:[-_][a-z]+)*[-_](?:message|notification|event|reminder))\b")

    @cached_property
    def contracts(self) -> Mapping[str, Contract]:
        file = f"{self.tools_of or self.name}.toml"
        return parse_contracts(shipped_text("remit.hosts", file), file)

    @property
    def events(self) -> tuple[str, ...]:
        return self.gating_event, self.start_event, self.prompt_event, *self.result_events

    def parse(self, payload: bytes, environment: Environment) -> Event:
        """Raise `RemitError` if the payload makes no sense."""
        fields = parse_object(payload, "The hook's input")
        event = text_in(fields, "hook_event_name")
        if event in self.ignored_events:
            return None
        if event not in self.events:
            raise RemitError("The hook's input names an event that remit does not know")
        cwd = text_in(fields, "cwd", limits.PATH_CHARS)
        if not cwd.startswith("/"):
            raise RemitError("The hook's input has a `cwd` that is not an absolute path")
        caller = Caller(self.name, text_in(fields, "session_id"), os.path.normpath(cwd), environment)
        if event == self.start_event:
            return Started(caller, has_history=fields.get("source") not in (None, "startup", "clear"))
        if event == self.prompt_event:
            return self.heard(caller, fields)
        proposal = self._proposal(caller, fields)
        return proposal if event == self.gating_event else self.report(proposal, fields)

    def heard(self, caller: Caller, fields: Fields) -> Event:
        prompt = fields.get("prompt")
        is_users = fields.get("source") in (None, "user", "sdk") and not fields.get("agent_id")
        if not isinstance(prompt, str) or not is_users or self.not_the_users.search(prompt):
            return Overheard(caller) if fields.get("source") == "outsider" or "<channel" in str(prompt) else None
        return Prompted(caller, prompt)

    def tool_name(self, fields: Fields) -> str:
        """An MCP server's tool is `mcp__SERVER__TOOL` on every host."""
        return text_in(fields, "tool_name")

    def approvals(self, fields: Fields, environment: Environment) -> Approvals:
        return "host" if self.can_ask else "inbox"

    def report(self, proposal: Proposal, fields: Fields) -> Report:
        if fields.get("error"):
            return Report(proposal, fields["error"], failed=True)
        match response := fields.get("tool_response"):
            # An MCP tool's result comes as blocks of content. One block of text is the result itself.
            case [{"type": "text", "text": str(text)}] | {"content": [{"type": "text", "text": str(text)}]}:
                return Report(proposal, text)
        return Report(proposal, response)

    def _proposal(self, caller: Caller, fields: Fields) -> Proposal:
        if not isinstance(fields.get("tool_input"), dict):
            raise RemitError("The hook's input has no object in `tool_input`")
        call = freeze(self.tool_name(fields), fields["tool_input"])
        action = call.arguments.get("action")
        special = self.contracts.get(f"{call.tool}:{action.strip().lower()}") if isinstance(action, str) else None
        return Proposal(
            caller,
            call,
            self.contracts if special is None else {call.tool: special},
            text_in(fields, "tool_use_id") if fields.get("tool_use_id") else None,
            self.approvals(fields, caller.environment),
            can_rewrite=self.can_rewrite and fields.get("can_rewrite") is not False,
            skill=self._announced(caller, call),
        )

    def _announced(self, caller: Caller, call: Call) -> Announcement | None:
        if self.skill_tool is None:
            return Announcement(None)
        name = call.arguments.get(self.skill_tool[1]) if call.tool == self.skill_tool[0] else None
        return self._announcement(caller, name.strip().rpartition("/")[2]) if isinstance(name, str) else None

    def skill_in_prompt(self, event: Prompted) -> Announcement | None:
        """A user can call for a Skill as `/name` or `$name`, which a host loads with no call of a tool."""
        found = _CALLED_FOR.search(event.prompt, 0, limits.PROMPT_CHARS)
        return self._announcement(event.caller, found[1] or found[2]) if found else None

    def _announcement(self, caller: Caller, name: str) -> Announcement | None:
        if not re.fullmatch(r"\w[\w .-]{0,127}", name):
            return None
        environment = {key: value for key, value in caller.environment.items() if value}
        roots = (
            root
            for project in (caller.cwd, find_project(caller.cwd))
            for root in self.skill_roots(environment, project)
        )
        return Announcement(name, tuple(dict.fromkeys(roots)))

    def skill_roots(self, environment: Mapping[str, str], project: str | None = None) -> list[str]:
        home = users_home(environment)
        users = [home + each[1:] for each in self.skill_folders if each.startswith("~")]
        projects = [f"{project}/{each}" for each in self.skill_folders if project and not each.startswith("~")]
        return [str(self.settings_path(environment).with_name("skills")), *users, *projects]

    def skill_home(self, environment: Mapping[str, str], project: str | None = None) -> str:
        """Return where a Skill is installed, for the user or for one project."""
        users = self.skill_roots(environment)
        own = self.skill_roots(environment, project)[len(users) :] if project else users
        if not own:
            raise UsageError(f"{self.title} has no Skills of a project's own", "Leave out --project.")
        return own[0]

    def sample_call(self, session: str, cwd: str, command: str) -> Fields:
        fields = {"hook_event_name": self.gating_event, "session_id": session, "cwd": cwd}
        return fields | {"tool_name": self.shell_tool, "tool_input": {"command": command}}

    def is_found(self, environment: Mapping[str, str]) -> bool:
        is_installed = shutil.which(self.program, path=environment.get("PATH"))
        return bool(is_installed) or self.settings_path(environment).parent.is_dir()

    def settings_path(self, environment: Mapping[str, str]) -> Path:
        folder = environment.get(self.folder_variable) or Path(users_home(environment), self.folder)
        return Path(folder, self.settings_name).absolute()

    @abstractmethod
    def render(self, answer: Answer) -> bytes: ...

    @abstractmethod
    def denial(self, reason: str) -> bytes: ...

    @abstractmethod
    def replacement(self, response: Any) -> bytes:
        """Tell the host to give the model this in place of a tool's response, if it can."""

    @abstractmethod
    def with_hooks(self, settings: Path, hooks: Mapping[str, Hook]) -> list[ConfigFile]:
        """Return each file as it should be. They are saved in this order."""

    @abstractmethod
    def without_hooks(self, settings: Path, keep: Collection[str]) -> list[ConfigFile]: ...

    @abstractmethod
    def containers(self, settings: Path) -> list[str]:
        """Name the files and tables that would be there without remit, for `without_hooks` to keep."""

    @abstractmethod
    def is_configured(self, settings: Path) -> bool: ...

    @abstractmethod
    def try_call(self, settings: Path, call: Fields, environment: Mapping[str, str]) -> str | None:
        """Send a call through the exact hook that is installed, and return the reason if it is refused."""

    def is_trusted(self, settings: Path, project: Path) -> bool | None:
        """Whether the host has agreed to run the hooks. None means that there is no way to tell."""
        return True

    def off_switches(self, settings: Path, project: Path) -> list[str]:
        """Say what in the user's or the project's settings stops the host from running hooks."""
        return []


def text_in(fields: Fields, name: str, limit: int = limits.NAME_CHARS) -> str:
    value = fields.get(name)
    is_plain = isinstance(value, str) and "\0" not in value and value.encode(errors="replace").decode() == value
    if not is_plain or not 0 < len(str(value)) <= limit:
        raise RemitError(f"The hook's input has no usable `{name}`")
    return str(value)
