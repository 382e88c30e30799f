"""HTTP, MCP, terminal sessions and browsers."""

import base64
import json
import shutil
import ssl
import subprocess
import sys
import threading
import time

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SECRET = "s3cr3t-of-the-test"
SERVER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    arguments = asked.get("params", {}).get("arguments", {})
    if arguments.get("text") == "die":
        sys.exit("bye " + os.environ["KEY"])
    if arguments.get("text") == "hang":
        continue
    told = {"arguments": arguments, "key": os.environ["KEY"], "sees": sorted(os.listdir("."))}
    results = {"initialize": {}, "tools/list": {"tools": [DEFINITION]}, "tools/call": {"structuredContent": told}}
    if "id" in asked:
        print("chatter", os.environ["KEY"])
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": results[asked["method"]]}), flush=True)
"""


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("TOOLCLAD_SECRET_KEY", SECRET)


def test_http_sends_a_secret_only_at_dispatch_and_masks_it(shop, server):
    table = f"""[http]
    method = "POST"
    url = "http://{server.address}/items/{{a}}"
    headers.Authorization = "Bearer {{_secret:key}}"
    body_template = '{{"text": "{{a}}", "n": {{n}}}}'
    """
    shop.grant(server.address)
    shop.add(
        table,
        about="human_approval = true\n[tool.evidence]\noutput_dir = 'e'",
        output="format = 'json'",
        a="string",
        n="integer",
    )
    held = shop.trust().run(a='x/y", "admin": "1', n=2)
    assert (server.seen, [each for each in shop.receipts() if each.event == "secret-used"]) == ([], [])
    shop.approve(held)
    result = shop.run(a='x/y", "admin": "1', n=2)
    [seen] = server.seen
    assert (seen["path"].count("/"), seen["headers"]["Authorization"]) == (2, f"Bearer {SECRET}")
    assert json.loads(seen["body"]) == {"text": 'x/y", "admin": "1', "n": 2}
    assert (result.envelope["http_status"], result.envelope["http_method"], result.envelope["results"]["body"]) == (
        200,
        "POST",
        seen["body"],
    )
    assert [each.decision for each in shop.receipts() if each.event == "secret-used"] == [result.answer.receipt.id]
    assert SECRET not in result.text
    assert not [
        path for path in shop.bench.state.root.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


def test_http_refusals_and_statuses(shop, server):
    def run(path, more=""):
        shop.add(
            f"[http]\nmethod = 'get'\nurl = 'http://{server.address}{path}'\n{more}",
            about="timeout_seconds = 1",
            a="agent_summary",
        )
        return shop.trust().run(a="x\ny")

    assert "private network" in run("/").envelope["error"]
    shop.grant(server.address)
    assert "remit secrets set absent" in run("/", "headers.A = '{_secret:absent}'").envelope["error"]
    assert (run("/", "headers.A = '{a}'").status, server.seen) == ("denied", [])
    assert (run("/status/302").envelope["http_status"], len(server.seen)) == (302, 1)
    assert [run("/status/404", "success_status = [404]").status, run("/", "error_status = [200]").status] == [
        "success",
        "error",
    ]
    assert run("/slow").status == "error"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_https_checks_the_certificate_against_the_name(shop, server, tmp_path, monkeypatch):
    pem = tmp_path / "both.pem"
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout {pem} -out {pem}"
    subprocess.run(make.split(), check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket((pair := accept())[0], server_side=True), pair[1])
    shop.grant(server.address, named := f"localhost:{server.server_port}")

    def run(host):
        shop.add(f"[http]\nmethod = 'GET'\nurl = 'https://{host}/'")
        return shop.trust().run().status

    assert run(named) == "error"
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert [run(named), run(server.address)] == ["success", "error"]
    assert [each["headers"]["Host"] for each in server.seen] == [named]


def test_a_policy_reads_the_resolved_url(shop, server):
    shop.grant(server.address)
    shop.write(
        "policies/a.cedar",
        'permit(principal, action, resource) when { context.invocation.resolved.http_url like "*/public" };',
    )
    shop.add(f"[http]\nmethod = 'GET'\nurl = 'http://{server.address}/{{a}}'", a="string")
    assert [shop.trust().run(a=each).status for each in ("public", "private")] == ["success", "denied"]


def with_server(shop, definition, more=""):
    shop.write("server.py", SERVER.replace("DEFINITION", repr(definition)))
    shop.write(
        "mcp-config.toml",
        f"[servers.s]\ncommand = '{sys.executable}'\nargs = ['server.py']\nenv.KEY = '{{_secret:key}}'\n{more}",
    )
    shop.add(
        "[mcp]\nserver = 's'\ntool = 'echo'\nfield_map.a = 'text'",
        about="timeout_seconds = 2",
        a="string",
        n="integer",
        on="boolean",
    )
    return shop.trust()


def test_mcp(shop, contained, capfd):
    result = with_server(shop, {"name": "echo"}).run(a="7", n="7", on="true")
    told = result.envelope["results"]["structuredContent"]
    assert (result.envelope["status"], result.envelope["mcp_server"], result.envelope["mcp_tool"]) == (
        "executed",
        "s",
        "echo",
    )
    assert (told["arguments"], told["sees"]) == ({"text": "7", "n": 7, "on": True}, [".remit-evidence", "server.py"])
    died = shop.run(a="die")
    assert (died.status, "bye" in died.envelope["stderr"]) == ("error", True)
    assert SECRET not in result.text + died.text + "".join(capfd.readouterr())
    assert "out of time" in shop.run(a="hang").envelope["error"]
    assert (
        "changed since it was pinned"
        in with_server(shop, {"name": "echo", "description": "New"}).run().envelope["error"]
    )
    for name in ("server.py", "mcp-config.toml"):
        shop.trust().write(name, (shop.root / name).read_text() + "\n")
        assert f"{name} has changed" in shop.run().text


def test_mcp_with_a_key_needs_a_signature(shop, contained):
    key = ec.generate_private_key(ec.SECP256R1())
    shop.write(
        "key.pem",
        key.public_key()
        .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        .decode(),
    )
    signature = base64.b64encode(key.sign(b'{"name":"echo"}', ec.ECDSA(hashes.SHA256()))).decode()
    definitions = [
        {"name": "echo"},
        {"name": "echo", "title": "x", "signature": signature},
        {"name": "echo", "signature": signature},
    ]
    assert [with_server(shop, each, "public_key_url = 'key.pem'").run().status for each in definitions] == [
        "error",
        "error",
        "success",
    ]


def test_a_server_made_with_the_official_sdk(shop, contained):
    shop.write(
        "server.py",
        "from mcp.server import MCPServer\napp = MCPServer('s')\n@app.tool()\ndef add(a: int, b: int) -> int:\n    return a + b\napp.run()",
    )
    shop.write(
        "mcp-config.toml",
        f"[servers.s]\ncommand = 'python'\nargs = ['{shop.root}/server.py']\nenv.PATH = '{sys.prefix}/bin'",
    )
    shop.add("[mcp]\nserver = 's'\ntool = 'add'", a="integer", b="integer")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")
        result = shop.trust().run(a=2, b=3)
    assert result.envelope["results"].get("structuredContent") == {"result": 5}, result.text


def with_shell(shop, limits="", more=""):
    table = f"""[session]
    startup_command = "env PS1=ready: sh -i"
    ready_pattern = "^ready:$"
    {limits}
    [session.commands]
    say = {{ pattern = "^(x=|echo |sleep |exit|yes)", description = "Say" }}
    aim = {{ pattern = '^echo (?P<target>[\\w.]+) (?P<n>\\d+)', description = "Aim", extract_target = true, args.n = {{ type = "port" }} }}
    ask = {{ pattern = "^echo", description = "Ask", human_approval = true }}
    save = {{ pattern = "^exit$", description = "Save", finalize = true }}
    {more}"""
    shop.add(table, about="mode = 'session'\ntimeout_seconds = 1")
    return shop.trust()


def test_a_session_keeps_its_state_and_shares_none(shop, contained):
    with_shell(shop)
    assert [each["name"] for each in shop.toolbox.schemas()] == ["t.say", "t.aim", "t.ask", "t.save"]
    assert shop.output("t.say", command="x=5") == ""
    assert shop.run("t.say", command="echo $x").envelope["results"] == {
        "output": "5\n",
        "prompt": "ready:",
        "session_state": "ready",
        "interaction_count": 2,
    }
    assert shop.output("t.say", session="s2", command="echo $x") == "\n"
    assert [
        shop.run("t.say", command=each).status for each in ("ls", "echo a\nls", "echo \x03", "echo " + "a" * 1000)
    ] == ["denied"] * 4
    assert shop.run("t.ask", command="echo").status == "held"
    shop.toolbox.close_session(shop.caller())
    assert shop.output("t.say", command="echo $x") == "\n"


def test_a_lines_target_and_arguments_are_checked(shop, contained):
    shop.write("scope/scope.toml", "[scope]\ndomains = ['example.org']")
    with_shell(shop)
    lines = ["echo example.org 80", "echo example.net 80", "echo example.org 0"]
    assert [shop.run("t.aim", command=each).status for each in lines] == ["success", "denied", "denied"]


def test_only_a_finalised_session_publishes(shop, contained):
    with_shell(shop, more="[filesystem]\ncreate = ['out.txt']")
    shop.output("t.say", command="echo lost > out.txt")
    shop.toolbox.close()
    shop.output("t.say", command="echo kept >> out.txt")
    assert not (shop.root / "out.txt").exists()
    assert shop.run("t.save", command="exit").envelope["results"]["session_state"] == "finalized"
    assert (shop.root / "out.txt").read_text() == "kept\n"


def test_a_sessions_limits(shop, contained):
    with_shell(
        shop,
        "max_interactions = 2\nidle_timeout_seconds = 1\ninteraction = { output_max_bytes = 500, output_wait_ms = 1, input_sanitize = ['injection'] }",
    )
    assert shop.run("t.say", command="echo a; ls").status == "denied"
    assert "more than 500 bytes" in shop.run("t.say", command="yes").envelope["error"]
    assert "no prompt in 1 seconds" in shop.run("t.say", command="sleep 30").envelope["error"]
    assert shop.run("t.say", command="exit 4").envelope["exit_code"] == 4
    assert [shop.run("t.say", command="echo a").status for _ in range(4)] == ["success", "success", "error", "error"]
    shop.output("t.say", session="s2", command="echo a")
    time.sleep(1.3)
    assert "idle" in shop.run("t.say", session="s2", command="echo a").envelope["error"]


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="sqlite3 is not installed")
def test_a_real_line_editor_outlives_the_thread_that_started_it(shop, contained):
    shop.add(
        "[session]\nstartup_command = 'sqlite3'\nready_pattern = 'sqlite> $'\ncommands.sql = { pattern = ';$', description = 'SQL' }",
        about="mode = 'session'",
    )
    shop.trust()
    (thread := threading.Thread(target=lambda: shop.run("t.sql", command="create table a as select 42;"))).start()
    thread.join()
    assert shop.output("t.sql", command="select * from a;") == "42\n"


def test_a_browser_is_read_and_refused(shop):
    table = "[browser]\nscope.allowed_domains = ['*.example.org']\n[browser.commands.navigate]\ndescription = 'Go'\nargs.url = { type = 'url' }"
    shop.write("scope/scope.toml", "[scope]\ndomains = ['example.org', 'example.net']")
    shop.add(table, about="mode = 'browser'")
    result = shop.trust().run("t.navigate", url="https://example.org")
    assert (result.status, "browser tool" in result.text, shop.toolbox.schemas()) == ("denied", True, [])
    assert shop.prepare(url="https://example.org").checked.hosts == ["example.org:443"]
    with pytest.raises(Exception, match=r"browser\.scope"):
        shop.prepare(url="https://example.net")
