import base64
import html
import json
import queue
import shlex
import time
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.redaction import MASK
from remit.secrets.masking import Masker

VALUE = "p@ss/w0rd+\"é' <&>?~~~z"
values = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=12, max_size=40)


def streamed(masker, chunks):
    out = bytearray()
    with masker.masking(out.extend) as write:
        for chunk in chunks:
            write(chunk)
    return bytes(out)


@pytest.mark.parametrize(
    "encode",
    [
        str,
        quote,
        quote_plus,
        html.escape,
        shlex.quote,
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
        lambda text: repr(text)[1:-1],
        lambda text: text.encode().hex(),
        lambda text: base64.b64encode(text.encode()).decode(),
        lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    ],
)
def test_common_encodings_are_masked(encode):
    assert Masker([VALUE]).mask(f"before {encode(VALUE)} after") == f"before {MASK} after"


@given(values, st.binary(max_size=9), st.binary(max_size=9))
def test_a_value_inside_longer_base64_is_masked(value, before, after):
    encoded = base64.b64encode(before + value.encode() + after)
    left = Masker([value]).mask(encoded).replace(MASK.encode(), b"")
    assert len(left) <= (len(before) + len(after)) * 4 // 3 + 6


def test_wrapped_base64_and_single_lines_of_a_key_are_masked():
    key = "-----BEGIN KEY-----\nfirst0line0of0the0key0material\nsecond0line0of0the0key0material\n-----END KEY-----\n"
    masker = Masker([key])
    assert len(masker.mask(base64.encodebytes(key.encode()))) < 16
    assert masker.mask(key.replace("\n", "\r\n")) == MASK
    assert masker.mask("  3 second0line0of0the0key0material") == f"  3 {MASK}"


def test_json_keeps_its_shape():
    masker = Masker(["hunter2!", "80443322"])
    value = {"hunter2!": [1, None, True, 80443322, ("a hunter2!",)], "other": "\ud800 é"}
    assert masker.mask(value) == {MASK: [1, None, True, MASK, (f"a {MASK}",)], "other": "\ud800 é"}
    deep = ["hunter2!"]
    for _ in range(5000):
        deep = [deep]
    assert "hunter2!" not in json.dumps(masker.mask(deep))


def test_overlapping_secrets_leave_no_part():
    assert Masker(["abcdefgh", "efghijkl", "cde"]).mask("<abcdefghijkl>") == f"<{MASK}>"


@given(st.lists(st.text("xyz", min_size=1, max_size=3), min_size=1, max_size=3), st.lists(st.text("xyz ", max_size=5)))
def test_a_stream_is_masked_as_the_whole_would_be(secrets, chunks):
    masker = Masker(secrets)
    out = streamed(masker, [chunk.encode() for chunk in chunks])
    assert out == masker.mask("".join(chunks).encode())
    assert not any(secret.encode() in out for secret in secrets)


@given(values, st.integers(1, 20))
def test_any_cut_of_a_value_is_masked(value, size):
    data = b"\0" + value.encode() + b"\0"
    out = streamed(Masker([value]), [data[at : at + size] for at in range(0, len(data), size)])
    assert out.endswith(MASK.encode() + b"\0")
    assert len(out) <= len(MASK) + 2 + 8


def test_prompts_and_typed_letters_are_not_kept_waiting():
    seen = queue.Queue()
    with Masker(["sk-0123456789abcdef"]).masking(seen.put) as write:
        write(b"Name? ")
        assert seen.get_nowait() == b"Name? "
        write(b"s")
        assert seen.get(timeout=5) == b"s"
        write(b"k-0123456789")
        time.sleep(0.2)
        assert seen.empty()
        write(b"abcdef!")
        assert seen.get_nowait() == MASK.encode() + b"!"
