"""Each supported host, with its profiles, roles, projects, models and Skills."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from remit.core.home import users_home
from remit.core.redaction import recordable
from remit.discovery import settings
from remit.discovery.assets import Asset, Search, origin
from remit.discovery.connectors.skills import skills_in
from remit.discovery.models import models_in
from remit.discovery.settings import items, table, word, words
from remit.hosts.host import Host
from remit.hosts.registry import HOSTS
from remit.skills import front_matter

# The settings in which a host says what needs no prompt, or which tools an agent has.
_DECLARATIONS = (
    "permissions.allow", "permissions.deny", "permissions.defaultMode", "tools.allowed", "tools.exclude", "tools.allow",
    "tools.deny", "tools.profile", "approval_policy", "sandbox_mode", "toolsets", "platform_toolsets.cli",
)  # fmt: skip
_MCP_TABLES = ("mcpServers", "mcp_servers", "mcp")
# Where plugins' Skills are, in a host's own folder.
_PLUGINS = {
    "claude-code": "plugins/cache",
    "codex": "plugins/cache",
    "gemini-cli": "extensions",
    "openclaw": "extensions",
}


class Setup(NamedTuple):
    """A host, or one of its profiles. `environment` makes the host use it."""

    host: Host
    profile: str | None
    environment: Mapping[str, str]
    path: Path
    settings: dict[str, Any]


def setups(search: Search) -> Iterator[Setup]:
    for host in (each for each in HOSTS.values() if each.is_found(search.environment)):
        main = _setup(search, host, None, search.environment)
        yield main
        folder = main.path.parent
        if host.name == "codex":
            for name, own in table(main.settings, "profiles").items():
                yield main._replace(profile=name, settings=main.settings | table(own))
        others = {"hermes": folder.glob("profiles/*"), "openclaw": folder.parent.glob(".openclaw-*")}.get(host.name, ())
        for other in sorted(others):
            if os.path.exists(other / host.settings_name) or os.path.exists(other / "SOUL.md"):
                moved = {**search.environment, host.folder_variable: str(other)}
                yield _setup(search, host, other.name.removeprefix(".openclaw-"), moved)


def _setup(search: Search, host: Host, profile: str | None, environment: Mapping[str, str]) -> Setup:
    path = host.settings_path(environment)
    path = path.with_name("config.toml") if host.name == "codex" else path
    return Setup(host, profile, environment, path, settings.read(search, host.name, path))


def collect(search: Search) -> None:
    main = None
    for setup in setups(search):
        host, folder = setup.host, setup.path.parent
        if setup.profile is None:
            asset = main = search.add("host", host.name, folder, title=host.title)
        else:
            asset = search.add("profile", setup.profile, folder, main, host=host.name)
        with search.reading(host.name, folder):
            _describe(search, setup, asset)


def _describe(search: Search, setup: Setup, asset: Asset) -> None:
    host, folder, values = setup.host, setup.path.parent, setup.settings
    declare(asset, values, setup.path)
    for model in models_in(host.name, values, setup.environment):
        search.add("model", model.name, setup.path, asset, provider=model.provider, address=origin(model.address))
    if setup.profile and host.name == "codex":
        return
    _flag_tokens(asset, values, setup.path)
    roots: list[str | Path] = [
        *host.skill_roots(setup.environment),
        *(folder / each for each in [_PLUGINS.get(host.name)] if each),
    ]
    roots += [
        _path(setup, each)
        for each in (*words(values, "skills", "external_dirs"), *words(values, "skills", "load", "extraDirs"))
    ]
    skills = [
        skill
        for root in (*roots, *["/etc/codex/skills"] * (host.name == "codex"))
        for skill in skills_in(search, root, asset)
    ]
    _roles_in(search, folder / "agents", asset, skills)
    for name, entry in _listed_roles(search, setup):
        _role(search, setup, asset, name, entry, skills)
    for path in _projects(search, setup):
        with search.reading("project", path):
            _project(search, setup, asset, path, skills)


def declare(asset: Asset, values: dict[str, Any], path: object) -> None:
    for name in _DECLARATIONS:
        for each in words(values, *name.split(".")) or filter(None, [word(values, *name.split("."))]):
            asset.note("declared", f"{name}: {each}", str(path))


def link(role: Asset, names: list[str] | None, skills: list[Asset]) -> None:
    """With no list of `names`, a role has every Skill."""
    for skill in skills:
        if (
            names is None or skill.name in names or os.path.basename(skill.path) in names
        ) and role.id not in skill.used_by:
            skill.used_by.append(role.id)
    if names:
        role.details["skills"] = names


def _flag_tokens(asset: Asset, values: dict[str, Any], path: Path) -> None:
    """A token in an MCP server's entry is that server's finding."""
    settings.flag_tokens(asset, {key: each for key, each in values.items() if key not in _MCP_TABLES}, path)


def _path(setup: Setup, text: str) -> Path:
    home = users_home(setup.environment)
    return setup.path.parent / (home + text[1:] if text.startswith("~") else text).replace("\0", "")


def _listed_roles(search: Search, setup: Setup) -> list[tuple[str, dict[str, Any]]]:
    values = setup.settings
    if setup.host.name == "workbuddy":
        listed = items(settings.read(search, "workbuddy", setup.path.with_name("buddies.json")), "buddies")
    else:
        listed = items(values, "agents", "list")
    named: list[tuple[str, dict[str, Any]]] = [
        (word(each, "id") or word(each, "name") or "unnamed", each) for each in listed if isinstance(each, dict)
    ]
    named += [(name, table(each)) for name, each in table(values, "agents", "entries").items()]
    return [("main", {})] if not named and setup.host.name == "openclaw" else named


def _role(search: Search, setup: Setup, owner: Asset, name: str, entry: dict[str, Any], skills: list[Asset]) -> None:
    entry = table(setup.settings, "agents", "defaults") | entry
    model = word(entry, "model") or word(entry, "model", "primary")
    role = search.add("role", name, setup.path, owner, model=model, role=word(entry, "role"))
    declare(role, entry, setup.path)
    if setup.host.name == "openclaw":
        workspace = _path(setup, word(entry, "workspace") or "workspace")
        skills = skills + [
            each for root in ("skills", ".agents/skills") for each in skills_in(search, workspace / root, None)
        ]
    link(role, words(entry, "skills") if "skills" in entry else None, skills)


def _roles_in(search: Search, folder: Path, owner: Asset, skills: list[Asset]) -> None:
    """Sub-agents, each described by a Markdown file."""
    for path in sorted(each for each in folder.glob("*.md") if each.is_file()):
        with search.reading("role", path), path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(8192)
            role = search.add(
                "role",
                front_matter.field(text, "name") or path.stem,
                path,
                owner,
                model=front_matter.field(text, "model"),
            )
            for tool in front_matter.listed(text, "tools"):
                role.note("declared", f"tool {tool}", str(path))
            link(role, list(map(recordable, front_matter.listed(text, "skills"))), skills)


def _projects(search: Search, setup: Setup) -> list[str]:
    folder, known = setup.path.parent, list(table(setup.settings, "projects"))
    if setup.host.name == "claude-code":
        state = (
            folder / ".claude.json" if setup.environment.get("CLAUDE_CONFIG_DIR") else folder.with_name(".claude.json")
        )
        known += table(settings.read(search, "claude-code", state), "projects")
    if setup.host.name == "gemini-cli":
        known += table(settings.read(search, "gemini-cli", folder / "projects.json"), "projects")
    here = search.scope.project
    if (
        here
        and setup.host.name != "openclaw"
        and any(os.path.isdir(f"{here}/{each.partition('/')[0]}") for each in setup.host.skill_folders)
    ):
        known.append(here)
    return [
        each
        for each in dict.fromkeys(known)
        if os.path.isabs(each) and os.path.isdir(each) and Path(each) != folder.parent
    ]


def _project(search: Search, setup: Setup, owner: Asset, path: str, skills: list[Asset]) -> None:
    host = setup.host
    project = search.add("project", os.path.basename(path) or path, path, owner)
    roots = host.skill_roots(setup.environment, path)[len(host.skill_roots(setup.environment)) :]
    own = [skill for root in roots for skill in skills_in(search, root, project)]
    _roles_in(search, Path(path, host.folder, "agents"), project, skills + own)
    for file in (Path(path, host.folder, name) for name in ("settings.json", "settings.local.json")):
        values = settings.read(search, "project", file)
        declare(project, values, file)
        _flag_tokens(project, values, file)
