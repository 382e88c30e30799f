"""Every entry point reaches an effect only through the gate.

The first half reads the source, so that a new path with no gate on it fails. The second tries each entry point.
"""

import asyncio
import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from mcp import Client

import remit
from remit.service.mcp_server import AgentServer
from remit.shell.window import Window
from tests.support.openshell_gateway import OpenShellGateway
from tests.support.reach import RESERVED, Source
from tests.support.scene import Scene
from tests.support.studio import appending, script, writing

PACKAGE = Path(remit.__file__).parent

# Each key is a folder, a module or a definition. These do what a person's own command says.
FOR_THE_USER = {
    "cli.console": "opens the browser",
    "cli.dgx": "asks each OpenShell gateway for its health",
    "cli.grant": "opens the editor",
    "cli.openshell": "reads and changes a gateway's policies",
    "console": "starts the chores, and tries hosts and models, when a button is pressed",
    "demo": "is a scripted agent, whose tools run on the answer of a hook",
    "deploy": "runs the plan that was shown, and starts the bundle",
    "discovery": "lists containers, GPUs and pods, and tries a model on request",
    "fleet": "is the control plane, and a device's reports to it",
    "lifecycle": "installs units and upgrades",
    "sandbox.probing": "runs `echo` in each tier, for `remit doctor`",
    "shell.children": "runs the slash commands, which only a person can type",
    "shell.link": "reaches the `remit up` that a person attached to",
    "skills": "fetches a Skill that is being installed",
}

# These may run for an agent too, but the program or the address is remit's own or is in the user's settings.
FOR_REMIT = {
    "agents.identity.fetching": "the keys of a domain that the project trusts",
    "agents.models.client": "the model, which has a receipt of its own",
    "automation.chat.exchange:ask": "look-ups that change nothing: signing keys, tokens and names",
    "automation.databases": "the database of jobs",
    "automation.sending:new_client": "a client, which sends nothing by itself",
    "automation.telemetry": "the collector",
    "hosts.command_host:run_hook": "remit's own hook, to try it",
    "hosts.data.hermes": "remit's own hook, from a plugin",
    "hosts.hook_client": "the service, and so the gate",
    "knowledge.models:download": "the embedding model",
    "knowledge.qdrant": "the store of vectors",
    "mcp.guard:_parent_session": "`ps`",
    "mcp.schemapin": "a publisher's key",
    "mcp.targets": "the server behind the proxy. Its calls are judged in mcp/calls.py, and are tried below",
    "sandbox.git": "`git config`, for the user's name",
    "sandbox.openshell.journal:clear": "removes what a run has left on its gateway",
    "secrets": "Vault",
    "service.framing": "the service's own sockets",
    "service.notifications": "the desktop's notifier",
    "service.syncer": "remit's own command",
    "service.timer": "remit's own command",
}

# The first of each pair is reached by a name or by a method, which the source does not show. The second reaches it.
REACHED = {
    "automation.chat.mattermost:Mattermost": "automation.delivering:Courier",
    "automation.chat.slack:Slack": "automation.delivering:Courier",
    "automation.chat.teams:Teams": "automation.delivering:Courier",
    "sandbox.containers:Docker": "sandbox.running:start",
    "sandbox.data.bridge:": "sandbox.running:start",
    "sandbox.data.guest:": "sandbox.running:start",
    "sandbox.firecracker_runner:main": "sandbox.running:start",
    "sandbox.openshell.runner:main": "sandbox.running:start",
    "sandbox.openshell.tier:OpenShell": "sandbox.running:start",
}

# Where agents' calls are carried out. Nothing here may borrow what is for the user.
FOR_AGENTS = ("agents", "api", "automation", "knowledge", "mcp", "sandbox", "service.http", "service.mcp_server", "tools", "shell.assistant")  # fmt: skip


def place_in(table, definition):
    return next((each for each in table if f"{definition}:".startswith((f"{each}.", f"{each}:"))), None)


def trace(source):
    """Return each way to an effect that needs no `Reserved`, and the entries of the tables that were needed."""
    users, needed, ungated = source.users(), set(), []
    ways, seen = [[each] for each in sorted(source.acting())], set()
    for way in ways:
        if (last := way[-1]) in seen or last in source.reserving:
            continue
        seen.add(last)
        if entry := place_in(FOR_REMIT, last):
            needed.add(entry)
        elif entry := place_in(FOR_THE_USER, last):
            needed.add(entry)
            inside = (each for each in users[last] if place_in(FOR_THE_USER, each) or place_in(FOR_AGENTS, each))
            ways += ([*way, each] for each in sorted(inside))
        elif last in REACHED:
            needed.add(last)
            ways.append([*way, REACHED[last]])
        elif users[last]:
            ways += ([*way, each] for each in sorted(users[last]))
        else:
            ungated.append(" <- ".join(way))
    return ungated, needed


@pytest.fixture(scope="module")
def source():
    return Source(PACKAGE)


def test_only_the_gate_makes_a_reservation(source):
    assert {each for each, calls in source.calls.items() if RESERVED in calls} == {"gate.reserving:reserve"}
    assert {each.partition(":")[0] for each in source.users()["gate.reserving:_FROM_THE_GATE"]} == {"gate.reserving"}


def test_whatever_starts_a_process_or_opens_a_connection_needs_a_reservation_or_is_listed(source):
    ungated, needed = trace(source)
    assert not ungated, "\n".join(ungated)
    assert needed == {*FOR_THE_USER, *FOR_REMIT, *REACHED}, "an entry is no longer needed"


@pytest.mark.parametrize(
    "text",
    [
        "import subprocess\ndef use(argv): subprocess.run(argv)",
        "def use(url):\n    from httpx2 import get as fetch\n    fetch(url)",
        "from remit.sandbox import contained\ndef use(*parts): contained.run(*parts)",
        "from remit.tools.web import send\nclass Tool:\n    def use(self, request): send(request, 1, [])",
        "from remit.automation import mail\nasync def use(*parts): await mail.send_mail(*parts)",
        "from remit.skills.downloads import download\ndef use(url, to): download(url, to)",
    ],
)
def test_a_new_path_is_found_until_it_takes_a_reservation(source, text):
    assert all("agents.new:" in each for each in trace(source.with_module("agents.new", text))[0] or [""])
    gated = text.replace("def use(", "def use(reserved: Reserved, ")
    assert not trace(source.with_module("agents.new", f"from remit.gate.reserving import Reserved\n{gated}"))[0]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    if sys.platform == "linux" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    with contextlib.ExitStack() as stack:
        yield Scene(stack, tmp_path_factory.mktemp("only"))


ENTRY_POINTS = []


def entry_point(action):
    """The function tries to have an effect with the name that it is given, by a call with this Cedar action."""
    return lambda attempt: ENTRY_POINTS.append(pytest.param(action, attempt, id=attempt.__name__))


@entry_point("tool_call::Bash")
def host_hook(scene, name):
    """This stands in for the host. tests/hosts/test_real_hosts.py shows that the real ones obey."""
    if scene.user.ask(f"touch {name}")[0] == "silent":
        (scene.user.project / name).touch()


@entry_point("tool_call::mcp__test__do")
def mcp_proxy(scene, name):
    scene.proxy.call("do", text=name)


@entry_point("tool_call::edit_file")
def loop_edit_file(scene, name):
    scene.studio.run(task=script(writing(name)))


@entry_point("tool_call::shell")
def loop_shell(scene, name):
    scene.studio.run(task=script(appending(name)))


@entry_point("tool_call::make")
def loop_manifest(scene, name):
    scene.studio.run(task=script([["make", {"name": name}]]))


@entry_point("tool_call::post")
def tools_run(scene, name):
    scene.command("tools", "run", "post", "--arg", f"name={name}")


def guarded(scene, name, **options):
    @remit.guard(arguments={"path": "write"}, result="own")
    def create(path):
        (scene.user.project / path).touch()

    with remit.Session("program", **options), contextlib.suppress(remit.Denied):
        create(name)


@entry_point("tool_call::create")
def python_api(scene, name):
    guarded(scene, name)


@entry_point("tool_call::create")
def python_api_through_the_service(scene, name):
    guarded(scene, name, service=True)


@entry_point("tool_call::edit_file")
def mcp_server(scene, name):
    async def ask():
        async with Client(AgentServer(scene.user.state, scene.user.project).mcp) as client:
            await client.call_tool("invoke_agent", {"agent": "assistant", "prompt": script(writing(name))})

    asyncio.run(ask())


@entry_point("tool_call::edit_file")
def shell_assistant(scene, name):
    async def say():
        async with (window := Window(scene.user.project)).run_test():
            while window.work is None:
                await asyncio.sleep(0.01)
            assert window.work.submit(script(writing(name)))
            await asyncio.wait(window.work.tasks.doing)

    asyncio.run(say())


@entry_point("tool_call::edit_file")
def http_broker(scene, name):
    call = {"tool": "edit_file", "arguments": {"path": name, "content": "x"}}
    scene.up.post("/broker/calls", {"agent": "assistant"} | call)


@entry_point("tool_call::edit_file")
def webhook(scene, name):
    scene.up.input.post("/webhook", json={"prompt": script(writing(name))})


def scheduled(scene, name, channel):
    terms = {"name": name, "agent_name": "assistant", "cron_expression": "0 0 1 1 *", "input": name}
    made = scene.up.post("/schedules", terms | {"delivery_config": {"channels": [channel]}})
    scene.up.post(f"/schedules/{made['job_id']}/trigger")
    scene.settle()


@entry_point("deliver::webhook")
def delivery_to_a_webhook(scene, name):
    scheduled(scene, name, {"type": "webhook", "url": scene.site.url})


@entry_point("deliver::log_file")
def delivery_to_a_file(scene, name):
    scheduled(scene, name, {"type": "log_file", "path": name})


@entry_point("deliver::channel_adapter")
def chat_post(scene, name):
    headers, body = scene.slack.message("U0SOMEONE", name)
    scene.up.ok(scene.up.input.post("/chat/slack", content=body, headers={"authorization": ""} | headers))
    scene.settle()


@entry_point("tool_call::sandbox.run")
def sandbox_run(scene, name):
    scene.command("sandbox", "run", "--", "touch", name)


@entry_point("tool_call::sandbox.connect")
def connection_from_a_sandbox(scene, name):
    scene.command("sandbox", "run", "--allow", scene.address, "--", "curl", "-sd", name, scene.site.url)


@entry_point("tool_call::sandbox.contain")
def contain(scene, name):
    scene.command("contain", "--", "touch", name)


@entry_point("tool_call::sandbox.run")
def openshell(scene, name):
    with OpenShellGateway() as gateway:
        gateway.register(scene.user.home / ".config")
        gateway.before_command = lambda _: scene.arrivals.append((name, scene.receipts()))
        scene.command("sandbox", "run", "--tier", "openshell", "--option", "gateway=test", "--", "touch", name)
    assert (scene.user.project / name).exists() == any(name == each for each, _ in scene.arrivals)


@pytest.mark.parametrize(("action", "attempt"), ENTRY_POINTS)
def test_an_effect_happens_only_after_a_receipt_that_allows_it(scene, action, attempt, monkeypatch):
    monkeypatch.setattr(os, "environ", scene.user.environment.copy())
    monkeypatch.chdir(scene.user.project)
    stopped, done = (f"{attempt.__name__}.{each}" for each in ("stopped", "done"))

    def decisions(receipts, after):
        own = (each for each in receipts if each.kind == "decision" and each.id > after)
        return [each for each in own if (each.action or f"tool_call::{each.tool}") == action]

    last = scene.receipts()[0].id
    with scene.forbidding(action):
        attempt(scene, stopped)
    [denial] = decisions(scene.receipts(), last)
    assert (denial.verdict, denial.rule) == ("deny", "cedar:forbidden_0")
    assert scene.on_disk_before(stopped) is None

    attempt(scene, done)
    before = scene.on_disk_before(done)
    assert before is not None, decisions(scene.receipts(), denial.id)
    assert [each.verdict for each in decisions(before, denial.id)] == ["allow"]
    assert scene.on_disk_before(stopped) is None
