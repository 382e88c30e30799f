import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.calls import freeze, parse_object
from remit.core.errors import RemitError

any_text = st.text(st.characters(), max_size=4) | st.sampled_from(["$int", "$utf16", "$$int", "\ud800"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=6,
)


def digest(value):
    return freeze("t", {"a": value}).digest


def test_the_digest_is_of_canonical_json():
    canonical = '{"arguments":{"a":"é","b":1},"tool":"Bash"}'.encode()
    assert freeze("Bash", {"b": 1.0, "a": "é"}).digest == "sha256:" + hashlib.sha256(canonical).hexdigest()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (2**53, 2**53 + 1),
        (2**53, {"$int": str(2**53)}),
        ("\ud800", "\ud801"),
        ("\ud800", {"$utf16": "d800"}),
        ({"\ud800": 1}, {"$utf16:d800": 1}),
    ],
)
def test_values_beyond_canonical_json_have_digests_of_their_own(one, other):
    assert digest(one) != digest(other)


@given(values, values)
def test_digests_are_equal_exactly_when_arguments_are(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert (digest(one) == digest(other)) == same


@pytest.mark.parametrize("data", [b"", b"{", b"[]", b'{"a": NaN}', b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000])
def test_what_is_not_an_object_is_refused(data):
    with pytest.raises(RemitError):
        parse_object(data, "It")


def test_a_byte_order_mark_is_accepted():
    assert parse_object(b'\xef\xbb\xbf{"a": 1}\r\n', "It") == {"a": 1}


@pytest.mark.parametrize(
    ("value", "cause"),
    [(json.loads("[" * 80 + "]" * 80), "deeper"), ([0] * 100_001, "values"), (float("inf"), "too large")],
    ids=["deep", "wide", "infinite"],
)
def test_arguments_past_a_limit_are_refused(value, cause):
    with pytest.raises(RemitError, match=cause):
        digest(value)
