"""The parsers: of lines, of messages, and of the commands that start known servers."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.mcp import headers, messages
from remit.mcp.known import recognise
from remit.mcp.messages import Message
from remit.mcp.pipes import Lines

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
bodies = st.fixed_dictionaries(
    {"jsonrpc": st.just("2.0"), "method": st.text(), "params": values}, optional={"id": st.integers() | st.text()}
)
keys = st.sampled_from(["jsonrpc", "id", "ID", "method", "Method", "params", "result", "error"])


@given(st.lists(st.binary(max_size=12).map(lambda each: each.replace(b"\n", b""))), st.integers(1, 20))
def test_lines_do_not_depend_on_how_the_stream_is_cut(lines, size):
    stream, splitter = b"".join(line + b"\n" for line in lines), Lines(8)
    found = [line for at in range(0, len(stream), size) for line in splitter.feed(stream[at : at + size])]
    assert found == [line if len(line) <= 8 else None for line in lines if len(line) > 8 or line.strip()]


@given(st.lists(bodies, min_size=1, max_size=4), st.sampled_from([None, 1, "\r"]), st.booleans())
def test_what_is_passed_on_is_one_line_that_means_what_was_read(batch, indent, is_ascii):
    received = messages.read(json.dumps(batch, indent=indent, ensure_ascii=is_ascii).encode(), strict=True)
    assert [json.loads(each.data) for each in received.items] == [each.body for each in received.items] == batch
    assert all(len(each.data.splitlines()) == 1 for each in received.items)


@given(st.lists(st.tuples(keys, values | st.just("2.0"))), st.booleans())
def test_no_message_can_be_read_in_two_ways(pairs, strict):
    text = "{" + ",".join(f"{json.dumps(key)}:{json.dumps(value)}" for key, value in [("jsonrpc", "2.0"), *pairs]) + "}"
    [item] = messages.read(text.encode(), strict=strict).items
    if isinstance(item, Message):
        first_wins_in_any_case = {
            key.lower(): None for key, _ in reversed(json.loads(item.data, object_pairs_hook=list))
        }
        assert len(first_wins_in_any_case) == len(item.body) == len(json.loads(item.data, object_pairs_hook=list))
        assert ("method" in item.body) != ("result" in item.body or "error" in item.body)


@given(st.binary() | values.map(lambda each: json.dumps(each).encode()))
def test_junk_is_never_a_message(data):
    items = messages.read(data, strict=False).items
    assert items
    assert not any(isinstance(each, Message) for each in items)


@given(st.text())
def test_a_header_carries_any_name(name):
    call = Message.of(
        {"id": 1, "method": "tools/call", "params": {"name": name, "_meta": {messages.VERSION_KEY: "2026-07-28"}}}
    )
    value = headers.routing(call, {})["mcp-name"]
    assert (value.isascii(), value.isprintable(), headers.decoded(value)) == (True, True, name)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("npx @modelcontextprotocol/server-filesystem /a", "filesystem /a"),
        ("/usr/bin/env A=b npx -y @modelcontextprotocol/server-filesystem@latest /a b", "filesystem /a b"),
        ("npm exec --yes -- @modelcontextprotocol/server-filesystem /a", "filesystem /a"),
        ("npx -p @modelcontextprotocol/server-filesystem mcp-server-filesystem /a", "filesystem /a"),
        ("pnpm dlx @modelcontextprotocol/server-slack", "slack"),
        ("uvx --from mcp-server-git==1.0 mcp-server-git -r .", "git -r ."),
        ("/v/bin/python3.12 -m mcp_server_fetch", "fetch"),
        ("docker run -i --rm -e TOKEN ghcr.io/github/github-mcp-server:v1", "github"),
        ("npx other @modelcontextprotocol/server-filesystem", None),
        ("npx @modelcontextprotocol/server-filesystem-plus", None),
        ("npx @modelcontextprotocol/server-filesystem@npm:other", None),
        ("npx mcp-server-filesystem /a", None),
        ("npx --registry https://registry.example @modelcontextprotocol/server-filesystem", None),
        ("uvx --from other mcp-server-git", None),
        ("docker run -e ghcr.io/github/github-mcp-server other", None),
        ("node other.js mcp-server-filesystem", None),
        ("npx -p", None),
        ("env", None),
    ],
)
def test_a_server_is_known_by_what_its_command_runs(command, expected):
    found = recognise(shlex.split(command))
    assert (found and " ".join([found.kind, *found.arguments])) == expected


def test_a_server_is_known_by_its_address():
    assert recognise((), "https://api.githubcopilot.com/mcp").kind == "github"
    assert recognise((), "https://api.githubcopilot.com.example/mcp/") is None
