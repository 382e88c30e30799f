"""An agent project with a scripted model, run in this process or by the installed command."""

import asyncio
import contextlib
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

PERMIT_ALL = "permit (principal, action, resource);\n"
BUILTINS = '[tools]\nbuiltin = ["read_file", "list_files", "search", "edit_file", "replace_in_file", "shell"]\n'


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
