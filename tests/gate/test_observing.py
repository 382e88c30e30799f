"""What a session takes from a result, a Skill or another agent."""

from datetime import timedelta

import pytest

from remit.authority.terms import profile_text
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
