"""What a session takes from a result, a Skill or another agent."""

from datetime import timedelta

import pytest

from remit.authority.terms import profile_text
from remit.core import limits
from remit.gate.changes import Suspend
from remit.gate.requests import Announcement, Report
from tests.support.bundles import give, policy

TOKEN = "ghp_" + "a1B2" * 9
MAIL = '[mail]\neffects = ["message.send"]\nsteering = { to = "email" }\n'
LOOKUP = '[lookup]\neffects = ["data.read"]\nresult = "own"\nvouches = { to = "email" }\n'


def terms(secret, mode="block"):
    return f'mode = "{mode}"\ndefault = "allow"\nlabels.secret = "{secret}"'


def kept_from_the_model(bench):
    result = f"{TOKEN} and the card 4111 1111 1111 1111"
    return bench.gate.observe(Report(bench.proposal("Read", {"file_path": "a.txt"}), result))


@pytest.mark.parametrize(
    ("own", "teams", "is_paused", "is_kept"),
    [
        (terms("redact"), "", False, True),
        (terms("hold"), "", False, False),
        (terms("redact", "warn"), "", False, False),
        (terms("redact"), "", True, False),
        (terms("hold"), terms("redact"), True, True),
        (terms("hold"), terms("hold"), False, False),
    ],
)
def test_a_secret_is_kept_from_the_model_only_where_a_grant_redacts(bench, own, teams, is_paused, is_kept):
    bench.issue(own), give(bench.state, policy(grant=teams))
    bench.change(Suspend(timedelta(hours=1) if is_paused else None))
    assert kept_from_the_model(bench) == [TOKEN] * is_kept


@pytest.mark.parametrize("failed", [False, True])
def test_a_call_that_failed_vouches_for_nothing(bench, failed):
    (
        bench.accept(MAIL + LOOKUP),
        bench.read_outsider(),
        give(bench.state, policy(grant=terms("hold"), contracts=MAIL + LOOKUP)),
    )
    bench.gate.observe(Report(bench.proposal("lookup", {}), {"to": "a@example.net"}, failed))
    assert next(bench.gate.ledger.newest_first()).event == ("failed" if failed else "ran")
    assert (bench.call("mail", {"to": "a@example.net"}).receipt.steering[0].voucher is None) == failed


def test_what_one_agent_tells_another_carries_its_labels(bench):
    bench.accept(MAIL), bench.prompt("Write to a@example.net", "told")
    bench.read_outsider(), kept_from_the_model(bench)
    told = bench.caller("told", bench.home)
    bench.gate.begin(told, project=str(bench.home / "other"))
    bench.gate.pass_labels(bench.caller(), told)
    assert bench.gate.outsider_of(told) == bench.gate.outsider_of(bench.caller()) is not None
    with bench.gate.turn() as turn:
        assert TOKEN in [each.value for each in turn.memory(told).labelled]


def test_a_session_that_overhears_or_continues_an_unseen_one_has_met_an_outsider(bench):
    bench.bash("ls", session="seen"), bench.gate.overhear(bench.caller("overheard"), "a channel")
    for name in ("seen", "unseen"):
        bench.gate.begin(bench.caller(name), has_history=True)
    assert [bool(bench.gate.outsider_of(bench.caller(each))) for each in ("seen", "unseen", "overheard")] == [
        False,
        True,
        True,
    ]


def test_a_skills_grant_binds_only_the_session_that_loads_it(bench):
    main, elsewhere = bench.write("skills/notes/SKILL.md"), str(bench.project / "other")
    bench.issue(profile_text("read-only"), skill=str(main.parent))
    roots = (str(main.parent.parent),)
    for session, skill in {
        "called": ("notes", roots),
        "other": ("other", roots),
        "afar": ("notes", (elsewhere,)),
    }.items():
        bench.gate.hear(bench.caller(session), "/notes", Announcement(*skill))
    bench.call("Read", {"file_path": str(main)}, session="read", skill=Announcement(None))
    verdicts = {each: bench.verdict("rm a.txt", session=each) for each in ("called", "read", "other", "afar")}
    assert verdicts == {"called": "deny", "read": "deny", "other": "allow", "afar": "allow"}


def test_a_skill_that_changes_after_it_was_loaded_stops_the_session(bench):
    main = bench.write("skills/notes/SKILL.md")
    bench.issue(profile_text("coding"), skill=str(main.parent))
    bench.call("Skill", {"skill": "notes"}, skill=Announcement("notes", (str(main.parent.parent),)))
    main.write_text("changed")
    assert bench.bash("ls").decision.rule == "skill.changed"


def test_an_outsiders_made_up_secrets_do_not_push_out_real_ones(bench, monkeypatch):
    monkeypatch.setattr(limits, "LABELLED_VALUES", 2)
    bench.report("Read", {"file_path": "a.txt"}, TOKEN)
    bench.read_outsider(" ".join(f"ghp_{f'z{each}Y8' * 9}" for each in range(5)))
    with bench.gate.turn() as turn:
        assert TOKEN in [each.value for each in turn.memory(bench.caller()).labelled]


def test_the_prompts_that_are_kept_are_bounded_and_have_both_ends(bench):
    for text in ("earlier", f"first {'word ' * limits.PROMPT_CHARS} last"):
        bench.prompt(text)
    with bench.gate.turn() as turn:
        [kept] = turn.memory(bench.caller()).prompts
    assert (kept[:5], kept[-4:], len(kept)) == ("first", "last", limits.PROMPT_CHARS)


def test_warn_mode_rewrites_nothing_and_notes_only_what_it_would_stop(bench):
    (
        bench.issue(terms("redact", "warn") + '\nprovenance.unvouched = "allow"'),
        bench.accept(MAIL),
        kept_from_the_model(bench),
    )
    answer = bench.call("mail", {"to": "a@example.net", "body": TOKEN}, can_rewrite=True)
    assert (answer.receipt.advisory, answer.arguments, bench.bash("ls").receipt.advisory) == ("redact", None, None)
