import pytest

from remit.authority.judge import judge_effects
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
