"""Gathers the tools of one agent."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from remit.agents.run import Actor, Run
from remit.agents.tools.base import Tool
from remit.agents.tools.builtin import Builtins
from remit.agents.tools.delegating import delegating_tool
from remit.agents.tools.manifests import Manifests
from remit.agents.tools.proposing import proposing_tool
from remit.agents.tools.recalling import recalling_tools


class Offer:
    """`tools` are by the names that a model uses. `notes` say what the user would expect and will not get."""

    def __init__(self, run: Run, actor: Actor) -> None:
        runtime, self._manifests = run.runtime, Manifests(run, actor)
        extra = list(recalling_tools(run, actor))
        extra += [proposing_tool(run, actor)] if runtime.settings.improvement.enabled else []
        own = [*map(Builtins(run, actor).tool, runtime.builtins_of(actor.definition)), *extra]

        def is_permitted(tool: Tool) -> bool:
            return bool(runtime.policies.permits(tool.name)) and actor.may_use(tool.name)

        # A manifest comes last, and so takes the place of a built-in tool of its name.
        every = [
            *(replace(each, is_offered=is_permitted(each)) for each in own),
            delegating_tool(run, actor),
            *self._manifests.tools(),
            *(() if actor.delegates else run.tools),
        ]
        # Providers allow no dot in a tool's name.
        self.tools = {each.name.replace(".", "__"): each for each in every if each}
        unpermitted = (each.name for each in extra if not runtime.policies.permits(each.name))
        notes = [f'{name} is not offered, since no policy permits Action::"tool_call::{name}".' for name in unpermitted]
        self.notes = list(filter(None, (runtime.tier(actor.chain)[1], *self._manifests.problems, *notes)))

    def close(self) -> None:
        self._manifests.close()


@contextlib.contextmanager
def tools_of(run: Run, actor: Actor) -> Iterator[dict[str, Tool]]:
    """What was gathered ahead is for an agent at work by itself. As a delegate, the same one may do less."""
    ahead = None if actor.delegates else run.offers.pop(actor.name, None)
    with contextlib.closing(ahead or Offer(run, actor)) as offer:
        yield offer.tools
