"""The proxy's way to the gate. The gate runs in this process, which keeps a call within its two milliseconds."""

import os
import secrets
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from remit.authority.terms import parse_terms, profile_text
from remit.core.calls import digest_of, freeze
from remit.core.decisions import Verdict, unjudged
from remit.core.effects import Kind
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.effects.contracts import Contract
from remit.effects.repository import find_project
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Issue
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.membership import team_of
from remit.gate.observing import observe
from remit.gate.projects import known_in
from remit.gate.proposing import refuse
from remit.gate.relaying import claim_decision
from remit.gate.requests import Answer, Caller, Proposal, Report, Unreadable
from remit.gate.sessions import note_lost_result
from remit.gate.wording import notice_text
from remit.mcp.names import PROXY_PREFIX, tool_name
from remit.mcp.pins import CHANNEL, remedy_for
from remit.mcp.pipes import tell_user

_OUTSIDERS_TEXT = Contract(effects=(Kind.DATA_READ,), result="outside")


def open_gate(home: Home) -> Gate:
    with upkeep.first_use_lock(home):
        return Gate(home)


class Guard:
    """One session. The proxies that one process of a `host` starts share theirs, as they share its model."""

    def __init__(
        self,
        gate: Gate,
        server: str,
        shipped: Mapping[str, Contract],
        *,
        folder: str | None = None,
        host: str | None = None,
        is_hooked: bool = False,
        session: str | None = None,
        wait: float = 0,
        on_hold: Callable[[Answer], None] = lambda _: None,
    ) -> None:
        self._gate, self._server, self._shipped, self._on_hold = gate, server, shipped, on_hold
        self._hooked_host, self.wait = host if is_hooked else None, wait
        name = session or (host and _parent_session()) or secrets.token_hex(8)
        self._caller = Caller(PROXY_PREFIX + (host or server), name, os.getcwd(), {"HOME": os.path.expanduser("~")})
        self._project = find_project(os.path.realpath(folder if folder and not (host or session) else "."))
        self._ensure_grant()
        with gate.turn() as turn:
            # A session that is shared or continued keeps the project that it began in.
            self._project = turn.memory(self._caller, self._project).session.project

    def path_arguments(self, tool: str) -> list[str]:
        contract = self._shipped.get(tool_name(self._server, tool))
        return list(contract.arguments) if contract else []

    def proposal(self, tool: str, arguments: dict[str, Any], resumes: int | None = None) -> Proposal:
        name = tool_name(self._server, tool)
        call_id = secrets.token_hex(8)
        call, contracts = freeze(name, arguments), self._contract(name)
        return Proposal(self._caller, call, contracts, call_id, "inbox", self.wait, resumes, shipped=self._shipped)

    def was_decided(self, tool: str, sent: dict[str, Any], arguments: dict[str, Any]) -> bool:
        """Whether the host's hook has brought this call through the gate. It saw the arguments as they were `sent`."""
        if not self._hooked_host:
            return False
        name = tool_name(self._server, tool)
        # Some hosts write a hyphen as an underscore.
        spellings = name, tool_name(self._server.replace("-", "_"), tool), name.replace("-", "_")
        contract, readings = self._contract(name).get(name), {}
        for spelling in dict.fromkeys(spellings):
            contracts = {} if contract is None else {spelling: contract}
            readings[freeze(spelling, sent).digest] = Proposal(self._caller, freeze(spelling, arguments), contracts)
        return claim_decision(self._gate, self._hooked_host, readings)

    def decide(self, proposal: Proposal) -> Answer:
        [answer] = self._gate.decide([proposal])
        self._on_hold(answer)
        if notice := notice_text(answer):
            tell_user(*notice.split("\n"))
        return answer

    def withhold(self, proposal: Proposal, reason: str) -> Answer:
        decision = unjudged(
            "mcp.withheld", f"This tool is withheld, because {reason}", remedy_for(self._server, reason)
        )
        with self._gate.turn() as turn:
            return refuse(turn.commit, proposal, decision)

    def unreadable(self, problem: str) -> Answer:
        return self._gate.decide([Unreadable(self._caller.agent, problem)])[0]

    def is_pending(self, hold: int) -> bool:
        return self._gate.hold_state(hold) is State.PENDING

    def observe(self, proposal: Proposal, result: Any, *, failed: bool, deliver: Callable[[list[str]], None]) -> None:
        """`deliver` gets the secrets to take out. If the Grant redacts none, the client need not wait for that.

        The gate is locked by then, so no call is decided until the result has been observed.
        """
        is_delivered, found = False, list[str]()
        try:
            with self._gate.turn() as turn:
                grant = turn.authority.current().grant_for(self._caller.agent, self._project)
                texts = [*([grant.terms] if grant else []), *team_of(turn.home).grants(self._caller.agent)]
                if all(parse_terms(each).labels.secret is not Verdict.REDACT for each in texts):
                    is_delivered = True
                    deliver([])
                found = observe(turn, Report(proposal, result, failed))
        except Exception as error:  # noqa: BLE001 - the tool has run, so its result goes back whatever the cause.
            note_lost_result(self._gate.home)
            tell_user(f"remit: a result was not recorded: {error if isinstance(error, RemitError) else type(error)}")
        if not is_delivered:
            deliver(found)

    def observe_text(self, method: str, content: Any) -> None:
        """Take in text that reaches the model by another way than a call."""
        name = tool_name(self._server, method[:64])
        proposal = Proposal(self._caller, freeze(name, {}), {name: _OUTSIDERS_TEXT})
        self.observe(proposal, content, failed=False, deliver=lambda _: None)

    def _contract(self, name: str) -> dict[str, Contract]:
        """A contract that a person accepted stands in place of a shipped one."""
        accepted = known_in(self._gate.authority.current(), self._project).contract_for(name)
        contract = self._shipped.get(name) if accepted is None else accepted
        return {} if contract is None else {name: contract}

    def _ensure_grant(self) -> None:
        agent = self._caller.agent
        with upkeep.first_use_lock(self._gate.home):
            if not self._gate.authority.current().has_ever_covered(agent, self._project, is_host=True):
                # The very first Grant is the one that `remit protect` would issue. A later one must widen no other.
                scope = agent if upkeep.has_granted(self._gate.home) else None
                Admin(self._gate, CHANNEL).apply(Issue(profile_text("coding"), "coding", scope))


def _parent_session() -> str | None:
    """Name the process that started this one. Its start time keeps a reused number from inheriting approvals."""
    parent = os.getppid()
    try:
        if Path("/proc/self/stat").exists():
            started = Path(f"/proc/{parent}/stat").read_bytes().rpartition(b")")[2].split()[19]
            started += Path("/proc/sys/kernel/random/boot_id").read_bytes()
        else:
            started = subprocess.check_output(["/bin/ps", "-o", "lstart=", "-p", str(parent)], timeout=5)
    except (OSError, subprocess.SubprocessError):
        return None
    return f"{parent}-{digest_of(started)[-8:]}"
