import asyncio
import os

from remit.shell.commands.table import BY_NAME
from tests.support.model_server import call

SYMBIONTS = [
    "init",
    "spawn",
    "policy",
    "tool",
    "behavior",
    "run",
    "ask",
    "send",
    "chain",
    "parallel",
    "race",
    "debate",
    "agents",
    "agent",
    "monitor",
    "logs",
    "audit",
    "doctor",
    "memory",
    "debug",
    "pause",
    "resume-agent",
    "stop",
    "destroy",
    "gate",
    "tools",
    "skills",
    "cron",
    "channels",
    "connect",
    "disconnect",
    "secrets",
    "attach",
    "detach",
    "deploy",
    "snapshot",
    "resume",
    "export",
    "new",
    "branch",
    "copy",
    "compact",
    "context",
    "model",
    "cost",
    "tokens",
    "usage",
    "status",
    "dsl",
    "clear",
    "help",
    "quit",
    "exit",
]


async def test_with_no_model_the_rest_works(shell, user):
    # A project's files must not be imported by the commands that the shell starts.
    (user.project / "msgspec.py").write_text("raise SystemExit('planted')")
    async with shell() as seat:
        assert "No model is set up" in seat.shown
        for typed in ("hello", "/spawn a greeter", "/model"):
            assert "ANTHROPIC_API_KEY" in await seat.say(typed)
        assert "agents/worker.symbi" in await seat.say("/init multi-agent")
        for typed, expected in {
            "/run worker Go.": "ANTHROPIC_API_KEY",
            "/agents": "coordinator  ready",
            "/status": "2 agents, all signed",
            "/dsl agent a {": "the line:1:",
            "/dsl agent a { }": "It declares agent a",
            "/tools add greet": "Created tools/greet.clad.toml",
            "/export notes.txt": "Wrote",
            "/export msgspec.py": "is there already",
            "/spwan x": "Did you mean /spawn?",
            "/chain worker": "/chain first,second TASK",
            "/audit 'open": "not closed",
            "/memory worker": "read and signed tools/greet.clad.toml",
        }.items():
            assert expected in await seat.say(typed)
    assert "> /agents" in (user.project / "notes.txt").read_text()


async def test_every_command_of_symbionts_is_there_and_has_help(shell):
    async with shell() as seat:
        for name in SYMBIONTS:
            assert BY_NAME[f"/{name}"].about in await seat.say(f"/{name} --help")
        assert max(map(len, (await seat.say("/help")).split("\n"))) <= 78
        await seat.until("/spawn DESCRIPTION       Draft an agent")


async def test_teams(shell, studio):
    for name in ("one", "two"):
        studio.agent(name)
        studio.model.plays(lambda heard, name=name: f"{name} heard {heard.task.count('said:')}", agent=name)
    async with shell() as seat:
        assert "two\n│ two heard 1\n  The answer is two's." in await seat.say("/chain one, @two Go.")
        both = await seat.say("/parallel one,two Go.")
        assert (both.count("│ one heard 0"), both.count("│ two heard 0")) == (1, 1)
        assert "Completed" in await seat.say("/race one,two Go.")
        assert "The answer is one's." in await seat.say("/debate one,two Which?")
        assert "Started one, two as a debate" in await seat.say("/logs one")


async def test_pausing_memory_and_the_monitor(shell, studio):
    studio.agent("keeper", more='with memory = "persistent" {}')
    studio.permit_all()
    studio.model.plays(call("remember", text="The door code is blue."), "Kept.")
    async with shell() as seat:
        await seat.say("/pause keeper")
        seat.enter("/monitor keeper")
        seat.enter("/send keeper Remember it.")
        await seat.until("Started keeper")
        await seat.until(lambda: studio.model.heard)
        await asyncio.sleep(0.3)
        assert not (studio.root / "data").exists()
        seat.enter("/resume-agent keeper")
        await seat.until("Ended as completed")
        await seat.press("escape")
        assert "│ The door code is blue." in await seat.say("/memory keeper")
        assert "data/agents/keeper/memory.md" in await seat.say("/memory purge keeper")


async def test_a_model_is_chosen_by_its_table(shell, studio):
    studio.configure(f'[models.other]\nprovider = "openai"\nmodel = "second"\nbase_url = "{studio.model.url}/v1"')
    studio.model.plays("Hello.")
    async with shell() as seat:
        assert "There is no [models.third]" in await seat.say("/model third")
        await seat.say("/model other")
        await seat.say("hello")
        await seat.until("openai/second")
    assert studio.model.heard[0].body["model"] == "second"


async def test_an_edit_of_dot_env_reaches_the_next_run(shell, studio):
    studio.model.plays("Hello.")
    async with shell() as seat:
        for value in ("first", "second"):
            studio.write(".env", f"TOOLCLAD_SECRET_MAIL={value}\n")
            await seat.say("/run assistant")
            assert os.environ["TOOLCLAD_SECRET_MAIL"] == value
