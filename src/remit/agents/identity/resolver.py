"""Finds a domain's discovery document and revocation list: in the project's folder, or else over HTTPS."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import msgspec

from remit.agents.identity.fetching import fetch
from remit.agents.identity.formats import Discovery, Revocations
from remit.agents.identity.settings import AgentPinSettings
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_bytes

D = TypeVar("D", bound=Discovery | Revocations)

_KEPT_FOR: dict[type, timedelta] = {Discovery: timedelta(seconds=3600), Revocations: timedelta(seconds=300)}


def discovery_file(root: Path, settings: AgentPinSettings, domain: str) -> Path:
    return root / settings.directory / f"{domain}.json"


def revocations_file(root: Path, settings: AgentPinSettings, domain: str) -> Path:
    return root / settings.directory / f"{domain}.revocations.json"


def parse(content: bytes, shape: type[D], domain: str, source: object) -> D:
    try:
        document = msgspec.json.decode(content, type=shape)
    except (ValueError, RecursionError) as error:
        raise RemitError(f"{source} is not a valid AgentPin document: {error}") from None
    if document.entity != domain:
        raise RemitError(f"{source} is about {document.entity[: limits.NAME_CHARS]!r}, and not {domain}")
    return document


class Resolver:
    """Files are read each time, so that a revocation takes effect at once. Downloads are kept for a while."""

    def __init__(self, root: Path, settings: AgentPinSettings) -> None:
        self._root, self._settings = root, settings
        self._kept: dict[str, tuple[datetime, bytes]] = {}

    def documents(self, domain: str) -> tuple[Discovery, Revocations]:
        # The domain comes from a token, so this is checked before it names a file or a host.
        if not self._settings.accepts(domain):
            remedy = "To accept its agents, add it to `trusted` under [agentpin] in remit.toml."
            raise RemitError(f"The domain {domain!r} is not trusted", remedy)
        file = discovery_file(self._root, self._settings, domain)
        discovery = self._load(Discovery, domain, file, f"https://{domain}/.well-known/agent-identity.json")
        file, endpoint = revocations_file(self._root, self._settings, domain), discovery.revocation_endpoint
        if not endpoint and not file.exists():
            return discovery, Revocations(domain)
        return discovery, self._load(Revocations, domain, file, endpoint or "")

    def _load(self, shape: type[D], domain: str, file: Path, address: str) -> D:
        try:
            return parse(read_bytes(file, limits.AGENTPIN_BYTES), shape, domain, file)
        except FileNotFoundError:
            pass
        until, content = self._kept.get(address, (None, b""))
        if until and times.now() < until:
            return parse(content, shape, domain, address)
        remedy = "Run `remit agentpin init`." if domain == self._settings.domain else f"Save a copy as {file}."
        if not re.fullmatch(rf"https://(?:[a-z0-9-]+\.)*{re.escape(domain)}/[!-~]*", address):
            raise RemitError(f"The revocation list of {domain} is not at an HTTPS address in that domain", remedy)
        try:
            content = fetch(address)
        except RemitError as error:
            raise RemitError(error.problem, remedy) from None
        document = parse(content, shape, domain, address)
        self._kept[address] = times.now() + _KEPT_FOR[shape], content
        return document
