"""Puts a bundle's files in the state's project, where its agent can work and remember, and trusts exactly them."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from remit.authority.records import Trust
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.deploy.bundle import PROJECT, Manifest
from remit.gate import projects, upkeep
from remit.gate.admin import Admin
from remit.gate.changes import TrustProject
from remit.gate.gate import Gate

_GOVERNING = (".remit", "agents", "policies", projects.VARIABLES, projects.TYPES, projects.SCOPE, projects.SERVERS)


class _Installed(Struct, kw_only=True):
    format: Literal["remit-installed/1"] = "remit-installed/1"
    digest: str = ""
    files: list[str] = []


def install(bundle: Path, manifest: Manifest, digest: str, state: Path, home: Home) -> Path:
    """A restart changes nothing, so a Trust that was revoked stays so, and an edit is never signed by it."""
    root, record = state / "project", state / "installed.json"
    earlier = _Installed()
    if record.exists():
        refuse_newer(data := read_bytes(record, limits.SETTINGS_BYTES), record)
        try:
            earlier = msgspec.json.decode(data, type=_Installed)
        except ValueError:
            raise RemitError(f"{record} is damaged", "Remove it to install afresh.") from None
    with upkeep.first_use_lock(home), contextlib.closing(Gate(home)) as gate:
        records = gate.authority.current().records
        if earlier.digest == digest and any(isinstance(each, Trust) and each.project == str(root) for each in records):
            return root
        # So that a start that is cut short is done again, whichever bundle comes next.
        write_atomically(record, msgspec.json.encode(_Installed(files=earlier.files)))
        names = [name.removeprefix(PROJECT) for name in manifest.files if name.startswith(PROJECT)]
        _clear(root, [*earlier.files, *names], home.new_aside())
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(root / name, (bundle / PROJECT / name).read_bytes(), 0o644)
        signed = projects.own_files(str(root))
        found = {projects.from_project(name): digest_of(text) for name, text in signed.items()}
        for name, _ in sorted(found.items() ^ manifest.trusted.items()):
            raise RemitError(f"{root / name} is not as the bundle has it", "Move it away, and start again.")
        Admin(gate, "bundle").apply(TrustProject(str(root), signed))
    upkeep.record_notice(home, "deploy", manifest.agent, f"Installed the bundle {digest}", "bundle")
    write_atomically(record, msgspec.json.encode(_Installed(digest=digest, files=names)))
    return root


def _clear(root: Path, names: list[str], aside: Path) -> None:
    """Move away what an earlier bundle, or anyone else, put where it would count. The agent's own files stay."""
    others = (*projects.manifest_paths(root), *root.glob("*.symbi"))
    for name in (*_GOVERNING, *projects.SETTINGS, *(os.path.relpath(each, root) for each in others), *names):
        # A link or a file in place of a folder would lead the copy elsewhere.
        above = (each for each in reversed(Path(name).parents) if (root / each).is_symlink() or (root / each).is_file())
        if os.path.lexists(path := root / (found := next(above, name))):
            (aside / found).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            shutil.move(path, aside / found)
