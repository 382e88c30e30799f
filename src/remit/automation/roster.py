"""What is being served: the project as it was trusted, the agents that were added, and the blocks of both.

A reload makes a new one, and jobs that are running keep the old.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from remit.agents.language.rules import compile_rules
from remit.agents.language.source import Schedule, Source, Webhook
from remit.agents.project import AgentProject
from remit.agents.runtime import Runtime
from remit.automation.chat.channels import among
from remit.automation.chat.rules import ChannelRules
from remit.automation.destinations import Chat, Delivery, Email, parse_destination
from remit.automation.instance import Instance
from remit.automation.registry import Registered
from remit.automation.schedules import Terms
from remit.automation.store import ConflictError, NotFoundError, id_of
from remit.automation.tokens import JwtCheck
from remit.automation.webhooks import steps_of
from remit.core.errors import RemitError, UsageError
from remit.core.labels import Sensitivity
from remit.core.text import shorten
from remit.policy.cedar import Judge
from remit.secrets import finding
from remit.secrets.names import SHARED

SURFACES = ("coordinator", "http-input")
_NEARLY_A_REFERENCE = re.compile(r"(?i)\s*(?:(?:env|vault|file):.*|\$\{\w+\})")


class Listed(NamedTuple):
    """One that is `registered` came through the API, and one that is `elsewhere` is not run here."""

    id: str
    name: str
    registered: Registered | None = None

    @property
    def is_elsewhere(self) -> bool:
        return self.registered is not None and self.registered.source is None


class Mounted(NamedTuple):
    block: Webhook
    agent: str


class Roster:
    """What is wrong with one file or block is in `problems`, and does not stop the others."""

    def __init__(
        self,
        instance: Instance,
        *,
        model: str | None = None,
        tier: str | None = None,
        without: Registered | None = None,
    ) -> None:
        self._instance, self._model, self._tier = instance, model, tier
        self.project = project = AgentProject(instance.root)
        self.settings, self.problems = project.settings, list(project.warnings)
        self.agents = {name: Listed(id_of("agent", name), name) for name in project.definitions}
        self.webhooks, self.schedules = dict[str, Mounted](), dict[str, Terms]()
        # A platform whose block cannot be enforced has None, and hears nothing.
        self.chat_rules: dict[str, list[tuple[ChannelRules | None, str | None]]] = {}
        self._runtimes, self._judges, self._unread = dict[str, Runtime](), dict[str, tuple[Judge, ...]](), list[str]()
        self.users = 0
        with instance.store.reading() as tx:
            self.revision = instance.registry.revision(tx)
            registered, self.channels = instance.registry.agents.newest(tx)[::-1], instance.channels.every(tx)
        for origin, source in project.sources():
            if isinstance(source, RemitError):
                self.problems.append(str(source))
                self._unread.append("*")
            else:
                self._mount(origin, source)
        for each in (each for each in registered if each != without):
            try:
                self.add(each)
            except RemitError as error:
                self.problems.append(f"The added agent {each.name} is not served. {error}")

    def add(self, registered: Registered) -> None:
        if any(name.lower() == registered.name.lower() for name in self.agents):
            raise ConflictError(f"There is already an agent {registered.name}", "Choose another name.")
        if registered.source is not None:
            [added] = self.project.add(registered.source, f"the agent {registered.name}", registered.name)
            self._mount(added.file, added.source)
        self.agents[registered.name] = Listed(registered.id, registered.name, registered)

    def put_in_force(self) -> None:
        """Raise `RemitError` unless the project is trusted as it was read. Then its schedules follow its blocks."""
        for surface in SURFACES:
            self.runtime(surface)
        with self._instance.store.writing() as tx:
            self._instance.schedules.follow(tx, self.schedules, self._unread)

    def take_what_is_gone(self) -> None:
        """For when no new roster can be made. What an admin has removed or changed must not stay in force."""
        with self._instance.store.reading() as tx:
            standing, self.channels = self._instance.registry.agents.newest(tx), self._instance.channels.every(tx)
        self.agents = {name: each for name, each in self.agents.items() if each.registered in (None, *standing)}

    def find_obstacles(self) -> None:
        """Add to `problems` what would make jobs fail, and can be known before there are any."""
        checks: list[tuple[str, Callable[[], object]]] = [
            ("", lambda: self.runtime().router.choose(Sensitivity.PUBLIC))
        ]
        checks += ((f"{name} cannot run. ", each.check_rules) for name, each in self.project.definitions.items())
        for block, agent in self.webhooks.values():
            checks.append((f"The webhook {block.name} answers 503. ", partial(self.secret, block.secret or "", agent)))
        for name, terms in self.schedules.items():
            checks.append((f"The schedule {name} cannot deliver. ", partial(self.check_delivery, terms.delivery)))
        checks += (("[http] refuses requests. ", each) for each in self._http_checks())
        for desk in self.settings.escalation.approval_channels:
            checks.append(("Holds cannot be announced. ", partial(among, self.channels, desk.platform)))
        for lead, check in checks:
            try:
                check()
            except RemitError as error:
                self.problems += [f"{lead}{error}"] * (f"{lead}{error}" not in self.problems)

    def check_delivery(self, delivery: Delivery) -> None:
        """Raise `RemitError` if a destination lacks its mail server or its channel."""
        own = self.settings.mail
        for each in delivery.channels:
            if isinstance(each, Email) and not ((each.smtp_host or own.host) and (each.sender or own.sender)):
                remedy = "Give [mail] in remit.toml a `host` and a `sender`."
                raise RemitError("There is no mail server or sender", remedy)
            if isinstance(each, Chat):
                among(self.channels, each.adapter_name)

    async def close(self) -> None:
        for runtime in self._runtimes.values():
            await runtime.close()

    @property
    def has_unread_files(self) -> bool:
        return "*" in self._unread

    def runtime(self, surface: str = SURFACES[0]) -> Runtime:
        if surface not in self._runtimes:
            home = self._instance.home
            self._runtimes[surface] = Runtime(home, self.project, surface=surface, model=self._model, tier=self._tier)
        return self._runtimes[surface]

    def find(self, wanted: str) -> Listed:
        """`wanted` is a name or an id."""
        fitting = (each for each in self.agents.values() if wanted.lower() in (each.id, each.name.lower()))
        if found := self.agents.get(wanted) or next(fitting, None):
            return found
        raise NotFoundError(f"There is no agent {shorten(wanted, 80)!r}")

    def runnable(self, wanted: str) -> str:
        if (found := self.find(wanted)).is_elsewhere:
            raise UsageError(f"{found.name} runs elsewhere, so it cannot be run here", "Send it a message.")
        return found.name

    def judges(self, names: Sequence[str]) -> tuple[Judge, ...]:
        """Return the policies that a schedule names. They can only tighten."""
        for name in (name for name in names if name not in self._judges):
            self._judges[name] = tuple(self._named(name))
        return tuple(judge for name in names for judge in self._judges[name])

    def secret(self, text: str, agent: str = SHARED) -> str:
        """Return what `vault://NAME` or `env:NAME` refers to. Any other text is the secret itself."""
        if text.startswith(("vault://", "file://")):
            return finding.find(finding.open_store(self._instance.home), agent, text).value
        if not text.startswith("env:"):
            # Taken as the secret itself, it would be one that anybody could guess.
            if _NEARLY_A_REFERENCE.fullmatch(text):
                raise RemitError("That reference to a secret is not in form", "Write vault://NAME or env:NAME.")
            return text
        if value := os.environ.get(text[4:]) or self.project.variables.get(text[4:].upper()):
            return value
        raise RemitError(f"The variable {text[4:]} is not set", "Set it here, or in .env.")

    def _http_checks(self) -> Iterator[Callable[[], object]]:
        http, rules = self.settings.http, self.settings.http.routing_rules
        yield from (partial(self.runnable, name) for name in (http.agent, *(each.agent for each in rules)) if name)
        yield from (partial(steps_of, path) for each in rules for path in each.json_field_equals)
        if http.webhook_verify:
            yield partial(self.secret, http.webhook_verify.secret)
        if http.jwt_public_key:
            yield partial(JwtCheck, http.jwt_public_key, http.jwt_audience)

    def _named(self, name: str) -> Iterator[Judge]:
        texts, is_known = self.project.texts, False
        if name and any(each.startswith(f"policies/{name}/") for each in texts):
            is_known = True
            yield self.project.policies(name)
        for source in (source for _, source in self.project.sources() if isinstance(source, Source)):
            blocks = (*source.policies, *(block for agent in source.agents for block in agent.policies))
            for block in (block for block in blocks if block.name == name):
                is_known = True
                yield compile_rules(replace(source, policies=(block,)), None)
        if not is_known and f"policies/{name}.cedar" not in texts:
            remedy = "Name a `policy` block, or a folder in policies/."
            raise UsageError(f"There is no policy {shorten(name, 80)!r}", remedy)

    def _mount(self, origin: str, source: Source) -> None:
        for schedule in source.schedules:
            try:
                self._mount_schedule(source, schedule)
            except RemitError as error:
                self._unread.append(schedule.name)
                self.problems.append(f"{origin}:{schedule.line}: the schedule {schedule.name} is not loaded. {error}")
        for webhook in source.webhooks:
            try:
                self._mount_webhook(source, webhook)
            except RemitError as error:
                self.problems.append(f"{origin}:{webhook.line}: the webhook {webhook.name} is not mounted. {error}")
        for channel in source.channels:
            rules = None
            try:
                rules = ChannelRules(channel)
            except RemitError as error:
                self.problems.append(f"{origin}:{channel.line}: {channel.platform} is not listened to. {error}")
            self.chat_rules.setdefault(channel.platform.lower(), []).append((rules, channel.default_agent))

    def _agent_of(self, source: Source, named: str | None) -> str:
        """A block that names none is for the agent beside it. So is every block of an added agent."""
        is_added = source.name not in self.project.files
        if (named is None or is_added) and not source.agents:
            raise RemitError("It names no agent", "Give it an `agent`.")
        return source.agents[0].name if named is None or is_added else self.runnable(named)

    def _mount_schedule(self, source: Source, block: Schedule) -> None:
        if block.name in self.schedules:
            raise RemitError("Another schedule has its name", "Rename one.")
        given = {"name": block.name, "agent": self._agent_of(source, block.agent), "one_shot": block.one_shot}
        times = {"cron": block.cron, "at": block.at, "timezone": block.timezone}
        try:
            terms = msgspec.convert({**block.options, **given, **times}, Terms)
            delivery = Delivery(tuple(map(parse_destination, re.findall(r"\S*[^\s,]", block.deliver or ""))))
        except ValueError as error:
            raise RemitError(str(error).replace("$.", ""), "See `remit docs schedules`.") from None
        terms = msgspec.structs.replace(terms, delivery=delivery, policies=tuple(filter(None, [block.policy])))
        terms.check()
        self.judges(terms.policies)
        self.schedules[block.name] = terms

    def _mount_webhook(self, source: Source, block: Webhook) -> None:
        path = "/" + block.path.strip().strip("/")
        if path in self.webhooks:
            raise RemitError(f"Another webhook has the path {path}", "Change one.")
        if block.filter:
            steps_of(block.filter.json_path)
        self.webhooks[path] = Mounted(block, self._agent_of(source, block.agent))
