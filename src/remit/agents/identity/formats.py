"""The shapes of AgentPin's documents. The library reads them untyped, so each is checked here first."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from remit.core import limits

MOST_DELEGATIONS = 3

_Name = Annotated[str, Meta(min_length=1, max_length=2 * limits.NAME_CHARS)]
_Capability = Annotated[str, Meta(pattern=r"^[^:]+:.")]


class Constraints(Struct, frozen=True, omit_defaults=True):
    """Those that can be compared with a declaration."""

    allowed_domains: list[str] | None = None
    rate_limit: str | None = None
    data_classification_max: str | None = None


class Header(Struct, frozen=True):
    alg: Literal["ES256"]
    typ: Literal["agentpin-credential+jwt"]
    kid: _Name


class Attestation(Struct, frozen=True):
    domain: _Name
    role: Literal["maker", "deployer"]
    agent_id: _Name
    kid: _Name
    attestation: str


class Claims(Struct, frozen=True):
    iss: _Name
    sub: _Name
    iat: int
    exp: int
    jti: _Name
    agentpin_version: Literal["0.1"]
    capabilities: tuple[_Capability, ...]
    aud: str | None = None
    nbf: int | None = None
    constraints: Constraints | None = None
    delegation_chain: tuple[Attestation, ...] | None = None


class Jwk(Struct, frozen=True):
    kid: str
    kty: str
    crv: str = ""
    x: str = ""
    y: str = ""
    exp: datetime | None = None


class Declaration(Struct, frozen=True):
    agent_id: str
    status: str
    capabilities: tuple[str, ...] = ()
    constraints: Constraints | None = None
    credential_ttl_max: int | None = None


class Discovery(Struct, frozen=True):
    agentpin_version: Literal["0.1"]
    entity: str
    public_keys: tuple[Jwk, ...]
    agents: tuple[Declaration, ...] = ()
    revocation_endpoint: str | None = None
    max_delegation_depth: Annotated[int, Meta(ge=0, le=MOST_DELEGATIONS)] = 0


class _RevokedCredential(Struct, frozen=True):
    jti: str


class _RevokedAgent(Struct, frozen=True):
    agent_id: str


class _RevokedKey(Struct, frozen=True):
    kid: str


class Revocations(Struct, frozen=True):
    entity: str
    revoked_credentials: tuple[_RevokedCredential, ...] = ()
    revoked_agents: tuple[_RevokedAgent, ...] = ()
    revoked_keys: tuple[_RevokedKey, ...] = ()


def urn_of(domain: str, agent: str) -> str:
    return f"urn:agentpin:{domain}:{agent}"


def capability(name: str) -> str:
    """Spell a capability of a .symbi file as `verb:resource`."""
    return name if ":" in name.strip(":") else f"use:{name}"
