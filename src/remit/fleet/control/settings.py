"""The control plane's settings, which come from REMIT_FLEET_* variables. docs/fleet-runbook.md explains each."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from remit.core.addresses import is_loopback
from remit.core.errors import RemitError
from remit.core.files import create_secret, read_secret
from remit.core.home import Home
from remit.secrets.keys import read_credential

_PREFIX = "REMIT_FLEET_"
_NEEDED = ("DATABASE_URL", "URL", "OIDC_ISSUER", "OIDC_CLIENT_ID", "SIGNING_KEYS")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`url` is where people and devices reach it. The first of `seeds` is the signing key, and the rest are old ones.

    With no `database`, it is the SQLite file `file`. `gateways` has each tenant with an OpenShell gateway it may use.
    """

    is_dev: bool
    url: str
    seeds: tuple[bytes, ...] = field(repr=False)
    database: str = field(default="", repr=False)
    file: Path | None = None
    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    audience: str = ""
    tenant_claim: str = "tenant_id"
    roles_claim: str = "roles"
    gateways: frozenset[tuple[str, str]] = frozenset()
    webhook_url: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)
    model: str = ""
    model_url: str = ""
    model_key: str = field(default="", repr=False)
    heartbeat_seconds: float = 30
    silent_seconds: float = 600


def read_settings(variables: Mapping[str, str], dev_home: Home | None = None, dev_url: str = "") -> Settings:
    """With a `dev_home`, everything is kept there. Otherwise whatever is missing or unsafe is refused, all at once."""

    def given(name: str) -> str:
        path = variables.get(f"{_PREFIX}{name}_FILE")
        return read_credential(path, f"{_PREFIX}{name}_FILE") if path else variables.get(_PREFIX + name, "").strip()

    def seconds(name: str, default: float) -> float:
        if not re.fullmatch(r"\d{1,6}(\.\d+)?", text := given(name) or str(default)) or not float(text):
            problems.append(f"{_PREFIX}{name} is not a number of seconds")
            return default
        return float(text)

    problems = [] if dev_home else [f"{_PREFIX}{name} is not set" for name in _NEEDED if not given(name)]
    keys, pairs = re.findall(r"[^\s,]+", given("SIGNING_KEYS")), re.findall(r"[^\s,]+", given("GATEWAYS"))
    if not all(re.fullmatch(r"[0-9a-fA-F]{64}", each) and len(set(each)) > 7 for each in keys):
        problems.append(f"{_PREFIX}SIGNING_KEYS is not a list of keys from `openssl rand -hex 32`")
    if not all("=" in each for each in pairs):
        problems.append(f"{_PREFIX}GATEWAYS is not a list of TENANT=GATEWAY")
    if not dev_home and given("DATABASE_URL") and not given("DATABASE_URL").startswith("postgres"):
        problems.append(f"{_PREFIX}DATABASE_URL is not a PostgreSQL URL")
    urls = (
        name
        for name in ("URL", "OIDC_ISSUER", "WEBHOOK_URL", "MODEL_URL")
        if given(name) and not _is_private(given(name))
    )
    problems += (f"{_PREFIX}{name} is not https, or http on loopback" for name in urls)
    if given("WEBHOOK_URL") and not given("WEBHOOK_SECRET"):
        problems.append(f"{_PREFIX}WEBHOOK_SECRET is not set")
    heartbeat, silent = seconds("HEARTBEAT_SECONDS", 30), seconds("SILENT_SECONDS", 600)
    if problems:
        raise RemitError(
            f"It will not start: {'; '.join(problems)}", "See `remit docs fleet-runbook`, or try it with --dev."
        )
    return Settings(
        is_dev=dev_home is not None,
        url=dev_url if dev_home else given("URL").rstrip("/"),
        seeds=(_dev_seed(dev_home),) if dev_home else tuple(map(bytes.fromhex, keys)),
        database="" if dev_home else given("DATABASE_URL"),
        file=dev_home.root / "fleet-dev" / "fleet.db" if dev_home else None,
        issuer=given("OIDC_ISSUER"),
        client_id=given("OIDC_CLIENT_ID"),
        client_secret=given("OIDC_CLIENT_SECRET"),
        audience=given("OIDC_AUDIENCE") or given("OIDC_CLIENT_ID"),
        tenant_claim=given("TENANT_CLAIM") or "tenant_id",
        roles_claim=given("ROLES_CLAIM") or "roles",
        gateways=frozenset((tenant, gateway) for tenant, _, gateway in (each.partition("=") for each in pairs)),
        webhook_url=given("WEBHOOK_URL"),
        webhook_secret=given("WEBHOOK_SECRET"),
        model=given("MODEL"),
        model_url=given("MODEL_URL").rstrip("/"),
        model_key=given("MODEL_KEY"),
        heartbeat_seconds=heartbeat,
        silent_seconds=silent,
    )


def _is_private(url: str) -> bool:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        return (
            bool(parts.hostname) if parts.scheme == "https" else parts.scheme == "http" and is_loopback(parts.hostname)
        )
    return False


def _dev_seed(home: Home) -> bytes:
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path := home.root / "fleet-dev" / "signing").parent.mkdir(mode=0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        create_secret(path)
    return read_secret(path)
