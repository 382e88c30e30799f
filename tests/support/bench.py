"""A gate in this process, with a home folder and a project of its own."""

from remit.authority.terms import profile_text
from remit.core import times
from remit.core.calls import freeze
from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import AcceptContracts, Bind, Issue, IssueIntent
from remit.gate.gate import Gate
from remit.gate.requests import Caller, Proposal, Report
from remit.hosts.registry import HOSTS


class Bench:
    def __init__(self, folder):
        self.home = folder.resolve() / "home"
        self.project = self.home / "project"
        (self.project / ".git").mkdir(parents=True)
        self.state = Home(self.home / ".local/state/remit")
        upkeep.set_up(self.state)
        self.environment = {"HOME": str(self.home)}
        self.gate = Gate(self.state)
        self.grant = self.issue(profile_text("coding"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gate.close()

    def restart(self):
        self.gate.close()
        self.gate = Gate(self.state)

    def change(self, change):
        return Admin(self.gate, "test").apply(change)

    def issue(self, terms, **scope):
        return self.change(Issue(terms, "test", **scope))[0]

    def write(self, path, text=""):
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def proposal(self, tool, arguments, session="s1", cwd=None, **more):
        return Proposal(self.caller(session, cwd), freeze(tool, arguments), HOSTS["claude-code"].contracts, **more)

    def caller(self, session="s1", cwd=None):
        return Caller("claude-code", session, str(cwd or self.project), self.environment)

    def accept(self, contracts):
        return self.change(AcceptContracts(contracts))[0]

    def bind(self, terms, session="s1", expires="1h", **more):
        [intent] = self.change(IssueIntent(f'purpose = "test"\n{terms}', str(self.project), times.after(expires)))
        self.change(Bind("claude-code", session, intent.id, **more))
        return intent

    def prompt(self, text, session="s1"):
        self.gate.hear(self.caller(session), text)

    def run(self, tool, arguments, result="", **where):
        """Propose a call, and report its result if it may run."""
        answer = self.call(tool, arguments, **where)
        if answer.verdict.lets_it_run:
            self.report(tool, arguments, result, **where)
        return answer

    def report(self, tool, arguments, result="", **where):
        self.gate.observe(Report(self.proposal(tool, arguments, **where), result))

    def read_outsider(self, text="", session="s1"):
        assert self.run("WebSearch", {"query": "news"}, text, session=session).verdict == "allow"

    def call(self, tool, arguments, **where):
        return self.gate.decide([self.proposal(tool, arguments, **where)])[0]

    def bash(self, command, **where):
        return self.call("Bash", {"command": command}, **where)

    def verdict(self, command, **where):
        return self.bash(command, **where).verdict
