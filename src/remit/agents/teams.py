"""Several agents on one task. Each has its own authority, and hears the user's words for itself."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from remit.agents import messages
from remit.agents.results import EndedError, Termination
from remit.agents.run import Actor, Run
from remit.agents.together import stop, together
from remit.core.errors import RemitError

Pattern = Literal["chain", "parallel", "race", "debate"]


async def play(run: Run, pattern: Pattern, actors: Sequence[Actor], rounds: int) -> str:
    if pattern == "chain":
        return await _chain(run, actors)
    if pattern == "debate":
        return await _debate(run, actors, rounds)
    return await (_parallel if pattern == "parallel" else _race)(run, actors)


async def _chain(run: Run, actors: Sequence[Actor]) -> str:
    said: list[tuple[Actor, str]] = []
    for actor, following in zip(actors, (*actors[1:], None), strict=True):
        said = [(actor, await _hearing(run, actor, said, "Go on from there.", following))]
    return said[0][1]


async def _parallel(run: Run, actors: Sequence[Actor]) -> str:
    """One that fails does not stop the others, and the run is complete only if none does."""
    outcomes = await together([_attempt(run, each) for each in actors])
    answer = "\n\n".join(
        f"## {each.name}\n\n{text}" for each, text in zip(actors, outcomes, strict=True) if isinstance(text, str)
    )
    for failure in (each for each in outcomes if isinstance(each, EndedError)):
        raise EndedError(failure.termination, failure.problem, answer)
    return answer


async def _race(run: Run, actors: Sequence[Actor]) -> str:
    tasks, failures = [asyncio.create_task(_attempt(run, each)) for each in actors], list[EndedError]()
    try:
        for finished in asyncio.as_completed(tasks):
            if isinstance(outcome := await finished, str):
                return outcome
            failures.append(outcome)
    finally:
        await stop(tasks)
    raise EndedError(failures[0].termination, "; ".join(each.problem for each in failures))


async def _debate(run: Run, actors: Sequence[Actor], rounds: int) -> str:
    """They speak in turn, each having heard the others' latest words. Then the first concludes."""
    latest: dict[int, tuple[Actor, str]] = {}
    turns = [*range(len(actors))] * rounds + [0]
    for number, at in enumerate(turns, 1):
        actor, others = actors[at], [said for speaker, said in latest.items() if speaker != at]
        own = f"You said:\n{latest[at][1]}\n\n" if at in latest else ""
        is_last = number == len(turns)
        request = (
            "Weigh all of it, and give the final answer." if is_last else "Say what is wrong, and give your own answer."
        )
        latest[at] = (
            actor,
            await _hearing(run, actor, others, own + request, None if is_last else actors[turns[number]]),
        )
    return latest[0][1]


async def _hearing(run: Run, actor: Actor, said: list[tuple[Actor, str]], request: str, following: Actor | None) -> str:
    heard = [f"The agent {each.name} said:\n{messages.send_answer(run, each, actor, text)}" for each, text in said]
    task = "\n\n".join([run.task, *heard, request]) if heard else run.task
    return await run.converse(
        run, actor, task + (messages.how_to_answer(run, actor.name, following.name) if following else "")
    )


async def _attempt(run: Run, actor: Actor) -> str | EndedError:
    try:
        return await run.converse(run, actor, run.task)
    except (EndedError, RemitError) as error:
        termination = error.termination if isinstance(error, EndedError) else Termination.ERROR
        run.note(actor, f"{error.problem}.")
        return EndedError(termination, f"{actor.name}: {error.problem}")
