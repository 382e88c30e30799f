import pytest

from remit.skills import front_matter


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("Fixes it  # A note.", "Fixes it"),
        ("It's Ann's  # A note.", "It's Ann's"),
        ('"Use colour #12"  # A note.', "Use colour #12"),
        ("'Use colour #12'", "Use colour #12"),
        (">\n  Fixes\n  it", "Fixes it"),
    ],
)
def test_a_comment_is_not_part_of_a_field(written, value):
    assert front_matter.field(f"---\r\ndescription: {written}\r\n---\r\n", "description") == value


@pytest.mark.parametrize(
    "written", ['"Bash(echo #a), Write"', '["Bash(echo #a)", Write]', "\n  - 'Bash(echo #a)'\n  # Not Read.\n  - Write"]
)
def test_a_quoted_hash_hides_no_tool(written):
    assert front_matter.powers(f"---\nallowed-tools: {written}\n---\n")[0] == ["Bash(echo #a)", "Write"]
