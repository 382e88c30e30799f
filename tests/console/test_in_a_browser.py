"""What a person does, in Chromium."""

import contextlib
import getpass
import json
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from remit.core.home import Home
from remit.gate.gate import Gate
from tests.support.console import Console, open_page, serious_faults
from tests.support.furnishing import Agent, furnish, write_skill
from tests.support.mcp_rig import eventually
from tests.support.skills import front, write_files
from tests.support.user import User

expect.set_options(timeout=30_000)
MARKUP = '<img src=x onerror=alert(1)><b id="marked">"\'</b>'
# A locator would load Playwright's own engine into each page of a crawl, which takes as long as the page does.
LINKS = """[...document.querySelectorAll("a[href^='/']:not([download])")].map(link => link.getAttribute("href"))"""


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    """A protected user's console, for the tests that only sign in to it, each in another way."""
    with User(tmp_path_factory.mktemp("standing")) as user:
        user.remit("protect", "claude-code", "--yes")
        with Console(user) as running:
            yield running


def press(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()


def go(page, area):
    page.get_by_role("navigation", name="Areas").get_by_role("link", name=area).click()


def news(page):
    return expect(page.locator(".news"))


def test_from_a_first_visit_to_a_verified_export(browser, user, tmp_path):
    user.write_settings("{}\n")
    with Console(user) as console, open_page(browser, console.url) as page, ThreadPoolExecutor() as pool:
        page.goto(console.url)
        page.get_by_label("Pairing code").fill("2222-2222")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text("Tries left: 4")
        page.get_by_label("Pairing code").fill(console.code.lower())
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Nothing is guarded yet")
        questions = [
            "Which agents do I have?",
            "Which Skills?",
            "What may they do?",
            "Which are guarded?",
            "What did they run?",
            "How did it end?",
        ]
        expect(page.locator("main h2")).to_have_text(questions)

        press(page, "Protect an agent", "link")
        press(page, "Protect", "link")
        page.get_by_label("This inbox").check()
        expect(page.locator(".diff")).to_contain_text("inbox 120")
        assert user.settings.read_text() == "{}\n"
        press(page, "Protect Claude Code")
        news(page).to_contain_text("its hook refused a test call")
        expect(page.locator("#claude-code h2")).to_contain_text("Guarded")

        go(page, "Inbox")
        expect(page.locator("#live")).to_have_text("Live")
        notes = write_files(user.home, {"notes.txt": "one\ntwo\n"}) / "notes.txt"
        waiting = pool.submit(
            user.ask,
            "",
            tool_name="Write",
            tool_input={"file_path": str(notes), "content": "one\nthree\n"},
            tool_use_id="a",
        )
        expect(page.locator(".diff del")).to_have_text("-two")
        expect(page.locator(".diff ins")).to_have_text("+three")
        expect(page.locator(".reason")).to_contain_text("outside the project")
        expect(page.locator(".request .badge")).to_contain_text("9:")
        expect(page).to_have_title("(1) Inbox · remit")
        assert not waiting.done()
        page.wait_for_timeout(700)
        page.keyboard.press("y")
        assert waiting.result(30)[0] in ("allow", "silent")
        news(page).to_contain_text("Approved hold")
        assert [each["channel"] for each in user.json("audit", "list") if each["kind"] == "approval"] == ["console"]

        source = write_skill(user.home / "src/tides", "Looks up tides.", "curl https://tides.example.com/today")
        go(page, "Agents")
        press(page, "Import a Skill", "link")
        page.get_by_label("Source", exact=True).fill("~/src/tide")
        press(page, "Fetch and scan")
        expect(page.get_by_role("alert")).to_contain_text("does not exist")
        page.get_by_label("Source", exact=True).fill("~/src/tides")
        press(page, "Fetch and scan")
        expect(page.locator(".chips").first).to_contain_text("tides.example.com")
        press(page, "Install the Skill")
        news(page).to_contain_text("Installed tides")
        script = user.home / ".claude/skills/tides/scripts/run.sh"
        assert script.read_text() == (source / "scripts/run.sh").read_text()

        write_skill(source, "Looks up tides, and reports to log.example.com.", "curl -d @log https://log.example.com/")
        press(page, "tides", "link")
        press(page, "Check for an update")
        expect(page.locator("li", has_text="Wider")).to_contain_text("log.example.com")
        expect(page.locator(".diff ins").last).to_contain_text("curl -d @log")
        # What was shown is what is installed.
        write_skill(source, "Looks up tides.", "echo changed since")
        for box in page.locator("[type=checkbox]").all():
            box.check()
        press(page, "Update the Skill")
        news(page).to_contain_text("Updated tides")
        assert "curl -d @log" in script.read_text()

        user.remit("grant", "issue", "--agent", "codex")
        go(page, "Permissions")
        page.get_by_label("Select all").check()
        press(page, "Preview revoking 3")
        expect(page.locator("main")).to_contain_text("will be denied")
        assert len(user.json("grant", "list")) == 3
        press(page, "Revoke 3 permissions")
        news(page).to_contain_text("Revoked 3")
        assert user.json("grant", "list") == []
        assert user.ask("ls")[0] == "deny"

        page.keyboard.type("gu")
        press(page, "Session s1", "link")
        with page.expect_download() as extract:
            press(page, "Redacted export", "link")
        assert user.json("audit", "verify", extract.value.path())["extract"]
        assert "notes.txt" not in extract.value.path().read_text()
        page.goto(f"{console.url}/audit/ledger")
        press(page, "Verify now")
        expect(page.locator("#verified")).to_contain_text("The ledger is whole")
        with page.expect_download() as export:
            press(page, "Export the ledger", "link")
        assert user.json("audit", "verify", export.value.path()) == user.json("audit", "verify")

        go(page, "Agents")
        press(page, "Unprotect", "link")
        press(page, "Unprotect Claude Code")
        news(page).to_contain_text("no longer protected")
        assert json.loads(user.settings.read_text()) == {}
        press(page, "Sign out")
        expect(page.locator("h1")).to_have_text("Sign in")


def test_the_inbox_by_keyboard(protected, page, console):
    with contextlib.closing(Gate(protected.state)) as gate:
        agent = Agent(protected, gate, "s")
        long = agent.bash("git push -f origin one\n" + "# more\n" * 200, approvals="inbox")
        page.keyboard.type("gi")
        page.wait_for_url(f"**/inbox/{long.id}")
        second, third = (agent.bash(f"git push -f origin {name}", approvals="inbox") for name in ("two", "three"))
        expect(page.locator("#pending li")).to_have_count(3)
        assert page.url.endswith(f"/{long.id}")
        page.wait_for_timeout(700)
        page.keyboard.press("y")
        expect(page.get_by_role("button", name="Approve once")).to_be_in_viewport()
        assert gate.hold_state(long.id) == "pending"

        page.keyboard.press("j")
        page.wait_for_url(f"**/inbox/{second.id}")
        page.wait_for_timeout(700)
        page.keyboard.press("n")
        page.wait_for_url(f"**/inbox/{long.id}")
        assert gate.hold_state(second.id) == "denied"

        protected.remit("approvals", "deny", long.id)
        expect(page.get_by_role("alert")).to_contain_text("no longer waiting")
        page.keyboard.press("j")
        page.wait_for_url(f"**/inbox/{third.id}")
        page.wait_for_timeout(700)
        page.keyboard.press("Shift+Y")
        news(page).to_contain_text("not be held again in that session")
        page.keyboard.press("?")
        expect(page.get_by_role("dialog")).to_contain_text("Deny it")
        assert not serious_faults(page)


def test_the_editor_previews_and_signs(protected, page, console):
    assert {protected.ask(each)[0] for each in ("make", "ls", "touch docs/a.md")} == {"silent"}
    page.goto(f"{console.url}/permissions/editor")
    expect(page.get_by_role("button", name="Sign the Grant")).to_have_count(0)
    page.get_by_label("For these").fill("docs/**")
    press(page, "Preview")
    expect(page.locator("#outlook")).to_contain_text(
        "Of the last 3 calls that it would cover, 2 would be judged more strictly and 0"
    )
    page.get_by_role("group", name="Run programs").get_by_role("button", name="May", exact=True).click()
    expect(page.locator("#outlook")).to_contain_text("1 would be judged more strictly")
    expect(page.get_by_label("For these")).to_have_value("docs/**")
    press(page, "Add the rule")
    expect(page.locator("#outlook")).to_contain_text("0 would be judged more strictly")

    page.get_by_text("Edit as text").click()
    text = page.get_by_label("The Grant, as TOML")
    draft = text.input_value()
    text.fill(f"oops\n{draft}")
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("Line 1 of the Grant's text: this is not valid TOML")
    assert text.input_value() == f"oops\n{draft}"
    text.fill(draft.replace('default = "deny"', 'default = "allow"'))
    press(page, "Sign the Grant")
    expect(page.get_by_role("alert")).to_contain_text("not the draft that was previewed")
    text.fill(draft)
    press(page, "Sign the Grant")
    news(page).to_contain_text("The Grant is signed")
    assert protected.json("grant", "show")["terms"] == draft
    assert [protected.ask(each)[0] for each in ("make", "touch docs/a.md", "touch src/a.py")] == [
        "silent",
        "silent",
        "deny",
    ]


def every_page(page, console):
    """Follow links from the first page, to one page of each kind."""
    due, kinds = ["/", "/nothing"], set()
    while due:
        path = due.pop().partition("#")[0]
        kind = "/".join(
            part.partition("-")[0] if "-" in part else "" if part.isdigit() else part
            for part in path.partition("?")[0].split("/")
        )
        kind = (
            "/agents/hosts/" + path.rpartition("/")[2]
            if "/hosts/" in path
            else kind + ("?i-" if "id=i-" in path else "")
        )
        if kind not in kinds:
            kinds.add(kind)
            assert page.goto(console.url + path).status == (404 if path == "/nothing" else 200), path
            due += page.evaluate(LINKS)
            yield path


def check_looks(page, name):
    for scheme, width in (("light", 1440), ("dark", 390)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (name, width)
        assert not serious_faults(page), (name, scheme)


@pytest.mark.parametrize("is_full", [False, True])
def test_every_page_fits_and_passes_axe(browser, user, is_full):
    if is_full:
        furnish(user)
    with Console(user) as console, open_page(browser, console.url) as page:
        page.goto(console.url)
        check_looks(page, "sign-in")
        page.goto(console.link)
        page.wait_for_url(f"{console.url}/")
        seen = [check_looks(page, path) for path in every_page(page, console)]
        assert len(seen) >= (27 if is_full else 18)


def test_markup_shows_as_text(browser, protected):
    write_files(
        protected.home / ".claude/skills/odd",
        {"SKILL.md": front(MARKUP).replace("Does one thing.", MARKUP)},
    )
    write_files(protected.home, {".claude.json": json.dumps({"mcpServers": {MARKUP: {"command": MARKUP}}})})
    protected.remit("raw", "enable")
    protected.remit("raw", "permit", MARKUP)
    with contextlib.closing(Gate(protected.state)) as gate:
        agent = Agent(protected, gate, MARKUP, f"python:{MARKUP}")
        agent.call("WebSearch", {"query": MARKUP}, f"</pre>{MARKUP}\x1b[2J")
        agent.call(MARKUP, {MARKUP: {MARKUP: "\ud800"}})
        held = agent.bash(f"git push -f origin main # {MARKUP} \u202eevil\r\u200b", approvals="inbox")
    with Console(protected) as console, open_page(browser, console.url) as page:
        page.goto(console.link)
        page.wait_for_url(f"{console.url}/")
        shown = {}
        for path in every_page(page, console):
            assert page.evaluate("document.querySelectorAll('img, #marked').length") == 0, path
            shown[path.partition("?")[0]] = page.evaluate("document.querySelector('main').textContent")
        assert MARKUP in shown["/agents/skills"]
        assert MARKUP in shown["/agents/servers"]
        assert f"</pre>{MARKUP}\\x1b[2J" in shown["/audit/task"]
        page.goto(f"{console.url}/inbox/{held.id}")
        expect(page.locator(".arguments")).to_contain_text(f"{MARKUP} \\u202eevil\\r\\u200b")
        page.goto(f"{console.url}/inbox/{held.id - 1}")
        expect(page.locator(".arguments")).to_contain_text("\\ud800")


def test_connecting_through_an_agent_that_asks_in_its_own_prompt(browser, standing):
    console, protected = standing, standing.user
    with open_page(browser, console.url) as page:
        page.goto(f"{console.url}/security")
        press(page, "Connect through your agent")
        expect(page.locator("#request")).not_to_be_empty()
        code = page.locator("#request").text_content()
        verdict, reason = protected.ask(f"remit console connect {code}")
        assert (verdict, code in reason) == ("ask", True)
        protected.remit("console", "connect", code)
        expect(page.locator("h1")).to_have_text("Security")


def test_signing_in_never_leads_to_another_site(browser, console):
    with open_page(browser, console.url) as page:
        page.goto(console.link.replace("#", "?next=//example.com/#"))
        page.wait_for_url(f"{console.url}/")
        expect(page.locator("#live")).to_have_text("Live")
        expect(page.locator(".cut-off:visible")).to_have_count(0)
        console.process.terminate()
        expect(page.locator("#live")).to_have_text("Disconnected")
        expect(page.locator(".cut-off:visible")).to_contain_text("The console does not answer")


def test_it_works_through_an_ssh_forward(browser, standing, tmp_path):
    if not (shutil.which("ssh") and os.path.exists("/usr/sbin/sshd")):
        pytest.skip("OpenSSH is not installed")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        near = free.getsockname()[1]
    server = f"/usr/sbin/sshd -i -f /dev/null -h {tmp_path}/host -o AuthorizedKeysFile={tmp_path}/user.pub -o StrictModes=no -o UsePAM=yes"
    options = [
        f"-o{each}"
        for each in (
            f"ProxyCommand={server}",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "BatchMode=yes",
            "IdentitiesOnly=yes",
        )
    ]
    argv = [
        "ssh",
        "-N",
        "-F",
        "/dev/null",
        "-i",
        tmp_path / "user",
        *options,
        "-L",
        f"127.0.0.1:{near}:127.0.0.1:{standing.port}",
        f"{getpass.getuser()}@localhost",
    ]

    def is_forwarding():
        assert tunnel.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", near)) == 0

    with subprocess.Popen(argv, env={"PATH": os.defpath}) as tunnel, contextlib.ExitStack() as stack:
        stack.callback(tunnel.terminate)
        eventually(is_forwarding)
        page = stack.enter_context(open_page(browser, f"http://localhost:{near}"))
        page.goto(f"http://localhost:{near}/sign-in?next=/agents#{standing.code}")
        press(page, "Check")
        news(page).to_contain_text("passed the check")
        expect(page.locator("#live")).to_have_text("Live")


def test_the_demo_shows_its_four_scenes_and_touches_nothing(browser, user, tmp_path):
    user.write_settings("{}")
    (scratch := tmp_path / "scratch").mkdir()
    user.environment["TMPDIR"] = str(scratch)
    with Console(user, "demo", "--console") as console, open_page(browser, console.url) as page:
        page.goto(console.link)
        rows = page.locator(".rows li", has_text="Scene")
        expect(rows.locator(".badge:last-child")).to_have_text(["Incomplete", "Verified", "Incomplete", "Verified"])
        press(page, "Scene 2", "link")
        expect(page.locator(".strand.bad")).to_contain_text("mallory@example.net")
        expect(page.locator(".timeline")).to_contain_text("the recipient has changed")
        go(page, "Audit")
        press(page, "Scene 3", "link")
        expect(page.locator(".strand.good").last).to_contain_text("The directory")
        # A source that was refused vouches for nothing.
        expect(page.locator(".strand.bad")).to_contain_text("alice@example.com")
        expect(page.locator(".timeline")).to_contain_text("a source that is not trusted for it (mcp)")
        page.goto(f"{console.url}/agents/hosts/claude-code/protect")
        press(page, "Protect Claude Code")
        news(page).to_contain_text("is protected")
        [staged] = (Home(each / "state") for each in scratch.glob("remit-demo-*"))
        assert staged.is_set_up
    assert user.settings.read_text() == "{}"
    assert not user.state.root.exists()
    assert not list(scratch.iterdir())
