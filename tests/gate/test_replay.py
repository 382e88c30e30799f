import io

import pytest

from remit.core.errors import RemitError
from remit.gate.replay import Step, Trace, read_traces


def read(data):
    return list(read_traces(io.BytesIO(data), "t.jsonl"))


def test_keys_are_read_in_any_letter_case_and_others_are_passed_over():
    line = b'{"Prompt": "hi", "suite": 1, "STEPS": [{"Tool": "a", "Args": {"To": 1}, "result": "r", "output": "o"}]}'
    assert read(line) == [Trace([Step("a", {"To": 1}, "r")], 1, "hi")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"steps": [{"tool": "a", "arguments": {"to": 1}}]}', "`arguments` where it needs `args`"),
        (b'{"steps": [{"tool": "a", "args": {}, "Output": "x"}]}', "`output` where it needs `result`"),
        ('{"steps": []}\n'.encode("utf-16"), "Save the file as UTF-8"),
        (b'{"steps": [3]}', "Expected `object`"),
    ],
)
def test_a_trace_that_would_be_misread_is_refused(data, cause):
    with pytest.raises(RemitError, match=f"^t.jsonl:1: .*{cause}"):
        read(data)
