"""Runs inside the jail: `host_session.py CLAUDE < PLAN` does each step of the plan, and prints what came of it."""

import json
import os
import socket
import subprocess
import sys

from scripted_model import ScriptedModel


def run_claude(script, mode, prompt, options):
    model = ScriptedModel(script)
    quiet = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    environment = (
        os.environ | dict.fromkeys(quiet, "1") | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
    )
    argv = [sys.argv[1], "-p", prompt, "--permission-mode", mode, *options]
    subprocess.run(argv, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=120, check=True)
    return [model.results.get(position) for position in range(len(script))]


def run_step(step):
    if isinstance(step, str):
        return subprocess.run(["sh", "-ec", step], stdout=subprocess.PIPE, text=True, check=True).stdout
    return run_claude(**step)


assert [name for _, name in socket.if_nameindex()] == ["lo"], "the jail must have loopback only"
print(json.dumps([run_step(step) for step in json.load(sys.stdin)]))
