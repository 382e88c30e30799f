"""Measures the control plane: 5,000 devices' heartbeats on two processes, one of which is killed, and long lists."""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from measuring import report

sys.path.append(str(Path(__file__).parents[1]))

from remit.discovery.assets import Asset, Fact
from remit.fleet import wire
from tests.support.postgres import Postgres
from tests.support.production import Production
from tests.support.user import User

DEVICES, SECONDS, ASSETS_EACH = 5000, 30, 20
POLICY = {"mode": "block", "cedar": 'forbid (principal, action == Action::"tool_call::WebFetch", resource);'}


def enrol(team, number):
    device, facts = team.device(f"laptop-{number}"), [Fact("declared", "tool Bash", "its settings")] * 3
    names = (f"skill-{number}-{each}" for each in range(ASSETS_EACH))
    device.upload(
        Asset(kind="skill", name=name, path=f"/home/user/skills/{name}", id=name, facts=facts) for name in names
    )
    return device


async def post(url, body):
    """On a new connection, as a device's would be after 30 seconds."""
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    head = f"POST {wire.ROUTE} HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    answer = await reader.read()
    writer.close()
    if not answer.startswith(b"HTTP/1.1 200"):
        raise ConnectionError(answer[:200])
    return answer.partition(b"\r\n\r\n")[2]


async def one_round(devices, urls, receipts, midway=lambda: None):
    """Return how long after it was due each heartbeat was answered, and how many had to try the other process."""
    began, retried = time.monotonic(), itertools.count()

    async def beat(number, device):
        await asyncio.sleep((due := began + number * SECONDS / len(devices)) - time.monotonic())
        if number == len(devices) // 2:
            midway()
        try:
            device.read(await post(urls[number % 2], device.signed(device.heartbeat(receipts))))
        except OSError:
            next(retried)
            device.read(await post(urls[1 - number % 2], device.signed(device.heartbeat(receipts))))
        return (time.monotonic() - due) * 1000

    return await asyncio.gather(*itertools.starmap(beat, enumerate(devices))), next(retried)


def lists(team, bare):
    last, slowest = team.admin.items("/assets", q="skill-0-0")[0]["id"], {}
    queries = [{}, {"state": "confirmed"}, {"kind": "host"}, {"q": "4999-1"}, {"q": "nothing"}, {"owner": "nobody"}]
    asked = [("/assets", each) for each in (*queries, {"after": last}, {"limit": 500})]
    asked += [("/devices", {}), ("/findings", {}), ("/audit", {}), ("/audit", {"kind": "none"}), ("/overview", {})]
    for path, query in asked * 5:
        began = time.perf_counter()
        team.admin.get(path, **query)
        slowest[f"{path} {query}"] = max(slowest.get(f"{path} {query}", 0), (time.perf_counter() - began) * 1000)
    began = time.perf_counter()
    [count] = bare.execute("SELECT count(name) FROM fleet_assets").fetchone()
    scan, worst = (time.perf_counter() - began) * 1000, max(slowest, key=slowest.get)
    figures = f"median {statistics.median(slowest.values()):.0f} ms, slowest {slowest[worst]:.0f} ({worst})"
    return report(f"Lists at {count:,} assets", f"{figures}; a bare scan {scan:.0f} ms", slowest[worst] < 300)


def main():
    with tempfile.TemporaryDirectory() as name, User(Path(name)) as user, Postgres() as postgres:
        database = postgres.new_database()
        with Production(user, database) as real, psycopg.connect(database, autocommit=True) as bare:
            servers, results = [real.serve(), real.serve()], []
            team, urls = real.team(servers[0]), [urlsplit(each.about["url"]) for each in servers]
            real.start("worker")
            with ThreadPoolExecutor(2) as pool:
                devices = list(pool.map(lambda number: enrol(team, number), range(DEVICES)))
            bare.execute("ANALYZE")
            results.append(lists(team, bare))

            def measure(title, receipts, **how):
                waits, retried = asyncio.run(one_round(devices, urls, receipts, **how))
                p99 = statistics.quantiles(waits, n=100)[-1]
                figures = f"median {statistics.median(waits):.0f} ms, p99 {p99:.0f} ms, {retried:,} tried twice"
                results.append(report(f"Heartbeats, {title}", figures, p99 < 250))

            measure("steady", 2)
            change = team.deploy(**POLICY)
            measure("each fetching a bundle", 3)
            measure("each confirming it, one process killed halfway", 4, midway=servers[1].process.kill)
            [heard] = bare.execute("SELECT count(*) FROM fleet_devices WHERE receipts = 4").fetchone()
            [audited] = bare.execute("SELECT count(*) FROM fleet_audit WHERE action = 'target.effective'").fetchone()
            targets = team.change(change)["targets"]
            figures = f"{heard:,} checkpoints, {audited:,} audit rows, targets {targets}"
            results.append(report("After the kill", figures, heard == audited == targets.get("effective") == DEVICES))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
