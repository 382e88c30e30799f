"""A file as people save, type and paste it gives the same result as a clean one, or a message that names the cause."""

import io
from pathlib import Path

import pytest
from msgspec import Struct

from remit.authority.terms import parse_terms, with_mode
from remit.core.decisions import Mode
from remit.core.documents import Document
from remit.core.errors import RemitError
from remit.effects.contracts import parse_contracts
from remit.gate.replay import read_traces
from remit.hosts.mcp_configs import Location, McpConfig
from remit.policy.sources import parse_policies
from remit.provenance.addresses import parse_address_book

PERMIT = "permit (principal, action, resource);\n"


class Shape(Struct):
    name: str = ""
    count: int = 0
    weight: float = 0
    on: bool = False
    inner: dict[str, str] = {}


def refusal(read, *arguments):
    with pytest.raises(RemitError) as raised:
        read(*arguments)
    return str(raised.value)


def read(text):
    return Document(text, "a.toml", "See the docs.").read(Shape)


def test_a_byte_order_mark_in_pasted_text_is_passed_over():
    assert read("\ufeffcount = 2\r\nweight = 1\r\n") == Shape(count=2, weight=1.0)
    assert len(parse_policies("\ufeff" + PERMIT, Path("a.cedar"))) == 1
    assert parse_terms(with_mode('\ufeffdefault = "deny"\n', Mode.WARN)).mode is Mode.WARN


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("count = 1\ron = true\r", 1, "end in CR alone"),
        ("# A note.\rcount = 1\r", 1, "end in CR alone"),
        ("```toml\ncount = 1\n```\n", 1, "Markdown"),
        ("\r\ncount =\u00a01\r\n", 2, "no-break"),
        ("\n\nname = \u201ca\u201d\n", 3, "curly"),
        ("# \u201cA note.\u201d\r\ncount =\r\n", 2, "Invalid value, at column 8"),
        ("\nname = [", 2, "at end of document"),
        ("count = " + "9" * 5000, 1, "too many digits"),
        ("name = " + "[" * 5000, 1, "nested too deeply"),
        ("\n" + "a." * 64 + "a = 1", 2, "more than 64 parts"),
        ("[[ " + "'a' . " * 64 + "a]]", 1, "more than 64 parts"),
        ("inner = { b = 1, " + '"a\\"".' * 64 + "a = 1 }", 1, "more than 64 parts"),
        ("a." * 63 + "a = 1", 1, "There is no key `a`"),
        ('\nweight = "20"', 2, "'20' is not a number, which `weight` takes. Write it with no quotes."),
        ("count = true", 1, "True is not a whole number"),
        ("count = 1.0", 1, "1.0 is not a whole number"),
        ('on = "true"', 1, "'true' is not true or false"),
        ("name = 3", 1, "This is not text, which `name` takes. Write it in quotes."),
        ("inner = [1]", 1, "This is not a table, which `inner` takes. See the docs."),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_toml_names_the_line_and_the_cause(text, line, cause):
    message = refusal(read, text)
    assert message.startswith(f"a.toml:{line}: ")
    assert cause in message


@pytest.mark.parametrize(("parse", "rest"), [(parse_contracts, "[a]"), (parse_address_book, 'user = ["a"]')])
def test_the_format_may_be_in_quotes(parse, rest):
    assert parse(f'Format = "1"\n{rest}', "a") == parse(rest, "a")
    assert "a:1: This remit cannot read format 2. Write `format = 1`" in refusal(parse, f"format = 2\n{rest}", "a")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "{\n\u201ca\u201d: 1}", ":2: the quotes are curly"),
        ("a.json", '```json\n{"a": 1}\n```', ":1: ``` belongs to Markdown"),
        ("a.toml", "\na =\u00a01", ":2: there is a no-break"),
        ("a.yaml", "```yaml\na: 1\n```\n", ":1: ``` belongs to Markdown"),
        ("a.yaml", "a: 1\r\nb:\u00a01\r\nc: 2\r\n", ":2: there is a no-break"),
        ("a.yaml", "a: b\u00a0c\r\nd: e: f\r\n", ":2: mapping values are not allowed"),
    ],
)
def test_a_hosts_config_names_them_too(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert name + cause in refusal(McpConfig, Location(tmp_path / name))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PERMIT + "forbid (principal,\naction == Action::\u201ca\u201d, resource);", "line 3: the quotes are curly"),
        (f"```cedar\n{PERMIT}```", "line 1: ``` belongs to Markdown"),
        (f"// \u201cA note.\u201d\n{PERMIT}forbid;", "line 3: unexpected token"),
    ],
)
def test_and_so_does_cedar(text, cause):
    assert cause in refusal(parse_policies, text, Path("a.cedar"))


@pytest.mark.parametrize(
    ("line", "cause"), [("```json", "Markdown"), ('{"steps":\u00a0[]}', "no-break"), ("{1}", "column 2")]
)
def test_and_a_trace(line, cause):
    assert cause in refusal(list, read_traces(io.BytesIO(line.encode()), "a.jsonl"))
