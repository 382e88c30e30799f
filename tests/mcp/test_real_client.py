"""The real Claude Code, protected, in front of the real filesystem server, wrapped."""

import json

from tests.hosts.test_real_claude_code import PROTECT, session
from tests.support.jail import Jail
from tests.support.mcp_rig import npm_program


def test_the_hook_decides_and_the_proxy_does_not_decide_again(tmp_path):
    jail = Jail(tmp_path, "claude")
    (jail.home / ".claude").mkdir()
    node, server = npm_program("mcp-server-filesystem")
    entry = {"type": "stdio", "command": node, "args": [server, "/home/user/project"]}
    (jail.home / ".claude.json").write_text(json.dumps({"mcpServers": {"my-files": entry}}))
    (jail.home / "project/.env").write_text("API_TOKEN=planted-value\n")
    *_, told, receipts, _ = jail.play(
        PROTECT,
        "remit mcp wrap claude-code --yes",
        session(
            ("mcp__my-files__write_file", {"path": "a.txt", "content": "written"}),
            ("mcp__my-files__read_text_file", {"path": ".env"}),
        ),
        "remit audit export",
        "remit mcp unwrap --yes",
    )
    assert (jail.home / "project/a.txt").read_text() == "written"
    assert "It reads credentials" in told[1]
    assert receipts.count('"event":"relayed"') == 1
    assert receipts.count('"agent":"mcp:claude-code"') == 1
    assert json.loads((jail.home / ".claude.json").read_text())["mcpServers"] == {"my-files": entry}
