"""Reads what a wheel says of itself: its name, its needs and its licences."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_LEGAL = re.compile(r"(?i:licen[cs]e|copying|copyright|notice|third.?party)")
_CODE = (".py", ".pyi", ".so", ".json", ".js")


@dataclass(frozen=True, slots=True)
class Wheel:
    path: Path
    name: str
    version: str
    summary: str
    # An SPDX expression if it gives one, or else whatever it calls its licence.
    licence: str
    texts: dict[str, str]
    requires: list[Requirement]
    extras: list[str]


def read(path: Path) -> Wheel:
    with zipfile.ZipFile(path) as archive:
        names = sorted(each.filename for each in archive.infolist() if not each.is_dir())
        [metadata] = (name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        fields, _ = parse_email(archive.read(metadata))
        texts = {name: archive.read(name).decode(errors="replace") for name in names if _is_legal(name)}
    # Older wheels have the licence's name in this field, or all of its text.
    stated = fields.get("license", "").strip()
    if "\n" in stated:
        texts, stated = texts or {metadata: stated}, ""
    classified = (each.rpartition(" :: ")[2] for each in fields.get("classifiers", []) if each.startswith("License ::"))
    return Wheel(
        path,
        canonicalize_name(fields["name"]),
        fields["version"],
        fields.get("summary", ""),
        fields.get("license_expression") or stated or ", ".join(classified),
        texts,
        [Requirement(each) for each in fields.get("requires_dist", [])],
        fields.get("provides_extra", []),
    )


def _is_legal(name: str) -> bool:
    path = PurePosixPath(name)
    return ".dist-info/licenses/" in name or (bool(_LEGAL.match(path.name)) and path.suffix not in _CODE)
