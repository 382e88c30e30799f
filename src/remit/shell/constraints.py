"""`.symbi/constraints.toml`: what a draft must keep to. The keys are Symbiont's, and docs/shell.md explains each."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from remit.core import limits, times
from remit.core.documents import Document
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.tools.manifest import RiskTier

FILE = ".symbi/constraints.toml"

_Tier = Literal["tier0", "tier1", "tier2", "tier3", "tier4"]
Mode = Literal["permissive", "moderate", "strict"]
Audit = Literal["none", "errors_only", "all_operations"]

_SIZE = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?([kmgt])i?b?", re.IGNORECASE)
# The file is not signed, and the assistant is told what it says. So it has room for names, and for no sentence.
_NAME = re.compile(r"[\w:./-]{1,80}", re.ASCII)


class _CedarRules(Struct, frozen=True, omit_defaults=True):
    require_schema_verified: bool = False
    require_approval_for_execute: bool = False
    forbid_wildcard_principal: bool = False
    forbid_wildcard_resource_on: tuple[str, ...] = ()


class _ToolRules(Struct, frozen=True, omit_defaults=True):
    max_risk_tier: RiskTier | None = None
    require_evidence_above_tier: RiskTier | None = None
    require_scope_check: bool = False


class Constraints(Struct, frozen=True, omit_defaults=True):
    max_memory: str | None = None
    max_cpu: float | None = None
    max_tier: _Tier | None = None
    min_security_tier: _Tier | None = None
    required_sandbox: Mode | None = None
    min_audit_level: Audit | None = None
    forbidden_capabilities: tuple[str, ...] = ()
    max_cron_frequency: str | None = None
    cedar: _CedarRules = _CedarRules()
    toolclad: _ToolRules = _ToolRules()

    def forbids(self, name: str) -> bool:
        return name.strip().lower() in (each.strip().lower() for each in self.forbidden_capabilities)


class _File(Struct, frozen=True):
    format: Literal[1] = 1
    constraints: Constraints = Constraints()


def read_constraints(root: Path) -> Constraints:
    """A key that is not known is an error, since it may be a misspelt guard."""
    path = root / FILE
    if os.path.realpath(path) != str(path):
        raise RemitError(f"{FILE} is reached through a link, so a tool could change it", "Put the file itself there.")
    if not path.exists():
        return Constraints()
    document = Document(read_text(path, limits.DOCUMENT_BYTES), FILE, "See `remit docs shell`.")
    rules = document.read(_File).constraints
    checks: list[tuple[str, Any, Any, str]] = [
        ("max_memory", rules.max_memory, megabytes, 'Write it like "512MB" or "2GB".'),
        ("max_cpu", rules.max_cpu, lambda count: 0 < count < 10**6, "Give a number of cores, such as 2.0."),
        ("max_cron_frequency", rules.max_cron_frequency, times.parse_duration, 'Give the shortest gap, such as "5m".'),
    ]
    named = {"forbidden_capabilities": rules.forbidden_capabilities}
    named["forbid_wildcard_resource_on"] = rules.cedar.forbid_wildcard_resource_on
    for key, names in named.items():
        checks += [(key, each.strip(), _NAME.fullmatch, 'List plain names, as in ["a", "b"].') for each in names]
    for key, value, reads, remedy in (each for each in checks if each[1] is not None):
        try:
            is_read = bool(reads(value))
        except RemitError:
            is_read = False
        if not is_read:
            raise document.error(("constraints", key), f"{value!r} does not fit `{key}`", remedy)
    if rules.max_tier and rules.min_security_tier and rules.max_tier < rules.min_security_tier:
        raise document.error(("constraints", "max_tier"), "`max_tier` is below `min_security_tier`")
    return rules


def megabytes(text: str) -> float | None:
    found = _SIZE.fullmatch(text.strip())
    return float(found[1]) * 1024.0 ** ("kmgt".index(found[2].lower()) - 1) if found else None
