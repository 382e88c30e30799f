"""What all the runs of one project share. Use it from one event loop."""

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar, get_args

from remit.agents.models.client import Client
from remit.agents.models.routing import Router
from remit.agents.project import AgentProject, Definition, under_real_variables
from remit.agents.settings import Builtin
from remit.agents.tiers import tier_for
from remit.authority.terms import profile_text
from remit.core.errors import RemitError
from remit.core.home import Home, users_home
from remit.effects.repository import find_project
from remit.gate import projects, upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Issue
from remit.gate.gate import Gate
from remit.gate.requests import Caller
from remit.policy.cedar import Policies
from remit.policy.sources import permit_all
from remit.sandbox.running import cancelling
from remit.sandbox.tier import Tier
from remit.tools.dispatch import Parts
from remit.tools.project import Project, Tool
from remit.tools.toolbox import Toolbox

T = TypeVar("T")

_THREADS = 64
_PROVENANCE = '[provenance]\nunvouched = "hold"\n'
_TRUSTING = (
    "trust_project = true  # The project's files are not an outsider's text, and nothing local needs vouching.\n"
)


class Runtime:
    """`surface` names the folder of policies that applies as well. `model` and `tier` are the user's own choices."""

    def __init__(
        self,
        home: Home,
        project: AgentProject,
        *,
        surface: str = "run",
        model: str | None = None,
        tier: str | None = None,
    ) -> None:
        self.home, self.project, self.settings = home, project, project.settings
        with upkeep.first_use_lock(home):
            self.gate = Gate(home)
        self._trust = project.require_trust(self.gate.authority.current())
        self.policies, self.manifests = project.policies(surface), Project(project.root)
        self.variables = under_real_variables(project.variables)
        self.gate_project, self.client = find_project(str(project.root)), Client()
        self._loaded = self.manifests.manifests()
        for problem in filter(None, (each.problem for each in self._loaded)):
            raise RemitError(problem.removesuffix("."))
        self._tools: list[tuple[Tool, Parts | RemitError]] | None = None
        self._model, self._tier = model, tier
        self._threads, self._local, self._gates = ThreadPoolExecutor(_THREADS), threading.local(), [self.gate]

    async def close(self) -> None:
        await self.client.close()
        self._threads.shutdown()
        for gate in self._gates:
            gate.close()

    @cached_property
    def router(self) -> Router:
        return Router(self.settings.models, self.variables, self._model)

    @cached_property
    def forbids(self) -> Policies:
        """A set that permits whatever the project does not forbid."""
        return Policies([*(each for each in self.policies.policies if each.is_forbid), permit_all()])

    @property
    def trust(self) -> str | None:
        """The Trust that it began under, unless that has been revoked. One that replaced it leaves it standing."""
        authority = self.gate.authority.current()
        return self._trust if projects.trust_of(authority, str(self.project.root)) else None

    def caller(self, definition: Definition, session: str) -> Caller:
        return Caller(definition.principal, session, str(self.project.root), {"HOME": users_home(os.environ)})

    def tier(self, chain: tuple[Definition, ...]) -> tuple[Tier, str]:
        return tier_for(self.settings.sandbox, [each.agent.sandbox for each in chain], self._tier, self.project.root)

    def builtins_of(self, definition: Definition) -> Sequence[Builtin]:
        """A project that lists none has those that its policies name, so a blanket permit brings no new tool."""
        if self.settings.tools.builtin is not None:
            return self.settings.tools.builtin
        named = {name for policy in self.policies.policies if not policy.is_forbid for _, name in policy.actions or ()}
        wanted = (
            each
            for each in get_args(Builtin)
            if f"tool_call::{each}" in named or each in definition.rules.allowed_names
        )
        return [each for each in wanted if all(each != loaded.name for loaded in self._loaded)]

    def manifest_tools(self, toolbox: Toolbox) -> list[tuple[Tool, Parts | RemitError]]:
        """Return each tool with what runs beside it, or with why it cannot run."""
        if self._tools is None:
            self._tools = [(tool, self._parts(toolbox, tool)) for each in self._loaded for tool in each.tools]
        return self._tools

    def ensure_grant(self, definition: Definition, project: str | None = None) -> None:
        """An agent's first run in a project gives it a Grant from the `agent` profile, unless one has covered it."""
        scope = definition.principal, project or self.gate_project
        with upkeep.first_use_lock(self.home):
            if not self.gate.authority.current().has_ever_covered(*scope):
                # An agent that edits files must be able to act on what they say.
                trusting = _TRUSTING * bool(self.builtins_of(definition))
                terms = profile_text("agent").replace(_PROVENANCE, _PROVENANCE + trusting)
                Admin(self.gate, "command-line").apply(Issue(terms, "agent", *scope))

    async def in_thread(self, work: Callable[[Gate], T]) -> T:
        """Do blocking work, with a gate of the thread's own. Cancelling this ends its sandbox, and waits for that."""
        stop, context = threading.Event(), contextvars.copy_context()
        context.run(cancelling.set, stop)
        job = self._threads.submit(context.run, lambda: work(self._own_gate()))
        future = asyncio.wrap_future(job)
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            stop.set()
            if not job.cancel():
                with contextlib.suppress(Exception):
                    await asyncio.shield(future)
            raise

    def _parts(self, toolbox: Toolbox, tool: Tool) -> Parts | RemitError:
        try:
            parts = toolbox.trusted_parts(self.manifests, tool)
        except (RemitError, OSError) as error:
            return error if isinstance(error, RemitError) else RemitError(str(error))
        if parts.server and not parts.server.public_key_url and self.settings.schemapin.mode == "strict":
            return RemitError("[schemapin] is strict, and its server has no `public_key_url`")
        return parts

    def _own_gate(self) -> Gate:
        if not hasattr(self._local, "gate"):
            self._local.gate = Gate(self.home)
            self._gates.append(self._local.gate)
        gate: Gate = self._local.gate
        return gate
