"""The project's ToolClad tools, as they were when the run began."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from remit.agents.run import Actor, Run
from remit.agents.tools.base import Done, Ready, Tool
from remit.agents.tools.workplace import Workplace
from remit.core.errors import RemitError
from remit.core.labels import Label, Sensitivity
from remit.gate.reserving import Reserved
from remit.tools import preparing, project
from remit.tools.dispatch import Parts
from remit.tools.toolbox import Toolbox


class Manifests:
    """`problems` has why each tool that is not offered cannot run."""

    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._place = run, actor, Workplace(run, actor)
        self._toolbox, self.problems = Toolbox(run.runtime.gate, self._place.root, self._place.tier), list[str]()

    def close(self) -> None:
        self._toolbox.close()

    def tools(self) -> Iterator[Tool]:
        for tool, parts in self._run.runtime.manifest_tools(self._toolbox):
            if isinstance(parts, RemitError):
                self.problems.append(f"{tool.name} is not offered: {parts}")
            shown, is_session = tool.schema(), tool.manifest.session is not None
            prepare = partial(self._prepare, tool, parts)
            is_offered = isinstance(parts, Parts) and self._actor.may_use(tool.name)
            yield Tool(tool.name, shown["description"], shown["inputSchema"], prepare, is_session, is_offered)

    def _prepare(self, tool: project.Tool, parts: Parts | RemitError, given: Mapping[str, Any]) -> Ready:
        if isinstance(parts, RemitError):
            raise RemitError(parts.problem, parts.remedy)
        run, files = self._run, self._run.runtime.manifests
        prepared = preparing.prepare(files, tool, preparing.check(files, tool, given))
        is_labelled = {tool.name, tool.manifest.tool.name} & set(run.runtime.settings.data.confidential_tools)
        label = Label(Sensitivity.CONFIDENTIAL if is_labelled else Sensitivity.PUBLIC)
        for name in prepared.grant.read:
            label |= Label(self._place.sensitivity_of(name))

        async def dispatch(reserved: Reserved) -> Done:
            sealed = await run.runtime.in_thread(partial(self._toolbox.dispatch, reserved, prepared, parts))
            failed = sealed["status"] == "error"
            text = json.dumps(
                sealed if tool.manifest.output.envelope or failed else sealed["results"], ensure_ascii=False
            )
            return Done(text, sealed, failed, sealed.get("error", ""), failed, bool(sealed.get("cut_short")), label)

        resolved = self._toolbox.resolve(self._actor.caller, prepared, parts)
        return Ready(prepared.call, tool.contract, dispatch, resolved, sensitivity=label.sensitivity)
