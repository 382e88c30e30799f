"""Measures a turn beside the same turn with no remit, and the memory of many runs at once: `make bench-agents`."""

import asyncio
import contextlib
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import httpx2
import psutil
from measuring import report

from remit.agents.project import AgentProject
from remit.agents.running import Request, run_agents
from remit.agents.runtime import Runtime

sys.path.append(str(Path(__file__).parents[1]))

from tests.support.model_server import ModelServer, call
from tests.support.studio import Studio
from tests.support.user import User

TURNS, ROUNDS, RUNS = 20, 10, 200
# Each is a call, and the same work with no gate and no sandbox.
CALLS = {
    "manifest": (call("greet"), ["echo", "Hello"]),
    "shell": (call("shell", command="true"), ["bash", "-c", "true"]),
    "read_file": (call("read_file", path="AGENTS.md"), ["tail", "-n", "+1", "AGENTS.md"]),
    "edit_file": (call("edit_file", path="a.txt", content="a"), ["sh", "-c", "cat > a.new; mv a.new a.txt"]),
}


def serve(pipe):
    """Each of the many runs is kept waiting until all have begun."""
    everyone = threading.Barrier(RUNS)

    def step(heard):
        if heard.task in CALLS:
            return CALLS[heard.task][0] if heard.turn < TURNS else "Done."
        if heard.turn == 0:
            everyone.wait()
        return CALLS["shell"][0] if heard.turn < 3 else "Done."

    with ModelServer() as model:
        model.plays(step)
        pipe.send(model.url)
        pipe.recv()


async def turns(runtime, name):
    starts = []
    listener = lambda event: event.kind == "turn" and starts.append(time.perf_counter())  # noqa: E731
    result, _ = await run_agents(runtime, Request(("assistant",), name, listener=listener))
    assert len(result.calls_that("ran")) == TURNS, result
    return starts


async def bare_turns(client, url, name):
    starts, messages = [], [{"role": "system", "content": "You are the agent bare."}, {"role": "user", "content": name}]
    for _ in range(TURNS + 1):
        starts.append(time.perf_counter())
        (await client.post(f"{url}/v1/chat/completions", json={"messages": messages})).raise_for_status()
        subprocess.run(CALLS[name][1], input=b"a", capture_output=True, check=True)
    return starts


async def one_turn(runtime, url, name):
    ours, bare = [], []
    async with httpx2.AsyncClient(trust_env=False) as client:
        for _ in range(ROUNDS):
            for samples, job in ((ours, turns(runtime, name)), (bare, bare_turns(client, url, name))):
                samples += (1000 * (end - start) for start, end in pairwise(await job))
    took, least = statistics.median(ours), statistics.median(bare)
    figures = f"{took:.1f} ms, with no remit {least:.1f} ms: {took / least:.1f} times, {took - least:.1f} ms added"
    return report(f"A turn with {name}", f"{figures} (target 15)", took - least < 15)


async def many_runs(runtime, server):
    """Memory is this process's and its sandboxes' together, sampled every 50 ms."""
    peak, is_done, own = [0], threading.Event(), psutil.Process()

    def sample():
        while not is_done.wait(0.05):
            total = 0
            for each in (own, *own.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    total += each.memory_info().rss * (each.pid != server)
            peak[0] = max(peak[0], total)

    threading.Thread(target=sample, daemon=True).start()
    began = time.perf_counter()
    results = await asyncio.gather(*(run_agents(runtime, Request(("assistant",), "many")) for _ in range(RUNS)))
    is_done.set()
    assert all(each.status == 0 and len(each.calls_that("ran")) == 3 for each, _ in results), results
    figures = f"{peak[0] / 1e6:.0f} MB at most, in {time.perf_counter() - began:.1f} s (target 1,000 MB)"
    return report(f"{RUNS} runs at once, each with 3 contained calls", figures, peak[0] < 1e9)


async def measure(user, url, server):
    with contextlib.chdir(user.project):
        runtime = Runtime(user.state, AgentProject(user.project))
        try:
            return [*[await one_turn(runtime, url, name) for name in CALLS], await many_runs(runtime, server)]
        finally:
            await runtime.close()


def main():
    ours, theirs = multiprocessing.Pipe()
    (server := multiprocessing.Process(target=serve, args=(theirs,), daemon=True)).start()
    with tempfile.TemporaryDirectory() as name, User(Path(name)) as user:
        os.environ.update(HOME=str(user.home))
        studio = Studio(user, SimpleNamespace(url=ours.recv()))
        studio.configure("[run]\nmax_iterations = 100")
        studio.permit_all()
        studio.tool("greet", "echo Hello")
        studio.write("AGENTS.md", "A line.\n" * 100)
        return 0 if all(asyncio.run(measure(user, studio.model.url, server.pid))) else 1


if __name__ == "__main__":
    sys.exit(main())
