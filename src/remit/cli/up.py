"""`remit up`."""

import asyncio
import contextlib
import os
import sys
from dataclasses import dataclass, fields
from socket import socket
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from remit.agents.project import AgentProject
from remit.cli import served, terminal
from remit.cli.served import Database
from remit.cli.terminal import Flag, Json, Port, say
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.core.labels import Sensitivity
from remit.core.text import counted
from remit.gate import upkeep
from remit.service import logs, ports

if TYPE_CHECKING:
    from remit.automation.keys import Key
    from remit.automation.node import Node
    from remit.service.http.serving import Listening

_TOKEN_VARIABLES = ("REMIT_API_TOKEN", "SYMBIONT_API_TOKEN")


@dataclass
class Http:
    """
    Parameters
    ----------
    token
        A key for HTTP input alone, or env:VARIABLE.
    cors_origins
        The origins whose pages may call HTTP input, with commas between.
    audit
        Changes nothing: every call has a receipt.
    """

    token: str | None = None
    cors_origins: str | None = None
    audit: Flag = False


@dataclass
class Slack:
    token: str | None = None
    signing_secret: str | None = None
    agent: str | None = None
    port: Port = 3100


@dataclass
class Teams:
    tenant_id: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    bot_id: str | None = None
    agent: str | None = None
    port: Port = 3200


@dataclass
class Mattermost:
    server_url: str | None = None
    token: str | None = None
    webhook_secret: str | None = None
    agent: str | None = None
    port: Port = 3300


_CHAT = Parameter(group="Chat, as in `remit chat connect`")


def up(
    *,
    port: Annotated[Port, Parameter(name=["--port", "-p"])] = 8080,
    bind: str = "127.0.0.1",
    http_port: Port | None = None,
    http_bind: str | None = None,
    http: Http | None = None,
    agent: str | None = None,
    database: Database = None,
    model: str | None = None,
    tier: str | None = None,
    grace: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=86_400))] = 25,
    serve_agents_md: Flag = False,
    preset: Annotated[Literal["dev-simple", "dev-full"] | None, Parameter(show=False)] = None,
    insecure_allow_all: Annotated[bool, Parameter(show=False)] = False,
    slack: Annotated[Slack | None, _CHAT] = None,
    teams: Annotated[Teams | None, _CHAT] = None,
    mm: Annotated[Mattermost | None, _CHAT] = None,
    json: Json = False,
) -> None:
    """Serve this project's agents: the API, HTTP input, schedules and chat. For several machines, share a PostgreSQL.

    Parameters
    ----------
    port
        The API's. 0 takes any that is free.
    bind
        The address that the API listens on.
    http_port
        The port for HTTP input, webhooks and chat. The default is 8081, and it may be the API's.
    http_bind
        The address that it listens on.
    agent
        The agent that HTTP input goes to. The default is the first.
    model
        Use this [models] table of remit.toml.
    tier
        Use this sandbox, in place of the project's.
    grace
        How many seconds a stop waits for the jobs that are running.
    serve_agents_md
        Describe the agents at /agents.md.
    """
    if insecure_allow_all:
        remedy = "To permit every call, write `permit (principal, action, resource);` in policies/ and trust that."
        raise UsageError("The gate cannot be switched off", remedy)
    project, home, http = served.project_here(), Home.locate(), http or Http()
    with upkeep.first_use_lock(home):
        project.require_trust(upkeep.read_authority(home))
    settings, chats = project.settings.http, {"slack": slack, "teams": teams, "mattermost": mm}
    origins = [each.strip() for each in http.cors_origins.split(",")] if http.cors_origins else settings.cors_origins
    if "*" in origins:
        raise UsageError("--http.cors-origins lists each origin, and cannot be *")
    logs.to_stderr()
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(ports.listen(bind, port, "Choose another with --port."))
        has_input = settings.enabled or http_port is not None
        wanted = [settings.port if http_port is None else http_port] * has_input
        wanted += (each.port for each in chats.values() if each)
        where, remedy = http_bind or settings.bind, "Choose another with --http-port, or the chat's own flag."
        inputs = [
            api if each == port != 0 else stack.enter_context(ports.listen(where, each, remedy)) for each in wanted
        ]

        async def serve() -> None:
            from remit.automation.node import Node
            from remit.service.http import serving

            node = Node(home, project.root, served.database_url(database), model=model, tier=tier)
            keys, first = _given_keys(node, project, http.token), agent or settings.agent
            first = first and node.roster.runnable(served.agent_in(node.roster, first))
            how = serving.Listening(api, inputs, keys, first, origins, serve_agents_md, grace, not has_input)
            if model:
                node.roster.runtime().router.choose(Sensitivity.PUBLIC)
            await _connect(node, {name: each for name, each in chats.items() if each})
            node.roster.find_obstacles()
            await serving.serve(node, how, lambda: _announce(node, how, json=json))

        asyncio.run(serve())


def _given_keys(node: "Node", project: AgentProject, for_input: str | None) -> list["Key"]:
    from remit.automation.keys import given_key

    tokens = {name: os.environ.get(name) or project.variables.get(name) for name in _TOKEN_VARIABLES}
    keys = [given_key(token.strip(), name, "admin") for name, token in tokens.items() if token]
    return keys + ([given_key(node.roster.secret(for_input), "--http.token", "sender")] if for_input else [])


async def _connect(node: "Node", chats: dict[str, Slack | Teams | Mattermost]) -> None:
    from remit.automation.chat.connecting import connect

    for platform, given in chats.items():
        config = {each.name: value for each in fields(given) if isinstance(value := getattr(given, each.name), str)}
        connect(node, node.roster, platform, platform, config, node.client)
    if chats:
        await node.reload()


def _announce(node: "Node", how: "Listening", *, json: bool) -> None:
    from remit.automation.keys import Keys

    roster, keys, inputs = node.roster, Keys(node.store), how.inputs and _url(how.inputs[0])
    problems, has_input = roster.problems, not how.is_chat_only
    if json:
        urls: dict[str, object] = {"api": _url(how.api), "http_input": inputs if has_input else None}
        urls |= {"chat": list(map(_url, how.inputs[has_input:]))}
        terminal.print_json(urls | {"worker": node.name, "agents": list(roster.agents), "problems": problems})
        return
    with node.store.reading() as tx:
        schedules = node.schedules.counts(tx).get("Active", 0)
    store = "PostgreSQL" if node.store.is_shared else "SQLite"
    say(
        ("remit is up", "bold green"),
        f", with {counted(len(roster.agents), 'agent')} and {counted(schedules, 'schedule')}, on {store}.",
    )
    rows = [["API", f"{_url(how.api)}/api/v1"]]
    if inputs and has_input:
        rows += [["HTTP input", inputs + roster.settings.http.path]] * (
            roster.settings.http.path not in roster.webhooks
        )
        rows += ([f"webhook {each.block.name}", inputs + path] for path, each in roster.webhooks.items())
    rows += ([each.platform, f"{inputs}/chat/{each.name}"] for each in roster.channels if each.is_started and inputs)
    terminal.table([[(f"  {name}", "dim"), url] for name, url in rows])
    for problem in problems:
        say((problem, "yellow"))
    if not (how.keys or keys.stored()):
        if sys.stdout.isatty():
            say("Your admin key, which is not shown again: ", (keys.create("admin", "admin", (), None)[1], "bold"))
        else:
            say(("There is no API key yet. Make one with: remit keys create NAME --role admin", "yellow"))
    if any(not each.getsockname()[0].startswith(("127.", "::1")) for each in (how.api, *how.inputs)):
        say(("It speaks plain HTTP beyond this machine, so put a TLS proxy in front of it.", "yellow"))
    sys.stdout.flush()


def _url(listener: socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
