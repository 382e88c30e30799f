"""One server's entry in a config: what it starts or reaches, and what it looks like behind the proxy."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from remit.core import limits
from remit.core.addresses import is_loopback
from remit.core.home import Home
from remit.hosts.mcp_configs import Entry
from remit.mcp.targets import Target, read_headers

# Python ignores the variables and the folder that the entry sets for the server.
_LAUNCH = ["-E", "-P", "-m", "remit"]
_ADDRESS_KEYS = ("httpUrl", "serverUrl", "url")
_HEADER_KEYS = ("headers", "http_headers")
_TRANSPORT_KEYS = ("type", "transport")
# With any of these the client signs in or secures the connection itself, which the proxy cannot do for it.
_CLIENTS_OWN = re.compile(r"auth|token|scopes|helper|env_http_headers|ssl|cert", re.IGNORECASE)
_HEADER_VARIABLE = "REMIT_MCP_HEADER_"
_REFERENCE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Proxied(NamedTuple):
    """The proxy's command line, taken apart."""

    options: list[tuple[str, str]]
    command: list[str]

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]


def proxied(fields: Mapping[str, Any]) -> Proxied | None:
    """Read an entry that starts the proxy, whether `wrap` or a person wrote it."""
    words = _command(fields)
    start = next((at for at, word in enumerate(words[:6]) if os.path.basename(word) == "remit"), None)
    if start is None or words[start + 1 : start + 3] != ["mcp", "proxy"]:
        return None
    rest, options = words[start + 3 :], list[tuple[str, str]]()
    while rest and rest[0].startswith("--") and (word := rest.pop(0)) != "--":
        name, equals, value = word.partition("=")
        options.append((name, value if equals or not rest else rest.pop(0)))
    return Proxied(options, rest)


def target_of(entry: Entry, environment: Mapping[str, str]) -> Target:
    """Return the server itself, behind any proxy, with `${NAME}` filled in as clients do."""

    def filled(text: Any) -> str:
        known = {"workspaceFolder": entry.project or "", "userHome": environment.get("HOME", ""), **environment}
        return _REFERENCE.sub(lambda found: known.get(found[1]) or found[2] or found[0], str(text))

    fields = _unwrapped(entry.fields, "url", "headers", "http")
    variables, given, address = fields.get("env"), _first(fields, _HEADER_KEYS), _first(fields, _ADDRESS_KEYS)
    command = [filled(word) for word in _command(fields)]
    return Target(
        command,
        filled(address) if address and not command else None,
        {str(name): filled(value) for name, value in given.items()} if isinstance(given, dict) else {},
        {str(name): filled(value) for name, value in variables.items()} if isinstance(variables, dict) else {},
        filled(fields["cwd"]) if fields.get("cwd") else entry.project,
    )


def obstacle(entry: Entry, *, is_named: bool) -> str | None:
    """Say why a server is not to be wrapped, if it is not."""
    fields, address = entry.fields, _first(entry.fields, _ADDRESS_KEYS)
    if not 0 < len(entry.name) <= limits.MCP_SERVER_CHARS:
        return f"its name is not 1 to {limits.MCP_SERVER_CHARS} characters long"
    if not isinstance(fields.get("env") or {}, dict) or not isinstance(_first(fields, _HEADER_KEYS) or {}, dict):
        return "its `env` or `headers` is not a table"
    if "command" in fields:
        command, arguments = fields["command"], fields.get("args") or []
        if not (isinstance(command, str) and command and isinstance(arguments, list)):
            return "its `command` is not text, or its `args` is not a list"
        is_line = not arguments and " " in command and not os.path.exists(command)
        return "its `command` has the arguments in it. Move them to `args`" if is_line else None
    if not isinstance(address, str):
        return "it has no command and no address"
    transport = str(_first(fields, _TRANSPORT_KEYS) or "").lower()
    if transport in ("sse", "ws") or re.search(r"^ws|/sse/?(?:$|\?)", address):
        return "it uses neither stdio nor Streamable HTTP"
    if key := next((key for key in map(str, fields) if _CLIENTS_OWN.search(key)), None):
        return f"it relies on the client for `{key}`"
    if not (is_named or _first(fields, _HEADER_KEYS) or _is_local(address)):
        return "it may need the client to sign in. If it does not, name it with --server"
    return None


def wrapped(entry: Entry, home: Home, options: Sequence[str]) -> dict[str, Any]:
    fields = dict(entry.fields)
    client = ["--host", entry.location.client] if entry.location.client else []
    name = [f"--name={entry.name}"] if entry.name.startswith("-") else ["--name", entry.name]
    words = [*_LAUNCH, "mcp", "proxy", *name, *client, "--state", str(home.root), *options]
    if "command" in fields:
        return fields | {
            "command": sys.executable,
            "args": [*words, "--", fields["command"], *(fields.get("args") or ())],
        }
    words += ["--url", _first(fields, _ADDRESS_KEYS)]
    # Any user can read a command line, so tokens go in variables.
    for number, (header, value) in enumerate((_first(fields, _HEADER_KEYS) or {}).items(), 1):
        fields["env"] = (fields.get("env") or {}) | {f"{_HEADER_VARIABLE}{number}": str(value)}
        words += ["--header-from", f"{header}={_HEADER_VARIABLE}{number}"]
    kept = {key: value for key, value in fields.items() if key not in (*_ADDRESS_KEYS, *_HEADER_KEYS)}
    return kept | {key: "stdio" for key in _TRANSPORT_KEYS if key in kept} | {"command": sys.executable, "args": words}


def restored(entry: Entry) -> dict[str, Any]:
    """Work out an entry as it was from the proxy's command line alone, in the words of its client."""
    client = entry.location.client or ""
    address = {"gemini-cli": "httpUrl", "windsurf": "serverUrl"}.get(client, "url")
    transport = "streamable-http" if client == "openclaw" else "http"
    return _unwrapped(entry.fields, address, "http_headers" if client == "codex" else "headers", transport)


def _unwrapped(fields: dict[str, Any], address_key: str, headers_key: str, transport: str) -> dict[str, Any]:
    proxy = proxied(fields)
    if proxy is None or not (proxy.command or proxy.values("--url")):
        return fields
    kept = {key: value for key, value in fields.items() if key not in ("command", "args")}
    if proxy.command:
        arguments = fields["args"][len(fields["args"]) - len(proxy.command) + 1 :]
        return kept | {"command": proxy.command[0]} | ({"args": arguments} if arguments else {})
    variables = kept.pop("env") if isinstance(kept.get("env"), dict) else {}
    pairs = proxy.values("--header-from")
    values = {name: f"${{{name}}}" for name in (pair.partition("=")[2] for pair in pairs)}
    given = read_headers(
        proxy.values("--header"), pairs, values | {name: str(each) for name, each in variables.items()}
    )
    others = {name: value for name, value in variables.items() if not str(name).startswith(_HEADER_VARIABLE)}
    kept |= {key: transport for key in _TRANSPORT_KEYS if key in kept} | {address_key: proxy.values("--url")[-1]}
    return kept | ({headers_key: given} if given else {}) | ({"env": others} if others else {})


def _command(fields: Mapping[str, Any]) -> list[str]:
    command, arguments = fields.get("command"), fields.get("args")
    return [command, *map(str, arguments if isinstance(arguments, list) else ())] if isinstance(command, str) else []


def _first(fields: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _is_local(address: str) -> bool:
    try:
        return is_loopback(urlsplit(address).hostname)
    except ValueError:
        return False
