"""A temporary home with a real gate and a real receiver, and the operator who issues authority in it."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from remit.api.session import Session
from remit.core import times
from remit.core.home import Home
from remit.gate import tasks, upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Bind, Change, Issue, IssueIntent, PermitRaw
from remit.gate.gate import Gate
from remit.gate.index import Task
from remit.service.broker import AGENT_PREFIX
from remit.service.receiver import Receiver

AGENT = "reporter"


class Stage:
    def __init__(self, folder: Path, gate: Gate, receiver: Receiver) -> None:
        self.folder, self.gate, self.receiver = folder, gate, receiver
        # Of the scene that is being played. With `keeps_raw`, its task gets the permit.
        self.number, self.title, self.keeps_raw = 0, "Report on tidewatch", False

    def sign(self, change: Change) -> str:
        """Make a change as the operator, and return the id of its record if it has one."""
        return next((record.id for record in Admin(self.gate, "operator").apply(change)), "")

    def enter_project(self, name: str, files: dict[str, str]) -> None:
        project = self.folder / name
        (project / ".git").mkdir(parents=True)
        for path, text in files.items():
            (project / path).write_text(text, encoding="utf-8")
        os.chdir(project)

    def issue(self, terms: str) -> str:
        return self.sign(IssueIntent(terms, os.getcwd(), times.now() + timedelta(minutes=10)))

    def begin(self, terms: str, prompt: str, wait: float = 0) -> tuple[Session, str]:
        """Return a new session, and the Intent that it is bound to."""
        session, intent = Session(AGENT, prompt=prompt, wait=wait), self.issue(terms)
        self.sign(Bind(AGENT_PREFIX + AGENT, session.id, intent))
        if self.keeps_raw:
            self.sign(PermitRaw(intent))
        return session, intent

    def task(self, intent: str) -> Task:
        return tasks.read(self.gate, intent)[0]


@contextlib.contextmanager
def open_stage(grant: str) -> Iterator[Stage]:
    """While this is open, the process's state folder and working folder are the stage's."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="remit-demo-"))).resolve()
        stack.enter_context(contextlib.chdir(folder))
        home, before = Home(folder / "state"), os.environ.get("REMIT_HOME")
        stack.callback(lambda: os.environ.update(REMIT_HOME=before) if before else os.environ.pop("REMIT_HOME"))
        os.environ["REMIT_HOME"] = str(home.root)
        upkeep.set_up(home)
        receiver = stack.enter_context(Receiver(home, 0, lambda *_: None))
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(receiver.shutdown)
        stage = Stage(folder, stack.enter_context(contextlib.closing(Gate(home))), receiver)
        stage.sign(Issue(grant, "the demonstration", AGENT_PREFIX + AGENT))
        yield stage
