import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.authority.comparing import may_be_wider
from remit.authority.judge import judge_effects
from remit.authority.terms import parse_terms, profile_text
from remit.console import abilities, words
from remit.core.decisions import Verdict
from remit.core.effects import Effect, Kind, Place, Risk

VERDICTS = ["allow", "hold", "deny"]
IDS = [each.id for each in abilities.abilities()]


def verdicts(text):
    return {each.ability.id: each.verdict for each in abilities.standings(text)}


def test_each_term_has_words():
    known = words.words()
    assert (set(known.effects), set(known.places), set(known.risks)) == (set(Kind), set(Place), set(Risk))


def test_the_profiles_in_plain_words():
    assert abilities.in_brief(profile_text("coding")).startswith(
        "It may read files, change files in the project and run programs. It needs approval to"
    )
    assert [name for name, verdict in verdicts(profile_text("read-only")).items() if verdict != "deny"] == [
        "read",
        "fetch",
    ]
    lines = {line.rule: line.text for line in words.rule_lines(parse_terms(profile_text("coding")))}
    assert (lines["credentials"], lines["outside-project"]) == (
        "Anything that reads credentials",
        "Write files or delete files outside the project",
    )


STARTS = [
    profile_text("read-only"),
    profile_text("coding"),
    'default = "hold"',
    'Rule = [{ id = "a", verdict = "allow" }] # mine',
    '[[rule]]\nid = "all"\nverdict = "deny"\ntargets = ["/**", "*"]\n[labels]\nsecret = "deny"',
]


@settings(max_examples=40)
@given(
    st.sampled_from(STARTS),
    st.lists(st.tuples(st.sampled_from(IDS), st.sampled_from(VERDICTS)), min_size=1, max_size=4),
)
def test_a_choice_changes_its_own_row_and_no_other(text, choices):
    for name, verdict in choices:
        before, settings_before = verdicts(text), parse_terms(text).labels
        text = abilities.with_ability(text, name, verdict)
        assert verdicts(text) == before | {name: verdict}
        assert parse_terms(text).labels == settings_before


def test_a_listed_target_is_text_and_outlasts_a_choice():
    target = 'a"]\n[[rule]]\\'
    text = abilities.with_ability(
        abilities.with_targets(profile_text("read-only"), "deny", Kind.WRITE, [target, "secret/**"]), "edit", "allow"
    )
    assert parse_terms(text).rules[0].targets == (target, "secret/**")
    effects = [Effect(Kind.WRITE, path, Place.PROJECT) for path in ("/p/secret/a", "/p/a")]
    assert [each.verdict for each in judge_effects(parse_terms(text), effects, home="/h", project="/p")] == [
        "deny",
        "allow",
    ]
    assert "# The agent may look" in text
    assert "secret" not in abilities.without_rule(text, "listed-1")


KINDS, PLACES, RISKS = ["process.exec", "network.send", "unknown"], ["project", "internet"], ["publish"]
RULES = st.fixed_dictionaries(
    {"verdict": st.sampled_from(VERDICTS)},
    optional={
        name: st.lists(st.sampled_from(each), min_size=1, max_size=2)
        for name, each in (("effects", KINDS), ("places", PLACES), ("risks", RISKS), ("targets", ["a", "b", "*"]))
    },
)
GRANTS = st.builds(
    lambda default, rules: (
        f'default = "{default}"\n'
        + "".join(
            f'[[rule]]\nid = "r{at}"\n' + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())
            for at, rule in enumerate(rules)
        )
    ),
    st.sampled_from(VERDICTS),
    st.lists(RULES, max_size=3),
)


@given(GRANTS, GRANTS)
def test_a_grant_that_is_called_no_wider_allows_nothing_more(new, old):
    effects = [
        Effect(Kind(kind), target, place and Place(place), risk and Risk(risk))
        for kind in KINDS
        for target in "abc"
        for place in (None, *PLACES)
        for risk in (None, *RISKS)
    ]
    after, before = (
        [
            list(Verdict).index(each.verdict)
            for each in judge_effects(parse_terms(text), effects, home="/h", project="/p")
        ]
        for text in (new, old)
    )
    assert may_be_wider(new, old) or all(one >= other for one, other in zip(after, before, strict=True))


@pytest.mark.parametrize(
    "looser",
    [
        'mode = "warn"',
        'labels.secret = "allow"',
        'provenance.unvouched = "allow"',
        "provenance.follow_links = true",
        "budgets.a.day = 5",
    ],
)
def test_settings_can_widen_too(looser):
    assert may_be_wider(f'{looser}\ndefault = "hold"', 'default = "hold"')
    assert not may_be_wider('default = "hold"', f'{looser}\ndefault = "hold"')


def test_read_only_is_no_wider_than_coding():
    assert not may_be_wider(profile_text("read-only"), profile_text("coding"))
    assert may_be_wider(profile_text("coding"), profile_text("read-only"))
