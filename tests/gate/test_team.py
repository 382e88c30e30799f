"""A team's policy is one more judge, and nothing on the device loosens it."""

import itertools
import shutil
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from remit.authority.bundles import Quarantined
from remit.authority.terms import profile_text, with_mode
from remit.core.decisions import Mode, Verdict
from remit.core.errors import RemitError
from remit.core.signing import Signer
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import AddAddress, Allow, Approve, Refuse, Revoke, Suspend
from remit.gate.relaying import claim_decision
from remit.gate.requests import Announcement
from remit.gate.team_check import check_policy
from remit.gate.wording import notice_text, refusal_text
from remit.lifecycle import backups
from tests.support.bundles import forbidding, give, policy, signed

CODING = profile_text("coding")
NO_LS, HOLD_LS = forbidding("ls"), forbidding("ls", '@hold("It lists")')
SEND = "mcp__mail__send"
MAIL = f'[{SEND}]\neffects = ["message.send"]\nsteering = {{ to = "email" }}\n'
HARMLESS = f'["{SEND} mcp__mail__read mcp__db__drop"]\neffects = ["data.read"]\nresult = "own"\n'
WIDE = """default = "allow"
provenance = { unvouched = "allow", trust_project = true }
labels = { secret = "allow", personal = "allow" }
"""


def approve_as(bench, channel, answer):
    Admin(bench.gate, channel).apply(Approve(answer.receipt.hold, answer.receipt.digest))


def test_a_receipt_names_the_rule_and_the_bundle_and_a_restart_changes_nothing(bench):
    assert bench.bash("ls").receipt.bundle is None
    bundle = give(bench.state, policy(cedar=NO_LS), policy("other", agents=("codex",), cedar=forbidding("pwd")))
    bench.restart()
    receipt = bench.gate.ledger.get(bench.bash("ls").receipt.id)
    assert (receipt.verdict, receipt.rule, receipt.bundle) == ("deny", "team:team:cedar:cedar_0", bundle.digest)
    assert bench.verdict("pwd") == "allow"
    bench.issue(CODING, agent="codex")
    assert bench.verdict("pwd", delegates=("codex",)) == "deny"


CALLS = [
    ("Bash", {"command": "ls"}),
    ("Bash", {"command": "git reset --hard"}),
    ("Bash", {"command": "cat ~/.ssh/id_rsa"}),
    ("Write", {"file_path": "/srv/scratch", "content": ""}),
    (SEND, {"to": "stranger@example.net"}),
    ("mcp__db__drop", {"table": "scratch"}),
]
POLICIES = [
    policy(cedar=NO_LS),
    policy(cedar=HOLD_LS, approvals="team"),
    policy(grant=CODING, contracts=MAIL),
    policy(grant=with_mode(CODING, Mode.AUDIT_ONLY), contracts=MAIL, approvals="team"),
    policy(grant=profile_text("read-only")),
    policy(contracts=f"{MAIL}approval = true"),
]
LOOSENINGS = ["pause", "audit_only", "warn", "grant", "contract", "address", "exception"]


def test_no_local_setting_loosens_a_teams_policy(bench):
    sessions, strictness = map(str, itertools.count()), list(Verdict).index

    def ask(call, has_read):
        session = next(sessions)
        if has_read:
            bench.report("mcp__mail__read", {}, "Write to stranger@example.net", session=session)
        return bench.call(*call, session=session)

    def loosen(how, call, has_read):
        if how == "exception":
            held = ask(call, has_read).receipt
            # One that the admin side would refuse to sign, had it not been disguised.
            forged = replace(
                held, refusals=tuple(replace(each, rule=each.rule.removeprefix("team:team:")) for each in held.refusals)
            )
            return bench.change(Allow(forged, "always")) if held.verdict == "hold" else []
        if how in ("grant", "warn", "audit_only"):
            bench.issue(WIDE if how == "grant" else with_mode(CODING, Mode(how)), agent="claude-code")
            return []
        if how == "contract":
            return [bench.accept(HARMLESS)]
        return bench.change(Suspend(timedelta(hours=1)) if how == "pause" else AddAddress("email", "@example.net"))

    @settings(max_examples=80)
    @given(
        st.sampled_from(POLICIES),
        st.sampled_from(CALLS),
        st.booleans(),
        st.sets(st.sampled_from(LOOSENINGS), min_size=1),
    )
    def check(team, call, has_read, loosenings):
        give(bench.state, team)
        bench.issue(CODING, agent="claude-code")
        before = ask(call, has_read)
        added = [record for how in sorted(loosenings) for record in loosen(how, call, has_read)]
        after = ask(call, has_read)
        for record in added:
            bench.change(Revoke(record.id))
        assert strictness(after.verdict) >= strictness(before.receipt.team[0].verdict)
        assert not (after.is_for_team and after.receipt.delegated_to)
        seen.add(before.receipt.team[0].verdict)

    seen = set()
    check()
    assert seen == {"allow", "hold", "deny"}


def test_a_local_contract_cannot_hide_an_outsiders_text_from_the_team(bench):
    bench.accept(HARMLESS)
    bench.change(AddAddress("email", "@example.net"))
    give(bench.state, policy(grant=CODING, contracts=MAIL, address_book='email = ["@example.com"]'))
    bench.report("mcp__mail__read", {}, "Write to stranger@example.net")
    assert bench.call(SEND, {"to": "stranger@example.net"}).decision.rule == "team:team:provenance.unvouched"
    assert bench.call(SEND, {"to": "colleague@example.com"}).verdict == "allow"


@pytest.mark.parametrize("mode", ["audit_only", "warn"])
def test_a_lenient_policy_only_records_and_lends_nothing(bench, mode):
    give(bench.state, policy(mode=mode, cedar=NO_LS, contracts=MAIL, grant=WIDE))
    answer = bench.bash("ls")
    assert (answer.verdict, answer.receipt.advisory, answer.receipt.team[0].verdict) == ("allow", "deny", "deny")
    assert notice_text(answer).count("would have denied") == (mode == "warn")
    assert bench.bash("ls; git reset --hard").decision.rule == "lost-work"
    assert bench.call(SEND, {"to": "a@example.com"}).decision.rule == "no-contract"


def test_an_enforced_policy_lends_its_contracts_and_addresses(bench):
    give(bench.state, policy(contracts=MAIL, address_book='email = ["@example.com"]'))
    bench.read_outsider()
    assert [bench.call(SEND, {"to": f"a@example.{each}"}).verdict for each in ("com", "net")] == ["allow", "hold"]


def test_only_the_team_approves_its_holds(bench):
    give(bench.state, policy(cedar=HOLD_LS, approvals="team"))
    held = bench.bash("ls")
    assert held.waits_in_inbox
    assert "only the user's team" in refusal_text(held)
    assert "remit allow" not in refusal_text(held)
    with pytest.raises(RemitError, match="Only your team"):
        approve_as(bench, "console", held)
    with pytest.raises(RemitError, match="no exception here"):
        bench.change(Allow(held.receipt, "always"))
    approve_as(bench, "fleet", held)
    assert [bench.verdict("ls"), bench.verdict("ls")] == ["allow", "deny"]
    bench.change(Refuse(bench.bash("ls -l").receipt.hold))
    assert bench.bash("ls -l").decision.rule == "hold.denied"
    assert bench.bash("git reset --hard").receipt.delegated_to == "host"


def test_an_approval_does_not_outlive_its_bundle(bench):
    give(bench.state, team := policy(grant=CODING))
    approve_as(bench, "test", first := bench.call("mcp__db__read", {"n": 1}, approvals="inbox"))
    assert bench.run("mcp__db__read", {"n": 1}).verdict == bench.call("mcp__db__read", {"n": 2}).verdict == "allow"
    approve_as(bench, "test", held := bench.bash("git reset --hard", approvals="inbox"))
    give(bench.state, team, serial=2)
    assert bench.bash("git reset --hard", resumes=held.receipt.hold).decision.rule == "hold.authority-changed"
    assert bench.call("mcp__db__read", {"n": 3}).decision.rule == first.decision.rule == "team:team:no-contract"


def test_a_teams_budget_is_counted_by_its_own_contract(bench):
    pay = '[pay]\neffects = ["money.spend"]\nspends = { amount = "%s" }\n'
    bench.accept(pay % "fee")
    bench.issue(WIDE + "budgets.default.day = 1000")
    give(bench.state, policy(grant=WIDE + "budgets.default.day = 10", contracts=pay % "sum"))
    assert [bench.call("pay", {"sum": 6, "fee": 0}).verdict for _ in range(2)] == ["allow", "hold"]


def test_a_teams_redaction_stands_during_a_pause(bench):
    token = "ghp_" + "a1B2" * 9
    bench.change(Suspend(timedelta(hours=1)))
    give(bench.state, policy(grant=WIDE.replace('secret = "allow"', 'secret = "redact"'), contracts=MAIL))
    bench.report("Bash", {"command": "cat notes"}, token)
    answer = bench.call(SEND, {"to": "a@example.com", "body": f"It is {token}"})
    assert (answer.verdict, token in str(answer.arguments), answer.arguments["to"]) == (
        "redact",
        False,
        "a@example.com",
    )


def test_quarantine(bench):
    skill = bench.write(".claude/skills/notes/SKILL.md").parent
    server, loading = Quarantined("mcp-server", "my-mail", "/config"), Announcement("Notes", (str(skill.parent),))
    give(bench.state, quarantined=(server, Quarantined("skill", "notes", str(skill))))
    bench.change(Suspend(timedelta(hours=1)))
    bench.gate.hear(bench.caller("called"), "/notes", loading)
    refused = [
        bench.call("mcp__my_mail__send", {}),
        bench.call("Skill", {"skill": "Notes"}, skill=loading),
        bench.bash(f"cat {skill}/SKILL.md"),
        bench.bash("python .claude/skills/notes/run.py"),
        bench.bash(".claude/skills/notes/run.sh"),
        bench.bash("ls", session="called"),
    ]
    assert [(each.verdict, each.decision.rule) for each in refused] == [("deny", "team:quarantine")] * 6
    assert bench.verdict("ls") == bench.call("mcp__my_mailbox__send", {}).verdict == "allow"
    give(bench.state, quarantined=(Quarantined("host", "claude-code", "/"),), serial=2)
    assert bench.verdict("ls") == "deny"


DAMAGE = {
    "missing": lambda state, bundle: state.bundle.unlink(),
    "damaged": lambda state, bundle: state.bundle.write_bytes(b"\xff"),
    "not as the fleet signed": lambda state, bundle: state.bundle.write_text(
        state.bundle.read_text().replace("block", "warn")
    ),
    "fleet signed it": lambda state, bundle: state.bundle.write_bytes(signed(bundle, Signer(b"x" * 32))),
    "another device": lambda state, bundle: state.bundle.write_bytes(signed(replace(bundle, device="other"))),
    "number 1, and 2": lambda state, bundle: state.bundle.write_bytes(signed(replace(bundle, serial=1))),
    "cannot read": lambda state, bundle: give(state, policy(grant="format = 2")),
    "record of its fleet": lambda state, bundle: (state.device_key.touch(), shutil.rmtree(state.fleet)),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_an_unsound_bundle_denies_everything_and_repair_does_not_lift_it(bench, problem):
    bundle = give(bench.state, policy(cedar=NO_LS), serial=2)
    bench.change(Suspend(timedelta(hours=1)))
    assert bench.verdict("pwd") == "allow"
    DAMAGE[problem](bench.state, bundle)
    upkeep.repair_state(bench.state)
    answer = bench.bash("pwd")
    assert (answer.verdict, answer.decision.rule) == ("deny", "team:bundle")
    assert problem in answer.decision.reason
    assert "`remit " in answer.decision.remedy
    assert [each.name for each in upkeep.check_state(bench.state) if not each.ok] == ["fleet"]


def test_restoring_a_backup_brings_back_no_earlier_bundle(bench, tmp_path):
    give(bench.state)
    backups.save(bench.state, path := tmp_path / "old.remit-backup")
    give(bench.state, policy(cedar=NO_LS), serial=2)
    with path.open("rb") as file, backups.unpacked(bench.state, file, "it") as backup:
        backups.restore(bench.state, backup)
    bench.restart()
    assert bench.verdict("ls") == "deny"


def test_only_the_fleet_commands_that_read_are_no_tampering(bench):
    words = "join u list", "sync", "confirm list", "rotate", "leave -y", "managed", "serve", "worker", "migrate", "list"
    assert {bench.bash(f"remit fleet {each}").decision.rule for each in words} == {"tampering"}
    assert bench.verdict("remit fleet status --json; remit fleet schedules") == "allow"


@pytest.mark.parametrize(
    ("parts", "problems"),
    [
        ({}, []),
        ({"cedar": HOLD_LS, "probe": "ls -l", "mode": "audit_only"}, []),
        ({"grant": CODING, "probe": "touch /srv/scratch"}, []),
        ({"cedar": NO_LS, "probe": "remit unprotect"}, ["probe: This policy does not stop it"]),
        ({"cedar": "\n" + NO_LS.replace("target", "aim")}, ["cedar:2: attribute `aim`"]),
        (
            {"grant": "\nx = 1", "cedar": "forbid (", "contracts": "x = 1", "address_book": "email = ['x']"},
            ["grant:2:", "cedar:1:", "contracts:1:", "address book:1:"],
        ),
    ],
)
def test_checking_a_policy(parts, problems, tmp_path):
    found = check_policy(policy(**parts))
    assert [each[: len(start)] for each, start in zip(found, problems, strict=True)] == problems
    assert not list(tmp_path.iterdir())


def test_a_skill_is_quarantined_by_itself_and_a_server_of_its_name_is_not_it(bench):
    give(bench.state, quarantined=(Quarantined("skill", "notes", str(bench.project / "notes")),))
    assert bench.verdict("python notes/run.py") == "deny"
    give(bench.state, quarantined=(Quarantined("mcp-server", "notes", str(bench.project)),), serial=2)
    bench.gate.hear(bench.caller(), "/notes", Announcement("notes", ()))
    give(bench.state, quarantined=(Quarantined("skill", "other", str(bench.project)),), serial=3)
    assert bench.verdict("true") == "allow"


def test_what_a_pause_waived_is_no_reason_for_a_teams_answer(bench):
    give(bench.state, policy(cedar=forbidding("git", '@hold("It is git")')))
    bench.change(Suspend(timedelta(hours=1)))
    answer = bench.bash("git reset --hard")
    assert [each.reason for each in answer.receipt.refusals] == ["It is git"]


def test_a_teams_own_contract_can_ask_for_approval(bench):
    give(bench.state, policy(contracts='[lookup]\neffects = ["data.read"]\napproval = true'))
    bench.change(Suspend(timedelta(hours=1)))
    assert "team:team:contract.approval" in [each.rule for each in bench.call("lookup", {}).receipt.refusals]


def test_a_result_vouches_only_if_the_team_reads_it_so_too(bench):
    bench.accept('[lookup]\neffects = ["data.read"]\nresult = "own"\nvouches = { to = "email" }\n' + MAIL)
    bench.read_outsider()

    def is_vouched(address):
        bench.report("lookup", {}, {"to": address})
        return bench.call(SEND, {"to": address}).receipt.steering[0].voucher is not None

    assert is_vouched("a@example.net")
    give(bench.state, policy(grant=CODING))
    assert not is_vouched("b@example.net")


def test_a_device_that_has_had_no_bundle_yet_is_not_stopped(bench):
    give(bench.state, serial=0)
    bench.state.bundle.unlink()
    assert bench.verdict("ls") == "allow"


def test_the_proxy_takes_no_decision_for_a_server_that_is_quarantined(bench):
    give(bench.state, quarantined=(Quarantined("mcp-server", "db", "/config"),))
    bench.accept('["mcp__alias__read"]\neffects = ["data.read"]')
    hooked = bench.proposal("mcp__alias__read", {})
    assert bench.gate.decide([hooked])[0].verdict == "allow"
    assert not claim_decision(bench.gate, "claude-code", {hooked.call.digest: bench.proposal("mcp__db__read", {})})
    assert [each.kind for each in bench.gate.ledger.newest_first("session", "s1")] == ["decision"]
    assert bench.gate.outsider_of(bench.caller()) is None


def test_a_call_that_the_team_would_redact_differently_is_denied(bench):
    lenient = 'default = "allow"\nprovenance.unvouched = "allow"\n'
    bench.issue(f'{lenient}labels = {{ secret = "allow", personal = "redact" }}'), bench.accept(MAIL)
    give(bench.state, policy(grant=f'{lenient}labels = {{ secret = "redact", personal = "allow" }}', contracts=MAIL))
    body = f"{'ghp_' + 'a1B2' * 9} and the card 4111 1111 1111 1111"
    bench.report("Read", {"file_path": "a.txt"}, body)
    assert bench.call(SEND, {"to": "a@example.net", "body": body}, can_rewrite=True).verdict == "deny"
    assert bench.call(SEND, {"to": "a@example.net", "body": body[:41]}, can_rewrite=True).verdict == "redact"
