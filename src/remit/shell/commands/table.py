"""Every command, and the help that is made from them."""

from typing import TYPE_CHECKING

from remit.agents.scaffolding import scaffolds
from remit.core.errors import RemitError
from remit.shell.commands import authoring, operating, running, serving, talking
from remit.shell.commands.authoring import drafting
from remit.shell.commands.base import Command, Handler
from remit.shell.lines import Line, Rows, hint, line, table

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

_KEYS = {
    "Enter, Ctrl+J": "Send the line; start another",
    "Tab": "Take a completion. They open after / and @",
    "Up, Down, Ctrl+R": "Go through the history; search it",
    "PgUp, PgDn": "Scroll. Hold Shift to select with the mouse",
    "Ctrl+G": "Open the holds",
    "Esc": "Stop what is running",
    "Ctrl+L, Ctrl+D": "Clear the screen; leave",
}


async def describe(work: "Workspace", wanted: str) -> None:
    if not wanted:
        work.say(first := hint("Plain text goes to the assistant, and @AGENT TEXT to an agent."), Line())
        for title, commands in _GROUPS.items():
            rows: Rows = [[(f"  {each.name} {each.usage}".ljust(25), "cyan"), each.about] for each in commands]
            work.say(line((title, "bold")), *table(rows), Line())
        work.say(
            line(("Keys", "bold")), *table([(f"  {name}".ljust(25), "cyan"), does] for name, does in _KEYS.items())
        )
        work.window.show_from(first)
    elif command := BY_NAME.get(f"/{wanted.lower().removeprefix('/')}"):
        work.say(line((f"{command.name} {command.usage}", "cyan")), line(f"{command.about}."))
        words = command.words(work) if callable(command.words) else command.words
        work.say(
            *(hint(f"{title}: {', '.join(each)}") for title, each in (("Takes", words), ("Also", command.also)) if each)
        )
    else:
        raise RemitError("There is no such command", "/help lists them.")


def _task(name: str, usage: str, about: str, run: Handler) -> Command:
    return Command(name, usage, about, run, takes_agents=True, takes_prose=True)


def _of_agent(name: str, usage: str, about: str, run: Handler) -> Command:
    return Command(name, usage, about, run, takes_agents=True)


def _draft(name: str, usage: str, about: str, request: str, example: str) -> Command:
    return Command(name, usage, about, drafting(request, f"{name} {example}"), takes_prose=True)


_GROUPS = {
    "Write": [
        _draft(
            "/spawn",
            "DESCRIPTION",
            "Draft an agent",
            "Draft an agent, with the tools and the policy that it needs",
            "an agent that keeps CHANGELOG.md",
        ),
        _draft("/tool", "DESCRIPTION", "Draft a tool's manifest", "Draft a tool", "count the words in a file"),
        _draft("/policy", "REQUIREMENT", "Draft a Cedar policy", "Draft a Cedar policy", "ask me before any edit"),
        _draft(
            "/behavior",
            "DESCRIPTION",
            "Draft instructions for an agent",
            "Draft an agent's instructions, in agents/NAME.md",
            "scribe writes in the past tense",
        ),
        Command(
            "/init",
            "[PROFILE|TEXT]",
            "Start a project",
            authoring.init,
            lambda _: list(scaffolds().profiles),
            takes_prose=True,
        ),
        Command("/draft", "", "Show the draft that has not been saved", authoring.show_draft),
        Command("/trust", "", "Read and sign what has changed in the project", authoring.trust),
        Command("/dsl", "[SOURCE]", "Check .symbi source as you type it", authoring.toggle_dsl, takes_prose=True),
    ],
    "Run": [
        _task("/run", "AGENT [TASK]", "Run an agent afresh", running.run),
        _task("/ask", "AGENT MESSAGE", "Talk to an agent, which remembers earlier turns", running.ask),
        _task("/send", "AGENT MESSAGE", "The same, in the background", running.send),
        _task("/chain", "A,B TASK", "Each works on the answer of the one before", running.team("chain")),
        _task("/parallel", "A,B TASK", "All work at once, and each answer is given", running.team("parallel")),
        _task("/race", "A,B TASK", "The first answer stops the others", running.team("race")),
        _task("/debate", "A,B TOPIC", "They answer each other, and the first concludes", running.team("debate")),
        Command("/agents", "", "List the agents", running.agents),
        Command(
            "/agent", "[AGENT|clear]", "Send what you type to one agent", running.focus, ["clear"], takes_agents=True
        ),
        _of_agent("/stop", "AGENT", "Stop its runs", running.stop),
        _of_agent("/pause", "AGENT", "Have its runs wait before their next call", running.pause),
        _of_agent("/resume-agent", "AGENT", "Let them go on", running.unpause),
        _of_agent("/destroy", "AGENT", "Delete an agent", authoring.destroy),
    ],
    "Inspect": [
        Command("/gate", "", "Read and answer held calls, as Ctrl+G does", operating.gate),
        Command(
            "/audit",
            "[FILTER|verify]",
            "List receipts by agent, verdict or age",
            operating.audit,
            ["verify", "inspect", "show", "hold", "deny"],
            takes_agents=True,
        ),
        _of_agent("/monitor", "[AGENT]", "Watch what agents do, as they do it", running.monitor),
        _of_agent("/logs", "[AGENT]", "Show the service's log, or what an agent did", operating.logs),
        _of_agent("/debug", "AGENT", "Show its definition, Grant and state", running.debug),
        _of_agent("/memory", "AGENT [QUERY]", "Search its notes", running.memory),
        Command("/doctor", "", "Check that everything works", operating.passing("doctor")),
        Command("/status", "", "Show the project, the model and the holds", talking.status),
    ],
    "Operate": [
        Command(
            "/tools",
            "[VERB]",
            "List, add, test and remove tools",
            authoring.tools,
            ["list", "add", "remove", "validate", "test", "schema"],
        ),
        Command(
            "/skills",
            "[VERB]",
            "List, scan, install and remove Skills",
            operating.skills,
            ["list", "scan", "install", "update", "remove"],
        ),
        Command(
            "/secrets",
            "[VERB]",
            "List, set and remove secrets",
            operating.secrets,
            ["list", "set", "check", "remove", "import"],
        ),
        Command("/cron", "[VERB]", "List, add, pause and remove schedules", serving.cron, serving.CRON_VERBS),
        Command("/channels", "", "List the chat channels", serving.channels),
        Command("/connect", "PLATFORM", "Connect a chat channel", serving.connect, serving.PLATFORMS),
        Command("/disconnect", "PLATFORM", "Disconnect one", serving.disconnect, serving.PLATFORMS),
        Command("/deploy", "TARGET [AGENT]", "Show the plan, ask, and deploy", operating.deploy, operating.TARGETS),
        Command("/attach", "URL", "Work with a running `remit up`", serving.attach, ["local"]),
        Command("/detach", "", "Come back to this machine", serving.detach),
    ],
    "Conversation": [
        Command("/snapshot", "[NAME]", "Keep this point, to come back to", talking.snapshot),
        Command(
            "/resume", "[NAME|ID]", "List saved conversations, or go on with one", talking.resume, talking.resumable
        ),
        Command("/new", "", "Start another", talking.new),
        Command("/branch", "", "Go on in a copy of this one", talking.branch, also=["/copy"]),
        Command("/export", "FILE", "Write what is shown to a new file", talking.export),
        Command("/context", "", "Show what is remembered, and its labels", talking.context),
        Command("/compact", "[TOKENS]", "Forget the oldest turns", talking.compact),
        Command("/cost", "", "Show the tokens used, and their price", talking.cost, also=["/tokens", "/usage"]),
        Command("/model", "[NAME]", "Show or choose the model", talking.model, lambda work: work.overview.models),
        Command("/clear", "", "Clear the screen, and forget nothing", talking.clear),
        Command("/help", "[COMMAND]", "Show this", describe, also=["/?", "/"]),
        Command("/quit", "", "Leave", talking.leave, also=["/exit"]),
    ],
}
COMMANDS = [each for commands in _GROUPS.values() for each in commands]
BY_NAME = {name: each for each in COMMANDS for name in (each.name, *each.also)}
