"""Folders that the user names: Skills, agents' manifests, MCP configs, and the layouts of Dify and PiAgent."""

import os
import re
from functools import partial
from pathlib import Path

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.home import users_home
from remit.discovery import settings
from remit.discovery.assets import Asset, Search
from remit.discovery.connectors.hosts import declare, link
from remit.discovery.connectors.mcp import servers_in
from remit.discovery.connectors.recognising import known
from remit.discovery.connectors.skills import skill_at, skills_in
from remit.discovery.settings import items, table, word, words
from remit.effects.scene import is_within
from remit.hosts.mcp_configs import Location
from remit.skills import finding

_COMPOSE = re.compile(r"(?:docker-)?compose(?:\.[\w-]+)?\.ya?ml")
_DIFY_IMAGE = re.compile(r"""(?m)^[ \t]*image:[ \t]*["']?((?:[\w.:-]+/)?langgenius/dify-[\w.:-]+)""")


def collect(search: Search) -> None:
    _piagent(search, Path(users_home(search.environment), ".piagent"))
    for root in search.scope.folders:
        with search.reading("folder", root):
            if root == "/":
                raise RemitError("The whole disk is too much to search. Name a folder")
            _search(search, Path(root))


def _search(search: Search, root: Path) -> None:
    roles: dict[str, Asset] = {}
    for folder, files in finding.walk(root, partial(search.report, "folder", root)):
        if os.path.basename(folder) == ".piagent":
            _piagent(search, Path(folder))
            continue
        for path in (Path(folder, name) for name in files if not os.path.islink(os.path.join(folder, name))):
            with search.reading("folder", path):
                if role := _file(search, path, has_role=folder in roles):
                    roles[folder] = role
        if finding.main_file(files):
            owner = max((each for each in roles if is_within(folder, each)), key=len, default="")
            skill_at(search, folder, files, roles.get(owner))


def _file(search: Search, path: Path, *, has_role: bool) -> Asset | None:
    """Return the role that the file describes, if it does."""
    name = path.name.lower()
    if name in ("mcp.json", ".mcp.json"):
        servers_in(search, Location(path, None, str(path.parent)), [])
    elif _COMPOSE.fullmatch(name) and (images := _DIFY_IMAGE.findall(read_text(path, limits.SETTINGS_BYTES))):
        search.add("framework", "dify", path, images=sorted(set(images))).guarded = False
    elif name in known().manifests and not has_role:
        values = {} if name.endswith(".md") else settings.read(search, "folder", path)
        role = search.add("role", word(values, "name") or path.parent.name, path, model=word(values, "model"))
        declare(role, values, path)
        settings.flag_tokens(role, values, path)
        return role
    return None


def _piagent(search: Search, folder: Path) -> None:
    if not os.path.isdir(folder):
        return
    framework = search.add("framework", "piagent", folder)
    framework.guarded, path = False, folder / "agents.json"
    settings.flag_tokens(framework, settings.read(search, "piagent", folder / "config.yaml"), folder / "config.yaml")
    values, skills = settings.read(search, "piagent", path), skills_in(search, folder / "skills", framework)
    listed = [(word(each, "name") or word(each, "id"), each) for each in items(values, "agents")]
    for name, entry in (*listed, *table(values, "agents").items()):
        role = search.add("role", name or "unnamed", path, framework, model=word(entry, "model"))
        link(role, words(entry, "skills"), skills)
