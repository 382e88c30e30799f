"""An agent project with a scripted model, run in this process or by the installed command."""

import asyncio
import contextlib
import json
from dataclasses import replace

import msgspec

from remit.agents import scaffolding
from remit.agents.project import AgentProject
from remit.agents.running import Request, run_agents
from remit.agents.runtime import Runtime
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import TrustProject
from remit.gate.gate import Gate
from tests.support.model_server import Turn

PERMIT_ALL = "permit (principal, action, resource);\n"
BUILTINS = '[tools]\nbuiltin = ["read_file", "list_files", "search", "edit_file", "replace_in_file", "shell"]\n'
HOLD_SOME = '@hold("It is guarded") forbid (principal, action == Action::"file.write", resource) when { context.target like "*held*" };\n'


def script(*steps):
    """Return a task that says what the model is to do. A step is an answer, or a list of names with arguments."""
    return f"script {json.dumps(steps)}"


def writing(path, content="x"):
    return [["edit_file", {"path": path, "content": content}]]


def appending(path, line="x"):
    return [["shell", {"command": f"echo {line} >> {path}"}]]


def obey(heard):
    task = [each["content"] for each in heard.body["messages"] if each["role"] == "user"][-1]
    if "script [" not in task:
        return f"Heard: {task}"
    steps = json.JSONDecoder().raw_decode(task.partition("script ")[2])[0]
    turn = sum(bool(each.get("tool_calls")) for each in heard.body["messages"])
    step = steps[turn] if turn < len(steps) else "Done."
    return step if isinstance(step, str) else Turn(calls=list(map(tuple, step)))


class Studio:
    def __init__(self, user, model):
        self.user, self.model, self.root, self.events = user, model, user.project, []
        scaffolding.write_project(self.root, scaffolding.files_for(["assistant"], "tofu", ""), force=False)
        self.configure()

    def configure(self, more="", provider="openai", model=""):
        """`model` has more keys for the default model, and `more` has further tables."""
        url = self.model.url + "/v1" * (provider not in ("anthropic", "gemini"))
        table = f'[models.default]\nprovider = "{provider}"\nmodel = "scripted"\nbase_url = "{url}"\n{model}\n'
        self.write("remit.toml", f"{BUILTINS}{table}{more}\n")

    def write(self, name, text, *, is_trusted=True):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())
        if is_trusted:
            self.apply(TrustProject(str(self.root), AgentProject(self.root).signed))

    def agent(self, name, rules="", more=""):
        policy = f"policy own {{ {rules} }}" * bool(rules)
        self.write(f"agents/{name}.symbi", f"agent {name} {{\n{policy}\n{more}\n}}\n")

    def tool(self, name, template, more=""):
        head = f'[tool]\nname = "{name}"\nversion = "1"\ndescription = "A tool"\nbinary = "{template.split()[0]}"\n'
        self.write(
            f"tools/{name}.clad.toml", f"{head}{more}\n[command]\ntemplate = '{template}'\n[output]\nformat = 'text'\n"
        )

    def permit_all(self):
        self.write("policies/default.cedar", PERMIT_ALL)

    def serve_scripts(self):
        """Permit all but a write to a file with `held` in its name, and have the model obey each `script`."""
        self.write("policies/default.cedar", PERMIT_ALL + HOLD_SOME)
        self.model.plays(obey)

    def apply(self, change):
        with upkeep.first_use_lock(self.user.state), contextlib.closing(Gate(self.user.state)) as gate:
            return Admin(gate, "command-line").apply(change)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def run(self, *steps, agents="assistant", task="Do the task.", limits=None, **options):
        if steps:
            self.model.plays(*steps)

        async def play():
            runtime = Runtime(self.user.state, AgentProject(self.root))
            request = Request(tuple(agents.split(",")), task, listener=self.events.append, **options)
            try:
                bounds = msgspec.structs.replace(runtime.settings.run, **limits or {})
                return (await run_agents(runtime, replace(request, limits=bounds)))[0]
            finally:
                await runtime.close()

        return asyncio.run(play())

    def receipts(self, result, event=None):
        with upkeep.open_ledger(self.user.state) as ledger:
            found = list(ledger.newest_first("session", result.invocation_id))[::-1]
        return [each for each in found if event in (None, each.event)]

    @property
    def notes(self):
        return [each.text for each in self.events if each.kind == "note"]


def statuses(result):
    return [each.status for each in result.calls]


def rules(result):
    return [each.rule for each in result.calls_that("refused")]
