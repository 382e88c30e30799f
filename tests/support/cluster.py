"""Workers with a state folder each, as if on machines of their own, and one project and database between them."""

import contextlib
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2

from tests.support.studio import appending, script
from tests.support.up import Up, eventually
from tests.support.user import User

SETTINGS = "[up]\nconcurrency = 4\nlease_seconds = 5\nrequests_per_minute = 1000000\n"


@contextlib.contextmanager
def cluster(studio, folder, database, size=3):
    variables = {"REMIT_DATABASE_URL": database, "REMIT_MASTER_KEY": "one key for every machine"}
    with contextlib.ExitStack() as stack:
        workers = []
        for number in range(size):
            user = stack.enter_context(User(folder / f"machine-{number}"))
            user.project, user.environment = studio.root, user.environment | variables
            user.remit("trust", "--yes")
            workers.append(Up(user))
            stack.push(workers[-1])
        yield [each.ready() for each in workers]


def endure(studio, workers, count):
    """Run jobs of one effect each while the last worker is killed whenever it is at work. Return what was seen."""
    *steady, victim = workers
    is_over, kills = threading.Event(), itertools.count()

    def submit(number):
        body = {"input": script(appending("effects.txt", number))}
        return steady[number % len(steady)].post("/agents/assistant/execute", body)["execution_id"]

    def is_at_work():
        with contextlib.suppress(httpx2.HTTPError):
            return any(each["worker"] == victim.about["worker"] for each in steady[0].get("/jobs", state="running"))

    def kill_again_and_again():
        while not is_over.is_set():
            eventually(lambda: is_at_work() or is_over.is_set(), 600)
            is_over.wait(0.13 * (next(kills) % 5))
            victim.restart()

    with ThreadPoolExecutor(5) as pool:
        killer = pool.submit(kill_again_and_again)
        try:
            jobs = list(pool.map(submit, range(count)))
            eventually(lambda: not steady[0].get("/jobs", state="queued", agent="assistant", limit=1), 600)
        finally:
            is_over.set()
        killer.result()
    states = [steady[0].job(each)["state"] for each in jobs]
    return states, Counter(map(int, studio.read("effects.txt").split())), next(kills)
