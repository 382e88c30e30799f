"""What discovery reports: assets, what is known of their permissions, and findings about them."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.redaction import recordable

AssetKind = Literal[
    "host", "profile", "framework", "role", "project", "model", "skill", "mcp-server",
    "process", "service", "container", "pod", "gateway", "unreadable",
]  # fmt: skip
FactState = Literal["declared", "inferred", "observed", "effective", "unknown"]
Severity = Literal["high", "medium", "low"]


class Fact(Struct, frozen=True):
    """States are never merged: the same permission may be declared, and observed, as two facts."""

    state: FactState
    permission: str
    evidence: str


class Finding(Struct):
    id: str
    rule: str
    severity: Severity
    reason: str
    remedy: str
    accepted: bool = False


class Asset(Struct, kw_only=True):
    """`used_by` holds the ids of what it belongs to. `guarded` is None where that does not apply, or is not known."""

    kind: AssetKind
    name: str
    path: str
    id: str
    used_by: list[str] = []
    guarded: bool | None = None
    details: dict[str, Any] = {}
    facts: list[Fact] = []
    findings: list[Finding] = []

    def note(self, state: FactState, permission: str, evidence: str) -> None:
        self.facts.append(Fact(state, recordable(permission), recordable(evidence, limits.PATH_CHARS)))

    def flag(self, rule: str, severity: Severity, reason: str, remedy: str, about: str = "") -> None:
        """The id changes with `about`, so that accepting a finding covers one state of affairs."""
        name = f"f-{digest_of(json.dumps([self.id, rule, reason, about]))[7:23]}"
        if all(each.id != name for each in self.findings):
            self.findings.append(Finding(name, rule, severity, recordable(reason, limits.PATH_CHARS), remedy))


class Scope(Struct, frozen=True):
    """What to look at, besides the hosts and this machine."""

    project: str | None = None
    folders: tuple[str, ...] = ()
    kubernetes: bool = False
    context: str | None = None


@dataclass(slots=True)
class Search:
    """One run of the connectors."""

    scope: Scope
    environment: Mapping[str, str]
    progress: Callable[[str], None] = lambda _: None
    assets: dict[str, Asset] = field(default_factory=dict)

    def add(
        self, kind: AssetKind, name: object, path: object, owner: Asset | None = None, *, key: str = "", **details: Any
    ) -> Asset:
        """Return the asset, which may have been found before by another route. `key` tells apart two with one path."""
        shown, where = recordable(str(name)), str(path).encode(errors="replace").decode()
        identity = f"{kind}-{digest_of(json.dumps([where, key if kind == 'skill' else [shown, key]]))[7:19]}"
        if identity not in self.assets:
            if len(self.assets) >= limits.DISCOVERY_ASSETS and kind != "unreadable":
                raise RemitError(f"There are more than {limits.DISCOVERY_ASSETS:,} things to list")
            kept = {
                key: recordable(each) if isinstance(each, str) else each
                for key, each in details.items()
                if each not in (None, "", [])
            }
            self.assets[identity] = Asset(kind=kind, name=shown, path=where, id=identity, details=kept)
        asset = self.assets[identity]
        if owner and owner.id not in asset.used_by:
            asset.used_by.append(owner.id)
        return asset

    def of_kind(self, *kinds: AssetKind) -> list[Asset]:
        return [each for each in self.assets.values() if each.kind in kinds]

    def report(self, source: str, path: object, error: OSError | RemitError) -> None:
        problem = (
            error.problem if isinstance(error, RemitError) else f"{error.filename or path}: {error.strerror or error}"
        )
        self.add(
            "unreadable", f"{source}: {os.path.basename(str(path))}".removesuffix(f": {source}:"), path, problem=problem
        )

    @contextlib.contextmanager
    def reading(self, source: str, path: object) -> Iterator[None]:
        """One source that cannot be read is reported, and the rest go on."""
        try:
            yield
        except (RemitError, OSError) as error:
            self.report(source, path, error)


def origin(address: object) -> str | None:
    """Return an address's scheme and host. The rest of it may hold a secret."""
    try:
        where = urlsplit(address) if isinstance(address, str) else None
    except ValueError:
        return None
    if not (where and where.netloc):
        return None
    # A slash in a password makes its start pass for the host and port.
    is_unclear = ":" in where.netloc and "@" in where.path + where.query + where.fragment
    return f"{where.scheme}://{'...' if is_unclear else where.netloc.rpartition('@')[2]}"
