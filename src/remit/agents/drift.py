"""Measures how far a call is from its task, by their embeddings. It can hold or deny a call, and never allow one."""

from dataclasses import dataclass

from remit.agents.run import Run
from remit.agents.settings import Drift
from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind
from remit.core.shapes import strings
from remit.knowledge.embedding import embedder
from remit.knowledge.models import located
from remit.policy.cedar import Question

_CHARS = 2000


@dataclass(frozen=True, slots=True)
class DriftJudge:
    settings: Drift
    distance: float

    def judge(self, question: Question) -> list[Decision]:
        for verdict, most in ((Verdict.DENY, self.settings.deny_above), (Verdict.HOLD, self.settings.hold_above)):
            if most is not None and self.distance > most:
                reason = f"It seems to have little to do with the task (a distance of {self.distance:.2f})"
                return [
                    Decision(verdict, "drift", reason, "Keep to the task.", (Effect(Kind.TOOL, question.call.tool),))
                ]
        return []


async def judge_of(run: Run, call: Call) -> DriftJudge | None:
    """The task is always the user's own, since a delegating agent that has drifted could describe any other."""
    settings = run.runtime.settings
    if not settings.drift.is_on:
        return None
    words = " ".join([call.tool.replace("_", " "), *(each[:_CHARS] for each in strings(list(call.arguments.values())))])
    model = located(settings.knowledge.model, run.runtime.project.root)
    distance = await run.runtime.in_thread(lambda _: embedder(model).distance(run.task[:_CHARS], words[:_CHARS]))
    return DriftJudge(settings.drift, round(distance, 3))
