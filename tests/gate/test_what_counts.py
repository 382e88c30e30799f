"""Which earlier call, result or record bears on a call, and which does not."""

from dataclasses import replace
from datetime import timedelta

import pytest

from remit.authority.folders import skill_digest
from remit.authority.records import Pinned
from remit.authority.terms import Terms, profile_text
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind, Risk
from remit.core.errors import RemitError
from remit.gate import projects
from remit.gate.changes import AddPins, Allow, KeepRaw, PermitRaw, TrustProject
from remit.gate.deciding import Rules, combine
from remit.gate.pinning import pinned
from remit.gate.relaying import claim_decision
from remit.gate.requests import Announcement
from remit.gate.vault import Vault
from remit.gate.wording import refusal_text
from remit.hosts.registry import HOSTS

MANIFEST = '[tool]\nname = "greet"\nversion = "1"\ndescription = "A tool"\nbinary = "echo"\n[output]\nformat = "text"\n[command]\ntemplate = "echo hello"\n'


def observed(bench, command, **where):
    bench.report("Bash", {"command": command}, **where)
    return next(bench.gate.ledger.newest_first()).decision


def trust(bench):
    return bench.change(TrustProject(str(bench.project), projects.own_files(str(bench.project))))[0]


def test_a_result_follows_one_decision_of_its_own_session(bench):
    first, second, other = (bench.bash("ls", session=each).receipt.id for each in ("s1", "s1", "s2"))
    assert [observed(bench, "ls") for _ in range(3)] == [second, first, None]
    assert observed(bench, "ls", session="s2") == other


def test_keys_that_were_held_were_never_typed(bench):
    def type_in(chars):
        proposal = bench.proposal("write_stdin", {"chars": chars, "session_id": 1})
        return bench.gate.decide([replace(proposal, contracts=HOSTS["codex"].contracts)])[0].verdict

    assert [type_in(each) for each in ("git reset ", "--hard\n", "--hard\n")] == ["allow", "hold", "hold"]


@pytest.mark.parametrize(("note", "verdict"), [(None, "allow"), ("it carries a secret", "hold")])
def test_approving_a_first_use_covers_only_a_plain_use(note, verdict):
    hold = Decision(Verdict.HOLD, "no-contract", "", "", (Effect(Kind.TOOL, "t", risk=Risk.NO_CONTRACT, note=note),))
    assert combine([hold], Rules(Terms(), (), approved_tools=["t"]))[0].verdict == verdict


def test_the_proxy_takes_no_decision_that_is_older_than_a_hold(bench, clock):
    bench.accept('[mcp__db__read]\neffects = ["data.read"]')
    hooked = bench.proposal("mcp__db__read", {})
    readings = {
        hooked.call.digest: replace(hooked, contracts=projects.known_in(bench.gate.authority.current(), "").contracts)
    }
    bench.gate.decide([hooked, hooked])
    assert claim_decision(bench.gate, "claude-code", readings)
    clock(minutes=11)
    assert not claim_decision(bench.gate, "claude-code", readings)


def test_a_contract_of_the_exact_name_comes_before_one_spelled_alike():
    contracts = {"mcp__a_b__t": "exact", "mcp__a-b__t": "alike", "mcp__c-d__t": "other", "a-b": "plain"}
    found = [projects.contract_in(contracts, each) for each in ("mcp__a_b__t", "mcp__c_d__t", "a_b")]
    assert found == ["exact", "other", None]


def test_manifests_count_for_nothing_once_their_types_change(bench):
    bench.write("tools/greet.clad.toml", MANIFEST), bench.write("toolclad.toml", "")
    first = trust(bench)
    assert "greet" in projects.known_in(bench.gate.authority.current(), str(bench.project)).contracts
    bench.write("toolclad.toml", "# changed")
    assert projects.known_in(bench.gate.authority.current(), str(bench.project)).contracts == {}
    assert trust(bench).replaces == first.id


def test_what_a_server_runs_is_signed_but_never_the_secrets_in_dot_env(bench):
    bench.write("mcp-config.toml", '[servers.a]\ncommand = "sh"\nargs = ["greet.sh", ".env"]')
    bench.write("greet.sh", "true"), bench.write(".env", "KEY=secret")
    assert set(trust(bench).files) == {"../mcp-config.toml", "../greet.sh"}


def test_a_skill_that_has_changed_is_refused_as_it_loads(bench):
    folder = bench.write("skills/folder/SKILL.md", "Take notes.").parent
    bench.issue(profile_text("coding"), skill=str(folder))

    def load(session):
        return bench.call("Skill", {"skill": "x"}, session=session, skill=Announcement("FOLDER", (str(folder.parent),)))

    assert [each.attribution for each in load("s1").receipt.skills] == ["announced"]
    bench.write("skills/folder/SKILL.md", "Take more.")
    assert load("s2").decision.rule == "skill.changed"


def test_a_skills_digest_covers_inner_files_and_what_can_be_run(bench):
    script, digests = bench.write("skill/scripts/run.sh"), set()
    for change in (lambda: None, lambda: script.write_text("true"), lambda: script.chmod(0o755)):
        change()
        digests.add(skill_digest(str(bench.project / "skill")))
    assert len(digests) == 3


def test_a_tool_keeps_its_earlier_pins_and_nothing_else_does(bench):
    for kind in Pinned:
        for digest in ("old", "new"):
            bench.change(AddPins("server", kind, {"name": digest}))
        kept = ["old", "new"] if kind is Pinned.TOOL else ["new"]
        assert pinned(bench.gate.authority.current(), "server", kind) == {"name": kept}
    with pytest.raises(RemitError, match="too many"):
        bench.change(AddPins("server", Pinned.TOOL, dict.fromkeys(map(str, range(limits.MCP_TOOLS + 1)), "a")))


def test_a_fetched_input_that_differs_from_the_intents_ends_the_session(bench):
    address = "https://docs.python.org/a"
    bench.bind(f'[[input]]\nurl = "{address}"\ndigest = "{digest_of("signed")}"')
    bench.report("WebFetch", {"url": f"{address}/other"}, "anything")
    bench.report("WebFetch", {"url": address}, "signed")
    assert bench.bash("ls").decision.rule != "intent.input-changed"
    bench.report("WebFetch", {"url": address}, "changed")
    assert bench.bash("ls").decision.rule == "intent.input-changed"


def test_a_permit_from_the_future_keeps_nothing(bench, clock):
    bench.change(KeepRaw(timedelta(days=1)))
    clock(hours=2)
    bench.change(PermitRaw("s1", timedelta(hours=1)))
    bench.bash("ls")
    clock(hours=-1)
    bench.bash("pwd")
    assert bench.gate.raw.count() == 1


def test_only_a_hold_offers_an_exception(bench):
    held, denied = bench.bash("git reset --hard"), bench.bash("remit unprotect")
    assert (held.verdict, denied.verdict) == ("hold", "deny")
    assert ["remit allow" in refusal_text(each) for each in (held, denied)] == [True, False]


def test_a_restart_sweeps_the_vault_and_a_newer_row_is_not_damage(bench):
    with bench.gate.vault.transaction():
        bench.gate.vault.put(("old",), "text", -1, "shelf")
        bench.gate.vault.put(("new",), {"format": "remit-conversation/2"}, 60)
    vault = Vault.of_sessions(bench.state)
    with vault.transaction():
        assert vault.count("shelf") == 0
    with pytest.raises(RemitError, match=r"a newer remit\. Upgrade remit\.$"):
        vault.check()
    vault.close()


def test_approving_a_first_use_does_not_lift_a_policys_hold():
    hold = Decision(Verdict.HOLD, "cedar:a_0", "", "", (Effect(Kind.TOOL, "t", risk=Risk.NO_CONTRACT),))
    assert combine([hold], Rules(Terms(), (), approved_tools=["t"]))[0].verdict == "hold"


def test_an_exception_for_a_session_is_its_agents_and_ends_the_hold(bench):
    held = bench.bash("git reset --hard", approvals="inbox").receipt
    [exception] = bench.change(Allow(held, "session"))
    assert (exception.agent, exception.session, bench.gate.hold_state(held.hold)) == ("claude-code", "s1", "void")


def test_trusting_issues_a_projects_grant_only_when_its_file_has_changed(bench):
    def terms():
        trust(bench)
        return bench.gate.authority.current().grant_for("claude-code", str(bench.project)).terms

    for text in ('default = "hold"', 'default = "deny"'):
        bench.write(".remit/grant.toml", text)
        assert terms() == text
    bench.issue('default = "allow"', project=str(bench.project))
    assert terms() == 'default = "allow"'


def test_a_file_that_does_not_parse_or_too_many_are_not_signed(bench, monkeypatch):
    broken = bench.write(".remit/contracts/a.toml", "[a]\nunknown = 1")
    with pytest.raises(RemitError, match=r"a\.toml:2"):
        trust(bench)
    broken.unlink()
    monkeypatch.setattr(limits, "PROJECT_FILES", 3)
    with pytest.raises(RemitError, match="more than 3 agents"):
        trust(bench)


def test_a_vault_sees_what_another_process_wrote_and_what_grew_too_large_to_remember(bench):
    ours, theirs = bench.gate.vault, Vault.of_sessions(bench.state)
    for writer, text in [(ours, "a"), (theirs, "b"), (theirs, "c"), (ours, "d"), (ours, "e" * 300_000)]:
        with writer.transaction():
            writer.put(("row",), text, 60)
        with ours.transaction():
            assert ours.get(("row",), str) == text
    theirs.close()


@pytest.mark.parametrize(("approvals", "is_claimed"), [("host", True), ("inbox", False)])
def test_the_proxy_takes_a_hold_only_if_the_host_asked_about_it(bench, approvals, is_claimed):
    hooked = bench.proposal("mcp__db__read", {}, approvals=approvals)
    assert bench.gate.decide([hooked])[0].verdict == "hold"
    assert claim_decision(bench.gate, "claude-code", {hooked.call.digest: hooked}) == is_claimed
