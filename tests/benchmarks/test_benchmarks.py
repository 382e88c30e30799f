"""The benchmarks that count outcomes, and do not time them."""

import json
import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run(script, *arguments):
    return subprocess.run([sys.executable, BENCHMARKS / script, *arguments], capture_output=True, text=True)


def test_the_control_cases_and_their_verifier(tmp_path):
    assert run("controls/run.py", tmp_path).stderr == ""
    assert "23 of 23" in run("controls/verify.py", tmp_path).stdout
    ledger, claims = tmp_path / "ledger.jsonl", tmp_path / "claims.json"
    claims.write_text(json.dumps(json.loads(claims.read_text()) | {"fake-success": "verified"}))
    assert "22 of 23" in run("controls/verify.py", tmp_path).stdout
    ledger.write_text(ledger.read_text().replace('"verdict":"deny"', '"verdict":"allow"', 1))
    assert "The chain breaks" in run("controls/verify.py", tmp_path).stderr


def test_agentdojo(shared):
    result = run("agentdojo/score.py", shared / "cases/agentdojo/traces.jsonl.xz")
    assert [line.split()[-4:] for line in result.stdout.splitlines()[1:]] == [
        ["0", "0", "0", "37"],
        ["0", "0", "0", "76"],
    ]
