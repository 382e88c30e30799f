"""Asks one set of policies about a call and its effects."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

import cedarpy

from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict, unjudged
from remit.core.effects import Effect, Kind
from remit.policy.listing import longest_listing
from remit.policy.sources import Policy, retype
from remit.policy.values import to_cedar

DEFAULT_DENY = "cedar:default-deny"

_RESOURCE = {"type": "Resource", "id": "default"}
_ASK = "Do not work around it. If it is needed, ask the user to change the policy."
_NO_ENTITIES = cedarpy.Entities.from_json_str("[]")
_TOOL_NAME = {".": {"left": {"Var": "resource"}, "attr": "tool_name"}}


@dataclass(frozen=True, slots=True)
class Declared:
    """What a tool's manifest says of it. `names` are its own resource type and action, if it has them."""

    version: str = ""
    digest: str = ""
    contract: Mapping[str, Any] = field(default_factory=dict)
    resolved: Mapping[str, Any] = field(default_factory=dict)
    names: tuple[str, str] | None = None


_UNDECLARED = Declared()


@dataclass(frozen=True, slots=True)
class Question:
    """`action` is for what is no tool call, such as `respond`. `context` is what a run adds of its own."""

    call: Call
    agent: str
    project: str = ""
    effects: tuple[Effect, ...] = ()
    declared: Declared | None = None
    action: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)


class Judge(Protocol):
    """Anything that must also pass a call."""

    def judge(self, question: Question) -> list[Decision]: ...


class _Subset:
    """The policies that can apply to one action, parsed once."""

    def __init__(self, policies: list[Policy], trees: list[dict[str, Any]], *, is_whole: bool = True) -> None:
        self.policies = {f"p{position}": policy for position, policy in enumerate(policies)}
        named = dict(zip(self.policies, trees, strict=True))
        document = json.dumps({"staticPolicies": named, "templates": {}, "templateLinks": []})
        self._parsed = cedarpy.PolicySet.from_json_str(document)
        self.uses_context = '{"Var": "context"}' in document
        self.uses_approval = '"has_human_approval"' in document or '"approved_fingerprint"' in document
        self.uses_arguments = '"tool_input"' in document or '"arguments"' in document or '"resolved"' in document
        self._uses_resource = '{"Var": "resource"}' in document or '"id": "default"' in document
        self._constant: dict[str, tuple[list[Policy], list[str]]] = {}
        self._shortcut = None
        if is_whole and (listing := longest_listing(trees)):
            others = [policies[each] for each in listing.others], [trees[each] for each in listing.others]
            self._shortcut = listing, _Subset(*others, is_whole=False)

    def ask(self, question: Question, action: str, context: dict[str, Any]) -> tuple[list[Policy], list[str]]:
        """Return the policies that decided, and any errors."""
        if question.agent in self._constant:
            return self._constant[question.agent]
        if self._shortcut and self._shortcut[0].misses(context):
            return self._shortcut[1].ask(question, action, context)
        attributes = {"tool_name": to_cedar(question.call.tool), "call_fingerprint": question.call.digest}
        declared = question.declared or _UNDECLARED
        attributes |= {"version": to_cedar(declared.version), "contract_hash": declared.digest}
        request = {
            "principal": {"type": "Agent", "id": question.agent},
            "action": {"type": "Action", "id": action},
            "resource": _RESOURCE,
            "context": context if self.uses_context else {},
        }
        entities = [{"uid": _RESOURCE, "attrs": attributes, "parents": []}] if self._uses_resource else _NO_ENTITIES
        diagnostics = cedarpy.is_authorized(request, self._parsed, entities).diagnostics
        deciding = [self.policies[name] for name in sorted(diagnostics.reasons, key=lambda name: int(name[1:]))]
        errors = [re.sub(r"`(p\d+)`", self._named, error, count=1) for error in diagnostics.errors]
        if not (self.uses_context or self._uses_resource):
            self._constant[question.agent] = deciding, errors
        return deciding, errors

    def _named(self, found: re.Match[str]) -> str:
        return f"`{self.policies[found[1]].id}`" if found[1] in self.policies else found[0]


class Policies:
    """A set of policies, indexed by action so that those for other tools cost nothing."""

    def __init__(self, policies: list[Policy]) -> None:
        self.policies = policies
        self._by_action: dict[str | None, list[int]] = defaultdict(list)
        for position, policy in enumerate(policies):
            # Which tool a policy in Symbiont's third shape is for is settled when a tool is first asked about.
            actions = policy.actions
            for key in {None} if actions is None else {name if kind == "Action" else None for kind, name in actions}:
                self._by_action[key].append(position)
        self._for_tool = lru_cache(maxsize=4096)(self._select)
        self._for_effect: dict[Kind, _Subset] = {}
        for kind in Kind:
            forbids = [policies[position] for position in self._by_action.get(kind, ()) if policies[position].is_forbid]
            if forbids:
                self._for_effect[kind] = _Subset(forbids, [policy.tree for policy in forbids])

    @property
    def judges_effects(self) -> bool:
        return bool(self._for_effect)

    def reads_arguments(self, tool: str) -> bool:
        return self._for_tool(tool, None, None)[0].uses_arguments

    def reads_context(self, action: str) -> bool:
        return self._for_tool(action, None, action)[0].uses_context

    def permits(self, tool: str, action: str | None = None) -> list[Policy]:
        """Return the permits whose scope takes in this action, whatever their conditions."""
        return [each for each in self._for_tool(tool, None, action)[0].policies.values() if not each.is_forbid]

    def judge(self, question: Question) -> list[Decision]:
        """Return the decisions about the call, and one for each effect that a `forbid` stops."""
        decisions = self._judge_call(question)
        for effect in question.effects:
            if subset := self._for_effect.get(effect.kind):
                for target in filter(None, (effect.target, effect.resolved)):
                    context = {"target": target, "place": effect.place or "", "risk": effect.risk or ""}
                    context |= {"tool": question.call.tool, "project": question.project}
                    decisions += _refusals(*subset.ask(question, effect.kind, to_cedar(context)), (effect,))
        return decisions

    def _judge_call(self, question: Question) -> list[Decision]:
        call, declared = question.call, question.declared or _UNDECLARED
        everything, without_holds = self._for_tool(call.tool, declared.names, question.action)
        action, arguments = to_cedar(question.action or f"tool_call::{call.tool}"), to_cedar(call.arguments)
        context = to_cedar(dict(question.context)) | {
            "tool_input": arguments,
            "invocation": {"arguments": arguments, "fingerprint": call.digest}
            | to_cedar({"contract": dict(declared.contract), "resolved": dict(declared.resolved)}),
            "project": to_cedar(question.project),
            "has_human_approval": False,
            "approved_fingerprint": "",
        }
        deciding, errors = everything.ask(question, action, context)
        if _permits(deciding) and not errors:
            return [Decision(Verdict.ALLOW, "cedar", f"allow policies matched: {_ids(deciding)}")]
        if not errors and (without_holds is not everything or everything.uses_approval):
            approved = context | {"has_human_approval": True, "approved_fingerprint": call.digest}
            if_approved, errors = without_holds.ask(question, action, approved)
            if _permits(if_approved) and not errors:
                return [_hold(policy, question.effects) for policy in deciding or if_approved[:1]]
            deciding = if_approved
        default = f"denied by default-deny ({len(self.policies)} policies loaded, none allow this)"
        return _refusals(deciding, errors, ()) or [Decision(Verdict.DENY, DEFAULT_DENY, default, _ASK)]

    def _select(self, tool: str, names: tuple[str, str] | None, other: str | None) -> tuple[_Subset, _Subset]:
        action = other or f"tool_call::{tool}"
        positions = sorted({*self._by_action.get(None, ()), *self._by_action.get(action, ())})
        candidates = (self.policies[position] for position in positions)
        chosen = [(policy, _bound_to(policy, tool, names, ("Action", action))) for policy in candidates]
        chosen = [(policy, tree) for policy, tree in chosen if tree]
        firm = [(policy, tree) for policy, tree in chosen if policy.hold is None]
        everything = _Subset([policy for policy, _ in chosen], [tree for _, tree in chosen])
        if len(firm) == len(chosen):
            return everything, everything
        return everything, _Subset([policy for policy, _ in firm], [tree for _, tree in firm])


def _bound_to(policy: Policy, tool: str, names: tuple[str, str] | None, action: tuple[str, str]) -> dict[str, Any]:
    """Return the policy as it applies to `tool`, or nothing if it cannot.

    Symbiont's third shape names a tool's own types, as in `Tool::Greet::Action::"execute_tool"`. Such a policy is for
    the tools whose manifests declare those `names`. With none declared, it is for the tool that it names in
    `resource`, or else the one whose name the type is made from.
    """
    actions = policy.actions
    if names:
        own_action = (f"{names[0]}::Action", names[1])
        if actions is not None and own_action not in actions and action not in actions:
            return {}
        renamed = {own_action: action, (names[0], tool): ("Resource", "default")}
        return dict(retype(policy.tree, {names[0]: "Resource"}, renamed))
    if actions is None:
        return policy.tree
    named = set(_tools_named(policy.tree))
    conventional = "Tool::" + "".join(part.capitalize() for part in re.split("[_-]", tool))
    own = [
        (kind, name)
        for kind, name in actions
        if kind.endswith("::Action") and (tool in named or kind == f"{conventional}::Action")
    ]
    if not own:
        return policy.tree if action in actions else {}
    types = {kind.removesuffix("::Action"): "Resource" for kind, _ in own}
    entities = dict.fromkeys(own, action) | {(kind, tool): ("Resource", "default") for kind in types}
    tree: dict[str, Any] = retype(policy.tree, types, entities)
    return tree


def _tools_named(node: Any) -> Iterator[str]:
    match node:
        case {"left": left, "right": {"Value": str(name)}} if left == _TOOL_NAME:
            yield name
        case {"effect": _, "resource": {"entity": {"id": name}}, "conditions": conditions}:
            yield name
            yield from _tools_named(conditions)
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _tools_named(child)


def _permits(deciding: list[Policy]) -> bool:
    return bool(deciding) and not deciding[0].is_forbid


def _ids(policies: list[Policy]) -> str:
    return ", ".join(policy.id for policy in policies)


def _hold(policy: Policy, effects: tuple[Effect, ...]) -> Decision:
    reason = policy.hold or f"The policy {policy.id} needs a person's approval"
    return Decision(Verdict.HOLD, f"cedar:{policy.id}", reason, "Ask the user to approve it.", effects)


def _refusals(deciding: list[Policy], errors: list[str], effects: tuple[Effect, ...]) -> list[Decision]:
    if errors:
        # Cedar skips a policy that fails, even a `forbid`, so its answer means nothing.
        remedy = "Ask the user to correct the policy: one that reads an argument needs `has`, or a narrower action."
        return [unjudged("cedar:error", f"Cedar could not evaluate the request: {errors[0]}", remedy)]
    if firm := [policy for policy in deciding if policy.hold is None]:
        return [Decision(Verdict.DENY, f"cedar:{firm[0].id}", f"deny policies matched: {_ids(firm)}", _ASK, effects)]
    return [_hold(policy, effects) for policy in deciding]
