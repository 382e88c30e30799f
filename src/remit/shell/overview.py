"""What is in the project now, for the status line, the side panel and completion."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from remit.agents.models.routing import Router
from remit.agents.project import AgentProject, Definition, under_real_variables
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import projects, upkeep
from remit.shell.lines import Line, hint, line


@dataclass
class Overview:
    """`problem` is why the project cannot be read, and `no_model` why it has no model."""

    agents: Mapping[str, Definition] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    unsigned: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    model: str = ""
    problem: RemitError | OSError | None = None
    no_model: RemitError | None = None
    listing: list[Line] = field(default_factory=list)


def look_at(home: Home, root: Path, model: str | None) -> Overview:
    try:
        project = AgentProject(root)
        found = Overview(project.definitions, sorted(project.texts), project.untrusted(upkeep.authority_or_empty(home)))
    except (RemitError, OSError) as error:
        return Overview(problem=error)
    found.models, found.listing = list(project.settings.models), _listing(found)
    variables = under_real_variables(project.variables)
    try:
        found.model = Router(project.settings.models, variables, model).usual.title
    except RemitError as error:
        found.no_model = error
    return found


def _listing(found: Overview) -> list[Line]:
    def named(folder: str, ending: str) -> dict[str, str]:
        own = (each for each in found.files if each.startswith(folder) and each.lower().endswith(ending))
        return {each[len(folder) : -len(ending)]: each for each in own}

    groups = {
        ("Agents", "/spawn"): {name: each.file for name, each in found.agents.items()},
        ("Tools", "/tool"): named("tools/", projects.MANIFEST),
        ("Policies", "/policy"): named("policies/", ".cedar"),
    }
    lines = []
    for (title, command), files in groups.items():
        lines.append(line((title, "bold")))
        lines += [
            line(name, (" unsigned" * (file in found.unsigned), "yellow"), lead="  ") for name, file in files.items()
        ]
        lines += [*[hint(f"  None yet: {command}")] * (not files), Line()]
    return lines
