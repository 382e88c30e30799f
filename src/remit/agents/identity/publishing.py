"""Writes this project's discovery document and revocation list. Fields that a person added are kept."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from remit.agents.identity.credentials import own_domain
from remit.agents.identity.formats import MOST_DELEGATIONS, Discovery, Revocations, capability, urn_of
from remit.agents.identity.keys import INIT, create_key, load_key
from remit.agents.identity.resolver import discovery_file, parse, revocations_file
from remit.agents.identity.settings import AgentPinSettings
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.home import Home

Kind = Literal["credential", "agent", "key"]
Reason = Literal[
    "key_compromise",
    "affiliation_changed",
    "superseded",
    "cessation_of_operation",
    "privilege_withdrawn",
    "policy_violation",
]

_ID_FIELDS = {"credential": "jti", "agent": "agent_id", "key": "kid"}


class Published(Struct, frozen=True):
    """`files` gives the address at which each file belongs."""

    domain: str
    kid: str
    agents: list[str]
    files: dict[str, str]


def publish(home: Home, root: Path, settings: AgentPinSettings, agents: Mapping[str, Sequence[str]]) -> Published:
    """Declare exactly these agents, and this machine's key. A key that has been revoked is replaced."""
    import agentpin

    domain = own_domain(settings)
    file, list_file = discovery_file(root, settings, domain), revocations_file(root, settings, domain)
    with home.locked("agentpin"):
        new = agentpin.build_discovery_document(domain, "both", [], [], MOST_DELEGATIONS, "")
        document = _read(file, Discovery, domain) or new
        revocations = _read(list_file, Revocations, domain)
        revoked = {each["kid"] for each in (revocations or {}).get("revoked_keys", ())}
        if home.agentpin_key.exists() and load_key(home).kid in revoked:
            (aside := home.new_aside()).mkdir(mode=0o700, parents=True)
            home.agentpin_key.rename(aside / home.agentpin_key.name)
        create_key(home)
        key = load_key(home)
        keys = [each for each in document["public_keys"] if each["kid"] not in revoked]
        if all(each["kid"] != key.kid for each in keys):
            keys.append(agentpin.pem_to_jwk(key.public, key.kid))
        earlier, declared = {each["agent_id"]: each for each in document.get("agents", ())}, []
        for name, capabilities in sorted(agents.items()):
            urn = urn_of(domain, name)
            agent = earlier.get(urn, {"agent_id": urn, "name": name, "status": "active"})
            declared.append(agent | {"capabilities": sorted(set(map(capability, capabilities)))})
        _write(file, document | {"public_keys": keys, "agents": declared})
        if revocations is None:
            _write(list_file, agentpin.build_revocation_document(domain))
    files = {
        str(file): f"https://{domain}/.well-known/agent-identity.json",
        str(list_file): document.get("revocation_endpoint") or new["revocation_endpoint"],
    }
    return Published(domain, key.kid, [each["agent_id"] for each in declared], files)


def revoke(home: Home, root: Path, settings: AgentPinSettings, kind: Kind, name: str, reason: Reason) -> Path:
    """Add an id to the revocation list, and return the list's file."""
    domain = own_domain(settings)
    file, field = revocations_file(root, settings, domain), _ID_FIELDS[kind]
    with home.locked("agentpin"):
        document = _read(discovery_file(root, settings, domain), Discovery, domain)
        revocations = _read(file, Revocations, domain)
        if document is None or revocations is None:
            raise RemitError(f"The documents of {domain} are not in {file.parent}", INIT)
        entries = revocations.setdefault(f"revoked_{kind}s", [])
        if any(each[field] == name for each in entries):
            return file
        # A mistyped name would otherwise look revoked while the real one still worked.
        known = [each[field] for each in document.get({"agent": "agents", "key": "public_keys"}.get(kind, ""), ())]
        if kind != "credential" and name not in known:
            raise RemitError(f"{domain} has no {kind} {name}", f"It has: {', '.join(known) or 'none'}.")
        entries.append({field: name, "revoked_at": _now(), "reason": reason})
        _write(file, revocations)
    return file


def _read(file: Path, shape: type[Discovery | Revocations], domain: str) -> dict[str, Any] | None:
    try:
        content = read_bytes(file, limits.AGENTPIN_BYTES)
    except FileNotFoundError:
        return None
    parse(content, shape, domain, file)
    document: dict[str, Any] = json.loads(content)
    return document


def _write(file: Path, document: dict[str, Any]) -> None:
    content = json.dumps(document | {"updated_at": _now()}, indent=2).encode() + b"\n"
    if len(content) > limits.AGENTPIN_BYTES:
        remedy = "Remove entries that are no longer needed, such as credentials that have expired."
        raise RemitError(f"{file} would be larger than {limits.AGENTPIN_BYTES:,} bytes", remedy)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content, 0o644)


def _now() -> str:
    return f"{times.now():%Y-%m-%dT%H:%M:%SZ}"
