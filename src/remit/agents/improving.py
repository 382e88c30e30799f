"""Changes that agents propose to their own instructions or policy, and the past runs that they are tested against."""

import contextlib
import secrets
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from remit.agents.language import rules
from remit.agents.language.source import parse
from remit.agents.models.conversation import ToolSpec
from remit.agents.project import AgentProject, Definition
from remit.core import limits
from remit.core.calls import Call, digest_of_value
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.core.labels import Label, Sensitivity
from remit.gate import projects
from remit.gate.admin import Admin
from remit.gate.changes import TrustProject
from remit.gate.deciding import declared_of
from remit.gate.gate import Gate
from remit.gate.requests import Proposal
from remit.gate.vault import MONTH
from remit.ledger.receipts import Receipt
from remit.policy.cedar import Declared, Question
from remit.policy.inline import InlineRules

if TYPE_CHECKING:
    from remit.agents.run import Run

Target = Literal["instructions", "policy"]


class PastCall(Struct):
    call: Call
    action: str | None
    context: dict[str, Any]
    declared: Declared | None

    @classmethod
    def of(cls, proposal: Proposal) -> "PastCall":
        declared = declared_of(proposal, proposal.contracts.get(proposal.call.tool))
        return cls(proposal.call, proposal.action, dict(proposal.context), declared)

    def question(self, agent: str) -> Question:
        return Question(self.call, agent, declared=self.declared, action=self.action, context=self.context)


class PastRun(Struct):
    """`results` has what the model was told, by the signature of what it asked for."""

    agent: str
    id: str
    task: str
    tools: list[ToolSpec]
    calls: list[PastCall] = []
    results: dict[str, str] = {}
    answer: str | None = None
    sensitivity: Sensitivity = Sensitivity.PUBLIC


class Finding(Struct):
    """One way in which a past run would have gone differently."""

    run: str
    kind: Literal["wider", "stricter", "new-call", "dropped-call", "unfinished", "answer"]
    text: str


class Trial(Struct):
    runs: int
    findings: list[Finding]


class Change(Struct, kw_only=True):
    """`before` and `after` are the whole of `file`. `label` is what its run had read when it was proposed."""

    format: Literal["remit-improvement/1"] = "remit-improvement/1"
    id: str
    time: datetime
    project: str
    agent: str
    run: str
    target: Target
    file: str
    before: str
    after: str
    reason: str
    label: Label
    state: Literal["proposed", "approved", "rejected"] = "proposed"
    trial: Trial | None = None

    @property
    def digest(self) -> str:
        return digest_of_value([self.project, self.file, self.before, self.after])


def keep(run: "Run") -> None:
    """Only a project that has opted in has any to keep. They are encrypted, and last a month."""
    vault, root = run.runtime.gate.vault, str(run.runtime.project.root)
    for past in run.past:
        past.sensitivity = run.sensitivity
        # Text that cannot be encoded, or a run that is very large, is not worth failing the run for.
        with contextlib.suppress(UnicodeEncodeError), vault.transaction():
            if len(msgspec.json.encode(past)) <= limits.PAST_RUN_BYTES:
                earlier = vault.get(("past-runs", root, past.agent), tuple[str, ...]) or ()
                vault.put(("past-run", name := secrets.token_hex(8)), past, MONTH)
                vault.put(("past-runs", root, past.agent), (*earlier, name)[-limits.PAST_RUNS :], MONTH)


def past_runs(gate: Gate, change: Change) -> list[PastRun]:
    with gate.vault.reading():
        names = gate.vault.get(("past-runs", change.project, change.agent), tuple[str, ...]) or ()
        return list(filter(None, (gate.vault.get(("past-run", name), PastRun) for name in names)))


def drafted(definition: Definition, target: Target, content: str) -> tuple[str, str, str]:
    """Return the file, and its text before and after. A policy that could not be enforced is refused now."""
    if target == "instructions":
        return f"agents/{definition.name}.md", definition.notes, content.rstrip() + "\n"
    after = rules.with_policies(definition.source, definition.agent, content)
    rules_in(definition.name, definition.file, after)
    return definition.file, definition.source.text, after


def rules_in(agent: str, file: str, text: str) -> InlineRules:
    source = parse(text, file)
    return rules.compile_rules(source, next(each for each in source.agents if each.name == agent))


def changes(home: Home, project: str) -> list[Change]:
    found = (load(home, path.stem) for path in home.improvements.glob("*.json"))
    return sorted((each for each in found if each.project == project), key=lambda each: each.time)


def load(home: Home, name: str) -> Change:
    path = home.improvements / f"{name.lower()}.json"
    if not (name.replace("-", "").isalnum() and path.is_file()):
        raise RemitError(f"There is no proposed change {name}", "See `remit improve list`.")
    refuse_newer(data := read_bytes(path, 32 * limits.MIB), path)
    try:
        return msgspec.json.decode(data, type=Change)
    except ValueError:
        raise RemitError(f"{path} is damaged", "Delete it.") from None


def store(home: Home, change: Change) -> None:
    home.improvements.mkdir(mode=0o700, exist_ok=True)
    write_atomically(home.improvements / f"{change.id}.json", msgspec.json.encode(change))


def require_open(change: Change, project: AgentProject) -> None:
    if change.state != "proposed":
        raise RemitError(f"{change.id} has been {change.state} already")
    if project.texts.get(change.file, "") != change.before:
        raise RemitError(f"{change.file} has changed since {change.id} was proposed", "Reject it.")


def approve(gate: Gate, change: Change, project: AgentProject) -> None:
    """Write the file, and sign the project again with that one file changed."""
    project.require_trust(gate.authority.current())
    require_open(change, project)
    if change.trial is None:
        raise RemitError(f"{change.id} has not been tested", f"Run `remit improve test {change.id}`.")
    decide(gate, change, "approved")
    path = project.root / change.file
    write_atomically(path.resolve(), change.after.encode(), path.stat().st_mode & 0o777 if path.exists() else 0o644)
    signed = project.signed | {projects.BESIDE + change.file: projects.signed_form(change.after.encode())}
    Admin(gate, "command-line").apply(TrustProject(change.project, signed))


def decide(gate: Gate, change: Change, state: Literal["approved", "rejected"]) -> None:
    reason = f"{state.capitalize()} the change that {change.agent} proposed to its {change.target}"
    receipt = Receipt(kind="authority", channel="command-line", event=f"improvement-{state}", reason=reason)
    gate.ledger.append([msgspec.structs.replace(receipt, subject=change.id, digest=change.digest)])
    change.state = state
    store(gate.home, change)
