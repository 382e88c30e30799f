"""A user with a fresh home folder, who runs the installed command and whose host runs the installed hook."""

import json
import os
import subprocess
import sys
from pathlib import Path

from remit.core.home import Home
from remit.hosts.settings import SettingsFile
from remit.service import client


class User:
    def __init__(self, folder):
        self.home = folder.resolve() / "home"
        self.project = self.home / "project"
        (self.project / ".git").mkdir(parents=True)
        self.settings = self.home / ".claude/settings.json"
        self.state = Home(self.home / ".local/state/remit")
        self.program = Path(sys.executable).with_name("remit")
        self.environment = {"HOME": str(self.home), "PATH": os.defpath, "REMIT_HOME": str(self.state.root)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        client.stop(self.state)

    def remit(self, *arguments, status=0, stdin=""):
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.project,
            env=self.environment,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self.remit(*arguments, "--json", **options).stdout)

    def write_settings(self, text):
        self.settings.parent.mkdir(exist_ok=True)
        self.settings.write_bytes(text.encode())

    def hook_command(self, event="PreToolUse"):
        return SettingsFile(self.settings).hooks()[event][0]["command"]

    def payload(self, command, event="PreToolUse", **fields):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return json.dumps(
            {"hook_event_name": event, "session_id": "s1", "cwd": str(self.project)} | call | fields
        ).encode()

    def run_hook(self, payload, event="PreToolUse", command=None):
        argv = ["/bin/sh", "-c", command or self.hook_command(event)]
        return subprocess.run(argv, input=payload, capture_output=True, env=self.environment, cwd=self.project)

    def ask(self, command, **fields):
        return read_reply(self.run_hook(self.payload(command, **fields)))


def read_reply(result):
    """Return the decision and its reason as Claude Code reads them. Anything it cannot read lets the tool run."""
    if result.returncode == 2:
        return "deny", result.stderr.decode()
    assert result.returncode == 0, result.stderr
    output = json.loads(result.stdout or "{}").get("hookSpecificOutput", {})
    return output.get("permissionDecision", "silent"), output.get("permissionDecisionReason", "")
