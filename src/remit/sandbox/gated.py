"""A sandbox's dealings with the gate: the Grant that it is built from, and a receipt for it and for each connection."""

import contextlib
import re
import secrets
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from remit.authority.terms import Terms, parse_terms
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.gate import Gate
from remit.gate.membership import team_of
from remit.gate.requests import Caller, Proposal, Report
from remit.gate.wording import refusal_text, why
from remit.ledger.receipts import Receipt
from remit.sandbox.granted import Site
from remit.sandbox.plan import Network, Outcome

_CONTRACTS = {
    "sandbox.run": Contract({"program": "program"}, result="own"),
    "sandbox.contain": Contract(result="own"),
    "sandbox.connect": Contract({"address": "fetch"}),
}
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1):(\d{1,5})")


class Gated:
    """One session, in which `agent`'s Grant for the project applies. The proxy's threads share it."""

    def __init__(self, gate: Gate, agent: str, site: Site, delegates: Sequence[str] = ()) -> None:
        self._delegates = tuple(delegates)
        self._gate, self._site, self._lock = gate, site, threading.Lock()
        self.caller = Caller(agent, f"sandbox-{secrets.token_hex(4)}", site.cwd, {"HOME": site.home})
        # The receipt of the last call that was let through.
        self.decision = 0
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
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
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
    def call(self, tool: str, argv: Sequence[str], tier: str) -> Iterator[list[Outcome]]:
        """Raise `RemitError` unless the gate lets the sandbox start. An outcome added to the list is observed."""
        proposal = self._proposal(tool, {"program": argv[0], "arguments": list(argv[1:]), "tier": tier})
        with self._lock:
            [answer] = self._gate.decide([proposal])
        if not answer.verdict.lets_it_run:
            raise RemitError(" ".join(refusal_text(answer).split("\n")).rstrip("."))
        self.decision = answer.receipt.id
        outcomes: list[Outcome] = []
        try:
            yield outcomes
        finally:
            with self._lock:
                self._gate.observe(
                    Report(
                        proposal, [each.status for each in outcomes], failed=not outcomes or bool(outcomes[0].status)
                    )
                )
                for note in (note for each in outcomes for note in each.notes):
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
