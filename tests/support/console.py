"""Runs `remit console` for a user, and talks to it: as a program does, or through a real browser."""

import contextlib
import json
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import httpx2
import pytest

AXE = Path(__file__).parents[2] / ".cache/axe/node_modules/axe-core/axe.min.js"
HTML = {"Accept": "text/html"}
_QUIET = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Console:
    def __init__(self, user, *command):
        self.user = user
        argv = [user.program, *(command or ["console"]), "--no-browser", "--port", "0", "--json"]
        self.process = subprocess.Popen(
            argv, env=user.environment, cwd=user.project, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        announced = json.loads(line)
        self.url, self.code, self.link = announced["url"], announced["pairing_code"], announced["link"]
        self.port = int(self.url.rpartition(":")[2])
        self.http = self.stranger()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        errors = self.process.communicate(timeout=20)[1]
        assert "Traceback" not in errors, errors

    def stranger(self):
        return httpx2.Client(base_url=self.url, headers={"Origin": self.url}, trust_env=False, timeout=60)

    def new_link(self):
        return self.user.json("console", "--no-browser", "--port", self.port)["link"]

    def sign_in(self):
        self.http.headers["X-Remit-Key"] = self.http.post("/sign-in", data={"code": self.code}).json()["key"]
        return self

    def get(self, path, status=200, **params):
        answer = self.http.get(path, params=params or None, headers=HTML, follow_redirects=True)
        assert answer.status_code == status, answer.text
        return answer.text

    def read(self, path, status=200, **params):
        return words(self.get(path, status, **params))

    def post(self, path, status=200, **form):
        answer = self.http.post(path, data=form)
        assert answer.status_code == status, answer.text
        return answer.json() if "json" in answer.headers["content-type"] else answer.text


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def field(html, name):
    return unescape(re.search(rf'name="{name}" value="([^"]*)"', html)[1])


@contextlib.contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_QUIET) as browser:
        yield browser


@contextlib.contextmanager
def open_page(browser, url, **options):
    """Fails if the page asks another origin for anything, breaks its content policy, or throws."""
    with browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(30_000)
        page.on("request", lambda request: request.url.startswith(f"{url}/") or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
        assert not faults


def serious_faults(page):
    """Return what axe finds serious or critical."""
    if not AXE.exists():
        pytest.skip("axe is not installed: run `make axe`")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({ resultTypes: ['violations'], preload: false }).then(all => all.violations)")
    return [
        (each["id"], [node["html"][:200] for node in each["nodes"]][:3])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
