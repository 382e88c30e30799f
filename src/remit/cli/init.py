"""`remit init`, `remit new` and `remit agents-md`."""

import contextlib
import json as jsonlib
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from remit.agents import scaffolding
from remit.agents.project import AgentProject
from remit.agents.scaffolding import scaffolds
from remit.cli import terminal
from remit.cli.terminal import Flag, Json, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.gate import projects, upkeep
from remit.gate.admin import Admin
from remit.gate.changes import TrustProject
from remit.gate.gate import Gate
from remit.sandbox.tiers import DEFAULT, TIERS
from remit.tools.project import root_of

agents_md = App(name="agents-md", help="Describe this project's agents in AGENTS.md.")

_Folder = Annotated[Path, Parameter(name="--dir")]
_SCHEMAPIN = ("tofu", "strict", "disabled")
_TIERS = (*TIERS, "podman", "landlock", "tier0", "tier1", "tier2", "tier3")


def init(
    *,
    profile: str | None = None,
    schemapin: str = "tofu",
    sandbox: str | None = None,
    firecracker_kernel: Path | None = None,
    firecracker_rootfs: Path | None = None,
    folder: _Folder = Path(),
    catalog: str | None = None,
    force: Flag = False,
    no_interact: Flag = False,
    no_docker_compose: Flag = False,
    json: Json = False,
) -> None:
    """Start an agent project, and sign what is written. Agents, policies and .env that are there already are kept.

    Parameters
    ----------
    profile
        assistant (the default), minimal, dev-agent, multi-agent or import.
    schemapin
        tofu, strict or disabled. With strict, an MCP server's tools must be signed.
    sandbox
        A tier: the default needs no Docker. Also docker, gvisor, firecracker, or Symbiont's tier0 to tier3.
    firecracker_kernel
        For firecracker, its kernel.
    firecracker_rootfs
        For firecracker, its root image.
    folder
        Where.
    catalog
        More agents, with commas between, or `list` to see them.
    force
        Write remit.toml although there are settings already.
    no_interact
        Ask nothing.
    no_docker_compose
        Write no compose file.
    """
    known = scaffolds()
    listed = {name: part.about for name, part in known.parts.items() if part.about}
    if catalog and catalog.lower() == "list":
        terminal.print_json(listed) if json else terminal.table(list(map(list, listed.items())))
        return
    if profile is None and not (no_interact or json or catalog) and sys.stdin.isatty():
        profile = _asked("Which profile?", [each for each in known.profiles if each != "import"], "assistant")
        sandbox = sandbox or _asked("Which sandbox?", [DEFAULT, "docker", "gvisor"], DEFAULT)
    profile = _one_of(profile or "assistant", list(known.profiles), "profile")
    more = [_one_of(each, list(listed), "agent in the catalog") for each in (catalog or "").split(",") if each.strip()]
    if profile == "import" and not more:
        raise RemitError("The profile `import` needs --catalog", f"Name some of: {', '.join(listed)}.")
    tables = _sandbox_tables(_one_of(sandbox or DEFAULT, _TIERS, "sandbox"), firecracker_kernel, firecracker_rootfs)
    names = list(dict.fromkeys([*known.profiles[profile], *more]))
    files = scaffolding.files_for(names, _one_of(schemapin, _SCHEMAPIN, "SchemaPin mode"), tables)
    if no_docker_compose:
        del files[scaffolding.COMPOSE]
    _start(folder, files, force=force, json=json)


def new(
    template: str | None = None,
    name: Path | None = None,
    /,
    *,
    listing: Annotated[bool, Parameter(name="--list", show_default=False)] = False,
    json: Json = False,
) -> None:
    """Start a project from a template, in a new folder.

    Parameters
    ----------
    template
        webhook-min, webscraper-agent, slm-first or rag-lite.
    name
        The folder. The default is the template's name.
    listing
        List the templates.
    """
    templates = scaffolds().templates
    if listing:
        terminal.print_json(templates) if json else terminal.table(list(map(list, templates.items())))
        return
    if template is None:
        raise UsageError("Say which template", "See `remit new --list`.")
    template = _one_of(template, list(templates), "template")
    if os.path.lexists(folder := name or Path(template)) and not (folder.is_dir() and not any(folder.iterdir())):
        raise RemitError(f"{folder} is there already", "Choose another name.")
    _start(folder, scaffolding.files_for([template], "tofu", ""), json=json, first=scaffolds().parts[template].first)


@agents_md.command
def generate(*, folder: _Folder = Path(), output: Path | None = None, json: Json = False) -> None:
    """Write the part of AGENTS.md that lists the agents. The rest of the file is left as it is.

    Parameters
    ----------
    folder
        The project.
    output
        Another file.
    """
    project = AgentProject(root_of(folder))
    project.check_sources()
    if not project.definitions:
        raise RemitError(f"There are no agents in {project.root / 'agents'}", "Start a project with `remit init`.")
    scaffolding.write_agents_md(path := output or project.root / "AGENTS.md", project.definitions.values())
    terminal.print_json({"path": str(path), "agents": list(project.definitions)}) if json else say(f"Wrote {path}.")


def _start(folder: Path, files: dict[str, str], *, json: bool, force: bool = False, first: str = "") -> None:
    home, root = Home.locate(), Path(os.path.realpath(folder))
    written = scaffolding.write_project(root, files, force=force)
    project = AgentProject(root)
    if project.definitions:
        scaffolding.write_agents_md(root / "AGENTS.md", project.definitions.values())
    with upkeep.first_use_lock(home), contextlib.closing(Gate(home)) as gate:
        # Whatever was here before is someone else's text, and a person has to read it.
        unread = [
            each
            for each in project.untrusted(gate.authority.current())
            if each not in written.made or written.made[each] != project.texts.get(each)
        ]
        if not unread:
            Admin(gate, "command-line").apply(TrustProject(str(root), project.signed))
    if json:
        facts = {"project": str(root), "written": list(written.made), "kept": written.kept, "trusted": not unread}
        terminal.print_json(facts | {"agents": list(project.definitions)})
        return
    for verb, style, names in (("wrote", "green", written.made), ("kept", "dim", written.kept)):
        for name in names:
            say((f"{verb:<7}", style), name)
    say((f"{'edited':<7}", "green"), ", ".join([".gitignore", *["AGENTS.md"] * bool(project.definitions)]))
    steps = [f"cd {shlex.quote(str(folder))}"] * (root != Path.cwd().resolve())
    steps += [f"remit trust    # to read and sign what was here already: {', '.join(unread[:3])}"] * bool(unread)
    steps += [f"# Put your model's API key in {projects.VARIABLES}"] * (not project.settings.models) + [first] * bool(
        first
    )
    agent = next(iter(project.definitions), None)
    steps += [
        f'remit run {agent} --input "What is in this project?"'
        if agent
        else "# Write an agent in agents/, and run `remit trust`"
    ]
    steps += ["remit up    # to serve its webhook"] * any(each.source.webhooks for each in project.definitions.values())
    say()
    say("Next:")
    for step in steps:
        say(f"  {step}")


def _sandbox_tables(tier: str, kernel: Path | None, rootfs: Path | None) -> str:
    text = f'[sandbox]\ntier = "{tier}"\n' * (tier != DEFAULT)
    if tier not in ("firecracker", "tier3"):
        return text
    if not (kernel and rootfs and kernel.is_file() and rootfs.is_file()):
        raise RemitError(
            "Firecracker needs a kernel and a root image", "Pass --firecracker-kernel and --firecracker-rootfs."
        )
    paths = (jsonlib.dumps(os.path.abspath(each), ensure_ascii=False) for each in (kernel, rootfs))
    return "{}\n[sandbox.firecracker]\nkernel_image_path = {}\nrootfs_path = {}\n".format(text, *paths)


def _one_of(given: str, choices: Sequence[str], what: str) -> str:
    """Symbiont exits with 1 for a bad value, so this is not a usage error."""
    if given.strip().lower() not in choices:
        raise RemitError(f"There is no {what} called {given!r}", f"Use one of: {', '.join(choices)}.")
    return given.strip().lower()


def _asked(question: str, choices: list[str], usual: str) -> str:
    while (answer := terminal.ask(f"{question} {', '.join(choices)} [{usual}]") or usual) not in choices:
        say(f"There is no {answer}.")
    return answer
