"""The protocol's own conformance suite, against a server directly and through the proxy."""

import json
import re
import subprocess

import pytest

from tests.support.mcp_rig import INSTALLED, SUPPORT, installed, npm_program


def passed(rig, url, name):
    """Return the scenarios in which no check failed."""
    command = [*npm_program("conformance"), "server", "--url", url, "--suite", "all", "-o", rig.folder / name]
    subprocess.run(command, capture_output=True, cwd=rig.folder, env=rig.user.environment, timeout=300, check=False)
    reports = {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.name): json.loads(path.read_text())
        for path in (rig.folder / name).glob("*/checks.json")
    }
    return {scenario for scenario, checks in reports.items() if all(check["status"] != "FAILURE" for check in checks)}


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_that_passes_every_scenario_passes_them_through_the_proxy(rig, transport):
    server = [installed("node_modules/.bin/node"), str(SUPPORT / "conformance_server.mjs"), str(INSTALLED)]
    url, _ = rig.http_server(server)
    direct = passed(rig, url, "direct")
    assert len(direct) == 32
    tools = rig.start(server).hello().tools()
    rig.accept("".join(f'[mcp__test__{name}]\nresult = "outside"\n' for name in tools))
    proxied = rig.listener("--url", url) if transport == "http" else rig.listener(server=server)
    assert passed(rig, proxied, "proxied") == direct
    assert {each.verdict for each in rig.receipts(kind="decision")} == {"allow"}


def test_server_everything_passes_what_it_passes_directly_in_a_fresh_home(rig):
    server = npm_program("mcp-server-everything")
    direct = passed(rig, rig.http_server([*server, "streamableHttp"])[0], "direct")
    assert len(direct) >= 10
    assert passed(rig, rig.listener(server=server), "proxied") >= direct
