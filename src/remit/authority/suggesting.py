"""Drafts the least Grant that covers the effects that were seen."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec
import tomlkit

from remit.authority.terms import Terms
from remit.core.effects import FILE_KINDS, Effect, Kind, Risk
from remit.core.redaction import MASK

# Past this many files, a folder of the project is named in their place.
_FILES_IN_A_FOLDER = 12
_UNUSABLE = re.compile(rf"{re.escape(MASK)}|…|\.\.\. [0-9a-f]{{32}}$")


def suggest_grant(seen: Iterable[tuple[Effect, str]], like: Terms, heading: str) -> str:
    """`seen` pairs each effect with its project. Provenance, labels and budgets are kept from `like`."""
    targets: dict[Kind, set[str]] = defaultdict(set)
    risks: set[Risk] = set()
    held: set[Kind] = set()
    for effect, project in seen:
        target = effect.resolved or effect.target
        if effect.risk:
            risks.add(effect.risk)
        elif effect.kind is Kind.UNKNOWN or _UNUSABLE.search(target):
            held.add(effect.kind)
        else:
            targets[effect.kind].add(target.removeprefix(f"{project}/") if effect.kind in FILE_KINDS else target)

    rules: list[dict[str, object]] = [
        {"id": kind.value, "verdict": "allow", "effects": [kind.value], "targets": _listed(kind, targets[kind])}
        for kind in Kind
        if kind in targets
    ]
    # A person approved these one at a time, which is no reason to allow them for good.
    if risks:
        rules.append({"id": "risks-seen", "verdict": "hold", "risks": sorted(each.value for each in risks)})
    if held:
        rules.append({"id": "not-worked-out", "verdict": "hold", "effects": sorted(each.value for each in held)})
    kept = msgspec.to_builtins({"provenance": like.provenance, "labels": like.labels, "budgets": like.budgets})
    settings = {"format": 1, "mode": "block", "default": "deny", "intent": like.intent}
    return f"# {heading}\n" + tomlkit.dumps(settings | {key: kept[key] for key in kept if kept[key]} | {"rule": rules})


def _listed(kind: Kind, targets: set[str]) -> tomlkit.items.Array:
    folders: dict[str, list[str]] = defaultdict(list)
    for target in targets:
        folders[os.path.dirname(target) if kind in FILE_KINDS and not target.startswith("/") else ""].append(target)
    names = (
        name
        for folder, files in folders.items()
        for name in ([f"{folder}/*"] if folder and len(files) > _FILES_IN_A_FOLDER else files)
    )
    listed = tomlkit.array()
    listed.extend(sorted(names))
    return listed.multiline(len(listed) > 1)
