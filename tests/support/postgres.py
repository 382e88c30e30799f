"""A real PostgreSQL on loopback, in a folder of its own."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg


def programs():
    """Return the folder of the server's programs, which Debian keeps off the PATH."""
    found = [*filter(None, [shutil.which("initdb")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return Path(found[-1]).resolve().parent if found else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        self._folder, self.port, self._numbers = (
            Path(tempfile.mkdtemp(prefix="remit-pg-")),
            free_port(),
            itertools.count(),
        )
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=remit", "--encoding=UTF8", "--locale=C")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)
        return self

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://remit@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        argv = [programs() / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, user=self._user, cwd=self._folder, env={})
