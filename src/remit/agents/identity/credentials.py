"""Issues and verifies agents' credentials, and signs their messages."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from remit.agents.identity.formats import capability, urn_of
from remit.agents.identity.keys import INIT, Key, load_key
from remit.agents.identity.pins import Pins
from remit.agents.identity.resolver import Resolver
from remit.agents.identity.settings import AgentPinSettings
from remit.agents.identity.verification import LONGEST_SECONDS, verified
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home

# No token or attestation starts with this, so no message can pass for one.
_MESSAGE = b"\0remit-agent-message/1\0"


class Identity(Struct, frozen=True):
    """An agent whose credential has been verified. `public_key` is PEM."""

    urn: str
    domain: str
    name: str
    capabilities: tuple[str, ...]
    public_key: str


class Identities:
    def __init__(self, home: Home, root: Path, settings: AgentPinSettings) -> None:
        self._home, self._settings = home, settings
        self._resolver, self._pins = Resolver(root, settings), Pins(home)

    def credential(
        self, agent: str, capabilities: Sequence[str], audience: str | None = None, *, seconds: int = 300
    ) -> str:
        """Issue a credential for an agent of this project."""
        import agentpin

        domain = own_domain(self._settings)
        if not 0 < seconds <= LONGEST_SECONDS:
            raise UsageError("A credential lasts 24 hours at most")
        claimed, key = [agentpin.Capability(capability(each)) for each in capabilities], self._key
        return agentpin.issue_credential(
            key.private, key.kid, domain, urn_of(domain, agent), audience, claimed, None, None, seconds
        )

    def verify(self, credential: str, audience: str | None = None) -> Identity:
        """Return whom a credential names, or raise `RemitError`. A key is pinned only once all else has passed."""
        try:
            claims, signers = verified(credential, audience, self._resolver.documents)
            for domain, key in signers:
                self._check_pin(domain, key)
        except OSError as error:
            raise RemitError(f"The credential could not be checked: {error}") from None
        name = claims.sub.removeprefix(urn_of(claims.iss, ""))
        return Identity(claims.sub, claims.iss, name, claims.capabilities, signers[0][1])

    def sign(self, data: bytes) -> str:
        """Sign a message with the key that signs credentials."""
        import agentpin

        return agentpin.sign_data(self._key.private, _MESSAGE + data)

    @cached_property
    def _key(self) -> Key:
        return load_key(self._home)

    def _check_pin(self, domain: str, key: str) -> None:
        import agentpin

        fingerprint = f"sha256:{agentpin.generate_key_id(key)}"
        if self._pins.of(domain) is None:
            self._pins.add(domain, fingerprint)
        if self._pins.of(domain) == fingerprint:
            return
        # This machine's own key needs no pin to vouch for it, as after `init` has replaced a revoked one.
        if not (domain == self._settings.domain and self._home.agentpin_key.exists() and key == self._key.public):
            remedy = f"If its owner confirms the change, run `remit agentpin unpin {domain}`."
            raise RemitError(f"The key of {domain} is not the one that was pinned", remedy)


def is_signed_by(identity: Identity, data: bytes, signature: str) -> bool:
    """Whether the key that signed this agent's credential also signed this message."""
    import agentpin

    return agentpin.verify_signature(identity.public_key, _MESSAGE + data, signature)


def own_domain(settings: AgentPinSettings) -> str:
    if not settings.domain:
        raise RemitError("AgentPin is off, since remit.toml has no `domain` under [agentpin]", INIT)
    return settings.domain
