import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.automation.destinations import parse_destination
from remit.automation.webhooks import field_of, steps_of
from remit.core.errors import RemitError

PAYLOAD = {"a": {"b": [{"c": "x"}, 2]}, "odd key": True}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("$.a.b[0].c", "x"),
        ("a.b[1]", "2"),
        ("$['odd key']", "true"),
        ("$.a.b[2]", None),
        ("$.a.b.c", None),
        ("$.a.b[0].c[0]", None),
    ],
)
def test_a_path_names_one_field(path, text):
    assert field_of(PAYLOAD, path) == text


@pytest.mark.parametrize("path", ["$..a", "$.a[*]", "$.a[?(@.b)]"])
def test_a_path_that_could_name_several_is_refused(path):
    with pytest.raises(RemitError, match="one field"):
        steps_of(path)


@given(
    st.text("$.[]'\"ab0 ", max_size=12),
    st.sampled_from(["", "file:", "https://", "HTTP://a:", "mailto:", "slack://"]),
    st.text(max_size=12),
)
def test_any_text_is_read_or_refused(path, scheme, rest):
    with contextlib.suppress(RemitError):
        assert isinstance(field_of(PAYLOAD, path), str | None)
    with contextlib.suppress(RemitError):
        assert parse_destination(scheme + rest).title


@pytest.mark.parametrize(
    "address", ["a..b@example.org", ".a@example.org", "a@ex_ample.org", "a@example..org", "a" * 65 + "@example.org"]
)
def test_an_address_that_no_mail_can_go_to_is_refused_at_once(address):
    assert parse_destination("mailto:o'neil.a+b@mail.example.org").title
    with pytest.raises(RemitError, match="not in form"):
        parse_destination(f"mailto:{address}")


def test_an_address_is_shown_without_what_may_be_secret():
    assert parse_destination("https://user:pass@example.org:8443/token?key=1").title == "https://example.org:8443"
