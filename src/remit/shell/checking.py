"""Says what is wrong with a draft: first to remit's own readers, then to the project's constraints."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

from remit.agents.language.source import Agent, Schedule, Source, parse
from remit.agents.project import AgentProject
from remit.agents.tiers import strength
from remit.automation.checking import source_problems
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.extras import require
from remit.effects.manifests import HOST_TYPES
from remit.gate import projects
from remit.policy.check import check_folder
from remit.policy.sources import Policy, read_policies
from remit.shell.constraints import FILE, Audit, Constraints, Mode, megabytes
from remit.tools.manifest import RiskTier
from remit.tools.project import Project, Tool

ASSISTANT = "remit_shell"
PLACES = "agents/NAME.symbi, agents/NAME.md, tools/NAME.clad.toml, policies/NAME.cedar or policies/SURFACE/NAME.cedar"

_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,63}"
_PATH = re.compile(rf"agents/{_NAME}\.(?:symbi|md)|tools/{_NAME}\.clad\.toml|policies/(?:{_NAME}/)?{_NAME}\.cedar")
_EXECUTES = re.compile(r"execute.*|tool_call::(?:shell|claude_code|bash)", re.IGNORECASE)
_RUNS_LOOKED_AT = 130
_APPROVAL = {".": {"left": {"Var": "context"}, "attr": "has_human_approval"}}
_APPROVED = (_APPROVAL, {"==": {"left": _APPROVAL, "right": {"Value": True}}})


def problems_of(path: str, text: str, project: AgentProject, rules: Constraints) -> list[str]:
    if not _PATH.fullmatch(path):
        return [f"A draft's path is one of: {PLACES}."]
    if not text.strip() or len(text) > limits.DRAFT_CHARS:
        return [f"A draft has from 1 to {limits.DRAFT_CHARS:,} characters."]
    for number, line in enumerate(text.replace("\t", " ").split("\n"), 1):
        if not line.isprintable():
            return [f"{path}:{number}: it has a control or invisible character. Take that out."]
    check = {".symbi": _source_problems, ".toml": _manifest_problems, ".cedar": _policy_problems}.get(Path(path).suffix)
    try:
        return list(check(path, text, project, rules)) if check else []
    except RemitError as error:
        return ["\n".join([str(error), *getattr(error, "excerpt", ())])]


def _breach(where: str, problem: str, key: str) -> str:
    return f"{where}: {problem}, which `{key}` in {FILE} does not allow."


def _is_above(value: str | None, most: str | None, order: Any) -> bool:
    ranks: Sequence[str] = get_args(order)
    return value in ranks and most in ranks and ranks.index(value) > ranks.index(most)


def _source_problems(path: str, text: str, project: AgentProject, rules: Constraints) -> Iterator[str]:
    source = parse(text, path)
    yield from map(str, problems := source_problems(source))
    if Path(path).stem not in (each.name for each in source.agents):
        yield f"{path} has no agent {Path(path).stem}. Name the file after its agent."
    taken = {name.lower(): each.file for name, each in project.definitions.items()} | {ASSISTANT: "the shell"}
    for agent in source.agents:
        if (other := taken.get(agent.name.lower(), path)) != path:
            yield f"{path}:{agent.line}: {other} has an agent {agent.name} already. Choose another name."
        for problem, key in _agent_breaches(agent, project, rules):
            yield _breach(f"{path}:{agent.line}", problem, key)
    yield from () if problems else _block_problems(source, rules)


def _agent_breaches(agent: Agent, project: AgentProject, rules: Constraints) -> Iterator[tuple[str, str]]:
    for name in filter(rules.forbids, agent.capabilities):
        yield f"it has the capability {name}", "forbidden_capabilities"
    bounds = {
        "max_memory": ("max_memory_mb", megabytes(rules.max_memory or "")),
        "max_cpu": ("max_cpu_cores", rules.max_cpu),
    }
    for key, (name, most) in bounds.items():
        asked = agent.settings.get(name, 0)
        if most is not None and not (isinstance(asked, int | float) and asked <= most):
            yield f"it asks for {name} = {asked}", key
    tier = max((strength(each) for each in (agent.sandbox, project.settings.sandbox.tier) if each), default=1)
    if rules.max_tier and tier > int(rules.max_tier[-1]):
        yield f"its sandbox is of tier {tier}", "max_tier"
    if rules.min_security_tier and tier < int(rules.min_security_tier[-1]):
        yield f"its sandbox is of tier {tier}", "min_security_tier"
    modes = [str(value).lower() for value in agent.settings.values()] + ["permissive"] * (tier == 0)
    for mode in (each for each in modes if _is_above(rules.required_sandbox, each, Mode)):
        yield f"its sandbox is {mode}", "required_sandbox"


def _block_problems(source: Source, rules: Constraints) -> Iterator[str]:
    levels = [(each.line, each.audit) for each in source.schedules]
    levels += [(each.line, each.audit_level and each.audit_level.lower()) for each in source.channels]
    for line, level in (each for each in levels if _is_above(rules.min_audit_level, each[1], Audit)):
        yield _breach(f"{source.name}:{line}", f"its audit level is {level}", "min_audit_level")
    for schedule in (each for each in source.schedules if each.cron):
        where = f"{source.name}:{schedule.line}"
        try:
            gap = _shortest_gap(schedule)
        except RemitError as error:
            yield f"{where}: {error}"
            continue
        if rules.max_cron_frequency and gap < times.parse_duration(rules.max_cron_frequency):
            yield _breach(where, f"it runs again after {times.spell(gap)}", "max_cron_frequency")


def _shortest_gap(schedule: Schedule) -> timedelta:
    """Among its next runs. Enough are looked at to take in the turn of an hour or a day."""
    require("up", "cronsim")
    from remit.automation.cron import Cron, zone_of

    cron, moments = Cron(schedule.cron or "", zone_of(schedule.timezone)), [times.now()]
    while len(moments) < _RUNS_LOOKED_AT and (following := cron.after(moments[-1])):
        moments.append(following)
    return min((later - earlier for earlier, later in pairwise(moments[1:])), default=timedelta.max)


def _manifest_problems(path: str, text: str, project: AgentProject, rules: Constraints) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, path)).parent.mkdir()
        file.write_text(text, encoding="utf-8")
        Path(name, projects.TYPES).write_text(project.texts.get(projects.TYPES, ""), encoding="utf-8")
        loaded = Project(Path(name)).load(file)
    # A warning is about a key that would be ignored, or a value that is unsafe. A new file can do without.
    yield from (each.replace(f"{name}/", "") for each in (loaded.problem, *loaded.warnings) if each)
    if loaded.tools and file.name != loaded.name + projects.MANIFEST:
        yield f"{path} has the tool {loaded.name}. Name the file after its tool."
    for other in Project(project.root).manifests():
        if other.name == loaded.name and other.path != project.root / path:
            yield f"{path}: tools/{other.path.name} has a tool {loaded.name} already. Choose another name."
    breaches = (each for tool in loaded.tools for each in _tool_breaches(tool, rules))
    yield from (_breach(path, problem, key) for problem, key in dict.fromkeys(breaches))


def _tool_breaches(tool: Tool, rules: Constraints) -> Iterator[tuple[str, str]]:
    about, own = tool.manifest.tool, rules.toolclad
    if rules.forbids(about.name):
        yield f"it is named {about.name}", "forbidden_capabilities"
    for risk in (about.risk_tier, *(each.risk_tier for each in tool.manifest.subcommands.values())):
        if _is_above(risk, own.max_risk_tier, RiskTier):
            yield f"its risk is {risk}", "max_risk_tier"
        if _is_above(risk, own.require_evidence_above_tier, RiskTier) and not (
            about.evidence and about.evidence.capture
        ):
            yield f"its risk is {risk}, and it has no [tool.evidence] that captures", "require_evidence_above_tier"
    for name, each in tool.arguments.items():
        if own.require_scope_check and each.schemes and not (each.scope_check or each.type in HOST_TYPES):
            yield f"`{name}` takes a link, and has no scope_check", "require_scope_check"


def _policy_problems(path: str, text: str, _: AgentProject, rules: Constraints) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, Path(path).name)).write_text(text, encoding="utf-8")
        found = (each.message for each in check_folder(Path(name))[1] if str(file) in each.message)
        if problems := [each.replace(str(file), path) for each in found]:
            yield from problems
            return
        policies = read_policies(file)
    if not policies:
        yield f"{path} has no policy."
    for policy in (each for each in policies if not each.is_forbid):
        for problem, key in _permit_breaches(policy, rules):
            yield _breach(f"{path}:{policy.line}", problem, key)


def _permit_breaches(policy: Policy, rules: Constraints) -> Iterator[tuple[str, str]]:
    """These read the parsed policy, so neither its layout nor a comment can satisfy them."""
    own, actions = rules.cedar, None if policy.actions is None else [name for _, name in policy.actions]

    def covers(name: str) -> bool:
        wanted = name.strip().lower()
        return actions is None or any(wanted in (each.lower(), each.lower().partition("::")[2]) for each in actions)

    def is_open(part: str) -> bool:
        scope = policy.tree[part]
        return scope["op"] == "All" or (scope["op"] == "is" and "in" not in scope)

    for name in filter(covers, rules.forbidden_capabilities):
        yield f"it permits {name}", "forbidden_capabilities"
    if own.forbid_wildcard_principal and is_open("principal"):
        yield "it permits any principal", "forbid_wildcard_principal"
    for name in filter(covers, own.forbid_wildcard_resource_on if is_open("resource") else ()):
        yield f"it permits {name} on any resource", "forbid_wildcard_resource_on"
    needed = [
        each
        for condition in policy.tree["conditions"]
        if condition["kind"] == "when"
        for each in _all_of(condition["body"])
    ]
    executes = actions is None or any(map(_EXECUTES.fullmatch, actions))
    if own.require_approval_for_execute and executes and not any(each in _APPROVED for each in needed):
        yield "it lets a program run without `when { context.has_human_approval }`", "require_approval_for_execute"


def _all_of(node: dict[str, Any]) -> list[dict[str, Any]]:
    both = node.get("&&")
    return _all_of(both["left"]) + _all_of(both["right"]) if both else [node]
