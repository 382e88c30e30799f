"""The loop: observe, reason, gate, act. A model's reply is a proposal, and so is its answer."""

from collections.abc import Callable
from functools import partial

from remit.agents import gating, journal
from remit.agents.acting import Hands
from remit.agents.improving import PastRun
from remit.agents.instructions import instructions
from remit.agents.models import trimming
from remit.agents.models.conversation import Exchange, Model, Prompt, Reply, TooLongError, ToolSpec, Usage
from remit.agents.results import EndedError, Event, Termination
from remit.agents.run import Actor, Run
from remit.agents.tools.base import Ready, never
from remit.agents.tools.offering import tools_of
from remit.core.calls import freeze
from remit.core.decisions import unjudged
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved

_RESPOND = "respond"

_SHRINKINGS = 2


async def converse(run: Run, actor: Actor, task: str) -> str:
    """Return the agent's answer, or raise `EndedError`."""
    limits = run.limits
    with tools_of(run, actor) as tools:
        specs = [ToolSpec(name, tool.description, tool.schema) for name, tool in tools.items() if tool.is_offered]
        system, earlier = instructions(actor.definition), () if actor.delegates else run.earlier
        prompt = Prompt(system, task, [], specs, limits.max_output_tokens, limits.temperature, earlier)
        past = PastRun(actor.name, run.id, task, specs) if run.runtime.settings.improvement.enabled else None
        run.past += filter(None, [past])
        hands, mind = Hands(run, actor, tools, past), Mind(run, actor)
        async with run.within(actor.definition.agent.timeout):
            for turn in range(limits.max_iterations):
                with journal.at(turn):
                    reply = await mind.think(prompt)
                    if not reply.calls:
                        if past:
                            past.answer = reply.text
                        return await respond(run, actor, reply.text)
                    told = await hands.act(reply.calls)
                prompt.exchanges.append(Exchange(reply, told))
    raise EndedError(Termination.MAX_ITERATIONS, f"{actor.name} had not finished after {limits.max_iterations} turns")


async def respond(run: Run, actor: Actor, text: str) -> str:
    verdict = await gating.permission(run, actor, gating.proposal_of(run, actor, _answer(text)))
    if not isinstance(verdict, Reserved):
        remedy = ' A policy must permit Action::"respond".' * (verdict.record.rule == "cedar:default-deny")
        raise EndedError(
            Termination.POLICY_DENIAL, f"Its answer was refused. {verdict.record.reason}.{remedy}".rstrip(".")
        )
    if verdict.answer.receipt.hold:
        run.runtime.gate.observe(verdict.report("", failed=False))
    return text


def _answer(text: str) -> Ready:
    return Ready(freeze(_RESPOND, {"content": text}), Contract(result="own"), never, action=_RESPOND)


def _estimated(sent: Prompt, reply: Reply) -> Usage:
    """A server that reports no usage must not have an endless budget."""
    said = len(reply.text) + sum(len(each.text) for each in reply.calls)
    return Usage(trimming.tokens_in(sent), int(said / trimming.BYTES_A_TOKEN) + 1)


class Mind:
    """Asks whichever model may see the conversation as it is labelled now."""

    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._budget = run, actor, run.limits.context_token_budget
        self._chosen: tuple[Model, str] | None = None
        self._on_text: Callable[[str], None] = lambda piece: run.listener(Event("text", actor.name, piece))
        # Text is shown as it comes only if the policies would let any answer through.
        gate, policies = run.runtime.gate, run.runtime.policies
        proposal = gating.proposal_of(run, actor, _answer(""))
        if policies.reads_context(_RESPOND) or not gate.would_allow(proposal):
            self._on_text = lambda _: None

    async def think(self, prompt: Prompt) -> Reply:
        run, actor, model = self._run, self._actor, self._route()
        if run.journal and (thought := run.journal.thoughts.get(journal.here())):
            # A model's key is masked in results once it has been used.
            run.spend(model, Usage(cost=0))
            return thought.reply(model)
        run.turns += 1
        run.listener(Event("turn", actor.name, model.title))
        for shrinkings in range(_SHRINKINGS + 1):
            sent = trimming.trimmed(prompt, self._budget)
            if (left := run.limits.max_total_tokens - run.tokens) <= 0:
                raise self._out_of_tokens()
            try:
                sent = sent._replace(max_output=min(sent.max_output, left))
                reply = await run.runtime.client.ask(model, sent, self._on_text, partial(run.note, actor))
                break
            except TooLongError:
                if shrinkings == _SHRINKINGS or not (prompt.exchanges or prompt.earlier):
                    raise
                self._budget = trimming.tokens_in(sent) // 2
        run.spend(model, reply.usage if reply.usage.input or reply.usage.output else _estimated(sent, reply))
        if ending := self._ending(reply):
            for call in reply.calls[: run.limits.max_concurrent_tools]:
                gating.refused(run, actor, call.name, unjudged("run.ended", ending.problem, ""))
            raise ending
        if run.journal:
            run.journal.thoughts[journal.here()] = journal.Thought.of(reply)
        return reply

    def _ending(self, reply: Reply) -> EndedError | None:
        """A call in a reply that was cut off may be only part of what was meant."""
        if reply.stop == "refused":
            return EndedError(Termination.ERROR, f"{reply.model.title} declined to answer")
        if reply.stop == "length":
            return EndedError(Termination.MAX_TOKENS, f"The reply of {reply.model.title} was cut off at its limit")
        is_spent = self._run.tokens >= self._run.limits.max_total_tokens
        return self._out_of_tokens() if reply.calls and is_spent else None

    def _out_of_tokens(self) -> EndedError:
        return EndedError(Termination.MAX_TOKENS, f"The run has used its {self._run.limits.max_total_tokens:,} tokens")

    def _route(self) -> Model:
        run, label = self._run, str(self._run.sensitivity)
        try:
            model = run.runtime.router.choose(run.sensitivity)
        except RemitError as error:
            run.record_route(self._actor, None, error.problem)
            raise EndedError(Termination.POLICY_DENIAL, str(error).rstrip(".")) from None
        if self._chosen != (model, label):
            run.record_route(self._actor, model, f"Sends {label} data to the {model.place} model {model.title}")
            if self._chosen and self._chosen[0] != model:
                run.note(self._actor, f"The data is now {label}, so {model.title} takes over.")
            self._chosen = model, label
        return model
