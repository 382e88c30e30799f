"""The Skills in a folder."""

import os
from functools import partial
from pathlib import Path

from remit.core import limits
from remit.discovery.assets import Asset, Search
from remit.skills import finding, front_matter


def skills_in(search: Search, root: str | Path, owner: Asset | None) -> list[Asset]:
    found: list[Asset] = []
    with search.reading("skills", root):
        for folder, files in (
            finding.walk(Path(root), partial(search.report, "skills", root)) if os.path.isdir(root) else ()
        ):
            found += skill_at(search, folder, files, owner)
    return found


def skill_at(search: Search, folder: str, files: list[str], owner: Asset | None) -> list[Asset]:
    if (main := finding.main_file(files)) is None:
        return []
    path = os.path.join(folder, main)
    with search.reading("skill", path):
        # Opened so that a pipe of that name cannot make this wait.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            text = (file.read(limits.FRONT_MATTER_CHARS) or b"").decode("utf-8-sig", errors="replace")
        name = front_matter.field(text, "name") or os.path.basename(folder)
        asset = search.add(
            "skill", name, os.path.realpath(folder), owner, description=front_matter.field(text, "description")
        )
        for tool in () if asset.facts else front_matter.listed(text, "allowed-tools"):
            asset.note("declared", f"tool {tool}", f"allowed-tools in {path}")
        search.progress("Skills")
        return [asset]
    return []
