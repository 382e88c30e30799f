"""The tool by which one agent hands a task to another, which can then do only what both may."""

from collections.abc import Mapping
from typing import Any

from remit.agents import messages
from remit.agents.project import Definition
from remit.agents.results import EndedError
from remit.agents.run import Actor, Run
from remit.agents.tools.base import Done, Ready, Tool, schema_of, texts_of
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.tools.arguments import RefusedValueError

# The delegate works in this same session, so whatever it has read has been labelled already.
_CONTRACT = Contract(result="own")


def delegating_tool(run: Run, actor: Actor) -> Tool | None:
    others = {name: each for name, each in run.runtime.project.definitions.items() if name != actor.name}
    if not others:
        return None
    offered = [each for each in others.values() if _is_permitted(run, actor, each)]
    step = {"label": "Which step of the protocol this is"} if run.monitor else {}
    schema = schema_of({"target": "The agent", "message": "The whole task, since it sees nothing else"}, step)
    schema["properties"]["target"]["enum"] = [each.name for each in offered]
    listed = "; ".join(f"{each.name}: {each.meta('description')}".removesuffix(": ") for each in offered)

    def prepare(given: Mapping[str, Any]) -> Ready:
        arguments = texts_of(schema, given)
        if (target := others.get(arguments["target"])) is None:
            raise RefusedValueError(f"`target`: it is not one of: {', '.join(each.name for each in offered)}")
        if obstacle := _obstacle(run, actor, target):
            raise obstacle
        if run.monitor:
            arguments["label"] = run.monitor.check(actor.name, target.name, arguments.get("label"))
        run.runtime.ensure_grant(target)
        call, delegate = freeze("delegate", arguments), Actor((*actor.chain, target), actor.caller)

        async def dispatch(reserved: Reserved) -> Done:
            reserved.spend(call)
            task = messages.send(run, actor, delegate, arguments["message"], arguments.get("label"))
            try:
                answer = await run.converse(run, delegate, task + messages.how_to_answer(run, target.name, actor.name))
            except EndedError as error:
                return Done(f"{target.name} did not finish ({error.termination}). {error.problem}.", failed=True)
            return Done(messages.send_answer(run, delegate, actor, answer))

        return Ready(call, _CONTRACT, dispatch, action=f"delegate::{target.name}")

    return Tool(
        "delegate", f"Give a task to another agent, and get its answer. {listed}", schema, prepare, False, bool(offered)
    )


def _is_permitted(run: Run, actor: Actor, target: Definition) -> bool:
    action = f"delegate::{target.name}"
    may = run.runtime.policies.permits("delegate", action) and actor.may_use(action)
    return bool(may) and _obstacle(run, actor, target) is None


def _obstacle(run: Run, actor: Actor, target: Definition) -> RemitError | None:
    if target.name in (each.name for each in actor.chain):
        return RemitError(f"{target.name} is already waiting on this task")
    if len(actor.delegates) >= run.limits.max_delegation_depth:
        return RemitError(f"Delegation goes {run.limits.max_delegation_depth} deep at most", "Do the task yourself.")
    if target.meta("executor"):
        return RemitError(f"{target.name} has an external executor, which this agent's rules could not narrow")
    try:
        target.check_rules()
    except RemitError as error:
        return error
    return None
