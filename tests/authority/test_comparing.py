"""The console asks for more before a change that may widen a Grant, so none may be called no wider by mistake."""

from datetime import UTC, datetime

import pytest

from remit.authority.comparing import may_be_wider, successors
from remit.authority.records import Grant
from remit.authority.store import Authority

UNVOUCHED = 'provenance.unvouched = "allow"\n'


def rule(verdict, *lines):
    return "\n".join(["[[rule]]", f'id = "{verdict}"', f'verdict = "{verdict}"', *lines, ""])


@pytest.mark.parametrize(
    ("wider", "narrower"),
    [
        ('mode = "audit_only"', 'mode = "block"'),
        ('default = "hold"', 'default = "deny"'),
        ('intent = "optional"', 'intent = "required"'),
        ('labels.secret = "redact"', 'labels.secret = "hold"'),
        ('labels.personal = "hold"', 'labels.personal = "deny"'),
        (UNVOUCHED, "format = 1"),
        ("provenance.trust_project = true", "format = 1"),
        ("provenance.follow_links = true", "format = 1"),
        ("provenance.known_sites = true", "format = 1"),
        ("budgets.a.day = 0", "format = 1"),
        ("budgets.a.day = 6", "budgets.a.day = 5"),
        ("budgets.a.session = 6", "budgets.a.session = 5"),
        (rule("allow", 'effects = ["file.write"]'), "format = 1"),
        (rule("hold", 'places = ["project"]'), "format = 1"),
        (rule("allow", 'risks = ["credential"]'), "format = 1"),
        (rule("hold", 'targets = ["a"]'), "format = 1"),
        ('default = "allow"', 'default = "allow"\n' + rule("deny", 'targets = ["a"]')),
    ],
)
def test_each_way_to_widen_is_seen(wider, narrower):
    assert (may_be_wider(wider, narrower), may_be_wider(narrower, wider)) == (True, False)
    assert not may_be_wider(wider, wider)


def test_a_comment_widens_nothing():
    text = "budgets.a = { day = 5, session = 5 }\n" + rule("allow", 'targets = ["a"]')
    assert not may_be_wider(f"# Mine\n{text}", text)


@pytest.mark.parametrize(
    ("settings", "kind", "is_wider"),
    [("", "message.send", True), ("", "process.exec", False), (UNVOUCHED, "message.send", False)],
)
def test_naming_a_target_that_was_allowed_anyway_widens_by_vouching_for_it(settings, kind, is_wider):
    old = f'{settings}default = "allow"\n'
    assert may_be_wider(old + rule("allow", f'effects = ["{kind}"]', 'targets = ["a"]'), old) == is_wider


def test_revoking_a_grant_brings_in_the_next_narrowest_wherever_it_applied():
    scopes = {"all": (None, None), "codex": ("codex", None), "here": (None, "/p"), "codex-there": ("codex", "/q")}
    grants = {
        name: Grant(id=name, issued_at=datetime.now(UTC), terms="", origin="", agent=agent, project=project)
        for name, (agent, project) in scopes.items()
    }

    def after(name, *also):
        return {each.id for each in successors(Authority(list(grants.values())), grants[name], {name, *also})}

    assert [after(name) for name in grants] == [set(), {"all"}, {"all", "codex"}, {"codex"}]
    assert after("codex-there", "codex") == {"all"}
