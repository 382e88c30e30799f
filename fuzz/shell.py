"""The analysis of a command, and of the scripts in it. Commands are judged, and never run."""

import contextlib
import json
from pathlib import Path

import msgspec

import remit.effects.shell.interpreter  # noqa: F401 - remit imports it late, and it must be instrumented.
from remit.core.calls import freeze
from remit.core.effects import Kind
from remit.effects.contracts import Contract
from remit.effects.scene import Scene
from remit.effects.tools import survey_call

CASES = Path(__file__).parents[1] / "tests/effects/cases"


def seeds(_folder):
    for path in sorted(CASES.glob("*.jsonl")):
        yield from (json.loads(line)["command"].encode() for line in path.read_bytes().splitlines())


@contextlib.contextmanager
def checking(folder):
    project = folder / "project"
    (project / ".git").mkdir(parents=True)
    scene, contracts = Scene(str(project), str(folder), str(project)), {"Bash": Contract({"command": "shell"})}

    def check(data):
        command = "rm ../first\n" + data.decode(errors="surrogateescape")
        found = survey_call(freeze("Bash", {"command": command}), contracts, scene)
        # Bash runs a first line whatever follows it.
        is_seen = any(each.kind is Kind.DELETE and each.target == f"{folder}/first" for each in found.effects)
        assert is_seen or any(each.kind is Kind.UNKNOWN for each in found.effects)
        # All of it goes into a receipt or a session.
        msgspec.json.encode(found)

    yield check
