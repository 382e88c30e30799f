"""Tests a proposed change against an agent's past runs. No tool runs: a call gets the result that it got then."""

from collections.abc import AsyncIterator, Iterator

from remit.agents import SYMBI_PREFIX
from remit.agents.improving import Change, Finding, PastRun, Trial, past_runs, require_open, rules_in
from remit.agents.instructions import instructions
from remit.agents.models import trimming
from remit.agents.models.conversation import Exchange, Prompt, Told
from remit.agents.runtime import Runtime
from remit.core.redaction import recordable
from remit.ledger.receipts import Receipt

_UNRECORDED = "This is a test, and nothing runs in it. No past run made this call, so there is no result."


async def try_change(runtime: Runtime, change: Change, replays: int) -> Trial:
    """A policy judges every past call again. Instructions take a model, so only the latest `replays` runs are tried."""
    require_open(change, runtime.project)
    past = past_runs(runtime.gate, change)
    if change.target == "policy":
        return Trial(len(past), list(_rejudged(change, past)))
    return Trial(
        len(past[-replays:]), [each for run in past[-replays:] async for each in _replayed(runtime, change, run)]
    )


def _rejudged(change: Change, past: list[PastRun]) -> Iterator[Finding]:
    old, new = (rules_in(change.agent, change.file, text) for text in (change.before, change.after))
    for run in past:
        for each in run.calls:
            was_denied, is_denied = (
                bool(rules.judge(each.question(SYMBI_PREFIX + change.agent))) for rules in (old, new)
            )
            if was_denied != is_denied:
                yield Finding(
                    run.id, "stricter" if is_denied else "wider", recordable(f"{each.call.tool} {each.call.arguments}")
                )


async def _replayed(runtime: Runtime, change: Change, run: PastRun) -> AsyncIterator[Finding]:
    limits, model = runtime.settings.run, runtime.router.choose(run.sensitivity)
    reason = f"Sends {run.sensitivity} data to {model.title}, to test {change.id}"
    runtime.gate.ledger.append([Receipt(kind="notice", event="model", reason=reason, subject=model.title)])
    system = instructions(runtime.project.definition(change.agent), change.after)
    prompt, asked = Prompt(system, run.task, [], run.tools, limits.max_output_tokens, limits.temperature), set[str]()
    for _ in range(limits.max_iterations):
        sent = trimming.trimmed(prompt, limits.context_token_budget)
        reply = await runtime.client.ask(model, sent, lambda _: None, lambda _: None)
        if not reply.calls:
            if reply.text != run.answer:
                yield Finding(run.id, "answer", recordable(reply.text, 600))
            break
        asked.update(each.signature for each in reply.calls)
        told = [Told(each, run.results.get(each.signature, _UNRECORDED), False) for each in reply.calls]
        prompt.exchanges.append(Exchange(reply, told))
    else:
        yield Finding(run.id, "unfinished", f"It had not finished after {limits.max_iterations} turns")
    for signature in sorted(asked ^ run.results.keys()):
        yield Finding(run.id, "new-call" if signature in asked else "dropped-call", recordable(signature))
