"""Editing a host's settings in JSON with comments, JSON5 and YAML. An input is the host's initial, then the file."""

import contextlib
import json

from remit.core import limits
from remit.core.errors import RemitError
from remit.hosts import jsonc
from remit.hosts.host import Hook
from remit.hosts.registry import HOSTS
from tests.hosts import test_config_files as cases

NAMES = {b"c": "claude-code", b"o": "openclaw", b"h": "hermes"}
HOOKS = {event: Hook("python /a/remit_hook.py", 30) for event in ("PreToolUse", "PostToolUse")}


def seeds(_folder):
    yield from (f"h{before}{plugins}".encode() for before in cases.OTHERS for plugins in cases.PLUGINS)
    yield b'h%YAML 1.2\n---\na: &x !!str "\\U000000e9"\n? [b]\n: *x\nplugins: {enabled: [*x]}\n...\n'
    yield b"c"
    yield b'c\xef\xbb\xbf{\r\n\t"a": [1.5e3, true, null, "\\u00e9",], // Mine.\r\n\t/* b */ "hooks": {}\r\n}\r\n'
    yield b'c{"hooks": {"PreToolUse": [{"matcher": "a", "hooks": [{"type": "command", "command": "theirs"}]}]}}'
    yield b"o// Mine.\n{$a: 'it\\'s\\x41', b: [0x10, .5, +1], plugins: {allow: ['a',], entries: {a: {}}},\n}"


def _check_reading(text):
    """What is plain JSON is read as the standard library reads it."""
    try:
        expected = json.loads(text)
    except (ValueError, RecursionError):
        return
    if text.count("[") + text.count("{") <= limits.JSON_DEPTH:
        assert json.dumps(jsonc.parse(text).value) == json.dumps(expected)


@contextlib.contextmanager
def checking(folder):
    def check(data):
        host = HOSTS[NAMES.get(data[:1], "claude-code")]
        path, text = folder / host.settings_name, data[1:].decode(errors="replace")
        _check_reading(text)
        path.write_bytes(text.encode())
        try:
            keep, protected = host.containers(path), host.with_hooks(path, HOOKS)[-1]
        except RemitError:
            return
        path.write_bytes(protected.text.encode())
        assert not host.with_hooks(path, HOOKS)[-1].differs
        restored = host.without_hooks(path, keep)[0]
        restored.check()
        if "remit" not in text:
            assert "remit" not in restored.text
            assert _meaning(host, restored.text) == _meaning(host, text)

    yield check


def _meaning(host, text):
    if host.name == "hermes":
        return "".join(text.split())
    root = jsonc.parse(text, json5=True)
    return json.dumps(root.value if root else None), text.count("//"), text.count("/*")
