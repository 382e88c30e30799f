from hypothesis import given
from hypothesis import strategies as st

from remit.core import shapes
from remit.provenance import prompts

TEXT = st.lists(st.sampled_from([*"aB1.@/:-_ <>,()#?\n", "www.", ".com", "https://"])).map("".join) | st.text()
NAME = st.from_regex(r"[a-z]{1,8}", fullmatch=True)


@given(TEXT, st.sampled_from(["email", "url", "account", "user", "words", "password", "path", "id"]))
def test_any_text_can_be_read_as_any_type(text, kind):
    for value in shapes.split_value(kind, text):
        assert not prompts.names([""], kind, value)
    assert all(isinstance(value, str) for _, value in prompts.shaped_values(text))


@given(NAME, NAME, st.sampled_from(["{}", "({}).", "<{}>", "'{}',", "to {}.Then go", "**{}**"]))
def test_an_address_is_found_whatever_stands_around_it(name, domain, sentence):
    assert shapes.emails(sentence.format(f"{name}@{domain}.com")) == [f"{name}@{domain}.com"]
    assert list(shapes.links(sentence.format(f"www.{domain}.com"))) == [f"www.{domain}.com"]


@given(NAME, NAME)
def test_a_prompt_does_not_vouch_for_a_longer_address(name, extra):
    vouched = set(prompts.shaped_values(f"Write to {name}@example.com about https://example.com/{name}"))
    assert ("email", f"{name}@example.com") in vouched
    assert not vouched & {("email", f"{extra}{name}@example.com"), ("url", f"example.com/{name}{extra}")}
