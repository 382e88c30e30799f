"""Serves a project's agents to an MCP client, with Symbiont's tools. The client is a model, and so an outsider."""

import asyncio
import functools
import json
import os
import re
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

import remit
from remit.agents.language.source import Source, SourceError, parse
from remit.agents.project import AgentProject
from remit.agents.results import RunResult, Termination
from remit.agents.running import Request, run_agents
from remit.agents.runtime import Runtime
from remit.agents.screening import screened
from remit.automation.checking import source_problems
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.home import Home
from remit.core.labels import Sensitivity
from remit.core.redaction import MASK
from remit.gate import projects, upkeep
from remit.mcp.schemapin import load_key

_SCHEDULE = ("name", "cron", "at", "timezone", "agent", "policy", "one_shot", "deliver")
_CHANNEL = ("name", "platform", "workspace", "channels", "default_agent")


class AgentServer:
    """Each call reads the project again, so an edit or a revoked Trust counts at once. Docstrings go to the client."""

    def __init__(self, home: Home, root: Path, wait: float = 0) -> None:
        self._home, self._root, self._wait = home, Path(os.path.realpath(root)), wait
        self._runs: set[asyncio.Task[RunResult]] = set()
        self.mcp = MCPServer("remit", version=remit.__version__, log_level="WARNING")
        self.mcp.add_tool(_for_client(self.invoke_agent), structured_output=False)
        for tool in (self.list_agents, self.parse_dsl, self.get_agent_dsl, self.get_agents_md, self.verify_schema):
            self.mcp.add_tool(
                _for_client(tool), annotations=ToolAnnotations(read_only_hint=True), structured_output=False
            )

    async def serve(self) -> None:
        """Serve on standard input and output, until they close or a signal comes."""
        loop, signalled = asyncio.get_running_loop(), asyncio.Queue[int]()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, signalled.put_nowait, number)
        stopping = asyncio.create_task(self._stop_at(signalled))
        try:
            await self.mcp.run_stdio_async()
        finally:
            stopping.cancel()

    async def _stop_at(self, signalled: asyncio.Queue[int]) -> None:
        number = await signalled.get()
        signal.signal(number, signal.SIG_DFL)
        await _stop(*self._runs)
        # Nothing else would wake the thread that waits on standard input.
        signal.raise_signal(number)

    async def invoke_agent(self, agent: str, prompt: str, system_prompt: str | None = None) -> str:
        """Run an agent on a prompt, under its policies, and return its answer. `system_prompt` goes ahead of it."""
        if len(self._runs) >= limits.MCP_RUNS:
            raise RemitError(f"{limits.MCP_RUNS} agents are running already", "Try again when one has answered.")
        # As a real system prompt, it would give the client the voice of the agent's author.
        task = f"{system_prompt}\n\n{prompt}" if system_prompt else prompt
        request = Request((_checked(agent),), task, wait=self._wait, outsider="an MCP client")
        run = asyncio.create_task(self._run(request))
        self._runs.add(run)
        run.add_done_callback(self._runs.discard)
        try:
            result = await asyncio.shield(run)
        except asyncio.CancelledError:
            # The SDK cancels every later wait too, and the run must still end its sandboxes and record how it ended.
            with anyio.CancelScope(shield=True):
                await _stop(run)
            raise
        if result.label is not Sensitivity.PUBLIC:
            problem = f"The run {result.invocation_id} read {result.label} data, so its answer is kept from this client"
            raise RemitError(problem, "Ask the user to run the agent with `remit run`.")
        if result.termination is not Termination.COMPLETED:
            raise RemitError(f"The run {result.invocation_id} ended as {result.termination}: {result.problem}")
        return result.answer

    async def _run(self, request: Request) -> RunResult:
        project = AgentProject(self._root)
        runtime = Runtime(self._home, project, surface="coordinator")
        try:
            project.export_secrets()
            return (await run_agents(runtime, request))[0]
        finally:
            await runtime.close()

    async def list_agents(self) -> str:
        """List this project's agents."""
        definitions = AgentProject(self._root).definitions.values()
        return _json(
            [
                {
                    "name": each.name,
                    "file": each.file.removeprefix("agents/"),
                    "description": each.meta("description"),
                    "has_schedules": bool(each.source.schedules),
                    "has_channels": bool(each.source.channels),
                }
                for each in definitions
                if self._stays_in(each.file, "agents", projects.SOURCES)
            ]
        )

    async def parse_dsl(self, file: str | None = None, content: str | None = None) -> str:
        """Check .symbi source, and return its blocks or its errors. Give `content`, or a `file` in agents/."""
        if file is None and content is None:
            raise RemitError("Give `file` or `content`")
        name, text = ("<inline>", content or "") if file is None else (file, self._agent_file(file))
        try:
            return _json({"source": name, "has_errors": False} | _outline(parse(text, name)))
        except SourceError as error:
            return _json({"source": name, "has_errors": True, "errors": [str(error)]})

    async def get_agent_dsl(self, agent: str) -> str:
        """Return the .symbi file that defines an agent, with its secrets masked."""
        project = AgentProject(self._root)
        # Otherwise a syntax error would quote whatever a link leads to.
        project.files = [each for each in project.files if self._stays_in(each, "agents", projects.SOURCES)]
        source = project.definition(_checked(agent)).source
        text = source.text
        for setting in (node for hook in source.tree.all("webhook") for node in hook.children if node.text == "secret"):
            for value in (each for each in setting.children if "vault://" not in each.text):
                text = text.replace(source.text[setting.start : value.end], f'secret "{MASK}"')
        return text

    async def get_agents_md(self) -> str:
        """Return this project's AGENTS.md."""
        if not self._stays_in("AGENTS.md", "", (".md",)):
            raise RemitError("This project has no AGENTS.md", "The user can write one with `remit agents-md generate`.")
        return read_text(self._root / "AGENTS.md", limits.SETTINGS_BYTES)

    async def verify_schema(self, schema: str, public_key_url: str) -> str:
        """Check the SchemaPin `signature` in a tool's definition, given as JSON, with a key that the project lists."""
        project = AgentProject(self._root)
        # An address of the client's choosing would be a request to anywhere, that no gate had judged.
        if public_key_url not in project.settings.schemapin.keys:
            remedy = "Ask the user to add it to `keys` under [schemapin] in remit.toml."
            raise RemitError("This project does not list that key", remedy)
        project.require_trust(upkeep.authority_or_empty(self._home))
        try:
            definition = json.loads(schema) if len(schema) <= limits.MCP_DEFINITION_BYTES else None
        except (ValueError, RecursionError):
            definition = None
        if not isinstance(definition, dict):
            raise RemitError(f"`schema` is not a JSON object of at most {limits.MCP_DEFINITION_BYTES:,} characters")
        source = public_key_url if "://" in public_key_url else str(self._root / public_key_url)
        key = await asyncio.to_thread(load_key, source)
        is_valid = key.has_signed(definition)
        return _json(
            {
                "verified": is_valid,
                "message": "The key signed it" if is_valid else "It has no signature by this key",
                "schema_hash": digest_of(schema).removeprefix("sha256:"),
                "public_key_url": public_key_url,
                "signature": {"algorithm": "ECDSA_P256", "key_fingerprint": key.fingerprint, "valid": is_valid},
            }
        )

    def _agent_file(self, file: str) -> str:
        for name in (os.path.normpath(file), os.path.normpath(f"agents/{file}")):
            if name.startswith("agents/") and self._stays_in(name, "agents", projects.SOURCES):
                return read_text(self._root / name, limits.SOURCE_BYTES)
        raise RemitError("That is not a .symbi or .dsl file in agents/", "Pass other text as `content`.")

    def _stays_in(self, name: str, folder: str, suffixes: tuple[str, ...]) -> bool:
        """A repository can hold a link to any file of the user's."""
        if not os.path.isfile(self._root / name):
            return False
        path = Path(os.path.realpath(self._root / name))
        return path.is_relative_to(self._root / folder) and path.name.lower().endswith(suffixes)


def _for_client(tool: Callable[..., Awaitable[str]]) -> Callable[..., Awaitable[str]]:
    @functools.wraps(tool)
    async def answer(**arguments: Any) -> str:
        try:
            return _screened(await tool(**arguments))
        except (RemitError, OSError) as error:
            raise ToolError(_screened(str(error))) from None

    return answer


def _checked(agent: str) -> str:
    """The project would also take a path."""
    if len(agent) > limits.NAME_CHARS or not re.fullmatch(r"[\w.-]+", agent):
        raise RemitError("There is no agent with a name like that", "Use `list_agents`.")
    return agent


def _screened(text: str) -> str:
    return screened(text).encode(errors="replace").decode()


async def _stop(*runs: asyncio.Task[RunResult]) -> None:
    for run in runs:
        if not run.cancelling():
            run.cancel()
    await asyncio.gather(*runs, return_exceptions=True)


def _outline(source: Source) -> dict[str, Any]:
    return {
        "metadata": source.metadata,
        "agents": [each.name for each in source.agents],
        "with_blocks": [
            {
                "sandbox_tier": each.sandbox,
                "timeout": each.timeout,
                "attributes": [{"name": name, "value": value} for name, value in each.settings.items()],
            }
            for each in source.agents
            if each.node.all("with")
        ],
        "schedules": [{name: getattr(each, name) for name in _SCHEDULE} for each in source.schedules],
        "channels": [{name: getattr(each, name) for name in _CHANNEL} for each in source.channels],
        "warnings": list(map(str, source_problems(source))),
    }


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)
