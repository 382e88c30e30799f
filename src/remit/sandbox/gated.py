"""A sandbox's dealings with the gate: the Grant that it is built from, and a receipt for it and for each connection."""

import contextlib
import re
import secrets
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from remit.authority.terms import Terms, parse_terms
from remit.core.addresses import with_port
from remit.core.calls import Call, freeze
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.effects.contracts import Contract
from remit.gate.gate import Gate
from remit.gate.membership import team_of
from remit.gate.requests import Caller, Proposal
from remit.gate.reserving import Reserved, reserve
from remit.gate.wording import refusal_text, why
from remit.ledger.receipts import Receipt
from remit.sandbox import contained
from remit.sandbox.granted import Site
from remit.sandbox.plan import Network, Outcome, Plan
from remit.sandbox.streams import Sink
from remit.sandbox.tier import Tier

_CONTRACTS = {
    "sandbox.run": Contract({"program": "program"}, result="own"),
    "sandbox.contain": Contract(result="own"),
    "sandbox.connect": Contract({"address": "fetch"}),
}
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1):(\d{1,5})")


class Launch:
    """The one start of a command that the gate has let through. `outcome` is there once it has ended."""

    def __init__(self, home: Home, reserved: Reserved, call: Call, argv: Sequence[str], tier: Tier) -> None:
        self._home, self._reserved, self._call, self._argv, self._tier = home, reserved, call, argv, tier
        self.decision = reserved.answer.receipt.id
        self.outcome: Outcome | None = None

    def run_attached(self, plan: Plan, sinks: tuple[Sink, Sink]) -> Outcome:
        self._reserved.spend(self._call)
        self.outcome = contained.run_attached(self._home, self._tier, plan, self._argv, sinks)
        return self.outcome


class Gated:
    """One session, in which `agent`'s Grant for the project applies. The proxy's threads share it."""

    def __init__(self, gate: Gate, agent: str, site: Site, delegates: Sequence[str] = ()) -> None:
        self._delegates = tuple(delegates)
        self._gate, self._site, self._lock = gate, site, threading.Lock()
        self.caller = Caller(agent, f"sandbox-{secrets.token_hex(4)}", site.cwd, {"HOME": site.home})
        self.refused: dict[str, None] = {}

    @property
    def terms(self) -> Terms:
        return parse_terms(self._terms_of(self.caller.agent))

    @property
    def team_terms(self) -> list[Terms]:
        return list(map(parse_terms, self._teams()))

    def network(self, hosts: Sequence[str], published: Sequence[int] = ()) -> Network:
        """Each of `hosts` is a pattern for `host` or `host:port`."""

        def refusal(host: str, port: int) -> str | None:
            address = with_port(host, port)
            proposal = replace(self._proposal("sandbox.connect", {"address": address}), confined_to=tuple(hosts))
            with self._lock:
                [answer] = self._gate.decide([proposal])
            if answer.verdict.lets_it_run:
                return None
            self.refused[address] = None
            return f"remit refused this connection. {why(answer.decision)}"

        forwarded = {int(found[1]) for host in hosts if (found := _LOOPBACK.fullmatch(host))}
        # Nothing inside may listen on a privileged port, so those are reached only through the proxy.
        opened = (port for port in sorted(forwarded) if 1024 <= port < 65536 and port not in published)
        agents = (self.caller.agent, *self._delegates)

        def grants() -> list[str]:
            return [*map(self._terms_of, agents), *self._teams()]

        return Network(refusal, tuple(opened), tuple(published), tuple(hosts), grants)

    @contextlib.contextmanager
    def call(self, tool: str, argv: Sequence[str], tier: Tier) -> Iterator[Launch]:
        """Raise `RemitError` unless the gate lets the sandbox start. How it ends is observed."""
        proposal = self._proposal(tool, {"program": argv[0], "arguments": list(argv[1:]), "tier": tier.name})
        with self._lock:
            reserved = reserve(self._gate, proposal)
        if not isinstance(reserved, Reserved):
            raise RemitError(" ".join(refusal_text(reserved).split("\n")).rstrip("."))
        launch = Launch(self._gate.home, reserved, proposal.call, tuple(argv), tier)
        try:
            yield launch
        finally:
            statuses, notes = ([launch.outcome.status], launch.outcome.notes) if launch.outcome else ([], ())
            with self._lock:
                self._gate.observe(reserved.report(statuses, failed=statuses != [0]))
                for note in notes:
                    self._gate.ledger.append(
                        [Receipt(kind="notice", event="planted", session=self.caller.session, reason=note)]
                    )

    def _teams(self) -> list[str]:
        return team_of(self._gate.home).grants(self.caller.agent, *self._delegates)

    def _terms_of(self, agent: str) -> str:
        grant = self._gate.authority.current().grant_for(agent, self._site.project)
        if grant is None:
            raise RemitError(f"No Grant covers {agent} here", "Issue one with `remit grant issue`.")
        return grant.terms

    def _proposal(self, tool: str, arguments: dict[str, Any]) -> Proposal:
        call = freeze(tool, arguments)
        return Proposal(self.caller, call, _CONTRACTS, secrets.token_hex(8), "inbox", delegates=self._delegates)
