"""The peer's side of policies.py, run in its own environment. It answers each call with a time and a verdict."""

import json
import sys
import time
from pathlib import Path

from agent_os.policies.backends import CedarBackend
from agent_os.policies.evaluator import PolicyEvaluator
from agent_os.policies.schema import PolicyDocument

path = Path(sys.argv[1])
if path.suffix == ".cedar":
    engine = CedarBackend(policy_content=path.read_text(), mode="cedarpy")
else:
    engine = PolicyEvaluator([PolicyDocument.from_yaml(path)])
for line in sys.stdin:
    answers = []
    for context in json.loads(line):
        began = time.perf_counter()
        is_allowed = engine.evaluate(context).allowed
        answers.append((time.perf_counter() - began, is_allowed))
    print(json.dumps(answers), flush=True)
