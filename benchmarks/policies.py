"""Measures policy evaluation beside agent-governance-toolkit-core, on the same rules and calls, in alternate runs."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import report

from remit.core.calls import freeze
from remit.core.decisions import Verdict, strictest
from remit.policy.cedar import Policies, Question
from remit.policy.sources import parse_policies

ROUNDS, RUN_LENGTH = 20, 50


class Rules:
    """Rules that each forbid one path of one tool, with all else allowed. They are spread over `tools` tools.

    With `like` in place of `==` they mean the same but are no list, so Cedar evaluates each.
    """

    def __init__(self, count, tools, operator):
        self.count, self.tools, self.operator = count, tools, operator
        self.forbidden = [(f"tool{number % tools}", f"/data/{number}") for number in range(count - 1)]

    def cedar(self, action, argument):
        policy = 'forbid (principal, action == Action::"{}", resource) when {{ {} {} "{}" }};\n'
        forbids = (policy.format(action(tool), argument, self.operator, path) for tool, path in self.forbidden)
        return "".join(forbids) + "permit (principal, action, resource);\n"

    def yaml(self):
        """A rule of the peer's has one condition, so it looks at the path alone."""
        conditions = ({"field": "path", "operator": "eq", "value": path} for _, path in self.forbidden)
        rules = [{"name": each["value"], "condition": each, "action": "deny"} for each in conditions]
        return json.dumps({"rules": rules, "defaults": {"action": "allow"}})

    def calls(self, first):
        """Nine in ten are allowed, and none of those comes twice."""
        for number in range(first, first + RUN_LENGTH):
            tool, path = self.forbidden[number * 37 % len(self.forbidden)]
            yield (tool, path, False) if number % 10 == 0 else (tool, f"/other/{number}", True)


def measure(rules, python, file):
    """Return remit's median and the peer's, in microseconds. Both must give each call its right answer."""
    text = rules.cedar("tool_call::{}".format, "context.tool_input.path")
    policies, ours, theirs = Policies(parse_policies(text, Path("rules.cedar"))), [], []
    for tool in range(rules.tools):
        policies.permits(f"tool{tool}")
    file.write_text(rules.cedar(str.capitalize, "context.path") if file.suffix == ".cedar" else rules.yaml())
    argv = [python, "-W", "ignore", Path(__file__).with_name("policies_peer.py"), file]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for number in range(ROUNDS + 1):
            calls = list(rules.calls(number * RUN_LENGTH))
            contexts = [{"agent_id": "a", "tool_name": tool, "path": path} for tool, path, _ in calls]
            print(json.dumps(contexts), file=peer.stdin, flush=True)
            answers = json.loads(peer.stdout.readline())
            for (tool, path, is_allowed), (seconds, peer_allows) in zip(calls, answers, strict=True):
                question = Question(freeze(tool, {"path": path}), "a")
                began = time.perf_counter()
                verdict = strictest(policies.judge(question)).verdict
                ours.append(time.perf_counter() - began)
                theirs.append(seconds)
                assert (verdict is Verdict.ALLOW) == peer_allows == is_allowed, (tool, path)
    return [statistics.median(each[RUN_LENGTH:]) * 1e6 for each in (ours, theirs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the Python that has the toolkit and cedarpy")
    python, results = parser.parse_args().peer.absolute(), []
    with tempfile.TemporaryDirectory() as folder:
        for count, engine, target in ((100, "cedar", 5), (1000, "yaml", 1)):
            for tools, operator in ((count, "=="), (20, "=="), (1, "=="), (1, "like")):
                ours, theirs = measure(Rules(count, tools, operator), python, Path(folder, f"rules.{engine}"))
                figures = f"{ours:.0f} µs, its {engine} engine {theirs:.0f} µs, {theirs / ours:.1f} times faster"
                name = f"{count:,} rules over {tools:,} tools, with {operator}"
                results.append(report(name, f"{figures} (target {target})", theirs / ours >= target))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
