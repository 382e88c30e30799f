"""Gathers the tools of one agent."""

import contextlib
from dataclasses import replace

from remit.agents.run import Actor, Run
from remit.agents.tools.base import Tool
from remit.agents.tools.builtin import Builtins
from remit.agents.tools.delegating import delegating_tool
from remit.agents.tools.manifests import Manifests
from remit.agents.tools.proposing import proposing_tool
from remit.agents.tools.recalling import recalling_tools


def tools_of(run: Run, actor: Actor, stack: contextlib.ExitStack, *, tells: bool = False) -> dict[str, Tool]:
    """Return them by the names that a model uses. With `tells`, say what the user would expect and will not get."""
    runtime, builtins = run.runtime, Builtins(run, actor)
    manifests = stack.enter_context(contextlib.closing(Manifests(run, actor)))
    own = [*map(builtins.tool, runtime.builtins_of(actor.definition)), *(extra := list(recalling_tools(run, actor)))]
    if runtime.settings.improvement.enabled:
        own += (proposing := [proposing_tool(run, actor)])
        extra += proposing

    def is_permitted(tool: Tool) -> bool:
        return bool(runtime.policies.permits(tool.name)) and actor.may_use(tool.name)

    # A manifest comes last, and so takes the place of a built-in tool of its name.
    every = [
        *(replace(each, is_offered=is_permitted(each)) for each in own),
        delegating_tool(run, actor),
        *manifests.tools(),
        *(() if actor.delegates else run.tools),
    ]
    if tells:
        unpermitted = (each.name for each in extra if not runtime.policies.permits(each.name))
        notes = [f'{name} is not offered, since no policy permits Action::"tool_call::{name}".' for name in unpermitted]
        for note in filter(None, (runtime.tier(actor.chain)[1], *manifests.problems, *notes)):
            run.note(actor, note)
    # Providers allow no dot in a tool's name.
    return {each.name.replace(".", "__"): each for each in every if each}
