"""Measures `remit up`: how fast it takes in webhooks, what idle schedules cost, and what killing a worker loses."""

import asyncio
import contextlib
import hashlib
import hmac
import json
import sqlite3
import statistics
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from measuring import report

sys.path.append(str(Path(__file__).parents[1]))

from remit.automation.instance import Instance
from remit.automation.schedules import Terms
from tests.support.cluster import SETTINGS, cluster, endure
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres
from tests.support.studio import Studio
from tests.support.up import Up
from tests.support.user import User

SECRET, SENDERS, SECONDS = b"a-webhook-secret", 64, 15


@contextlib.contextmanager
def project(settings=""):
    with tempfile.TemporaryDirectory() as name, User(Path(name)) as user, ModelServer() as model:
        studio = Studio(user, model)
        studio.configure(settings)
        studio.serve_scripts()
        yield studio, Path(name)


def payload():
    return json.dumps({"id": str(uuid.uuid4()), "text": "word " * 400}).encode()


async def send_webhooks(url, rate):
    """Return each answer, and how long after it was due to be sent it came. With no `rate`, send as fast as it will."""
    began, place, answers = time.monotonic(), urlsplit(url), []
    numbers = iter(range(rate * SECONDS if rate else 10**9))

    async def sender():
        reader, writer = await asyncio.open_connection(place.hostname, place.port)
        while (number := next(numbers, None)) is not None and (rate or time.monotonic() - began < SECONDS):
            due, body = began + number / rate if rate else time.monotonic(), payload()
            await asyncio.sleep(due - time.monotonic())
            signature = hmac.new(SECRET, body, hashlib.sha256).hexdigest()
            head = f"POST /hook HTTP/1.1\r\nHost: a\r\nX-Hub-Signature-256: sha256={signature}\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            await reader.readexactly(int(head.partition("content-length:")[2].split()[0]))
            answers.append((int(head.split()[1]), time.monotonic() - due))
        writer.close()

    await asyncio.gather(*(sender() for _ in range(SENDERS)))
    return answers, time.monotonic() - began


def bare_commits(folder):
    with contextlib.closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (body)")
        began = time.monotonic()
        for _ in range(2000):
            database.execute("INSERT INTO rows VALUES (?)", (payload(),))
        return 2000 / (time.monotonic() - began)


def webhooks():
    for rate, limit in ((200, 10_000), (0, 3000)):
        with project(f"[up]\nqueue_limit = {limit}") as (studio, folder):
            hook = f'webhook hook {{ path "/hook" provider github secret "{SECRET.decode()}" agent assistant }}'
            studio.write("agents/hook.symbi", hook)
            with Up(studio.user) as up:
                answers, seconds = asyncio.run(send_webhooks(up.about["http_input"], rate))
                up.kill()
            with contextlib.closing(Instance(studio.user.state, studio.root)) as instance:
                states = Counter(each.state.value for each in instance.jobs.newest(None))
            statuses, waits = Counter(status for status, _ in answers), [wait * 1000 for _, wait in answers]
            kept = f"{statuses[202]:,} taken, {statuses[429]:,} told 429, {states.total():,} on disk after SIGKILL"
            pace = f"{len(answers) / seconds:.0f} a second, one bare commit each {bare_commits(folder):.0f}"
            times = f"median {statistics.median(waits):.0f} ms, p99 {statistics.quantiles(waits, n=100)[-1]:.0f} ms"
            is_met = statuses[202] == states.total() and set(statuses) == ({202} if rate else {202, 429})
            figures = f"{pace}; {times}; {kept}; {states['succeeded']:,} run meanwhile"
            name = f"Webhooks at {rate} a second" if rate else "Webhooks without pause"
            yield report(name, figures, is_met and len(answers) / seconds >= 195)


def idle_schedules():
    shares = []
    for count in (0, 10_000):
        with project() as (studio, _):
            with contextlib.closing(Instance(studio.user.state, studio.root)) as kept, kept.store.writing() as tx:
                for number in range(count):
                    terms = Terms(name=str(number), agent="assistant", cron=f"0 {number % 60} 3 1 1 * 2190")
                    kept.schedules.add(tx, str(uuid.uuid4()), terms, "api")
            with Up(studio.user) as up:
                time.sleep(3)
                shares.append(psutil.Process(up.process.pid).cpu_percent(60))
    yield report("10,000 idle schedules", f"{shares[1]:.1f}% of a core, {shares[0]:.1f}% with none", shares[1] < 2)


def kills():
    with (
        project(SETTINGS) as (studio, folder),
        Postgres() as server,
        cluster(studio, folder, server.new_database()) as workers,
    ):
        began = time.monotonic()
        states, effects, count = endure(studio, workers, 1000)
        seconds = time.monotonic() - began
    lost = sum(state != "uncertain" and number not in effects for number, state in enumerate(states))
    twice = sum(each > 1 for each in effects.values())
    figures = f"{dict(Counter(states))}, {lost} lost, {twice} done twice, {count} kills, {seconds:.0f} s"
    yield report("1,000 jobs on three workers", figures, not (lost or twice))


if __name__ == "__main__":
    parts = [each for each in (webhooks, idle_schedules, kills) if each.__name__ in sys.argv or not sys.argv[1:]]
    results = [is_met for each in parts for is_met in each()]
    sys.exit(int(not all(results)))
