"""Putting the proxy into clients' configs, and offering contracts."""

import hashlib
import json
import os
import pty
import subprocess
import sys

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from remit.cli.mcp_contracts import offer_for_hosts
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.hosts import mcp_entries
from remit.hosts.mcp_configs import Location, McpConfig
from remit.hosts.mcp_wrapping import Wrapping
from tests.support.mcp_rig import text_of, tool

JSONC = """{
  // keep: top
  "mcpServers": {
    "fs": {
      "command": "npx", // keep: command
      "args": [
        "-y", // keep: flag
        "@modelcontextprotocol/server-filesystem",
        "/srv/é"
      ],
    },
    "bare": {"command": "serve", "env": {"PLAIN": "hidden-value"}},
    "empty": {"command": "serve", "args": []},
    "web": {"type": "http", "url": "https://mcp.example/", "headers": {"X-Key": "hidden-header"}}
  }
}
"""
TOML = """# keep: top
model = "x"

[mcp_servers.fs]
command = 'npx'  # keep: command
args = [
  '-y',  # keep: flag
  "@modelcontextprotocol/server-filesystem",
]

[mcp_servers.bare]
command = "serve"

[mcp_servers.bare.env]
PLAIN = "hidden-value"  # keep: variable

[mcp_servers.web]
url = "https://mcp.example/"
http_headers = { X-Key = "hidden-header" }

# keep: next
[other]
a = 1
"""
YAML = """# keep: top
model:   {default: x}
mcp_servers:
    fs:
        command: npx  # keep: command
        args:
        -   -y  # keep: flag
        -   '@modelcontextprotocol/server-filesystem'
        -   8080
    bare:
        command: serve
        env:
            PLAIN: hidden-value  # keep: variable

    # keep: between
    flow: {command: serve, args: [a, b]}
    web:
        url: https://mcp.example/
        headers:
            X-Key: hidden-header
# keep: next
other: yes"""
SAMPLES = {"a.json": JSONC, "a.toml": TOML, "a.yaml": YAML}
ENTRY = {"s": {"command": "serve"}}
CONFIG = "Library/Application Support" if sys.platform == "darwin" else ".config"
CLIENTS = {
    ".claude.json": ("claude-code", json.dumps({"projects": {"/work/a": {"mcpServers": ENTRY}}})),
    "project/.mcp.json": ("claude-code", None),
    ".gemini/settings.json": ("gemini-cli", None),
    ".codex/config.toml": ("codex", tomlkit.dumps({"mcp_servers": ENTRY})),
    ".hermes/config.yaml": ("hermes", "mcp_servers:\n  s:\n    command: serve\n"),
    ".openclaw/openclaw.json": ("openclaw", "{mcp: {servers: {s: {command: 'serve',},},},}"),
    ".codebuddy.json": ("codebuddy", None),
    f"{CONFIG}/Claude/claude_desktop_config.json": ("claude-desktop", None),
    ".cursor/mcp.json": ("cursor", None),
    ".codeium/windsurf/mcp_config.json": ("windsurf", None),
    "project/.vscode/mcp.json": ("vscode", json.dumps({"servers": ENTRY})),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((text if isinstance(text, str) else json.dumps({"mcpServers": text})).encode())
    return path


def edit(path, verb, *options, state="state", only=None):
    wrapping = Wrapping(Home(path.parent / state), McpConfig(Location(path)))
    for entry in wrapping.config.entries():
        if only in (None, entry.name):
            getattr(wrapping, verb)(entry, *options)
    return wrapping.has_changed and wrapping.save()


def targets(path):
    return [mcp_entries.target_of(entry, {}) for entry in McpConfig(Location(path)).entries()]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize("name", SAMPLES)
def test_wrapping_keeps_comments_repeats_and_restores_exactly(tmp_path, name, saved):
    path = write(tmp_path / name, original := saved(SAMPLES[name]))
    path.chmod(0o640)
    before = targets(path)
    assert edit(path, "wrap", []).read_bytes() == original.encode()
    text, entries = path.read_bytes().decode(), McpConfig(Location(path)).entries()
    assert all(mcp_entries.proxied(each.fields) and "hidden" not in str(each.fields["args"]) for each in entries)
    assert (text.count("keep:"), targets(path), path.stat().st_mode & 0o777) == (original.count("keep:"), before, 0o640)
    assert text.count("\r") in (0, text.count("\n"))
    assert not edit(path, "wrap", [])
    assert edit(path, "wrap", [("--wait", "30")])
    assert not edit(path, "wrap", [])
    path.write_bytes(path.read_bytes().replace(b"keep: top", b"changed since"))
    for entry in entries:
        edit(path, "unwrap", only=entry.name)
    assert path.read_bytes().decode() == original.replace("keep: top", "changed since")


@pytest.mark.parametrize("name", SAMPLES)
def test_unwrapping_needs_no_state(tmp_path, name):
    path = write(tmp_path / name, SAMPLES[name])
    before = targets(path)
    edit(path, "wrap", [])
    edit(path, "unwrap", state="lost")
    assert (targets(path), path.read_text().count("keep:")) == (before, SAMPLES[name].count("keep:"))
    assert "remit" not in path.read_text().lower()


words = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=6)
entries = st.fixed_dictionaries(
    {"command": words},
    optional={"args": st.lists(words | st.just("--"), max_size=3), "env": st.dictionaries(words, words, max_size=2)},
)


@settings(max_examples=60)
@given(
    st.dictionaries(words, entries, min_size=1, max_size=3),
    st.sampled_from(list(SAMPLES)),
    st.sampled_from([None, 2, "\t"]),
)
def test_any_config_comes_back_as_it_was(tmp_path, servers, name, indent):
    value = {"mcpServers": servers}
    text = (
        tomlkit.dumps(value)
        if name == "a.toml"
        else json.dumps(value, indent=indent and 2 if name == "a.yaml" else indent, ensure_ascii=False)
    )
    before = targets(path := write(tmp_path / name, text))
    edit(path, "wrap", [])
    assert targets(path) == before
    edit(path, "unwrap")
    assert path.read_bytes().decode() == text


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", '{\n"a": 1\n"b": 2}'), ("a.toml", "a = 1\n\nb = = 2\n"), ("a.yaml", "a: 1\nb: 2\nc: d: e\n")],
)
def test_a_file_that_does_not_parse_is_named_with_its_line_and_left_alone(user, name, text):
    path = write(user.project / name, text)
    assert f"{path}:3: " in user.remit("mcp", "wrap", "--config", name, "--yes", status=1).stderr
    assert (path.read_text(), list(user.project.glob("*backup*"))) == (text, [])


def test_an_entry_that_shares_an_anchor_is_refused(tmp_path):
    path = write(tmp_path / "a.yaml", "base: &base\n  command: serve\nmcp_servers:\n  s: *base\n")
    with pytest.raises(RemitError, match="no anchors"):
        edit(path, "wrap", [])


def test_every_client_is_found_wrapped_and_restored(user):
    texts = {(path := write(user.home / name, text or ENTRY)): path.read_text() for name, (_, text) in CLIENTS.items()}
    user.remit("mcp", "wrap", status=1)
    assert not any(each["wrapped"] for each in user.json("mcp", "list"))
    user.remit("mcp", "wrap", "--yes")
    listed = user.json("mcp", "list")
    assert {each["path"]: each["client"] for each in listed if each["wrapped"]} == {
        str(user.home / name): client for name, (client, _) in CLIENTS.items()
    }
    assert [each["changed"] for each in user.json("mcp", "unwrap", "cursor", "--yes")["files"]] == [True]
    user.remit("mcp", "unwrap", "--yes")
    assert {path: path.read_text() for path in texts} == texts
    user.remit("mcp", "wrap", "emacs", status=2)


def test_the_change_is_shown_without_secrets_and_shipped_contracts_are_accepted(user):
    write(
        user.home / ".cursor/mcp.json",
        JSONC.replace(
            '"bare"', '"old": {"url": "https://mcp.example/sse"}, "login": {"url": "https://mcp.example/"}, "bare"'
        ),
    )
    shown = user.remit("mcp", "wrap", "--yes").stdout
    assert '+        "proxy",' in shown
    assert "hidden-" not in shown
    assert "old is left as it is" in shown
    assert "login is left as it is" in shown
    assert {each["tool"].split("__")[1] for each in user.json("contract", "list")} == {"fs"}


def test_a_wrapped_entry_runs_with_the_few_variables_that_a_client_passes(rig, user):
    path = write(user.home / ".cursor/mcp.json", {"my server": {"command": rig.server[0], "args": rig.server[1:]}})
    user.environment["REMIT_HOME"] = str(elsewhere := user.home / "elsewhere")
    user.remit("mcp", "wrap", "--yes")
    del user.environment["REMIT_HOME"]
    entry = json.loads(path.read_text())["mcpServers"]["my server"]
    assert "mcp__my_server__do" in text_of(rig.start([entry["command"], *entry["args"]]).hello().call("do"))
    assert (elsewhere / "mcp/seen/my_server.json").exists()


def at_terminal(user, answers, *arguments):
    ours, theirs = pty.openpty()
    os.write(ours, answers.encode())
    done = subprocess.run(
        [user.program, *arguments],
        stdin=theirs,
        capture_output=True,
        text=True,
        env=user.environment,
        cwd=user.project,
        timeout=60,
        check=True,
    )
    os.close(ours), os.close(theirs)
    return done.stdout


def test_a_user_answers_once_for_a_drafted_server_and_annotations_only_tighten(rig, user):
    rig.offer(
        tool("get_note"),
        tool("get_all", annotations={"destructiveHint": True}),
        tool("delete_note", annotations={"readOnlyHint": True}),
        tool("x mcp__fs__read_file"),
    )
    write(user.home / ".cursor/mcp.json", {"test": {"command": rig.server[0], "args": rig.server[1:]}})
    assert "[mcp__test__get_note]" in at_terminal(user, "y\ny\ny\n", "mcp", "wrap")
    effects = {each["tool"]: each["contract"]["effects"][-1] for each in user.json("contract", "list")}
    assert effects == {
        "mcp__test__get_note": "data.read",
        "mcp__test__get_all": "data.delete",
        "mcp__test__delete_note": "data.delete",
    }
    assert "isError" not in rig.proxy().call("get_note")["result"]
    assert user.json("mcp", "wrap", "--yes")["contracts"][0]["outcome"] == "covered"


def test_protect_with_no_terminal_starts_nothing_and_signs_no_guess(rig, protected, monkeypatch):
    monkeypatch.setenv("REMIT_HOME", str(protected.state.root))
    servers = {
        "test": {"command": rig.server[0], "args": rig.server[1:]},
        "fs": {"command": "npx", "args": ["@modelcontextprotocol/server-filesystem", "/"]},
    }
    write(protected.home / ".claude.json", servers)
    offers = offer_for_hosts(protected.state, ["claude-code"], yes=True, quiet=True)
    assert [(each.server, each.outcome) for each in offers] == [("test", "not-asked"), ("fs", "shipped")]
    assert not rig.heard()
    verdicts = [
        protected.ask("", tool_name="mcp__fs__read_text_file", tool_input={"path": path})[0]
        for path in ("a.txt", ".env")
    ]
    assert verdicts == ["silent", "ask"]


def test_contracts_are_drafted_from_what_a_proxy_has_seen(rig, user):
    rig.proxy().tools()
    assert [each["outcome"] for each in user.json("mcp", "contracts", "--yes")] == ["drafted"]
    assert len(rig.heard("initialize")) == 1
    user.remit("mcp", "contracts", "--server", "nothing", status=1)


def test_schemapin_pins_an_entry_as_symbiont_does(user):
    user.remit("schemapin", "verify", status=2)
    path = write(user.project / ".mcp.json", {"s": {"command": "serve", "args": ["a"]}})
    assert "no signature" in user.remit("schemapin", "verify", status=1).stderr
    pin = user.json("schemapin", "pin", "--mcp-server", "s")
    assert pin["config_hash"] == hashlib.sha256(b'{"args":["a"],"command":"serve"}').hexdigest()
    user.remit("schemapin", "verify", "--mcp-server", "s")
    write(path, ENTRY)
    assert "verification failed" in user.remit("schemapin", "verify", status=1).stderr
    user.remit("schemapin", "pin", "--mcp-server", "s", status=1)
    user.remit("schemapin", "pin", "--mcp-server", "s", "--force")
    assert [each["state"] for each in user.json("schemapin", "verify")] == ["verified"]
    assert len(user.json("schemapin", "list")) == 1
    user.remit("schemapin", "unpin", "--mcp-server", "s")
    assert user.json("schemapin", "list") == []
