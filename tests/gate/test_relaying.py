"""When a hook's decision stands for the same call at the proxy."""

from dataclasses import replace

import pytest

from remit.effects.contracts import parse_contracts
from remit.gate.relaying import claim_decision
from tests.support.bundles import give

TOOL = "mcp__db__read"
READING = f'[{TOOL}]\neffects = ["data.read"]'


@pytest.fixture
def claim(bench):
    bench.accept(READING), give(bench.state)
    assert bench.call(TOOL, {}).verdict == "allow"

    def claim(host="claude-code", contract=READING):
        proxied = replace(bench.proposal(TOOL, {}, session="proxy"), contracts=parse_contracts(contract, "test"))
        return claim_decision(bench.gate, host, {proxied.call.digest: proxied})

    return claim


def test_it_stands_once_and_the_proxy_cannot_know_what_the_host_read(bench, claim):
    assert [claim(), claim()] == [True, False]
    assert bench.gate.outsider_of(bench.caller("proxy"))


def test_not_for_another_host_or_more_effects(claim):
    assert [claim("codex"), claim(contract=READING.replace("data.read", "data.delete")), claim()] == [
        False,
        False,
        True,
    ]


def test_not_under_another_bundle(bench, claim):
    give(bench.state, serial=2)
    assert not claim()
