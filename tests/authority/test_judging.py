"""The edges of each judge, and of what is in force."""

from datetime import timedelta

import pytest

from remit.authority.confinement import judge_confinement
from remit.authority.folders import skill_digest
from remit.authority.judge import judge_effects, names_target
from remit.authority.records import Exemption, Grant, Pause
from remit.authority.store import Authority
from remit.authority.terms import Rule, Terms
from remit.core import times
from remit.core.effects import Effect, Kind, Place, Risk

NOW = times.now()
WHERE = {"home": "/home", "project": "/p"}


@pytest.mark.parametrize(
    ("granted", "host", "is_let"),
    [
        ("localhost:80", "127.0.0.1", True),
        ("localhost", "localhost", False),
        ("*:80", "localhost", False),
        ("localhost:81", "localhost", False),
        ("localhost:80", "127.0.0.2", False),
    ],
)
def test_a_sandbox_reaches_this_machine_only_by_name_and_port(granted, host, is_let):
    assert (judge_confinement([granted], f"{host}:80", [Effect(Kind.SEND, host, Place.LOOPBACK)]) == []) == is_let


@pytest.mark.parametrize("verdict", ["allow", "hold", "deny"])
def test_only_a_rule_that_allows_vouches(verdict):
    terms = Terms(rules=(Rule("a", verdict, targets=("example.net",)),))
    assert names_target(terms, Effect(Kind.SEND, "example.net"), **WHERE) == (verdict == "allow")


@pytest.mark.parametrize(
    ("rule", "risk", "verdict"),
    [
        (Rule("a", "allow"), None, "hold"),
        (Rule("a", "deny"), None, "deny"),
        (Rule("a", "allow", risks=frozenset([Risk.NO_CONTRACT])), Risk.NO_CONTRACT, "allow"),
    ],
)
def test_an_unknown_effect_is_stopped_by_any_rule_and_allowed_only_by_name(rule, risk, verdict):
    [found] = judge_effects(Terms(default="hold", rules=(rule,)), [Effect(Kind.UNKNOWN, "x", risk=risk)], **WHERE)
    assert found.verdict == verdict


def test_an_exception_reaches_no_other_agent_project_or_session():
    authority = Authority([Exemption(id="x", issued_at=NOW, held=(), agent="a", project="/p", session="s")])
    callers = [("a", "/p", "s"), ("b", "/p", "s"), ("a", "/q", "s"), ("a", "/p", "t")]
    assert [len(authority.exemptions_for(*each, NOW)) for each in callers] == [1, 0, 0, 0]


def test_a_pause_from_the_future_is_not_in_force():
    authority = Authority([Pause(id="p", issued_at=NOW, expires_at=NOW + timedelta(hours=1))])
    assert [len(authority.pauses(NOW + timedelta(minutes=each))) for each in (-1, 1, 61)] == [0, 1, 0]


def test_a_grant_that_was_replaced_no_longer_stands():
    old, new = (
        Grant(id=name, issued_at=NOW, terms="", origin="", replaces=gone) for name, gone in (("a", None), ("b", "a"))
    )
    assert Authority([old, new]).grants == [new]


def test_a_skills_digest_covers_where_a_link_leads_and_not_what_git_keeps(tmp_path):
    def linked_to(target):
        (link := tmp_path / "link").unlink(missing_ok=True)
        link.symlink_to(target)
        return skill_digest(str(tmp_path))

    first = linked_to("a")
    (tmp_path / ".git").mkdir()
    assert linked_to("a") == first != linked_to("b")
