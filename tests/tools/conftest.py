import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from remit.authority.terms import profile_text
from remit.gate import projects
from remit.gate.changes import Approve, TrustProject
from remit.gate.requests import Caller
from remit.tools import preparing
from remit.tools.project import Project
from remit.tools.toolbox import Toolbox


class Shop:
    """A project with tools, and a gate in this process."""

    def __init__(self, bench):
        self.bench, self.root, self.write = bench, bench.project, bench.write
        self.toolbox = Toolbox(bench.gate, self.root)
        self.grant()

    def grant(self, *hosts):
        rule = (
            f'[[rule]]\nid = "ours"\nverdict = "allow"\neffects = ["network.request"]\ntargets = {json.dumps(hosts)}\n'
        )
        self.bench.issue(profile_text("agent") + rule * bool(hosts), agent="tools")

    def add(self, body, *, about="", output='format = "text"', name="t", **arguments):
        """Each argument is the inside of its table, or only its type."""
        tables = "".join(
            f"[args.{key}]\n{each if '=' in each else f'type = {each!r}'}\n" for key, each in arguments.items()
        )
        head = f'[tool]\nname = "{name}"\nversion = "1.0.0"\ndescription = "A tool"\n{about}\n[output]\n{output}\n'
        return self.write(f"tools/{name}.clad.toml", f"{head}{tables}{body}\n")

    def command(self, template, more="", **rest):
        self.add(f"[command]\ntemplate = '''{template} '''\n{more}", **rest)
        return self.trust()

    def trust(self):
        self.bench.change(TrustProject(str(self.root), projects.own_files(str(self.root))))
        return self

    def caller(self, session="s1"):
        return Caller("tools", session, str(self.root), self.bench.environment)

    def run(self, name="t", /, session="s1", **arguments):
        return self.toolbox.run(self.caller(session), name, arguments)

    def output(self, name="t", /, **arguments):
        result = self.run(name, **arguments)
        assert result.status == "success", result.text
        return result.envelope["results"].get("raw_output", result.envelope["results"].get("output"))

    def prepare(self, **arguments):
        project = Project(self.root)
        [tool] = project.named("t")
        return preparing.prepare(project, tool, preparing.check(project, tool, arguments))

    def approve(self, result):
        self.bench.change(Approve(result.answer.receipt.hold, result.answer.receipt.digest))

    def receipts(self):
        ledger = self.bench.gate.ledger
        return [ledger.get(number) for number in range(1, self.toolbox.run(self.caller(), "?", {}).answer.receipt.id)]


@pytest.fixture
def shop(bench):
    made = Shop(bench)
    yield made
    made.toolbox.close()


@pytest.fixture
def contained():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture
def server():
    """A loopback server that answers with the request that it got. /status/N answers with that status."""

    class Echo(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            made.seen.append({"method": self.command, "path": self.path, "headers": dict(self.headers), "body": body})
            if self.path == "/slow":
                made.release.wait(10)
            data = json.dumps(made.seen[-1]).encode()
            self.send_response(int(self.path[8:]) if self.path.startswith("/status/") else 200)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as made:
        made.seen, made.release, made.address = [], threading.Event(), f"127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.release.set()
        made.shutdown()
