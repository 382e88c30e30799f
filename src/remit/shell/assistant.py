"""The shell's own agent. It runs as any other does, and has one more tool, `draft`, which changes nothing."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import as_file, files
from typing import Any, get_args

import msgspec

from remit.agents.project import AgentProject, Definition
from remit.agents.results import EndedError, Event, Termination
from remit.agents.runtime import Runtime
from remit.agents.settings import Builtin
from remit.agents.tools.base import Done, Ready, Tool, schema_of, texts_of
from remit.core import limits
from remit.core.calls import freeze
from remit.core.data import shipped_text
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.policy.cedar import Policies
from remit.policy.sources import Policy, read_policies
from remit.shell.checking import ASSISTANT, PLACES, problems_of
from remit.shell.constraints import Constraints, read_constraints
from remit.shell.saving import Edit, text_at

_SCHEMA = schema_of({"path": f"One of: {PLACES}", "content": "The whole of the file"})
_ABOUT = "Check a file, and put it before the user, who alone can save it. Drafting a path again replaces its draft."
_MOST_PROBLEMS = 20


class AssistantRuntime(Runtime):
    """It may always answer, draft, and read the project's definitions. All else needs a permit of the project's."""

    def __init__(self, home: Home, project: AgentProject, rules: Constraints, model: str | None) -> None:
        project.add(_definition(project, rules), "the shell")
        super().__init__(home, project, surface="shell", model=model)
        self.policies = Policies([*self.policies.policies, *_own_policies()])

    def builtins_of(self, definition: Definition) -> Sequence[Builtin]:
        return list(dict.fromkeys(["read_file", *super().builtins_of(definition)]))


class Drafts:
    """Those of one run. `edits` has only what passed every check."""

    def __init__(self, project: AgentProject) -> None:
        self.rules, self.edits = read_constraints(project.root), dict[str, Edit]()
        self._project, self._failures, self._latest = project, 0, ""
        self.tool = Tool("draft", _ABOUT, _SCHEMA, self._prepare, runs_alone=True)

    def name_in(self, event: Event) -> None:
        """A draft has no effects by which a person could tell it from the next."""
        if event.call and event.call.tool == self.tool.name and event.call.status == "ran":
            event.call.what = self._latest

    def _prepare(self, given: Mapping[str, Any]) -> Ready:
        if self._failures >= limits.DRAFT_FAILURES:
            raise EndedError(Termination.ERROR, f"{self._failures} drafts did not pass, so it may try no more")
        call = freeze("draft", texts_of(_SCHEMA, given))

        async def dispatch(reserved: Reserved) -> Done:
            reserved.spend(call)
            text = call.arguments["content"].removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"
            return self._check(call.arguments["path"].removeprefix("./"), text)

        return Ready(call, Contract(result="own"), dispatch)

    def _check(self, path: str, text: str) -> Done:
        self.edits.pop(path, None)
        problems = problems_of(path, text, self._project, self.rules)[:_MOST_PROBLEMS]
        problems += [f"There are {limits.DRAFT_FILES} drafts already."] * (len(self.edits) >= limits.DRAFT_FILES)
        try:
            before = None if problems else text_at(self._project.root, path)
        except (RemitError, OSError) as error:
            problems = [str(error)]
        if problems:
            self._failures += 1
            more = "Correct it, and draft it again." if self._failures < limits.DRAFT_FAILURES else "Stop, and say why."
            return Done("\n".join([*problems, more]), failed=True, problem=problems[0].partition("\n")[0])
        self.edits[path], self._latest = Edit(path, before, text), path
        return Done("It passes. It is not saved: the user reads it once you have answered.")


def _definition(project: AgentProject, rules: Constraints) -> str:
    """Its own rule keeps it from the project's manifests and agents."""
    facts = {"files": sorted(project.texts), "builtin": project.settings.tools.builtin, "constraints": rules}
    prompt = f"{shipped_text('remit.shell', 'guide.md')}\nThis project: {msgspec.json.encode(facts).decode()}"
    tools = json.dumps(["draft", *get_args(Builtin)])
    return (
        f"metadata {{ system_prompt = {json.dumps(prompt)} }}\nagent {ASSISTANT} {{ policy own {{ allow: {tools} }} }}"
    )


@cache
def _own_policies() -> list[Policy]:
    with as_file(files("remit.shell") / "data" / "assistant.cedar") as path:
        return read_policies(path)
