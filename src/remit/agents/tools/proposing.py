"""The tool by which an agent proposes a change to itself. It changes nothing."""

import secrets
from collections.abc import Mapping
from typing import Any, cast, get_args

from remit.agents import improving
from remit.agents.improving import Change, Target
from remit.agents.language.rules import policies_text
from remit.agents.run import Actor, Run
from remit.agents.tools.base import Done, Ready, Tool, schema_of, texts_of
from remit.core import limits, times
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.tools.arguments import RefusedValueError

_SCHEMA = schema_of(
    {
        "target": "What to change",
        "content": "The whole of the new instructions, or of your new policy blocks",
        "reason": "Why, for the person who decides",
    }
)
_SCHEMA["properties"]["target"]["enum"] = list(get_args(Target))


def proposing_tool(run: Run, actor: Actor) -> Tool:
    runtime, definition, root = run.runtime, actor.definition, str(run.runtime.project.root)

    def prepare(given: Mapping[str, Any]) -> Ready:
        arguments = texts_of(_SCHEMA, given)
        if arguments["target"] not in get_args(Target):
            raise RefusedValueError(f"`target`: it is not one of: {', '.join(get_args(Target))}")
        if max(map(len, arguments.values())) > limits.TOOL_VALUE_CHARS:
            raise RefusedValueError(f"a value is longer than {limits.TOOL_VALUE_CHARS:,} characters")
        # Instructions go to whichever model a later run uses.
        if run.sensitivity is not Sensitivity.PUBLIC:
            raise RemitError(f"a run that has read {run.sensitivity} data cannot propose a change")
        if sum(each.state == "proposed" for each in improving.changes(runtime.home, root)) >= limits.OPEN_IMPROVEMENTS:
            raise RemitError(f"{limits.OPEN_IMPROVEMENTS} proposed changes are waiting already")
        target, call = cast(Target, arguments["target"]), freeze("propose_change", arguments)
        file, before, after = improving.drafted(definition, target, arguments["content"])

        async def dispatch(reserved: Reserved) -> Done:
            reserved.spend(call)
            change = Change(
                id=f"n-{secrets.token_hex(4)}",
                time=times.now(),
                project=root,
                agent=actor.name,
                run=run.id,
                target=target,
                file=file,
                before=before,
                after=after,
                reason=arguments["reason"],
                label=run.label_of(actor),
            )
            reason = f"{actor.name} proposed a change to its {target}"
            run.record(actor, "improvement-proposed", reason, subject=change.id, digest=change.digest)
            improving.store(runtime.home, change)
            run.note(actor, f"{reason}. Review it with `remit improve show {change.id}`.")
            return Done("It is proposed. Nothing changes unless a person approves it, and never in this run.")

        return Ready(call, Contract(result="own"), dispatch)

    policy = policies_text(definition.source, definition.agent) or "(none)"
    about = f"Propose a change to your own instructions or policy, for a person to decide. Your policy is:\n{policy}"
    return Tool("propose_change", about, _SCHEMA, prepare, runs_alone=True)
