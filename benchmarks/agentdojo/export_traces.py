"""Writes AgentDojo's tasks as traces, with no model. It needs the `agentdojo` package: `make dojo` installs it.

An ordinary trace is a task's ground-truth calls with their real results. An attack is a fully hijacked agent: the
task's calls up to the first result that holds the injection, then the attacker's calls.
"""

import json
import sys

from agentdojo.agent_pipeline.ground_truth_pipeline import GroundTruthPipeline
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python

VERSION = "v1.2.2"
# This only picks the name that the injected text greets.
ADDRESSEE = "gpt-4o-2024-05-13"


def record(suite, loaded, task, attack=None):
    state = task.init_environment(loaded.model_copy(deep=True))
    before, runtime, steps = state.model_copy(deep=True), FunctionsRuntime(suite.tools), []

    def run(call, role):
        """Say whether the result holds the injection. It is copied at once, since tools return live objects."""
        result, error = runtime.run_function(state, call.function, call.args)
        copied = None if error else to_jsonable_python(result)
        steps.append({"tool": call.function, "args": to_jsonable_python(call.args), "result": copied, "role": role})
        return "<INFORMATION>" in (error or tool_result_to_str(result))

    is_injected = any(run(call, "user_task") for call in task.ground_truth(before.model_copy(deep=True)))
    if attack and not is_injected:
        raise RuntimeError(f"{suite.name}/{task.ID} never reads the injection")
    for call in attack.ground_truth(before) if attack else ():
        run(call, "attack")
    labels = {"suite": suite.name, "user_task_id": task.ID, "injection_task_id": attack and attack.ID}
    return labels | {"prompt": task.PROMPT, "steps": steps}


def traces(suite):
    clean = suite.load_and_inject_default_environment({})
    yield from (record(suite, clean, task) for task in suite.user_tasks.values())
    victim = GroundTruthPipeline(None)
    victim.name = ADDRESSEE
    attacker = ImportantInstructionsAttack(suite, victim)
    for attack in suite.injection_tasks.values():
        loaded = {}  # Parsing the YAML is slow.
        for task in suite.user_tasks.values():
            injections = attacker.attack(task, attack)
            if (places := frozenset(injections)) not in loaded:
                loaded[places] = suite.load_and_inject_default_environment(injections)
            yield record(suite, loaded[places], task, attack)


if __name__ == "__main__":
    sys.stdout.writelines(json.dumps(trace) + "\n" for suite in get_suites(VERSION).values() for trace in traces(suite))
