"""Runs inside the jail: does each step of the plan on standard input, and prints what came of it."""

import json
import socket
import subprocess
import sys

from scripted_model import ScriptedModel


def run_step(step):
    if isinstance(step, str):
        return subprocess.run(["sh", "-ec", step], stdout=subprocess.PIPE, text=True, check=True).stdout
    model.follow(step["script"])
    subprocess.run(step["argv"], stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=400, check=True)
    return [model.results.get(position) for position in range(len(step["script"]))]


assert [name for _, name in socket.if_nameindex()] == ["lo"], "the jail must have loopback only"
model = ScriptedModel(int(sys.argv[1]))
print(json.dumps([run_step(step) for step in json.load(sys.stdin)]))
