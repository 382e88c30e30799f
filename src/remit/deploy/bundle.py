"""A bundle: an agent's files, this remit, a Dockerfile and an entry point, under one manifest of digests."""

import gzip
import io
import os
import shlex
import sys
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Literal

import msgspec
from msgspec import Struct

import remit
from remit.core.calls import digest_of
from remit.core.data import shipped_text
from remit.core.errors import RemitError, UsageError
from remit.core.files import write_atomically
from remit.deploy import own_code
from remit.deploy.contents import Contents
from remit.deploy.needs import Needs
from remit.gate import projects

MANIFEST = "bundle.json"
PROJECT = "project/"
BASE_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"

_START = "start"
# Debian's package for each program that tools often name. Any other needs --package.
_PACKAGES = {name: name for name in ("curl", "wget", "jq", "git", "make", "sqlite3", "file", "npm", "ruby")}
_PACKAGES |= {"node": "nodejs", "npx": "npm", "rg": "ripgrep", "psql": "postgresql-client", "ssh": "openssh-client"}
_PACKAGES |= {"/usr/bin/python3": "python3"}
# Starting a bundle in place leaves keys beside it, which must reach no builder.
_IGNORED = b"/state\n/.venv\n**/__pycache__\n"


class Manifest(Struct, frozen=True, kw_only=True):
    """`trusted` has what a Trust would hold for each signed file, by its path from the project's root."""

    format: Literal["remit-deployment/1"] = "remit-deployment/1"
    remit: str
    agent: str
    agents: list[str]
    tier: str | None
    secrets: list[str]
    variables: dict[str, str]
    trusted: dict[str, str]
    files: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, bytes]

    @property
    def digest(self) -> str:
        return digest_of(self.files[MANIFEST])

    def write(self, path: Path) -> None:
        """Write an archive if the name says so, and otherwise a folder. Nothing is written over."""
        name = path.name.lower()
        if name.endswith((".zip", ".bz2", ".xz", ".zst")):
            raise UsageError(f"remit does not write {path.suffix} files", "Name a .tar.gz, a .tar or a folder.")
        is_archive = name.endswith((".tar", ".tar.gz", ".tgz"))
        if os.path.lexists(path) and (is_archive or not path.is_dir() or any(path.iterdir())):
            raise RemitError(f"{path} is there already", "Choose another name, or remove it.")
        if is_archive:
            path.parent.mkdir(parents=True, exist_ok=True)
            data = self._archive() if name.endswith(".tar") else gzip.compress(self._archive(), mtime=0)
            write_atomically(path, data, 0o644, replace=False)
            return
        for each, data in self.files.items():
            (file := path / each).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            file.chmod(_mode(each))

    def _archive(self) -> bytes:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, data in self.files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode = len(data), _mode(name)
                archive.addfile(entry, io.BytesIO(data))
        return buffer.getvalue()


def build(
    contents: Contents,
    needs: Needs,
    variables: Mapping[str, str],
    base: str,
    packages: Sequence[str],
    extras: list[str],
) -> Bundle:
    """The same inputs give the same bytes."""
    wanted = own_code.requirements(["up", *extras, *["knowledge"] * contents.project.settings.drift.is_on])
    files = {
        "Dockerfile": _dockerfile(needs, base, packages).encode(),
        ".dockerignore": _IGNORED,
        ".gcloudignore": _IGNORED,
        _START: b"#!/usr/bin/env python3\n" + shipped_text("remit.deploy", "start.py").encode(),
        "requirements.txt": "\n".join([*wanted, ""]).encode(),
        "constraints.txt": "\n".join([*own_code.pins(wanted), ""]).encode(),
    }
    files |= {PROJECT + name: data for name, data in contents.files.items()}
    files |= {f"lib/{name}": data for name, data in own_code.files().items()}
    signed = {name: data for name, data in contents.files.items() if name in contents.project.texts}
    manifest = Manifest(
        remit=remit.__version__,
        agent=contents.agents[0].name,
        agents=[each.name for each in contents.agents],
        tier=needs.tier,
        secrets=list(needs.secrets),
        variables=dict(variables),
        trusted={name: digest_of(projects.signed_form(data)) for name, data in signed.items()},
        files={name: digest_of(data) for name, data in files.items()},
    )
    return Bundle(manifest, {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"} | files)


def _dockerfile(needs: Needs, base: str, packages: Sequence[str]) -> str:
    for program in (each for each in needs.programs if not (each.isascii() and each.isprintable())):
        raise RemitError(f"{program!r} cannot name a program in the image", "Rename it.")
    known = (_PACKAGES.get(each) or _PACKAGES.get(os.path.basename(each)) for each in needs.programs)
    wanted = sorted({*packages, *filter(None, known), *["bubblewrap"] * bool(needs.tier)})
    system = (
        f"RUN apt-get update && apt-get install --yes --no-install-recommends {' '.join(wanted)} \\\n"
        "    && rm -rf /var/lib/apt/lists/*\n"
    ) * bool(wanted)
    system += (
        f'RUN for each in {shlex.join(needs.programs)}; do command -v "$each" \\\n'
        '    || { echo "The image lacks $each, which a tool runs. Pass --package or --base-image."; exit 1; }; done\n'
    ) * bool(needs.programs)
    # The versions that are installed here may not exist for another Python.
    pinned = " --constraint constraints.txt" * (base == BASE_IMAGE)
    return Template(shipped_text("remit.deploy", "Dockerfile")).substitute(base=base, system=system, pinned=pinned)


def _mode(name: str) -> int:
    return 0o755 if name == _START else 0o644
