"""What a program that runs its own tools can say to the gate. The Python API says it in process or over the socket."""

import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from remit.authority.records import TRUSTED_ORIGINS, Origin, Source, new_id
from remit.core import limits, times
from remit.core.calls import freeze, parse_object
from remit.core.decisions import Verdict
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.gate import Gate
from remit.gate.requests import Answer, Caller, Proposal, Report
from remit.gate.wording import notice_text, refusal_text
from remit.ledger.receipts import Receipt

# Such a program can never pass for a host, and so can never borrow a host's Grant or speak in its sessions.
AGENT_PREFIX = "python:"

SOURCE_LIFE = timedelta(hours=8)


class Hear(Struct, tag="prompt"):
    prompt: str


class Propose(Struct, tag="call"):
    tool: str
    arguments: dict[str, Any]
    contract: Contract | None
    call_id: str
    wait: float = 0
    resumes: int | None = None
    citations: dict[str, list[str]] = {}


class Finish(Struct, tag="result"):
    call: Propose
    result: Any
    failed: bool


class Watch(Struct, tag="hold"):
    id: int


class Cite(Struct, tag="source"):
    origin: Origin
    digest: str


Action = Hear | Propose | Finish | Watch | Cite


class Message(Struct):
    agent: str
    session: str
    cwd: str
    action: Action


class Reply(Struct, omit_defaults=True):
    verdict: Verdict = Verdict.DENY
    rule: str = ""
    # The refusal of a call, the state of a hold, or the id of a source.
    text: str = ""
    notice: str = ""
    receipt: int = 0
    hold: int = 0
    digest: str = ""
    arguments: dict[str, Any] | None = None
    secrets: list[str] = []
    problem: str = ""
    remedy: str = ""


def encode(value: Message | Reply) -> bytes:
    """The standard encoder is used because it can spell lone surrogates."""
    return json.dumps(msgspec.to_builtins(value), allow_nan=False).encode()


def handle(gate: Gate, body: bytes, on_hold: Callable[[Answer], None]) -> bytes:
    try:
        message = msgspec.convert(parse_object(body, "The call"), Message)
        return encode(_act(gate, caller_of(message.agent, message.session, message.cwd), message.action, on_hold))
    except msgspec.ValidationError as error:
        return encode(Reply(problem=f"The message is not in form: {error}"))
    except RemitError as error:
        return encode(Reply(problem=error.problem, remedy=error.remedy))


def caller_of(agent: str, session: str, cwd: str) -> Caller:
    for name in (agent, session):
        if not (0 < len(name) <= limits.NAME_CHARS and name.isprintable()):
            raise RemitError(f"The name of an agent or a session is 1 to {limits.NAME_CHARS} printable characters")
    if not (cwd.startswith("/") and cwd.isprintable()):
        raise RemitError("The working folder is not an absolute path of printable characters")
    return Caller(AGENT_PREFIX + agent, session, cwd)


def _act(gate: Gate, caller: Caller, action: Action, on_hold: Callable[[Answer], None]) -> Reply:
    match action:
        case Hear():
            gate.hear(caller, action.prompt) if action.prompt else gate.begin(caller)
        case Propose():
            [answer] = gate.decide([_proposal(caller, action)])
            on_hold(answer)
            text, receipt = "" if answer.verdict.lets_it_run else refusal_text(answer), answer.receipt
            reply = Reply(answer.verdict, answer.decision.rule, text, notice_text(answer), receipt.id)
            return replace(reply, hold=receipt.hold or 0, digest=receipt.digest or "", arguments=answer.arguments)
        case Finish():
            return Reply(secrets=gate.observe(Report(_proposal(caller, action.call), action.result, action.failed)))
        case Watch():
            return Reply(text=gate.hold_state(action.id))
        case Cite():
            return Reply(text=_cite(gate, caller, action))
    return Reply()


def _proposal(caller: Caller, action: Propose) -> Proposal:
    if any(len(sources) > limits.CITATIONS for sources in action.citations.values()):
        raise RemitError(f"A value cites more than {limits.CITATIONS} sources")
    contracts = {} if action.contract is None else {action.tool: action.contract}
    wait = min(action.wait, limits.WAIT_SECONDS)
    call = freeze(action.tool, action.arguments)
    return Proposal(caller, call, contracts, action.call_id, "inbox", wait, action.resumes, action.citations)


def _cite(gate: Gate, caller: Caller, action: Cite) -> str:
    """The agent's side can say that a value came from somewhere untrusted, and no more."""
    now, problem = times.now(), f"Only the admin side can say that a value came from: {action.origin}"
    if action.origin in TRUSTED_ORIGINS:
        attempt = Receipt(kind="notice", event="source", agent=caller.agent, session=caller.session, reason=problem)
        gate.ledger.append([replace(attempt, rule="source.authority")])
        raise RemitError(problem, "Use `Session.vouch`, or `remit session source`.")
    source = Source(
        id=new_id("u", 12),
        issued_at=now,
        expires_at=now + SOURCE_LIFE,
        agent=caller.agent,
        session=caller.session,
        origin=action.origin,
        digest=action.digest[: limits.NAME_CHARS],
    )
    with gate.turn() as turn:
        memory = turn.memory(caller)
        memory.report(source)
        memory.meet_outsider(f"a value that was reported as coming from: {action.origin}")
    return source.id
