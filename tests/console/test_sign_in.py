import os
import pty
import re
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.console import app
from remit.console.sign_in import SignIn
from remit.core import limits
from remit.core.errors import RemitError
from remit.hosts import hook_client
from tests.support.console import HTML


def routes():
    found = {
        (method, route.path) for module in app._PAGES for route in module.router.routes for method in route.methods
    }
    assert len(found) > 40
    filled = {(method, re.sub(r"\{\w+\}", "1", path)) for method, path in found if not path.startswith("/sign-in")}
    return sorted(
        filled | {("GET", path) for path in ("/static/console.js", "/openapi.json", "/docs", "/nothing", "/sign-inx")}
    )


def test_a_code_works_once_however_it_is_typed():
    door = SignIn()
    code = door.new_code()
    session = door.pair(f" {code.lower().replace('-', ' ')}\n")
    assert door.session(session.token) is session
    with pytest.raises(RemitError, match="has been used"):
        door.pair(code)


def test_a_code_lasts_five_minutes_and_a_session_a_fixed_day(clock):
    door = SignIn()
    code = door.new_code()
    clock(minutes=5)
    with pytest.raises(RemitError, match="expired"):
        door.pair(code)
    code = door.new_code()
    clock(minutes=4, seconds=59)
    session = door.pair(code)
    for _ in range(23):
        clock(hours=1)
        assert door.session(session.token)
    clock(hours=1)
    assert door.session(session.token) is None
    clock(hours=-25)
    assert door.session(session.token) is None


@given(st.lists(st.sampled_from(["new", "right", "wrong", "earlier"]), max_size=30))
def test_only_the_latest_code_signs_in_and_only_within_five_tries(steps):
    door, codes, tries = SignIn(), ["", ""], 0
    for step in steps:
        if step == "new":
            codes, tries = [*codes, door.new_code()], 5
            continue
        try:
            is_in = bool(door.pair({"right": codes[-1], "earlier": codes[-2], "wrong": "0000-\ud800"}[step]))
        except RemitError:
            is_in = False
        assert is_in == (step == "right" and tries > 0)
        tries = 0 if is_in else max(tries - 1, 0)


def test_a_connect_request_gives_one_session_to_whoever_asked(clock):
    door = SignIn()
    asked = door.ask_to_connect()
    assert door.claim(asked.secret) is None
    door.waiting(asked.code.lower()).is_confirmed = True
    for guess in (door.claim, door.pair):
        with pytest.raises(RemitError):
            guess(asked.code)
    assert door.claim(asked.secret)
    with pytest.raises(RemitError):
        door.claim(asked.secret)
    late = door.ask_to_connect()
    clock(minutes=5)
    assert door.waiting(late.code) is None


def test_no_route_but_sign_in_answers_without_a_session(console):
    for method, path in routes():
        assert console.http.request(method, path).status_code == 401, path
        if method == "GET":
            answer = console.http.get(path, headers=HTML)
            assert (answer.status_code, answer.headers["location"].partition("?")[0], answer.text) == (
                303,
                "/sign-in",
                "",
            )
    assert console.http.get("/sign-in/static/base.css").status_code == 200
    for path in ("console.js", "..%2f..%2fapp.py", "%2e%2e/%2e%2e/agents"):
        assert console.http.get(f"/sign-in/static/{path}").status_code in (401, 404)
    assert str(console.user.home) not in console.get("/sign-in")


def test_a_change_needs_the_pages_origin_and_its_key(signed_in):
    http, key = signed_in.http, signed_in.http.headers["X-Remit-Key"]
    assert key not in signed_in.get("/")
    for path in (path for method, path in routes() if method == "POST"):
        for headers in (
            {"X-Remit-Key": ""},
            {"X-Remit-Key": key[:-1]},
            {"Origin": "http://127.0.0.1:3000"},
            {"Origin": "null"},
            {"Origin": ""},
        ):
            assert http.post(path, headers=headers).status_code == 403, (path, headers)
    assert http.get("/audit/export", headers={"Origin": "https://example.com"}).status_code == 403
    assert http.get("/", headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}).status_code == 403
    assert http.post("/sign-out").status_code == 200


def test_a_session_that_signed_out_is_dead_even_with_its_cookie(signed_in):
    cookie = "; ".join(f"{name}={value}" for name, value in signed_in.http.cookies.items())
    signed_in.post("/sign-out")
    assert signed_in.http.get("/", headers={"Cookie": cookie}).status_code == 401


def test_only_loopback_names_are_answered_on_any_port(console):
    for host in (
        "example.com",
        f"example.com:{console.port}",
        "localhost.example.com",
        "127.0.0.1.example.com",
        "a@localhost",
        "localhost:99999",
        "0.0.0.0",
    ):
        assert console.http.get("/sign-in", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 403, host
    for host in ("localhost:9000", "127.0.0.1:1", "[::1]:9000", "LOCALHOST"):
        assert console.http.get("/sign-in", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200, host
    with socket.socket() as elsewhere:
        assert elsewhere.connect_ex(("127.0.0.2", console.port))


def test_another_page_cannot_use_up_the_tries_and_five_wrong_ones_do(console):
    for _ in range(6):
        assert (
            console.http.post("/sign-in", data={"code": "x"}, headers={"Origin": "https://example.com"}).status_code
            == 403
        )
    assert console.post("/sign-in", 400, code="x")["remedy"] == "Tries left: 4."
    for _ in range(4):
        console.post("/sign-in", 400, code="x")
    assert "too many" in console.post("/sign-in", 400, code=console.code)["problem"]
    console.code = console.new_link().partition("#")[2]
    assert "Overview" in console.sign_in().read("/")


def test_every_answer_has_the_policy_and_the_cookie_is_strict(console):
    answer = console.http.post("/sign-in", data={"code": console.code})
    assert {"HttpOnly", "SameSite=strict", "Max-Age=86400"} <= set(answer.headers["set-cookie"].split("; "))
    for each in (
        answer,
        console.http.get("/nothing"),
        console.http.get("/"),
        console.http.get("/", headers={"Host": "example.com"}),
    ):
        policy = each.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_large_or_endless_form_is_refused(console):
    assert console.http.post("/sign-in", data={"code": "x" * limits.CONSOLE_FORM_BYTES}).status_code == 413
    assert console.http.post("/sign-in", content=iter([b"code=x"])).status_code == 411


def test_signing_in_is_recorded_and_grants_nothing(signed_in):
    [receipt] = signed_in.user.json("audit", "list")
    assert (receipt["event"], receipt["channel"]) == ("sign-in", "console")
    assert not list(signed_in.user.state.authority.iterdir())


def test_an_agent_can_reach_none_of_it(protected, console):
    commands = [
        f"curl http://127.0.0.1:{console.port}/sign-in",
        f"wget localhost:{console.port}",
        "remit console",
        "remit console --no-browser",
        "remit demo --console",
        f"cat {protected.state.consoles}/{console.port}/socket",
    ]
    commands += [
        "remit backup list",
        "remit backup -",
        "remit restore list",
        "remit upgrade list",
        "remit uninstall --yes",
        "remit raw show list",
        "remit raw enable",
        "remit audit prune --older-than 1d",
        "remit audit retain 1d",
        "remit service install",
    ]
    for command in commands:
        verdict, reason = protected.ask(command)
        assert (verdict, "[tampering]" in reason) == ("deny", True), command
    assert (
        protected.ask(f"curl http://127.0.0.1:{console.port + 1}/")[0]
        == protected.ask("remit raw status")[0]
        == "silent"
    )
    for word in (b"code", b"confirm", b"admin"):
        with pytest.raises(ConnectionError):
            hook_client.exchange(str(protected.state.root), "agent", [word], b"", 5)
    console.process.kill()
    console.process.wait()
    assert protected.ask(commands[0])[0] == "silent"


def test_a_person_confirms_a_connect_request_as_a_hold(protected, console):
    asked = console.post("/sign-in/connect")
    command = f"remit console connect {asked['code']}"
    assert "No person has confirmed" in protected.remit(*command.split()[1:], status=1).stderr
    assert "No browser is waiting" in protected.remit("console", "connect", "2222-2222", status=1).stderr
    # Neither a pause nor an exception stands in for the person.
    protected.remit("pause", "1h")
    protected.remit("protect", "claude-code", "--approvals", "inbox", "--wait", "0", "--yes")
    verdict, reason = protected.ask(command, tool_use_id="a")
    assert (verdict, "[console.sign-in]" in reason) == ("deny", True)
    [hold] = protected.json("approvals", "list")
    assert "its own approval" in protected.remit("allow", hold["id"], "--always", status=1).stderr
    protected.remit(*command.split()[1:], status=1)
    assert console.post("/sign-in/claim", secret=asked["secret"]) == {}

    protected.remit("approvals", "approve", hold["id"], "--digest", hold["digest"])
    assert protected.ask(command, tool_use_id="b")[0] != "deny"
    other = console.post("/sign-in/connect")
    protected.remit("console", "connect", other["code"], status=1)
    assert asked["secret"] not in protected.remit(*command.split()[1:]).stdout
    assert console.post("/sign-in/claim", secret=asked["secret"])["key"]
    assert "Overview" in console.read("/")


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_or_at_a_terminal(console, typed, status):
    user, asked = console.user, console.post("/sign-in/connect")
    ours, theirs = pty.openpty()
    os.write(ours, typed)
    done = subprocess.run(
        [user.program, "console", "connect", asked["code"]], stdin=theirs, env=user.environment, capture_output=True
    )
    for each in (ours, theirs):
        os.close(each)
    assert done.returncode == status
    assert ("key" in console.post("/sign-in/claim", secret=asked["secret"])) == (status == 0)


def test_it_prints_the_code_opens_the_link_and_names_a_busy_port(user, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert (
            "Address already in use"
            in user.remit("console", "--no-browser", "--port", busy.getsockname()[1], status=1).stderr
        )
    os.mkfifo(opened := tmp_path / "opened")
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    opener.chmod(0o755)
    environment = user.environment | {"BROWSER": str(opener)}
    with subprocess.Popen(
        [user.program, "console", "--port", "0"], env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            link = opened.read_text().strip()
            # A second command ends at once, and must not take its browser with it.
            again = subprocess.Popen([user.program, "console"], env=environment, stdout=subprocess.DEVNULL)
            assert opened.read_text().strip().partition("#")[0] == link.partition("#")[0]
            assert again.wait() == 0
        finally:
            process.terminate()
        assert f"Pairing code: {link.partition('#')[2]}" in process.stdout.read()
    assert process.returncode == 0
    assert not list(user.state.consoles.iterdir())
