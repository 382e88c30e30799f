"""Checks a folder of policies against remit's schema."""

import difflib
import json
import re
from pathlib import Path
from typing import Literal

import cedarpy
from msgspec import Struct

from remit.core.data import shipped_text
from remit.core.effects import Kind
from remit.core.errors import RemitError
from remit.policy.sources import Policy, policy_files, read_policies, retype

_AGENT_ACTION = re.compile(r"(?:tool_call|delegate|deliver)::.+|respond|terminate")
_ARGUMENT = re.compile(r"attribute `(?:tool_input|invocation\.(?:arguments|contract|resolved))\.")


class Problem(Struct):
    severity: Literal["error", "warning"]
    message: str


def schema_text() -> str:
    return shipped_text("remit.policy", "remit.cedarschema")


def check_folder(folder: Path, *, stands_alone: bool = True) -> tuple[int, list[Problem]]:
    """Return how many policies there are, and their problems. A folder that `stands_alone` must permit something."""
    if not folder.is_dir():
        return 0, [Problem("error", f"{folder} is not a folder, so every call would be denied.")]
    policies: list[Policy] = []
    problems = []
    for path in policy_files(folder):
        try:
            policies += read_policies(path)
        except (RemitError, OSError) as error:
            problems.append(Problem("error", str(error)))
    if stands_alone and not problems and all(policy.is_forbid for policy in policies):
        advice = "Add `permit (principal, action, resource);` to leave other calls to the Grant."
        problems.append(Problem("warning" if policies else "error", f"{folder} permits nothing. {advice}"))
    return len(policies), problems + check_policies(policies)


def check_policies(policies: list[Policy]) -> list[Problem]:
    return [
        Problem(severity, f"{each.path}:{each.line}: {text}") for each in policies for severity, text in _check(each)
    ]


def _check(policy: Policy) -> list[tuple[Literal["error", "warning"], str]]:
    actions = policy.actions or []
    for kind, name in actions:
        if kind == "Action" and name not in list(Kind) and not _AGENT_ACTION.fullmatch(name):
            close = difflib.get_close_matches(name, list(Kind), 1, 0.7) or [f"tool_call::{name}"]
            return [("error", f'There is no Action::"{name}". Did you mean Action::"{close[0]}"?')]
    if not policy.is_forbid and actions and all(name in list(Kind) for _, name in actions):
        return [("warning", "A permit of an effect does nothing. Only a Grant allows effects.")]
    if not policy.is_forbid and "hold" in policy.tree.get("annotations", {}):
        return [("warning", "@hold does nothing on a permit. Put it on a forbid.")]
    # Every call has the same context, so one action of the schema stands for them all.
    calls = {(kind, name): ("Action", "tool_call::Bash") for kind, name in actions if name not in list(Kind)}
    types = {kind.removesuffix("::Action"): "Resource" for kind, _ in actions if kind.endswith("::Action")}
    tree = retype(policy.tree, types, calls)
    if policy.actions is None:
        tree["action"] = {"op": "==", "entity": {"type": "Action", "id": "tool_call::Bash"}}
    text = cedarpy.policies_from_json_str(
        json.dumps({"staticPolicies": {"p": tree}, "templates": {}, "templateLinks": []})
    )
    messages = (
        re.sub(r"^for policy `\w+`, ", "", found.error)
        for found in cedarpy.validate_policies(text, schema_text()).errors
    )
    return [
        ("error", message.replace(' for Action::"tool_call::Bash"', "") + ". See `remit policy schema`.")
        for message in dict.fromkeys(messages)
        if not _ARGUMENT.search(message) and not message.startswith('unrecognized action `Action::"tool_call::')
    ]
