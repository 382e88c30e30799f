"""What a team's policy and its quarantine reach, and what they leave alone."""

import pytest

from remit.authority.bundles import Quarantined
from remit.gate.requests import Announcement
from tests.support.bundles import forbidding, give, policy


def test_a_teams_grant_can_require_an_intent(bench):
    give(bench.state, policy(grant='default = "allow"\nintent = "required"'))
    assert bench.bash("ls").decision.rule == "team:team:intent.missing"
    bench.bind("")
    assert bench.verdict("ls") == "allow"


def test_a_teams_permits_are_all_that_it_allows(bench):
    give(bench.state, policy(cedar='permit (principal, action == Action::"tool_call::Read", resource);'))
    assert (bench.call("Read", {"file_path": "a"}).verdict, bench.verdict("ls")) == ("allow", "deny")


def test_a_local_contract_shows_the_team_what_a_tool_does(bench):
    give(bench.state, policy(cedar='forbid (principal, action == Action::"data.delete", resource);'))
    bench.accept('[drop]\neffects = ["data.delete"]')
    assert bench.call("drop", {}).decision.rule == "team:team:cedar:cedar_0"


@pytest.mark.parametrize("mode", ["block", "warn"])
def test_only_an_enforced_policy_takes_a_hold_for_the_team(bench, mode):
    give(bench.state, policy(mode=mode, cedar=forbidding("git", '@hold("It is git")'), approvals="team"))
    assert bench.bash("git reset --hard").is_for_team == (mode == "block")


def test_a_quarantine_stops_only_what_it_names(bench):
    folder = bench.write("skills/notes/SKILL.md").parent
    (folder.parent / "alias").symlink_to(folder)
    others = Quarantined("host", "codex", "/"), Quarantined("mcp-server", "claude-code", str(bench.project))
    give(bench.state, quarantined=(Quarantined("skill", "notes", str(folder)), *others))
    reads = [bench.call("Read", {"file_path": each}) for each in ("skills/notes/a", "a")]
    loads = [bench.call("Skill", {}, skill=Announcement(each, (str(folder.parent),))) for each in ("alias", "other")]
    assert [each.verdict for each in (*reads, *loads)] == ["deny", "allow"] * 2
