"""One project that every entry point can be tried in, with servers that note what the ledger held when they were reached."""

import contextlib
import functools
import json
import subprocess

from remit.authority.terms import profile_text
from remit.gate import upkeep
from remit.gate.changes import Issue
from tests.support.chat_servers import SlackServer
from tests.support.listeners import Listener
from tests.support.mcp_rig import Rig
from tests.support.model_server import ModelServer
from tests.support.studio import Studio
from tests.support.up import Up, eventually
from tests.support.user import User


class Witness:
    """Mixed into a server. `arrivals` has each request's body, and the receipts that were on disk when it came."""

    def note(self, body):
        self.arrivals.append((json.dumps(body), self.receipts()))
        return body


class Site(Witness, Listener):
    def read(self, path, headers, body):
        return self.note(path + body.decode())


class Slack(Witness, SlackServer):
    def keep(self, body, *post):
        super().keep(self.note(body), *post)


class Scene:
    """One project, which permits everything. It is the user's own policies that forbid."""

    def __init__(self, stack, folder):
        self.enter, self.folder = stack.enter_context, folder
        self.user = user = self.enter(User(folder))
        self.studio = studio = Studio(user, self.enter(ModelServer()))
        self.site, self.slack, self.arrivals = self.enter(Site()), self.enter(Slack()), []
        for server in (self.site, self.slack):
            server.arrivals, server.receipts = self.arrivals, self.receipts
        self.address = self.site.url.removeprefix("http://")
        studio.serve_scripts()
        name = '[args.name]\ntype = "string"\nrequired = true\n'
        studio.tool("make", "touch {name}", f'{name}[filesystem]\ncreate = ["{{name}}"]')
        head = '[tool]\nname = "post"\nversion = "1"\ndescription = "A tool"\n[output]\nformat = "text"\n'
        studio.write("tools/post.clad.toml", f'{head}{name}[http]\nmethod = "post"\nurl = "{self.site.url}/{{name}}"\nbody_template = "x"\n')  # fmt: skip
        user.remit("protect", "claude-code", "--yes")
        ours = (
            f'[[rule]]\nid = "ours"\nverdict = "allow"\neffects = ["network.request"]\ntargets = ["{self.address}"]\n'
        )
        studio.apply(Issue(profile_text("agent") + ours, "test", "tools"))

    def receipts(self):
        with upkeep.open_ledger(self.user.state) as ledger:
            return list(ledger.newest_first())

    @contextlib.contextmanager
    def forbidding(self, action):
        file = self.user.state.policies / "forbidden.cedar"
        file.write_text(f'forbid (principal, action == Action::"{action}", resource);')
        try:
            yield
        finally:
            file.unlink()

    def on_disk_before(self, name):
        """Return the receipts that came before the effect of this name, or None if there was no such effect."""
        for body, receipts in self.arrivals:
            if name in body:
                return receipts
        log = self.folder / "log"
        file = log if log.exists() and name in log.read_text() else self.user.project / name
        if not file.exists():
            return None
        # A file's time is that of the clock's last tick.
        return [each for each in self.receipts() if each.time.timestamp() <= file.stat().st_ctime + 0.01]

    @functools.cached_property
    def up(self):
        settings = (f"--set={key}={value}" for key, value in self.slack.config.items())
        self.user.remit("chat", "connect", "slack", "--agent", "assistant", *settings)
        return self.enter(Up(self.user))

    @functools.cached_property
    def proxy(self):
        return self.enter(Rig(self.user, self.folder)).accept().proxy()

    def settle(self):
        eventually(lambda: not self.up.get("/metrics")["jobs"])

    def command(self, *words):
        """Whether it should have failed is for the test to say."""
        subprocess.run([self.user.program, *words], cwd=self.user.project, env=self.user.environment, input=b"")
