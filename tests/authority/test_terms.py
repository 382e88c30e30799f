import pytest

from remit.authority.judge import covers, judge_effects, names_target
from remit.authority.terms import parse_terms, profile_text, with_mode
from remit.core.decisions import Mode
from remit.core.effects import Effect, Kind, Risk
from remit.core.errors import RemitError

RULE = '[[rule]]\nid = "mine"\n'


def verdict(rule, effect, default="hold"):
    terms = parse_terms(f'default = "{default}"\n{RULE}{rule}')
    return judge_effects(terms, [effect], home="/h", project="/h/p")[0].verdict


def test_line_endings_and_letter_case_do_not_matter():
    clean = f'mode = "warn"\n{RULE}verdict = "deny"\neffects = ["file.read"]\n'
    typed = '# mine\r\nMode = "Warn"\r\n\r\n[[Rule]]\r\nID = "mine"\r\nVerdict = "DENY"\r\neffects = ["File.Read"]'
    assert parse_terms(typed) == parse_terms(clean)


def test_changing_the_mode_keeps_the_comments():
    text = profile_text("coding")
    assert with_mode(text, Mode.WARN) == text.replace('mode = "block"', 'mode = "warn"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{RULE}verdict = "allow"\n\n[[rule]]\nid = "b"\nverdict = "maybe"', r"g\.toml:7: .*allow, deny, hold"),
        (f'{RULE}verdict = "allow"\ntarget = ["a"]', r"g\.toml:4: .*`target`"),
        (f'{RULE}verdict = "allow"\neffects = ["write"]', r"g\.toml:4: .*file\.write"),
        (f'{RULE}verdict = "allow"\n{RULE}verdict = "deny"', r"g\.toml:5: Two rules"),
        ('mode = "block"\nMODE = "warn"', "twice"),
        ("\nmode = block", ":2: this is not valid TOML"),
        ("format = 2", r"g\.toml:1"),
        ("# nothing", "empty"),
        ("a = " + "[" * 5000, "deeply"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_mistake_names_its_line(text, message):
    with pytest.raises(RemitError, match=message):
        parse_terms(text, "g.toml")


def test_an_allow_covers_only_the_risks_that_it_names():
    risky = Effect(Kind.READ, "/h/p/.env", risk=Risk.CREDENTIAL)
    assert verdict('verdict = "allow"', risky) == "hold"
    assert verdict('verdict = "allow"', Effect(Kind.UNKNOWN, "a")) == "hold"
    assert verdict('verdict = "allow"\nrisks = ["credential"]\ntargets = [".env"]', risky) == "allow"
    assert verdict('verdict = "deny"\neffects = ["file.read"]', risky) == "deny"


@pytest.mark.parametrize(
    ("target", "effect", "fits"),
    [
        ("~/notes/**", Effect(Kind.WRITE, "/h/notes/a/b"), True),
        ("~/notes/", Effect(Kind.WRITE, "/h/notes/a/b"), True),
        ("~/notes/**", Effect(Kind.WRITE, "/h/notes-old/a"), False),
        ("~/notes/**", Effect(Kind.WRITE, "/h/notes/link", resolved="/etc/a"), False),
        ("src/*.py", Effect(Kind.WRITE, "/h/p/src/a.py"), True),
        ("git push", Effect(Kind.EXEC, "git push origin"), True),
        ("git", Effect(Kind.EXEC, "gitk"), False),
        ("*.Example.com", Effect(Kind.SEND, "api.example.com"), True),
        ("*.example.com", Effect(Kind.SEND, "example.com.test"), False),
    ],
)
def test_targets(target, effect, fits):
    assert (verdict(f'verdict = "allow"\ntargets = ["{target}"]', effect) == "allow") == fits


def test_a_rule_about_a_link_covers_what_it_points_at(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    rule = f'verdict = "deny"\ntargets = ["{tmp_path}/link"]'
    assert verdict(rule, Effect(Kind.READ, str(tmp_path.resolve() / "real"))) == "deny"


def test_a_file_is_stopped_by_any_of_its_names_and_allowed_only_by_its_real_one():
    link = Effect(Kind.WRITE, "/h/p/link", resolved="/srv/real")
    assert [verdict(f'verdict = "deny"\ntargets = ["{name}"]', link) for name in ("link", "/srv/real")] == ["deny"] * 2
    assert [covers(name, link, "/h", "/h/p") for name in ("link", "/srv/real")] == [False, True]


def test_a_pattern_under_a_link_covers_the_real_folder(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    rule = f'verdict = "deny"\ntargets = ["{tmp_path}/link/*.key"]'
    assert verdict(rule, Effect(Kind.READ, str(tmp_path.resolve() / "real/a.key"))) == "deny"


@pytest.mark.parametrize(("target", "expected"), [("10.9.9.9", "deny"), ("11.0.0.1", "hold"), ("example.com", "hold")])
def test_a_network_may_be_written_by_one_of_its_addresses(target, expected):
    assert verdict('verdict = "deny"\ntargets = ["10.1.2.3/8"]', Effect(Kind.SEND, target)) == expected


@pytest.mark.parametrize(("risk", "expected"), [(Risk.TAMPER, "deny"), (Risk.SIGN_IN, "hold")])
def test_no_rule_or_mode_can_waive_tampering_or_a_sign_in(risk, expected):
    terms, effect = parse_terms(f'{RULE}verdict = "allow"\nrisks = ["{risk}"]'), Effect(Kind.EXEC, "remit", risk=risk)
    [decision] = judge_effects(terms, [effect], home="/h", project="/h/p")
    assert (decision.verdict, decision.firm, decision.effects) == (expected, True, (effect,))


def test_a_refusal_by_default_names_its_effect():
    effect = Effect(Kind.READ, "/a")
    [decision] = judge_effects(parse_terms('default = "hold"'), [effect], home="/h", project="/h/p")
    assert (decision.rule, decision.effects) == ("default", (effect,))


@pytest.mark.parametrize(
    ("target", "effect", "vouches"),
    [
        ("email:ana@example.com", Effect(Kind.MESSAGE, "email:ana@example.com"), True),
        ("email:*", Effect(Kind.MESSAGE, "email:ana@example.com"), False),
        ("**", Effect(Kind.DELETE, "/h/p/a"), False),
        ("~/old/", Effect(Kind.DELETE, "/h/old/a"), True),
        ("old/", Effect(Kind.DELETE, "/h/p/old/a"), True),
    ],
)
def test_a_grant_vouches_only_for_a_target_that_it_names(target, effect, vouches):
    terms = parse_terms(f'{RULE}verdict = "allow"\ntargets = ["{target}"]')
    assert names_target(terms, effect, home="/h", project="/h/p") == vouches


@pytest.mark.parametrize("budget", ["", "day = -1", "session = -1, day = 5", "day = nan", "day = inf"])
def test_a_budget_must_set_a_limit(budget):
    with pytest.raises(RemitError, match="A budget needs"):
        parse_terms(f"budgets.a = {{ {budget} }}")


def test_a_budget_may_be_nothing():
    assert parse_terms("budgets.a = { day = 0, session = 0 }").budgets["a"].day == 0


def test_a_rule_cannot_take_the_name_of_a_teams():
    with pytest.raises(RemitError, match="An id is"):
        parse_terms('[[rule]]\nid = "team:a"\nverdict = "hold"')


@pytest.mark.parametrize("text", ['MODE = "warn"', 'default = "hold"'])
def test_the_mode_is_set_however_it_was_written(text):
    assert parse_terms(with_mode(text, Mode.AUDIT_ONLY)).mode is Mode.AUDIT_ONLY
