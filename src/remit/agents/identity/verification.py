"""Checks a credential against its domains' documents. This does no I/O of its own.

1. Check the shape, the algorithm and the times.
2. Get the issuer's discovery document and revocation list.
3. Find the key, verify the signature, and check revocation.
4. Check that the agent is declared, and that it claims no more than its declaration.
5. Verify the delegation chain and the audience. The caller then checks each key against its pin.
"""

import re
from collections.abc import Callable
from datetime import UTC

import msgspec

from remit.agents.identity.formats import (
    MOST_DELEGATIONS,
    Claims,
    Declaration,
    Discovery,
    Header,
    Revocations,
    urn_of,
)
from remit.core import limits, times
from remit.core.errors import RemitError

LONGEST_SECONDS = 86_400

_SKEW_SECONDS = 60
_SHAPE = re.compile(r"[\w-]+\.[\w-]+\.[\w-]+", re.ASCII)
_RENEW = "Ask its issuer for a new one."
_DECLARE = "If it is an agent of this project, run `remit agentpin init` again."

Documents = Callable[[str], tuple[Discovery, Revocations]]


def read_unverified(credential: str) -> tuple[Header, Claims]:
    import agentpin

    remedy = "Give the whole token, as `remit agentpin issue` prints it."
    if len(credential) > limits.AGENTPIN_BYTES or not _SHAPE.fullmatch(credential):
        raise RemitError(f"A credential is a JWT of at most {limits.AGENTPIN_BYTES:,} bytes, and this is not", remedy)
    try:
        header, claims = map(agentpin.base64url_decode, credential.split(".")[:2])
        return msgspec.json.decode(header, type=Header), msgspec.json.decode(claims, type=Claims)
    except (ValueError, RecursionError) as error:
        raise RemitError(f"This is not an AgentPin credential: {str(error)[: limits.NAME_CHARS]}", remedy) from None


def verified(credential: str, audience: str | None, documents: Documents) -> tuple[Claims, list[tuple[str, str]]]:
    """Return the claims, and the domain and PEM key of each signer, starting with the issuer."""
    import agentpin

    # Step 1.
    header, claims = read_unverified(credential)
    _check_times(claims)
    # Step 2.
    discovery, revoked = documents(claims.iss)
    # Step 3.
    key = _key(discovery, revoked, header.kid)
    try:
        agentpin.verify_jwt(credential, key)
    except (ValueError, RecursionError):
        raise RemitError(f"The credential's signature was not made by {claims.iss}", _RENEW) from None
    if any(each.jti == claims.jti for each in revoked.revoked_credentials):
        raise RemitError("The credential has been revoked", _RENEW)
    # Step 4.
    declared = _declaration(discovery, revoked, claims.sub, claims)
    if declared.credential_ttl_max is not None and claims.exp - claims.iat > declared.credential_ttl_max:
        raise RemitError(f"The credential lasts longer than {claims.iss} allows for this agent", _RENEW)
    # Step 5.
    attesters = _attesters(claims, discovery, documents)
    if audience and claims.aud not in (None, "*", audience):
        raise RemitError(f"The credential is meant for {claims.aud!r}, and not for {audience!r}", _RENEW)
    return claims, [(claims.iss, key), *attesters]


def _check_times(claims: Claims) -> None:
    now = times.now().timestamp()
    if max(claims.iat, claims.nbf or 0) > now + _SKEW_SECONDS:
        raise RemitError("The credential is not valid yet", "Check this machine's clock, and its issuer's.")
    if claims.exp <= now - _SKEW_SECONDS:
        raise RemitError("The credential has expired", _RENEW)
    if not 0 < claims.exp - claims.iat <= LONGEST_SECONDS:
        raise RemitError("A credential must last between a second and 24 hours", _RENEW)


def _key(discovery: Discovery, revoked: Revocations, kid: str) -> str:
    import agentpin

    name = f"The key {kid!r} of {discovery.entity}"
    if any(each.kid == kid for each in revoked.revoked_keys):
        raise RemitError(f"{name} has been revoked", "If it is this machine's, `remit agentpin init` replaces it.")
    jwk = next((each for each in discovery.public_keys if each.kid == kid), None)
    if jwk is None:
        raise RemitError(f"{name} is not published", "If it is this machine's, run `remit agentpin init` again.")
    if jwk.exp and (times.now() - jwk.exp.replace(tzinfo=jwk.exp.tzinfo or UTC)).total_seconds() > _SKEW_SECONDS:
        raise RemitError(f"{name} has expired")
    try:
        return agentpin.jwk_to_pem(msgspec.structs.asdict(jwk))
    except ValueError:
        raise RemitError(f"{name} is not a P-256 key") from None


def _declaration(discovery: Discovery, revoked: Revocations, urn: str, claims: Claims) -> Declaration:
    """Return an agent's declaration, if it covers the claims."""
    import agentpin

    declared = next((each for each in discovery.agents if each.agent_id == urn), None)
    # A domain speaks only for its own agents, whatever else it lists.
    if declared is None or not re.fullmatch(re.escape(urn_of(discovery.entity, "")) + ".+", urn):
        raise RemitError(f"{discovery.entity} does not declare the agent {urn!r}", _DECLARE)
    if any(each.agent_id == urn for each in revoked.revoked_agents):
        raise RemitError(f"The agent {urn!r} has been revoked")
    if declared.status != "active":
        raise RemitError(f"The agent {urn!r} is {declared.status!r}, and not active")
    allowed = list(map(agentpin.Capability, declared.capabilities))
    for each in claims.capabilities:
        if not agentpin.capabilities_subset(allowed, [agentpin.Capability(each)]):
            raise RemitError(f"The agent {urn!r} is not declared to have the capability {each!r}", _DECLARE)
    if not agentpin.constraints_subset_of(*msgspec.to_builtins([declared.constraints, claims.constraints])):
        raise RemitError(f"The credential's constraints are looser than those declared for {urn!r}", _RENEW)
    return declared


def _attesters(claims: Claims, issuer: Discovery, documents: Documents) -> list[tuple[str, str]]:
    """Each link attests the next, and the last attests the credential's agent, all for the same capabilities."""
    import agentpin

    chain, keys = claims.delegation_chain or (), []
    if len(chain) > MOST_DELEGATIONS:
        raise RemitError(f"The delegation chain has more than {MOST_DELEGATIONS} links")
    delegates = [*((each.domain, each.agent_id) for each in chain[1:]), (claims.iss, claims.sub)]
    capabilities = list(map(agentpin.Capability, claims.capabilities))
    for link, (domain, agent) in zip(chain, delegates, strict=False):
        discovery, revoked = documents(link.domain)
        for each in (issuer, discovery):
            if len(chain) > each.max_delegation_depth:
                raise RemitError(f"The delegation chain is longer than {each.entity} allows")
        key = _key(discovery, revoked, link.kid)
        try:
            agentpin.verify_attestation(msgspec.structs.asdict(link), key, domain, agent, capabilities)
        except agentpin.AgentPinError:
            raise RemitError(f"{link.domain} did not attest this delegation to {agent!r}", _RENEW) from None
        _declaration(discovery, revoked, link.agent_id, claims)
        keys.append((link.domain, key))
    return keys
