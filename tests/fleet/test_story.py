"""A team's whole story, in Chromium: real PostgreSQL, a real OIDC server, and two devices with the installed hook."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.bundles import forbidding
from tests.support.console import open_browser
from tests.support.fleet import TEAM
from tests.support.fleet_pages import Person
from tests.support.postgres import free_port
from tests.support.production import Production
from tests.support.up import eventually
from tests.support.user import User


@pytest.fixture
def issuer():
    port = free_port()
    people = (json.dumps({"sub": name, "tenant_id": "blue", "roles": roles}) for name, roles in TEAM.items())
    argv = [Path(sys.executable).with_name("oidc-provider-mock"), "--port", str(port), "--require-nonce", "true"]
    argv += (word for each in people for word in ("--user-claims", each))

    def answers():
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/.well-known/openid-configuration").json()["issuer"]

    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield eventually(answers, 60)
        finally:
            process.kill()


@pytest.fixture
def url(user, postgres, issuer):
    address = f"http://127.0.0.1:{(port := free_port())}"
    settings = {"url": address, "oidc_issuer": issuer, "oidc_client_secret": "for a test", "heartbeat_seconds": 600}
    with Production(user, postgres.new_database(), **settings) as production:
        production.start("serve", "--port", str(port))
        production.start("worker")
        yield address


@pytest.fixture
def laptops(tmp_path_factory):
    with User(tmp_path_factory.mktemp("one")) as one, User(tmp_path_factory.mktemp("two")) as two:
        for each in (one, two):
            each.environment["PATH"] = str(each.home / "no-programs")
            each.write_settings("{}\n")
        yield one, two


@pytest.fixture
def sign_in(url):
    with open_browser() as browser:
        faults = []

        def as_person(name):
            page = browser.new_context(base_url=url).new_page()
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on(
                "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
            )
            # The provider's own page asks for a style sheet from elsewhere.
            page.route(lambda address: not address.startswith("http://127.0.0.1:"), lambda route: route.abort())
            page.goto("/devices")
            page.get_by_role("link", name="Sign in").click()
            page.get_by_placeholder("sub").fill(name)
            page.get_by_role("button", name="Authorize").click()
            page.wait_for_url(f"{url}/devices")
            return Person(page)

        yield as_person
        assert not faults


def test_from_enrolling_to_rolling_back(url, sign_in, laptops):
    admin, owner, security, reviewer = map(sign_in, TEAM)
    one, two = laptops

    admin.open("Overview", "Make an environment").press("Make it", name="laptops").press("Allow enforcing")
    command = ""
    for name, laptop in zip(("one", "two"), laptops, strict=True):
        admin.press("Make a code", stays=True)
        command = eventually(
            lambda last=command: (text := admin.page.locator("#code pre").inner_text()) != last and text
        )
        laptop.remit(*command.split()[1:], "--yes", "--name", name)
    admin.sees("2 devices have joined").open("Devices", "one").press("Offer it", folders="~/work").sees(
        "remit fleet confirm"
    )
    one.remit(*admin.main.locator("pre").inner_text().split()[1:])
    one.remit("fleet", "sync")
    admin.page.reload()
    admin.sees("Confirmed")

    owner.open("Assets").sees("Host on two").open("Assets", "claude-code").press("Confirm").sees("Confirmed")
    owner.press("Bind to its device").sees("Managed")

    security.open("Permissions", "Draft a policy").press("Save and validate", name="no-touch", cedar="forbid (").sees(
        "It must be valid"
    )
    security.press("Save and validate", mode="block", cedar=forbidding("touch"), probe="touch probed")
    security.press("Propose", reason="Files are made by editors", stages="50").sees(
        "reach 2 targets, in stages of 1, 1"
    )
    security.press("Approve", stays=True).sees("someone else must approve it", ".problem")
    reviewer.open("Overview", "1 change waits for approval", "no-touch").sees('like "touch*"').press("Approve")
    assert (one.ask("touch scratch")[0], reviewer.main.get_by_role("button", name="Deploy").count()) == ("silent", 0)

    security.page.reload()
    security.press("Deploy").sees("Deploying", "#standing")

    def sync_until(word):
        eventually(lambda: [each.remit("fleet", "sync") for each in laptops] and word in security.main.inner_text(), 90)

    sync_until("Effective 2")
    security.sees("Effective", "#standing")
    assert [(verdict, "team:no-touch" in why) for verdict, why in (each.ask("touch scratch") for each in laptops)] == [
        ("deny", True)
    ] * 2
    owner.page.reload()
    owner.sees("what the policy no-touch allows")

    two.state.bundle.write_text(two.state.bundle.read_text().replace("block", "warn"))
    assert two.ask("touch scratch")[0] == "deny"
    two.remit("fleet", "sync")
    security.open("Security").sees("drift").main.locator("li", has_text="drift").get_by_role("link").click()
    security.unfold("Resolve").press("Resolve", reason="It was mended").sees("Resolved")

    security.open("Changes", "no-touch").unfold("Roll back").press("Roll back", reason="It is too strict")
    sync_until("Effective 2")
    assert [each.ask("touch scratch")[0] for each in laptops] == ["silent"] * 2
    security.open("Changes").sees("Rolled back", ".rows")

    admin.open("Audit", "change.approved").sees("reviewer")
    with admin.page.expect_download() as download:
        admin.main.get_by_role("link", name="The trail").click()
    events = map(json.loads, Path(download.value.path()).read_text().splitlines())
    assert [each["actor"]["user"]["uid"] for each in events if each["api"]["operation"] == "change.approved"] == [
        "reviewer"
    ]
    admin.page.get_by_role("button", name="Sign out").click()
    admin.page.wait_for_url("**/sign-in")
    assert admin.page.goto("/audit").url.endswith("/sign-in?next=%2Faudit")


def test_a_sign_in_that_began_elsewhere_is_refused(url):
    with httpx2.Client(base_url=url) as victim, httpx2.Client(base_url=url) as other:
        back = httpx2.post(other.get("/sign-in/start").headers["location"], data={"sub": "admin"}).headers["location"]
        victim.get("/sign-in/start")
        assert (victim.get(back).status_code, other.get(back).status_code) == (401, 303)
        assert (victim.get("/").status_code, other.get("/").status_code) == (303, 200)
        assert victim.post("/dev/token", json={"tenant": "blue", "subject": "admin"}).status_code == 404
