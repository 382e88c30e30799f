"""The tools for memory and knowledge. What they give back brings its label with it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from remit.agents.run import Actor, Run
from remit.agents.tools.base import Done, Ready, Tool, schema_of, texts_of
from remit.core.calls import freeze
from remit.core.effects import Kind
from remit.core.labels import Label
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.knowledge.base import Knowledge
from remit.knowledge.hits import Hit
from remit.knowledge.memory import Memory

# Memory is the agent's own, on this machine, so writing it sends nothing anywhere.
_KEEPING = Contract(result="own")
_LOOKING = Contract(effects=(Kind.DATA_READ,), result="own")
_QUERY = schema_of({"query": "What to look for"})


def recalling_tools(run: Run, actor: Actor) -> Iterator[Tool]:
    runtime, definition = run.runtime, actor.definition
    if place := definition.memory:
        memory = Memory(runtime.home, runtime.project.root, place.path, actor.name, place.retention)

        def remember(label: Label, text: str) -> Done:
            memory.remember(text, label)
            return Done("Remembered.")

        def recall(_: Label, query: str = "") -> Done:
            return _found(memory.recall(query, weights=place.weights, model=runtime.settings.knowledge.model))

        schema = schema_of({"text": "One fact, in a sentence or two"})
        yield _tool(run, actor, "remember", "Keep a note for later runs.", schema, _KEEPING, remember)
        schema = schema_of({}, {"query": "What to look for. Leave it out for the latest notes"})
        yield _tool(run, actor, "recall", "Search the notes that you kept.", schema, _LOOKING, recall)

    def search(label: Label, query: str) -> Done:
        with contextlib.closing(Knowledge(runtime.home, runtime.project.root, runtime.settings.knowledge)) as base:
            return _found(base.search(query, label=label))

    if Knowledge(runtime.home, runtime.project.root, runtime.settings.knowledge).exists:
        yield _tool(run, actor, "search_knowledge", "Search the project's documents.", _QUERY, _LOOKING, search)


def _tool(
    run: Run, actor: Actor, name: str, about: str, schema: dict[str, Any], contract: Contract, work: Callable[..., Done]
) -> Tool:
    def prepare(given: Mapping[str, Any]) -> Ready:
        call = freeze(name, texts_of(schema, given))

        async def dispatch(reserved: Reserved) -> Done:
            reserved.spend(call)
            job = partial(work, run.label_of(actor), **call.arguments)
            return await run.runtime.in_thread(lambda _: job())

        return Ready(call, contract, dispatch)

    return Tool(name, about, schema, prepare, runs_alone=contract is _KEEPING)


def _found(hits: list[Hit]) -> Done:
    label, texts = Label(), []
    for hit in hits:
        label |= hit.label
        whose = ", which an outsider may have written" * bool(hit.label.outsider)
        texts.append(f"From {hit.source}, line {hit.line}{whose}:\n{hit.text}")
    return Done("\n\n".join(texts) or "Nothing was found.", label=label)
