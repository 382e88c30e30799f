import pytest

from remit.authority.intents import judge_intent, parse_intent
from remit.core import limits
from remit.core.calls import freeze
from remit.core.effects import Effect, Kind
from remit.core.errors import RemitError

WHERE = {"home": "/h", "project": "/h/p"}


def intent(text):
    return parse_intent(f'purpose = "test"\n{text}', "i.toml")


@pytest.mark.parametrize(
    ("condition", "good", "bad"),
    [
        ('one_of = ["a", 2]', 2, "b"),
        ("one_of = []", None, "a"),
        ('one_of = ["ab", "cb"]\nprefix = "a"', "ab", "cb"),
        ('prefix = "1"', "12", 12),
    ],
)
def test_each_condition_on_an_argument_must_hold(condition, good, bad):
    terms = intent(f'[[argument]]\nname = "to"\n{condition}')
    calls = freeze("mail", {"to": good} if good else {}), freeze("mail", {"to": bad})
    assert [[each.rule for each in judge_intent(terms, call, (), **WHERE)] for call in calls] == [
        [],
        ["intent.argument"],
    ]


def test_an_intent_vouches_only_for_what_it_spells_out():
    terms = intent(
        'targets.file.delete = ["old/", "~/older/"]\ntargets.file.write = ["**"]\n'
        '[[argument]]\nname = "to"\none_of = ["a"]\n[[argument]]\nname = "cc"\nprefix = "a"'
    )
    call, message = freeze("mail", {"to": "a", "cc": "a", "bcc": "a"}), Effect(Kind.MESSAGE, "a")
    assert [terms.names(message, each, call, **WHERE) for each in ("/to", "/cc", "/bcc")] == [True, False, False]
    effects = [
        (Kind.DELETE, "/h/p/old/a"),
        (Kind.DELETE, "/h/older/a"),
        (Kind.DELETE, "/h/p/a"),
        (Kind.WRITE, "/h/p/a"),
    ]
    assert [terms.names(Effect(*each), "/path", call, **WHERE) for each in effects] == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('targets.write = ["a"]', "is not an effect"),
        ('[[argument]]\nname = "a"\nregex = "("', "regex cannot be read"),
        ('[[input]]\nfile = "a"', "needs a `digest`"),
        ('[[require]]\nfile = "a"\ndigest = "abc"', "64 hex digits"),
        ('[[require]]\nfile = "a"\nurl = "https://example.com"', "either"),
        ("[[require]]", "either"),
        ('[[require]]\nfile = "a"\n' * (limits.RECORDED_EFFECTS + 1), "at most"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_term_that_would_narrow_nothing_is_refused(text, message):
    with pytest.raises(RemitError, match=rf"i\.toml.*{message}"):
        intent(text)
