"""Reads a folder of `.cedar` files into policies in Cedar's JSON form."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cedarpy
import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.text import slip_at

_NOT_CODE = re.compile(r'"(?>[^"\\]|\\.)*+"|//[^\r\n]*+', re.DOTALL)
_NEVER_CODE = re.compile(r"`|[^\s -~]")
_STRUCTURE = re.compile(r"[(\[{}\])]|&&|\|\||[-+*!.]|\b(?:if|when|unless)\b")
_SYMBIONT_TYPES = {f"Symbi::{name}": name for name in ("Agent", "Action", "Resource")}


@dataclass(frozen=True, slots=True)
class Policy:
    """`id` is the file's stem and the policy's position in it, as Symbiont numbers them."""

    id: str
    path: Path
    line: int
    tree: dict[str, Any]

    @property
    def is_forbid(self) -> bool:
        return bool(self.tree["effect"] == "forbid")

    @property
    def hold(self) -> str | None:
        annotations = self.tree.get("annotations", {})
        return (annotations["hold"] or "A policy holds it") if self.is_forbid and "hold" in annotations else None

    @property
    def actions(self) -> list[tuple[str, str]] | None:
        """The type and id of each action in its scope, or None if that is every action."""
        scope = self.tree["action"]
        if scope["op"] == "All":
            return None
        return [(entity["type"], entity["id"]) for entity in scope.get("entities", [scope.get("entity")])]


class _Wrapped(Struct):
    name: str
    active: bool
    source: str


def policy_files(folder: Path) -> list[Path]:
    """Editors leave hidden lock and swap files beside the real ones, so those are passed over."""
    found = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".cedar" and path.name[0] != ".")
    if len(found) > limits.POLICY_FILES:
        raise RemitError(f"{folder} has more than {limits.POLICY_FILES:,} policy files", "Merge some of them.")
    return found


def read_policies(path: Path) -> list[Policy]:
    return parse_policies(read_text(path, limits.POLICY_BYTES), path)


def parse_policies(text: str, path: Path) -> list[Policy]:
    """`path` only names the text."""
    policies: list[Policy] = []
    for where, source in _sources(text.removeprefix("\ufeff"), path):
        lines, ends = _outline(source, where)
        try:
            parsed = _parse(source)
        except ValueError as error:
            line = _failing_line(source, lines, ends)
            problem = f"line {line}: {error}"
            raise RemitError(
                f"Cedar parse error in {where}: {_slip(source) or problem}", "Correct that policy."
            ) from None
        if parsed["templates"]:
            raise RemitError(f"{where} has a template, which nothing links", "Replace each `?slot` with an entity.")
        for position, line in enumerate(lines[: len(parsed["staticPolicies"])]):
            tree = retype(parsed["staticPolicies"][f"policy{position}"], _SYMBIONT_TYPES, {})
            policies.append(Policy(f"{path.stem}_{len(policies)}", path, line, tree))
    return policies


def permit_all() -> Policy:
    return Policy("ordered", Path(), 0, _parse("permit (principal, action, resource);")["staticPolicies"]["policy0"])


def retype(node: Any, types: dict[str, str], entities: dict[tuple[str, str], tuple[str, str]]) -> Any:
    """Return a policy's tree with some entity types, and some whole entities, replaced."""
    if isinstance(node, list):
        return [retype(item, types, entities) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {"type", "id"} and isinstance(node["type"], str) and isinstance(node["id"], str):
        kind, name = entities.get((node["type"], node["id"]), (node["type"], node["id"]))
        return {"type": types.get(kind, kind), "id": name}
    return {
        key: types.get(value, value)
        if key == "entity_type" and isinstance(value, str)
        else retype(value, types, entities)
        for key, value in node.items()
    }


def _parse(source: str) -> dict[str, Any]:
    document = cedarpy.policies_to_json_str(source)
    try:
        parsed: dict[str, Any] = json.loads(document, object_hook=_balanced)
        cedarpy.PolicySet.from_json_str(json.dumps(parsed))
    except (ValueError, RecursionError):
        raise ValueError("the policy is nested too deeply") from None
    return parsed


def _balanced(node: dict[str, Any]) -> dict[str, Any]:
    """Cedar cannot read back a chain of sixty `||` from JSON. Regrouping one keeps its order and its meaning."""
    operator = next(iter(node), None)
    if len(node) != 1 or operator not in ("&&", "||") or not isinstance(node[operator], dict):
        return node
    if node[operator].keys() != {"left", "right"}:
        return node

    def operands(each: dict[str, Any]) -> list[dict[str, Any]]:
        pair = each.get(operator)
        return operands(pair["left"]) + operands(pair["right"]) if pair else [each]

    def grouped(items: list[dict[str, Any]]) -> dict[str, Any]:
        half = len(items) // 2
        return {operator: {"left": grouped(items[:half]), "right": grouped(items[half:])}} if half else items[0]

    return grouped(operands(node))


def _sources(text: str, path: Path) -> Iterator[tuple[str, str]]:
    if not text.lstrip().startswith("["):
        yield str(path), text
        return
    try:
        entries = msgspec.json.decode(text, type=list[_Wrapped])
    except (msgspec.DecodeError, RecursionError) as error:
        remedy = "Each entry needs `name`, `active` and `source`."
        raise RemitError(f"Cedar parse error in {path}: {error}", remedy) from None
    yield from ((f"{path} ({entry.name})", entry.source) for entry in entries if entry.active)


def _code(source: str) -> str:
    """Blank out the strings and comments."""
    return _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source)


def _slip(source: str) -> str | None:
    found = _NEVER_CODE.search(_code(source))
    if found and (slip := slip_at(source, found.start())):
        line = source.count("\n", 0, found.start()) + 1
        return f"line {line}: {slip}"
    return None


def _outline(source: str, where: str) -> tuple[list[int], list[int]]:
    """Return each policy's first line and last offset, refusing any so deep that it would overflow Cedar's stack."""
    lines, ends, line, start = [], [], 1, 0
    for statement in _code(source).split(";"):
        if statement.strip():
            lines.append(line + statement.count("\n", 0, len(statement) - len(statement.lstrip())))
            ends.append(start + len(statement) + 1)
            _check_size(statement, f"{where}: line {lines[-1]}")
        line, start = line + statement.count("\n"), start + len(statement) + 1
    return lines, ends


def _check_size(statement: str, where: str) -> None:
    depth = operators = 0
    for token in _STRUCTURE.findall(statement):
        depth = max(0, depth + (token in "([{") - (token in ")]}"))
        operators += token not in "({)]}"
        if depth > limits.POLICY_DEPTH or operators > limits.POLICY_OPERATORS:
            limit = f"{limits.POLICY_DEPTH} levels of nesting or {limits.POLICY_OPERATORS} operators"
            raise RemitError(f"Cedar parse error in {where}: a policy has more than {limit}", "Split it into several.")


def _failing_line(source: str, lines: list[int], ends: list[int]) -> int:
    """Cedar's error has no position, so each policy is parsed alone."""
    for line, start, end in zip(lines, [0, *ends], ends, strict=False):
        try:
            _parse(source[start:end])
        except ValueError:
            return line
    return 1
