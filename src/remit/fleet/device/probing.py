"""Sees each policy at work, by proposing its probe and reading the gate's own receipt. The command is never run."""

import contextlib
from collections.abc import Mapping, Sequence

from remit.authority.bundles import TeamPolicy
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.core.home import Home, users_home
from remit.core.redaction import recordable
from remit.fleet.wire import Probe
from remit.gate import upkeep
from remit.gate.gate import Gate
from remit.gate.membership import Team
from remit.gate.requests import CHECK_PROJECT, CHECK_SESSION
from remit.gate.team_check import probe_proposal
from remit.gate.team_judge import TeamJudge
from remit.hosts.protection import Protection
from remit.ledger.receipts import Receipt

# For a policy with no probe, it is enough to see that it was asked.
_HARMLESS = "true"


def probe(home: Home, team: Team, judge: TeamJudge, guarded: Sequence[Protection], env: Mapping[str, str]) -> Probe:
    """Hosts name their shells differently, so each that the policy covers is tried until one shows it."""
    policy, failures = judge.policy, []
    command, covered = policy.probe.strip() or _HARMLESS, [each for each in guarded if judge.covers([each.host.name])]
    ways: list[Protection | None] = [*covered] or [None]
    for each in ways:
        try:
            receipt = _through_hook(home, each, command, env) if each else _through_gate(home, policy, command, env)
            passed, detail = _read(receipt, team, policy)
        except (RemitError, OSError) as error:
            passed, detail = False, str(error)
        detail = recordable(f"{each.host.name}: {detail}" if each else detail)
        if passed:
            return Probe(policy.id, True, "hook" if each else "gate", detail)
        failures.append(detail)
    return Probe(policy.id, False, "hook" if covered else "gate", failures[0])


def _through_hook(home: Home, protection: Protection, command: str, environment: Mapping[str, str]) -> Receipt:
    host = protection.host
    with upkeep.open_ledger(home) as ledger:
        last, call = ledger.span().last, host.sample_call(CHECK_SESSION, CHECK_PROJECT, command)
        refusal = host.try_call(protection.installed_settings, call, {**environment, "REMIT_HOME": str(home.root)})
        for receipt in ledger.newest_first("digest", freeze(host.shell_tool, {"command": command}).digest, after=last):
            if (receipt.kind, receipt.agent, receipt.session) == ("decision", host.name, CHECK_SESSION):
                if not (receipt.lets_it_run or refusal):
                    raise RemitError("The gate refused the call, and the hook let it through")
                return receipt
    raise RemitError("The hook did not bring the call to the gate")


def _through_gate(home: Home, policy: TeamPolicy, command: str, environment: Mapping[str, str]) -> Receipt:
    proposal = probe_proposal(next(iter(policy.agents), "claude-code"), command, users_home(environment))
    with contextlib.closing(Gate(home)) as gate:
        return gate.decide([proposal])[0].receipt


def _read(receipt: Receipt, team: Team, policy: TeamPolicy) -> tuple[bool, str]:
    answer = next((each for each in receipt.team if each.policy == policy.id), None)
    if receipt.bundle != team.digest or answer is None:
        return False, f"receipt {receipt.id} does not show the policy under this bundle ({receipt.rule})"
    if not policy.probe.strip():
        return True, f"receipt {receipt.id} shows that it was asked; it has no probe"
    if answer.verdict.lets_it_run:
        return False, f"receipt {receipt.id} shows that it does not stop its probe here"
    if answer.rule.endswith((":gate.error", ":cedar:error")):
        return False, f"receipt {receipt.id} shows that it failed: {answer.reason}"
    return True, f"receipt {receipt.id}: {answer.verdict} by {answer.rule}, in {answer.mode} mode"
