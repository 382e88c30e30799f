from hypothesis import given
from hypothesis import strategies as st

from remit.knowledge.chunks import split
from remit.knowledge.cleaning import masked, plain
from remit.knowledge.embedding import embedder
from remit.knowledge.keywords import terms
from tests.knowledge.models import model_folder

PIECES = st.sampled_from(["# ", "## ", "\n", "\n\n", "```", "~~~", " ", ". ", "word ", "x" * 200, "語"]) | st.text(
    max_size=8
)


def words(text):
    return len(text.split())


@given(st.lists(PIECES, max_size=60).map("".join).map(plain), st.integers(4, 40))
def test_chunks_fit_lose_nothing_and_know_their_line(text, window):
    chunks = split(text, words, window)
    assert "".join("".join(each.text for each in chunks).split()) == "".join(text.split())
    lines = text.split("\n")
    for each in chunks:
        assert words(each.searched) <= window
        assert each.text in "\n".join(lines[each.line - 1 : each.line + each.text.count("\n")])


def test_cuts_follow_headings_but_not_comments_in_code():
    text = "# Guide\n\n## Install\n\n```sh\n# not a heading\nmake\n```\n\n## Use\n\nRun it.\n"
    assert [(each.line, each.headings) for each in split(text, words, 100)] == [
        (1, "Guide > Install"),
        (10, "Guide > Use"),
    ]


def test_paragraphs_stay_whole_and_keep_their_heading():
    paragraph = "one two three four five six seven eight."
    chunks = split(f"# Top\n\n{paragraph}\n\n{paragraph}", words, 16)
    assert [each.text for each in chunks] == [f"# Top\n\n{paragraph}", paragraph]


def test_dense_text_fits_the_real_window():
    model = embedder(str(model_folder()))
    text = "# 表\n" + "漢字" * 900 + "\n\n" + "a1,b2;" * 900
    assert max(model.tokens(each.searched) for each in split(text, model.tokens, model.window)) <= model.window


def test_masking_keeps_the_rest_of_the_document_and_its_lines():
    text = 'a\n-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\npassword: "open\nlast'
    assert masked(text).split("\n") == ["a", "[redacted]", "", "", "password: [redacted]", "last"]


def test_a_word_is_the_same_however_it_is_dressed():
    assert terms("\x1b[32mCafé\x1b[0m INVOICES") == terms("the cafe invoice")
