import re

import pytest

from remit.agents.project import AgentProject
from remit.core.errors import RemitError
from remit.shell.checking import problems_of
from remit.shell.constraints import FILE, read_constraints
from tests.shell.drafts import TOOL

AGENT, MANIFEST, POLICY = "agents/a.symbi", "tools/greet.clad.toml", "policies/p.cedar"
SAMPLE = '[constraints]\nmax_memory = "512MB"\nmax_tier = "Tier2"\nforbidden_capabilities = ["net"]\n\n[constraints.cedar]\nforbid_wildcard_principal = true\n'
RISKY = TOOL.replace("human_approval = true", 'risk_tier = "high"')
SHELL = 'permit (principal, action == Action::"tool_call::shell", resource)'


def read(root, data):
    (root / FILE).parent.mkdir(exist_ok=True)
    (root / FILE).write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_constraints(root)


def problems(root, path, text, rule=""):
    return problems_of(path, text, AgentProject(root), read(root, f"[constraints]\n{rule}"))


@pytest.mark.parametrize(
    ("rule", "path", "passing", "breaking"),
    [
        ('forbidden_capabilities = ["Net"]', AGENT, "agent a { capabilities = [network] }", 'agent a { capabilities = ["NET"] }'),
        ('forbidden_capabilities = ["shell"]', POLICY, SHELL.replace("permit", "forbid") + ";", "permit (principal, action, resource);"),
        ('forbidden_capabilities = ["greet"]', MANIFEST, None, TOOL),
        ('max_memory = "1 GiB"', AGENT, "agent a { with max_memory_mb = 1024 {} }", "agent a { with max_memory_mb = 1025 {} }"),
        ("max_cpu = 2", AGENT, "agent a { with max_cpu_cores = 1.5 {} }", 'agent a { with max_cpu_cores = "all" {} }'),
        ('max_tier = "Tier1"', AGENT, "agent a { }", 'agent a { with sandbox = "gvisor" {} }'),
        ('min_security_tier = "Tier2"', AGENT, 'agent a { with sandbox = "tier3" {} }', "agent a { }"),
        ('required_sandbox = "strict"', AGENT, "agent a { }", 'agent a { with security = "Moderate" {} }'),
        ('min_audit_level = "errors_only"', AGENT, 'agent a { } schedule s { cron: "0 9 * * *" }', 'agent a { } schedule s { cron: "0 9 * * *", audit: none }'),
        ('max_cron_frequency = "10m"', AGENT, 'agent a { } schedule s { cron: "*/10 * * * *" }', 'agent a { } schedule s { cron: "*/11 * * * *" }'),
        ("cedar.forbid_wildcard_principal = true", POLICY, 'permit (principal == Agent::"a", action, resource);', "permit (\n principal is Agent\n, action, resource);"),
        ('cedar.forbid_wildcard_resource_on = ["shell"]', POLICY, SHELL.replace("resource", 'resource == Resource::"default"') + ";", f"{SHELL};"),
        ("cedar.require_approval_for_execute = true", POLICY, f"{SHELL} when {{ true && context.has_human_approval }};", f"{SHELL} when {{ true || context.has_human_approval }};"),
        ('toolclad.max_risk_tier = "medium"', MANIFEST, TOOL, RISKY),
        ('toolclad.require_evidence_above_tier = "low"', MANIFEST, f'{RISKY}[tool.evidence]\noutput_dir = "out"', RISKY),
        ("toolclad.require_scope_check = true", MANIFEST, TOOL.replace('"string"', '"url"\nschemes = ["https"]'), TOOL.replace('"string"', '"string"\nschemes = ["https"]')),
    ],
)  # fmt: skip
def test_each_constraint(tmp_path, rule, path, passing, breaking):
    assert problems(tmp_path, path, breaking) == []
    [problem] = problems(tmp_path, path, breaking, rule)
    assert problem.startswith(path)
    assert f"`{rule.split()[0].split('.')[-1]}`" in problem
    assert passing is None or problems(tmp_path, path, passing, rule) == []


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (AGENT, "agent a {", "agents/a.symbi:1:"),
        (AGENT, "agent b { }", "has no agent a"),
        (AGENT, "agent a { } agent remit_shell { }", "the shell has an agent"),
        (AGENT, "agent a { policy p { require: x } }", "cannot be enforced"),
        (AGENT, 'agent a { } schedule s { cron: "often" }', "not a cron expression"),
        (AGENT, "agent a { }\n// \u202e", "agents/a.symbi:2: it has a control"),
        (AGENT, "//" * 40_000, "65,536 characters"),
        (MANIFEST, TOOL.replace("human_approval", "human_aproval"), "tools/greet.clad.toml:6: The key `human_aproval` is ignored"),
        (MANIFEST, TOOL.replace("required", "feeds_decision"), "Make it an enum"),
        ("tools/other.clad.toml", TOOL, "Name the file after its tool"),
        (POLICY, "permit (principal, action);", "parse error in policies/p.cedar"),
        (POLICY, 'permit (principal, action == Action::"greet", resource);', 'Did you mean Action::"tool_call::greet"'),
        (POLICY, "// Nothing.", "has no policy"),
        ("/agents/a.symbi", "agent a { }", "path is one of"),
    ],
    ids=lambda value: value[:30],
)  # fmt: skip
def test_remits_own_readers_come_first(tmp_path, path, text, expected):
    assert expected in problems(tmp_path, path, text)[0]


def test_the_file_reads_the_same_however_it_was_saved(tmp_path):
    expected = read(tmp_path, SAMPLE)
    assert (expected.max_tier, expected.cedar.forbid_wildcard_principal) == ("tier2", True)
    for variant in (
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("max_tier", "MAX-TIER").replace("[constraints", "[Constraints"),
    ):
        assert read(tmp_path, variant) == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (SAMPLE.replace("512MB", "512"), ":2: '512' does not fit `max_memory`. Write it like"),
        (SAMPLE.replace("max_tier", "max_teir"), ":3: There is no key `max_teir`"),
        (SAMPLE.replace('"net"', '"net, disk"'), ":4: 'net, disk' does not fit"),
        (SAMPLE.replace("true", '"yes"'), ":7: 'yes' is not true or false"),
        (SAMPLE.encode("utf-16"), ":1: this is not UTF-8"),
    ],
    ids=["unit", "key", "list", "flag", "utf-16"],
)
def test_a_mistake_names_its_line(tmp_path, data, expected):
    with pytest.raises(RemitError, match=re.escape(FILE + expected)):
        read(tmp_path, data)
