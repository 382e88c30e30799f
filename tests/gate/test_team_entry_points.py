"""The team's policy reaches sandboxes and the MCP proxy, which read more than the gate's answer."""

from dataclasses import replace

from remit.authority.terms import profile_text
from remit.gate.projects import known_in
from remit.gate.relaying import claim_decision
from tests.support.bundles import give, policy

RULES = """default = "allow"
rule = [
  { id = "private", verdict = "deny", targets = ["private/**"] },
  { id = "fixed", verdict = "hold", effects = ["file.write"], targets = ["fixed/**", "~/added/**"] },
  { id = "notes", verdict = "allow", targets = ["~/notes/**"] },
]
"""


def test_a_sandbox_is_no_wider_than_either_grant(protected, contained):
    user = protected
    for path in ("project/private/file", "project/fixed/file", "notes/file", "added/file"):
        (user.home / path).parent.mkdir()
        (user.home / path).write_text("text")
    script = user.project / "try.sh"
    script.write_text(
        'for f in private fixed ~/notes ~/added; do cat "$f/file" >/dev/null && printf r; touch "$f/file" && printf w; printf ,; done'
    )

    def access(mode):
        give(user.state, policy(mode=mode, grant=RULES))
        return user.remit("sandbox", "run", "--write", user.home / "added", "--", "sh", script).stdout

    assert access("audit_only") == "rw,rw,,rw,"
    assert access("block") == ",r,,r,"


def test_a_denied_command_is_explained_once(protected):
    give(protected.state, policy(grant=profile_text("read-only")))
    rows = [each.split() for each in protected.remit("explain", "git push -f").stdout.splitlines()]
    assert [each for each in rows if "process.exec" in each] == [
        ["deny", "process.exec", "remote-history", "git", "push", "-f"]
    ]


def test_the_proxy_takes_a_hooks_decision_only_under_the_same_policies(bench):
    bench.accept('[mcp__db__read]\neffects = ["data.read"]')
    hooked = bench.proposal("mcp__db__read", {})
    proxied = replace(hooked, caller=replace(hooked.caller, agent="mcp:claude-code"), contracts={})

    def is_claimed(before, after):
        give(bench.state, *before)
        assert bench.gate.decide([hooked])[0].verdict == "allow"
        give(bench.state, *after)
        reading = replace(proxied, contracts=known_in(bench.gate.authority.current(), str(bench.project)).contracts)
        return claim_decision(bench.gate, "claude-code", {hooked.call.digest: reading})

    for_proxies = [policy(agents=("mcp:*",), grant=profile_text("read-only"))]
    assert is_claimed([policy()], [policy()])
    assert not is_claimed([], [policy()])
    assert not is_claimed(for_proxies, for_proxies)
