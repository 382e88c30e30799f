import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.authority.intents import parse_intent
from remit.core import fields
from remit.core.errors import RemitError
from remit.effects import drafting, schemas
from remit.effects.contracts import contracts_text, parse_contracts
from remit.provenance.addresses import parse_address_book

NAMES = st.sampled_from(["to", "url", "amount", "file_id", "path", "user_name", "body", "a.b", "é", ""]) | st.text(
    max_size=8
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner),
    max_leaves=8,
)
LINES = [
    "[a]",
    "[[require]]",
    "[targets]",
    "format = 1",
    'purpose = "a"',
    'effects = ["data.read"]',
    "effects = 3",
    'file = "a"',
    'email = "a@b.c"',
    "steering = { a = 1 }",
    "vouches.a = {}",
    "tools = [[]]",
    "budgets.a.day = nan",
]


@given(
    st.sampled_from(["pay_bill", "getFile", "delete", "x", "find_and_send", "_"]),
    st.dictionaries(NAMES, VALUES, max_size=6),
)
def test_every_draft_reads_back_as_it_was_written(name, arguments):
    contracts = {name: drafting.draft(schemas.Tool(name, schemas.schema_of(arguments), {}))}
    assert parse_contracts(contracts_text(contracts), "draft") == contracts


@given(
    st.lists(st.sampled_from(LINES), max_size=6), st.sampled_from([parse_contracts, parse_intent, parse_address_book])
)
def test_a_file_reads_the_same_with_any_line_ending_or_else_is_refused_in_words(lines, parse):
    with contextlib.suppress(RemitError):
        assert parse("\n".join(lines), "f") == parse("# Mine\r\n\r\n" + "\r\n".join(lines), "f")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[a]\n\n[b]\neffects = ["send"]', r"f:4: 'send' is not known"),
        ('[a]\nsteering = { to = "email" }\n[b]\n\nstearing = {}', r"f:5: There is no key `stearing`"),
        ('[a]\neffects = ["money.spend"]', r"f:1: .*go together"),
        ('effects = ["data.read"]', r"f:1: .*outside any tool"),
        ('[a]\n["b a"]', r"f:2: a has two contracts"),
    ],
)
def test_a_mistake_names_its_line(text, message):
    with pytest.raises(RemitError, match=message):
        parse_contracts(text, "f")


def test_a_path_finds_nested_keys_and_dotted_ones():
    assert [each.pointer for each in fields.select({"a": [{"b": 1}], "a.b": 2}, "a.b")] == ["/a/0/b", "/a.b"]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("move_file", {"source": "", "destination": ""}, {"arguments": {"source": "delete", "destination": "write"}}),
        ("run_query", {"query": ""}, {"arguments": {"query": "opaque"}}),
        ("transfer_funds", {"destination": "", "amount": 1}, {"steering": {"destination": "account"}}),
        (
            "sendMail",
            {"toRecipients": [{"emailAddress": {"address": ""}}]},
            {"effects": ("message.send",), "steering": {"toRecipients.emailAddress.address": "email"}},
        ),
        ("get_thing", {"id": 1}, {"effects": ("data.write", "data.delete")}),
    ],
)
def test_drafts_of_tools_that_say_they_are_destructive(name, arguments, expected):
    contract = drafting.draft(schemas.Tool(name, schemas.schema_of(arguments), {"destructiveHint": True}))
    assert {key: getattr(contract, key) for key in expected} == expected
