"""Secrets in the KV engine of Vault or OpenBao, at Symbiont's paths: `agents/AGENT/secrets/NAME`."""

import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from remit.core import limits
from remit.core.errors import RemitError
from remit.secrets.names import folded
from remit.secrets.server import ForbiddenError, Server
from remit.secrets.settings import Settings
from remit.secrets.store import Store


class VaultStore(Store):
    def __init__(self, settings: Settings) -> None:
        self._server = Server(settings)
        self._mount, self._is_versioned = settings.mount_path.strip("/"), settings.api_version == "v2"
        self._seconds = settings.common.cache_ttl_seconds * settings.common.enable_cache
        # In memory only. What was absent is asked for again, so that a secret works as soon as it is set.
        self._cache: dict[tuple[str, str], tuple[float, dict[str, Any]]] = {}
        self.title = f"Vault at {self._server.address}"

    def get(self, namespace: str, name: str) -> str | None:
        return self.get_field(namespace, name, "")

    def get_field(self, namespace: str, name: str, field: str) -> str | None:
        fields = self._fields(namespace, name)
        if fields is None:
            return None
        for each in [field] if field else ["value", "content"]:
            if (value := fields.get(each)) is not None:
                return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        raise RemitError(
            f"{name} has no field `{field or 'value'}` in Vault",
            f"Refer to it as vault://{name}#FIELD, with one of: {', '.join(sorted(fields)[:20])}.",
        )

    def names(self, namespace: str | None = None) -> list[tuple[str, str]]:
        agents = [namespace] if namespace else [unquote(key[:-1]) for key in self._keys("agents") if key.endswith("/")]
        folders, found = [(agent, "") for agent in agents], list[tuple[str, str]]()
        for count, (agent, folder) in enumerate(folders):
            if count >= limits.VAULT_FOLDERS:
                raise RemitError(f"Vault has over {limits.VAULT_FOLDERS:,} folders of secrets", "Pass --agent.")
            for key in self._keys(_path(agent, folder).rstrip("/")):
                (folders if key.endswith("/") else found).append((agent, folder + key))
        return found

    def put(self, namespace: str, values: dict[str, str]) -> None:
        self._cache.clear()
        for name, value in values.items():
            # Whatever else is kept beside the value stays.
            spelling, fields = self._locate(namespace, name) or (name, {})
            fields = fields | {"value": value}
            body = {"data": fields} if self._is_versioned else fields
            self._server.ask("POST", self._under("data", _path(namespace, spelling)), body)

    def remove(self, namespace: str, name: str) -> None:
        """Every version goes."""
        self._cache.clear()
        self._server.ask("DELETE", self._under("metadata", _path(namespace, name)))

    def _fields(self, namespace: str, name: str) -> dict[str, Any] | None:
        now = time.monotonic()
        self._cache = {key: kept for key, kept in self._cache.copy().items() if kept[0] > now}
        if kept := self._cache.get((namespace, name)):
            return kept[1]
        found = self._locate(namespace, name)
        if found and self._seconds:
            self._cache[namespace, name] = now + self._seconds, found[1]
        return found[1] if found else None

    def _locate(self, namespace: str, name: str) -> tuple[str, dict[str, Any]] | None:
        """Vault's paths are exact, so a variable's spellings are tried too. A policy need not cover those."""
        for spelling in dict.fromkeys((name, folded(name), folded(name).lower())):
            with suppress(*[ForbiddenError] * (spelling != name)):
                data = self._server.ask("GET", self._under("data", _path(namespace, spelling)))
                fields = data.get("data") if data and self._is_versioned else data
                if isinstance(fields, dict):
                    return spelling, fields
        return None

    def _keys(self, path: str) -> list[str]:
        keys = (self._server.ask("GET", self._under("metadata", path) + "?list=true") or {}).get("keys")
        return list(map(str, keys)) if isinstance(keys, list) else []

    def _under(self, section: str, path: str) -> str:
        return quote(f"{self._mount}/{section}/{path}" if self._is_versioned else f"{self._mount}/{path}", safe="/:")


def _path(agent: str, name: str) -> str:
    """An agent's name stays one step of the path, whatever is in it."""
    step = quote(agent, safe=":", errors="surrogatepass")
    step = step.replace(".", "%2E") if ".." in step or step == "." else step
    return f"agents/{step or '%00'}/secrets/{name}"
