"""Times every page of the console on a ledger of a million receipts, and the hook beside it: `make bench-console`."""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

import httpx2
from measuring import report
from msgspec.structs import replace
from speed import Install

from remit.core import times
from remit.core.effects import Effect, Kind, Outcome, Place, Steering
from remit.gate import upkeep
from remit.ledger.receipts import Receipt
from remit.service import client

AGENTS = ["claude-code", "claude-code", "codex", "gemini-cli"]
COMMIT = 1000


def fill(install, count, task_size):
    """Copy real receipts over 90 days. A fifth are one endless session's, and one task in twenty has an Intent."""
    for _ in range(10):
        install.over_socket()
    chance, start = random.Random(1), times.now() - timedelta(days=90)
    with upkeep.open_ledger(install.home) as ledger:
        models = [each for each in ledger.newest_first() if each.session == "s"]
        for done in range(0, count, COMMIT):
            receipts = []
            for number in range(done, min(done + COMMIT, count), 2):
                task, is_first = number // task_size, number % task_size == 0
                session = "endless" if task % 5 == 1 else f"{task:08x}-session"
                intent = f"i-{task:08x}" if task % 20 == 0 else None
                call = replace(chance.choice(models), agent=AGENTS[task % 4], session=session, task=intent, hold=None)
                if chance.random() < 0.1:
                    host = f"site{chance.randrange(500)}.example.net"
                    effects = (*call.effects, Effect(Kind.REQUEST, host, Place.INTERNET))
                    call = replace(call, effects=effects, steering=(Steering("url", host, "link"),))
                seen = Receipt(kind="observation", event="ran", agent=call.agent, session=session, task=intent)
                seen = replace(seen, tool=call.tool, digest=call.digest, result=call.digest, project=call.project)
                if intent and is_first:
                    required = (Outcome(Kind.WRITE, "/report.md"),)
                    receipts += [
                        Receipt(kind="authority", event="intent", reason="Report", task=intent, outcomes=required),
                        call,
                    ]
                else:
                    receipts += [call, seen]
            with mock.patch.object(times, "now", lambda done=done: start + timedelta(days=90) * done / count):
                ledger.append(receipts)


def pages(count):
    days = [f"{times.now() - timedelta(days=each):%F}" for each in (80, 40)]
    listings = ["", "?verdict=deny", "?verdict=redact", "?agent=codex&verdict=hold", "?period=7d", "?q=0", "?q=none"]
    areas = [
        "",
        "agents",
        "agents/skills",
        "permissions",
        "permissions/facts",
        "permissions/editor",
        "security",
        "inbox",
    ]
    tasks = ["endless", "endless&only=hold", f"endless&before={count}", "i-00000000"]
    return [
        *(f"/{each}" for each in areas),
        *(f"/audit{each}" for each in (*listings, f"?period=dates&start={days[0]}&end={days[1]}")),
        *(f"/audit/task?id={each}" for each in tasks),
        *("/audit/receipts", f"/audit/receipts?before={count // 2}", f"/audit/receipts/{count // 2}", "/audit/ledger"),
    ]


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


def get(http, path):
    http.get(path, follow_redirects=True).raise_for_status()


def browse(url, cookies, paths, is_browsing):
    """Ask for page after page with no pause, which is more than any person does, with the live stream open."""
    with httpx2.Client(base_url=url, cookies=cookies, trust_env=False) as http, http.stream("GET", "/events"):
        for path in itertools.cycle(paths):
            is_browsing.wait()
            get(http, path)


def hook_figures(action, is_browsing):
    samples = {False: [], True: []}
    for state in (False, True) * 8:
        is_browsing.set() if state else is_browsing.clear()
        time.sleep(0.3)
        samples[state] += [timed(action) for _ in range(50)]
    is_browsing.clear()
    return [(statistics.median(each), statistics.quantiles(each, n=20)[-1]) for each in samples.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receipts", type=int, default=1_000_000)
    parser.add_argument("--task-size", type=int, default=100, help="receipts in each task, an even number")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        install, paths = Install(Path(folder)), pages(options.receipts)
        stack.callback(client.stop, install.home)
        fill(install, options.receipts, options.task_size)
        # A new service does no chores for five minutes, so the console meets a ledger that has no index.
        client.stop(install.home)
        argv = [Path(sys.executable).with_name("remit"), "console", "--no-browser", "--port", "0", "--json"]
        began = time.perf_counter()
        console = stack.enter_context(subprocess.Popen(argv, env=install.environment, stdout=subprocess.PIPE))
        stack.callback(console.terminate)
        told = json.loads(console.stdout.readline())
        print(f"      From launch to the pairing code: {time.perf_counter() - began:.1f} s")
        http = stack.enter_context(
            httpx2.Client(base_url=told["url"], headers={"Origin": told["url"]}, trust_env=False)
        )
        http.headers["X-Remit-Key"] = http.post("/sign-in", data={"code": told["pairing_code"]}).json()["key"]

        meanwhile = [0]
        while "still reading" in http.get("/audit").text:
            meanwhile += [timed(get, http, path) for path in paths if "/task" not in path]
        print(f"      The first index: {time.perf_counter() - began:.0f} s")
        results = [
            report("Slowest page while it is made", f"{max(meanwhile):.0f} ms (target 200)", max(meanwhile) < 200)
        ]
        taken = {path: [timed(get, http, path) for _ in range(20)] for path in paths}
        for path, each in taken.items():
            results.append(
                report(path, f"median {statistics.median(each):.0f} ms, at most {max(each):.0f}", max(each) < 200)
            )

        is_browsing = multiprocessing.Event()
        browser = multiprocessing.Process(target=browse, args=(told["url"], dict(http.cookies), paths, is_browsing))
        browser.start()
        stack.callback(browser.kill)
        for name, action in (
            ("Hook, launch to reply", lambda: install.launch(install.hook)),
            ("A decision", install.over_socket),
        ):
            (idle, idle_95), (busy, busy_95) = hook_figures(action, is_browsing)
            figures = f"{busy:.1f} ms while browsing, {idle:.1f} idle: {busy / idle:.2f} times (target 2)"
            results.append(report(name, f"{figures}; 95th percentile {busy_95:.1f} and {idle_95:.1f}", busy < 2 * idle))
        draft = {"terms": 'default = "deny"'}
        preview = timed(lambda: http.post("/permissions/editor/change", data=draft).raise_for_status())
        print(f"      A Grant's preview: {preview:.0f} ms")
        print(
            f"      Verifying: {timed(lambda: http.post('/audit/verify', timeout=600).raise_for_status()) / 1000:.0f} s"
        )
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
