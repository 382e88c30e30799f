"""The gateways that OpenShell's own command has registered. remit only reads its files."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.addresses import is_loopback
from remit.core.errors import RemitError
from remit.core.files import read_bytes

_ADD_ONE = "Register one with `openshell gateway add`."


class Registered(Struct, frozen=True):
    """`certificates` is the folder of ca.crt, tls.crt and tls.key. `problem` says why its entry cannot be read."""

    name: str
    endpoint: str
    auth: str = ""
    certificates: str = ""
    is_active: bool = False
    problem: str = ""


class _Metadata(Struct):
    gateway_endpoint: str
    auth_mode: str | None = None


def gateways() -> list[Registered]:
    """The user's own come before the installer's of the same name."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "openshell")
    system = Path(os.environ.get("OPENSHELL_SYSTEM_GATEWAY_DIR") or "/etc/openshell")
    active = os.environ.get("OPENSHELL_GATEWAY") or _active_in(own) or _active_in(system)
    files = {file.parent.name: file for root in (system, own) for file in root.glob("gateways/*/metadata.json")}
    return [_entry(file, own / "gateways" / name / "mtls", name == active) for name, file in sorted(files.items())]


def find(name_or_endpoint: str) -> Registered:
    """With neither, it is the active one. An endpoint has the certificates of a gateway that is registered there."""
    known = gateways()
    if "://" in name_or_endpoint:
        endpoint = name_or_endpoint.rstrip("/")
        return next((each for each in known if each.endpoint == endpoint), Registered(endpoint, endpoint))
    for each in known:
        if each.name == name_or_endpoint or (each.is_active and not name_or_endpoint):
            return each
    problem = f"is called {name_or_endpoint!r}" if name_or_endpoint else "is active" if known else "is registered"
    remedy = f"Name one of: {', '.join(each.name for each in known)}." if known else _ADD_ONE
    raise RemitError(f"No OpenShell gateway {problem}", remedy)


def address_of(gateway: Registered) -> tuple[str, bool, bool]:
    """Return `host:port`, whether it has TLS, and whether it is on this machine."""
    if gateway.problem:
        raise RemitError(gateway.problem, "Register it again with `openshell gateway add`.")
    found = re.fullmatch(r"(https?)://([\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", gateway.endpoint, re.ASCII)
    if not found or not 0 < int(found[3] or 1) < 65536:
        # It is not quoted, since it may hold a password.
        raise RemitError("That is not a gateway's endpoint", "Write it like https://gateway.example.com:8080.")
    has_tls, is_local = found[1] == "https", is_loopback(urlsplit(gateway.endpoint).hostname)
    return f"{found[2]}:{found[3] or (443 if has_tls else 80)}", has_tls, is_local


def _entry(file: Path, certificates: Path, is_active: bool) -> Registered:
    name = file.parent.name
    try:
        saved = msgspec.json.decode(read_bytes(file, limits.OPENSHELL_SETTINGS_BYTES), type=_Metadata)
    except (OSError, RemitError, ValueError, msgspec.DecodeError):
        return Registered(name, "", is_active=is_active, problem=f"{file} cannot be read")
    endpoint = re.sub(r"(?<=://)[^/]*@", "", saved.gateway_endpoint).rstrip("/")
    auth = saved.auth_mode or ("mtls" if endpoint.startswith("https:") else "plaintext")
    return Registered(name, endpoint, auth, str(certificates), is_active)


def _active_in(folder: Path) -> str:
    try:
        return read_bytes(folder / "active_gateway", limits.OPENSHELL_SETTINGS_BYTES).decode(errors="replace").strip()
    except (OSError, RemitError):
        return ""
