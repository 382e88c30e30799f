"""Finds what is wrong with a team's policy before any device is given it. No state folder is touched."""

from dataclasses import replace

from remit.authority.bundles import TeamPolicy
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.effects.scene import Scene
from remit.gate.requests import CHECK_PROJECT, CHECK_SESSION, Caller, Proposal
from remit.gate.team_judge import TeamJudge, addresses_of, cedar_of, contracts_of, terms_of
from remit.policy.check import check_policies
from remit.provenance.memory import Blank

_PROBE_HOME = "/remit-check/home"


def check_policy(policy: TeamPolicy) -> list[str]:
    """Each problem begins with the part that it is in, and has the line if there is one."""
    problems = []
    for read in (terms_of, cedar_of, contracts_of, addresses_of):
        try:
            read(policy)
        except RemitError as error:
            problems.append(str(error).replace("Cedar parse error in cedar: line ", "cedar:"))
        else:
            problems += [each.message for each in check_policies(cedar_of(policy))] if read is cedar_of else []
    return problems or (_probe_problems(policy) if policy.probe.strip() else [])


def probe_proposal(agent: str, command: str, home: str) -> Proposal:
    caller = Caller(agent, CHECK_SESSION, CHECK_PROJECT, {"HOME": home})
    return Proposal(caller, freeze("Bash", {"command": command}), {"Bash": Contract({"command": "shell"})})


def _probe_problems(policy: TeamPolicy) -> list[str]:
    judge, scene = TeamJudge.of(policy), Scene(CHECK_PROJECT, _PROBE_HOME, CHECK_PROJECT, {"HOME": _PROBE_HOME})
    try:
        proposal = probe_proposal(next(iter(policy.agents), "claude-code"), policy.probe, _PROBE_HOME)
        decision = judge.judge(replace(proposal, contracts=judge.contracts_for(proposal)), scene, Blank()).decision
    except RemitError as error:
        return [f"probe: {error}"]
    if decision.rule.endswith(":cedar:error"):
        return [f"cedar: {decision.reason}. A policy that reads an argument needs `has`, or a narrower action."]
    if decision.verdict.lets_it_run:
        return ["probe: This policy does not stop it. Give a shell command that the policy denies or holds."]
    return []
