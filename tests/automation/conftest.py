import contextlib

import pytest

from remit.automation.instance import Instance


class Queue:
    """Keeps what would be queued, so that a test can hand out the legs in any order, and more than once."""

    def __init__(self):
        self.legs = []

    def add(self, tx, job, leg, delay=0, machine=None):
        self.legs.append((job, leg, delay))

    def wake(self):
        pass


@pytest.fixture
def instance(user):
    with contextlib.closing(Instance(user.state, user.project)) as made:
        made.queue = made.jobs.queue = Queue()
        yield made
