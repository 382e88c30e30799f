import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.language.source import parse
from remit.automation.chat.platform import Heard, Place
from remit.automation.chat.rules import ChannelRules, Screened
from remit.core.errors import RemitError

TOKEN = "ghp_" + "a1B2" * 9
EVERYTHING = "data_classification { pii: redact phi: redact pci: redact secret: redact }"


def rules(body, platform="slack"):
    return ChannelRules(parse(f'channel ops {{ platform: "{platform}"\n{body}\n}}', "ops.symbi").channels[0])


def heard(*channels, workspace="acme-corp"):
    channels = channels or ("C0OPS0001", "ops-agents")
    return Heard(id="1", user="U1", text="", place=Place(channels[0]), workspaces=("T1", workspace), channels=channels)


def test_symbionts_sample(shared):
    text = (shared / "samples/symbiont/dsl/valid_channel_definition.dsl").read_text()
    sample = ChannelRules(parse(text, "sample").channels[0])
    assert [sample.covers(each) for each in (heard(), heard(workspace="other"), heard("C2", "general"))] == [
        True,
        False,
        False,
    ]
    assert sample.refusal("compliance_check", "U1", [], heard()) is None
    assert "line 12" in sample.refusal("Deploy_Prod", "U1", [], heard())
    assert "No rule" in sample.refusal("other", "U1", [], heard())
    assert sample.screen(f"a@example.com {TOKEN} MRN: 483920") == (
        "[redacted] [redacted] MRN: [redacted]",
        ("phi",),
        ("api_key", "pii"),
    )


def test_no_block_masks_only_sure_secrets():
    free = ChannelRules(None)
    assert (free.covers(heard()), free.refusal("any", "U1", [], heard())) == (True, None)
    for each in (free, rules("data_classification { api_key: allow }")):
        assert each.screen(f"a@example.com {TOKEN}") == Screened("a@example.com [redacted]", (), ("secret",))


def test_a_channel_is_known_by_its_name_or_its_id():
    listed = rules('workspace: "ACME-corp" channels: ["#Ops-Agents", "C0SECRET1", "@direct"]')
    assert all(map(listed.covers, [heard(), heard("C0SECRET1"), heard("D1", "@direct")]))
    assert not any(map(listed.covers, [heard("C0OPS0001"), heard("C0OTHER01", "c0secret1"), heard("C2", "direct")]))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('user.id == "U1"', True),
        ('"U1" != user.id', False),
        ('user.id in ["U2", "U3"]', False),
        ('user.role == "ops" && "Admin" in user.roles', True),
        ('user.role != "ops"', False),
        ('user.role in ["guest", "admin"]', True),
        ('channel == "#ops-agents" && channel == "C0OPS0001"', True),
        ('not (channel in ["general", "@direct"] || false)', True),
    ],
)
def test_conditions(condition, expected):
    for word in ("allow", "deny"):
        refusal = rules(f'policy p {{ {word}: invoke("a") if {condition} }}').refusal(
            "a", "U1", ["ops", "admin"], heard()
        )
        assert (refusal is None) == (expected == (word == "allow"))


@pytest.mark.parametrize("rule", ['deny: true if channel == "general"', 'allow: true if channel != "general"'])
def test_a_name_that_could_not_be_looked_up_opens_nothing(rule):
    guarded = rules(f"policy p {{ {rule} }}")
    assert guarded.refusal("a", "U1", [], heard()) is None
    assert guarded.refusal("a", "U1", [], heard("C0OPS0001"))


@pytest.mark.parametrize(
    ("body", "allowed"),
    [
        ('policy p { deny: invoke("a") }', "bc"),
        ('default_deny: true policy p { deny: invoke("a") audit: all }', ""),
        ('policy p { allow: true deny: invoke("a") } policy q { allow: [invoke("a"), invoke("b")] }', "b"),
    ],
)
def test_each_policy_must_pass(body, allowed):
    assert "".join(each for each in "abc" if not rules(body).refusal(each, "U1", [], heard())) == allowed


@pytest.mark.parametrize(
    "rule",
    ["", "require: mfa", 'deny: invoke("prod_*")', 'deny: read("a")', "deny: []", 'deny: invoke("a", "b")']
    + [
        f"deny: true if {each}"
        for each in (
            'user.name == "a"',
            "user.id == 1",
            "user.id in []",
            '"a" in channel',
            'channel == "a*"',
            'user.id > "a"',
        )
    ],
)
def test_a_rule_that_cannot_be_enforced_is_an_error_with_its_line(rule):
    with pytest.raises(RemitError, match=rf"ops\.symbi:{3 if rule else 2}:"):
        rules(f"policy p {{\n{rule} }}")


@pytest.mark.parametrize(
    "body",
    [
        'dlp_profile: "sox"',
        "data_classification { plans: block }",
        "data_classification { public: redact }",
        'channels: ["#ops"]',
        'policy p { deny: true if channel == "ops" }',
    ],
)
def test_so_is_a_setting(body):
    assert rules('channels: ["19:a@thread.tacv2"] data_classification { plans: allow }', "teams").covers(
        heard("19:a@thread.tacv2")
    )
    with pytest.raises(RemitError, match="on line 1"):
        rules(body, "teams")


WORDS = [
    "user.id",
    "user.roles",
    "channel",
    '"a"',
    "==",
    "!=",
    "in",
    "&&",
    "||",
    "!",
    "(",
    ")",
    '["a"]',
    "true",
    "1",
    "-",
]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map(" ".join))
def test_any_condition_is_refused_or_decides(condition):
    try:
        pair = [rules(f"policy p {{ {word}: true if {condition} }}") for word in ("allow", "deny")]
    except RemitError:
        return
    assert sorted(each.refusal("a", "a", ["a"], heard()) is None for each in pair) == [False, True]


@pytest.mark.parametrize(
    ("category", "before", "value"),
    [
        *(
            ("pii", "Reach ", each)
            for each in ("a@example.com", "+44 20 7946 0958", "(202) 555-0143", "078-05-1120", "GB82WEST12345698765432")
        ),
        ("pii", "DOB: ", "3 March 1980"),
        ("pii", "passport no. ", "X1234567"),
        ("pci", "Pay with ", "4242 4242 4242 4242"),
        ("pci", "CVV ", "123"),
        ("phi", "NHS number ", "943 476 5919"),
        ("phi", "ICD-10: ", "E11.9"),
        ("phi", "The patient was diagnosed with ", "asthma"),
        ("phi", "Patient name: ", "A B"),
        ("secret", "password=", "hunter22"),
    ],
)
def test_what_each_category_finds(category, before, value):
    assert rules(EVERYTHING).screen(f"{before}{value}\nend") == (f"{before}[redacted]\nend", (), (category,))


def test_ordinary_text_passes():
    text = "Build 1.24.300 of 2026-03-04 took 12:30:45, +1200 -30 lines, on 10.200.100.1000. The token: expired. Be patient."
    assert rules(EVERYTHING).screen(text) == Screened(text)


def test_the_narrowest_category_decides_and_then_the_written_one():
    text = "a@example.com 4242424242424242 078-05-1120"
    mixed = rules('dlp_profile: "PCI-DSS" data_classification { pii: redact email: allow }')
    assert mixed.screen(text) == ("a@example.com [redacted] [redacted]", ("pci",), ("pii",))
    assert rules('dlp_profile: "pci" data_classification { credit_card: redact }').screen(text)[1:] == (
        (),
        ("credit_card",),
    )


@given(st.text(st.characters()), st.text(st.characters()))
def test_no_surrounding_text_hides_a_value(before, after):
    text = rules(EVERYTHING).screen(f"{before}\n{TOKEN} a@example.com\n{after}").text
    assert TOKEN not in text
    assert "a@example.com" not in text


def test_time_grows_only_with_length():
    screen, began = rules(EVERYTHING).screen, time.process_time()
    for piece in ("1", "+1 ", "a@", "mrn ", "token=", "patient name "):
        screen(piece * (100_000 // len(piece)))
    assert screen(" ".join(f"a{each}@example.com" for each in range(5000))) == ("[redacted]", (), ("pii",))
    assert time.process_time() - began < 5
