"""Shows a run as it goes, and how it ended."""

from remit.agents.results import CallRecord, Event, RunResult, Termination
from remit.core import limits
from remit.core.text import counted
from remit.shell.checking import ASSISTANT
from remit.shell.lines import Line, line, prose
from remit.shell.transcript import Block, Transcript

_STYLES = {"ran": "green", "failed": "red", "refused": "yellow", "uncertain": "magenta"}


def title_of(agent: str) -> str:
    """No agent's name has a space in it."""
    return "shell assistant" if agent == ASSISTANT else agent


class Progress:
    """Each agent's words grow in a block of their own, behind a bar."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._blocks: dict[str, Block] = {}
        self._said: dict[str, str] = {}
        self._speaker = ""

    def __call__(self, event: Event) -> None:
        if event.kind == "turn":
            self._blocks.pop(event.agent, None)
            self._said.pop(event.agent, None)
        elif event.kind == "text":
            self._hear(event.agent, event.text)
        elif event.kind == "note":
            # A note may be that the reply broke off, and is asked for again.
            self(Event("turn", event.agent))
            self._transcript.add(line((event.text, "dim"), lead=("  note      ", "dim")))
        elif event.call:
            self._introduce(event.agent)
            self._transcript.add(*_call(event.call))

    def end(self, result: RunResult) -> None:
        """An answer was not streamed if a policy had to see it first."""
        streamed = [each.strip() for each in self._said.values()]
        is_each_shown = len(streamed) == len(result.agents) > 1 and all(each in result.answer for each in streamed)
        if result.answer.strip() and result.answer.strip() not in streamed and not is_each_shown:
            self._introduce(result.agents[0] if len(result.agents) == 1 else "their answer")
            self._transcript.add(*prose(result.answer.strip()))
        elif result.answer.strip() and streamed[1:] and not is_each_shown:
            author = next(name for name, text in self._said.items() if text.strip() == result.answer.strip())
            self._transcript.add(line((f"The answer is {author}'s.", "dim"), lead="  "))
        is_complete = result.termination is Termination.COMPLETED
        facts = [f"{count} {name}" for name in _STYLES if name != "ran" and (count := len(result.calls_that(name)))]
        facts += [counted(result.input_tokens + result.output_tokens, "token")]
        facts += [f"${result.cost:,.4f}" if result.cost else "", f"{result.seconds:.1f} s"]
        facts += [f"{result.label} data"] * (result.label != "public")
        if not is_complete:
            self._transcript.add(line((f"{result.problem}.", "red"), lead=("! ", "bold red")))
        outcome = (result.termination.capitalize(), "green" if is_complete else "red")
        self._transcript.add(
            line(outcome, (f": {', '.join(filter(None, facts))}. Run {result.invocation_id[:8]}", "dim"), lead="  ")
        )

    def _introduce(self, agent: str) -> None:
        if agent != self._speaker:
            self._speaker = agent
            self._transcript.add(line((title_of(agent), "bold magenta")))

    def _hear(self, agent: str, piece: str) -> None:
        text = self._said[agent] = (self._said.get(agent, "") + piece)[-limits.WORKSPACE_CHARS :]
        if not text.strip():
            return
        if agent not in self._blocks:
            self._introduce(agent)
            self._blocks[agent] = self._transcript.add()
        self._transcript.rewrite(self._blocks[agent], lambda: prose(text.strip()))


def _call(call: CallRecord) -> list[Line]:
    lines = [line(f"{call.tool} ", (call.what, "dim"), lead=(f"  {call.status:<10}", _STYLES[call.status]))]
    return lines + [line((call.reason, "dim"), lead=" " * 12)] * bool(call.reason)
