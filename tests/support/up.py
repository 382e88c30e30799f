"""A `remit up` in a process of its own, on ports that the system chooses."""

import contextlib
import json
import signal
import subprocess
import time

import httpx2

TOKEN = "an-admin-token-for-tests"


def eventually(look, seconds=30):
    """Return the first thing that `look` finds."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


class Up:
    """`api` and `input` are clients with the admin key, and `url` is the API's origin."""

    def __init__(self, user, *arguments, environment=None, ports=(0, 0)):
        self.user, self._log = user, user.home / f"up-{time.monotonic_ns()}.log"
        self._argv = [user.program, "up", "--json", "--port", str(ports[0]), "--http-port", str(ports[1]), *arguments]
        self._environment = user.environment | {"REMIT_API_TOKEN": TOKEN} | (environment or {})
        self._clients = contextlib.ExitStack()
        self.spawn()

    def __enter__(self):
        return self.ready()

    def __exit__(self, *_):
        self.kill()
        self._clients.close()
        assert "Traceback" not in self.log, self.log

    def spawn(self):
        self._start = self._log.stat().st_size if self._log.exists() else 0
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._argv, stdout=log, stderr=log, cwd=self.user.project, env=self._environment
            )
        return self

    def ready(self):
        def announced():
            has_ended, lines = self.process.poll() is not None, self._log.read_bytes()[self._start :].split(b"\n")[:-1]
            assert not has_ended, self.log
            return next((json.loads(line) for line in lines if line.startswith(b'{"api"')), None)

        self.about = eventually(announced, 90)
        self.url, headers = self.about["api"], {"Authorization": f"Bearer {TOKEN}"}
        self.api, self.input = (
            self._clients.enter_context(httpx2.Client(base_url=url or "", headers=headers, timeout=60))
            for url in (f"{self.url}/api/v1", self.about["http_input"])
        )
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        return self.spawn().ready()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, **query):
        return self.ok(self.api.get(path, params=query))

    def post(self, path, body=None, **options):
        return self.ok(self.api.post(path, json=body, **options))

    @staticmethod
    def ok(response):
        assert response.is_success, response.text
        return response.json()

    def execute(self, agent="assistant", **body):
        return self.post(f"/agents/{agent}/execute", body)["execution_id"]

    def job(self, name, *states):
        """Wait until it is in one of those states, or else has ended."""

        def look():
            job = self.get(f"/jobs/{name}")
            assert job["state"] in states or not (states and job["ended_at"]), job
            return (job["state"] in states or job["ended_at"]) and job

        return eventually(look)

    def approve(self, job):
        [hold] = self.job(job, "parked")["holds"]
        return self.post(f"/approvals/{hold['id']}/approve", {"digest": hold["digest"]})
