"""Editing YAML, JSON5 and Codex's TOML, so that taking remit out gives back the file as it was."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from remit.core.errors import RemitError
from remit.hosts import jsonc
from remit.hosts.host import Hook
from remit.hosts.mcp_configs import Location, McpConfig
from remit.hosts.registry import HOSTS

PLUGINS = [
    "",
    "plugins:\n",
    "plugins: {}\n",
    "plugins: {disabled: [a]}  # Mine.\n",
    "plugins:\n  disabled: []\n",
    "plugins:\n    # Mine.\n    enabled:\n",
    "plugins:\n  enabled: []\n",
    "plugins:\n  enabled: [a, 'b']\n",
    "plugins:\n  enabled: [\n    a,\n  ]\n",
    "plugins:\n  enabled:  # Mine.\n  - a\n  # Not b.\n  other: 1\n",
    "plugins:\n    enabled:\n        -   a\n",
    '"plugins":\n  "enabled":\n    - "a"\n',
]
OTHERS = ["", "# Mine.\n", "model: a  # Mine.\n\n", "soul: |\n  plugins:\n    enabled: []\n"]


def round_trip(folder, name, text):
    """Return the file with remit in it."""
    host = HOSTS[name]
    path = folder / host.settings_name
    path.write_bytes(text.encode())
    keep = host.containers(path)
    path.write_bytes((protected := host.switched_on(path).text).encode())
    assert not host.switched_on(path).differs
    assert host.switched_off(path, keep).text == text
    return protected


@given(
    st.sampled_from(["", "---\n", "\ufeff"]),
    st.sampled_from(OTHERS),
    st.sampled_from(PLUGINS),
    st.sampled_from(["", "z: 1\n", "z: 1", "# End."]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_yaml(tmp_path, start, before, plugins, after, newline):
    text = (start + before + plugins + after).replace("\n", newline)
    old, new = (YAML(typ="safe").load(each) or {} for each in (text, round_trip(tmp_path, "hermes", text)))
    earlier = old.get("plugins") or {}
    assert new == old | {"plugins": earlier | {"enabled": ["remit", *(earlier.get("enabled") or [])]}}


def test_yaml_that_is_also_json_stays_so(tmp_path):
    assert json.loads(round_trip(tmp_path, "hermes", '{\n "a": 1\n}')) == {"a": 1, "plugins": {"enabled": ["remit"]}}


@pytest.mark.parametrize(
    ("text", "line"),
    [("a: 1\nb: [\n", 3), ("- a", 1), ("a: 1\nplugins: 3\n", 2), ("a: 1\n\tb: 2", 2), ('a: "\\UFFFFFFFF"', 1)],
)
def test_yaml_that_cannot_be_edited_names_its_line(tmp_path, text, line):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(RemitError, match=f"config.yaml:{line}: "):
        HOSTS["hermes"].switched_on(tmp_path / "config.yaml")


@pytest.mark.parametrize("text", ["%YAML 1.9\n---\na: 1", 'a: "\\UFFFFFFFF"', "a: !!bool x", "a: 2020-13-45"])
def test_yaml_on_which_the_library_fails_is_refused(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(RemitError, match=r"config.yaml:1: .* is not valid YAML"):
        McpConfig(Location(tmp_path / "config.yaml"))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "// Mine.\n{a: 'b', /* c */}\n",
        "{plugins: {}}",
        "{plugins: {allow: [], entries: {}}}",
        "{\r\n\tplugins: {allow: ['a',], entries: {a: {}}},\r\n}",
    ],
)
def test_json5(tmp_path, text):
    plugins = jsonc.parse(round_trip(tmp_path, "openclaw", text), json5=True).value["plugins"]
    assert plugins["entries"]["remit"]["enabled"]
    assert plugins.get("allow") in (None, [], ["a", "remit"])


@pytest.mark.parametrize(("allowed", "is_trusted"), [([], True), (["a", "remit"], True), (["remittances"], False)])
def test_openclaw_trusts_the_plugin_only_by_its_whole_name(tmp_path, allowed, is_trusted):
    path = tmp_path / "openclaw.json"
    path.write_text(json.dumps({"plugins": {"allow": allowed, "entries": {"remit": {"enabled": True}}}}))
    assert HOSTS["openclaw"].is_trusted(path, tmp_path) is is_trusted


def test_json5_values():
    text = r"""{$a_1: 'it\'s "x"\x41\
', 'b': [0x10, .5, +1, 2., Infinity]}"""
    assert jsonc.parse(text, json5=True).value == {"$a_1": 'it\'s "x"A', "b": [16, 0.5, 1, 2, float("inf")]}


def test_the_users_own_codex_hooks_stay_trusted_when_ours_come_out(tmp_path):
    codex, hooks, config = HOSTS["codex"], tmp_path / "hooks.json", tmp_path / "config.toml"
    for file in codex.with_hooks(hooks, {"PreToolUse": Hook("python /a/remit_hook.py", 30)}):
        file.save()
    assert codex.is_trusted(hooks, tmp_path)
    value = json.loads(hooks.read_text())
    value["hooks"]["PreToolUse"].append({"hooks": [{"type": "command", "command": "theirs"}]})
    hooks.write_text(json.dumps(value).replace("30", "31"))
    assert not codex.is_trusted(hooks, tmp_path)
    config.write_text(config.read_text() + f'\n[hooks.state."{hooks}:pre_tool_use:1:0"]\ntrusted_hash = "theirs"\n')
    state = tomllib.loads(codex.without_hooks(hooks, ["config"])[1].text)["hooks"]["state"]
    assert state == {f"{hooks}:pre_tool_use:0:0": {"trusted_hash": "theirs"}}
