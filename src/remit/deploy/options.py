"""What the user says about a deployment. Each value ends up in a command or a Dockerfile, so each has a form."""

import ipaddress
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from remit.core import limits
from remit.core.errors import UsageError

Target = Literal["local", "cloudrun", "aws"]

VARIABLE = r"[A-Z_][A-Z0-9_]{0,159}"
_FORMS = {
    "name": (r"[a-z][a-z0-9-]{4,28}[a-z0-9]", "6 to 30 lower-case letters, digits and hyphens"),
    "region": (r"[a-z]{2,20}(?:-[a-z0-9]{1,20}){1,3}", "a region, such as europe-west1 or eu-west-1"),
    "project": (r"[a-z][a-z0-9-]{4,28}[a-z0-9]", "the id of a Google Cloud project"),
    "nfs": (r"[a-z0-9][a-z0-9.-]{0,252}:/[\w./-]{0,255}", "HOST:/SHARE"),
    "subnet": (r"[a-z][a-z0-9-]{0,62}", "a subnet's name or id"),
    "base_image": (r"\w[\w./:@-]{0,254}", "the name of an image"),
    "package": (r"[a-z0-9][a-z0-9+.-]{0,127}(?:=[\w.+:~-]{1,64})?", "the name of a Debian package"),
    "secret": (VARIABLE + r"(?:=\w[\w/+.@:-]{0,1023})?", "VARIABLE, or VARIABLE=REFERENCE"),
    "env": (VARIABLE + r"=[^\0]{1,4096}", "VARIABLE=VALUE"),
}
_ONLY = {"publish": ("local",), "region": ("cloudrun", "aws"), "subnet": ("cloudrun", "aws")}
_ONLY |= {"project": ("cloudrun",), "nfs": ("cloudrun",), "allow": ("aws",), "public_ip": ("aws",)}


@dataclass(frozen=True)
class Options:
    name: str = ""
    include: list[Path] = field(default_factory=list)
    secret: list[str] = field(default_factory=list)
    env: list[str] = field(default_factory=list)
    package: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)
    base_image: str = ""
    publish: str = ""
    region: str = ""
    subnet: str = ""
    project: str = ""
    nfs: str = ""
    allow: str = ""
    public_ip: bool = False

    def with_defaults(self, target: Target) -> "Options":
        """Where it goes comes from the user's own variables, and never from a file that an agent could write."""
        keys = (key for key, targets in _ONLY.items() if target in targets and getattr(self, key) == "")
        found: dict[str, Any] = {key: os.environ.get(f"REMIT_DEPLOY_{key.upper()}", "") for key in keys}
        return replace(self, **found)

    def check(self, target: Target) -> None:
        for key, value in vars(self).items():
            values, flag = value if isinstance(value, list) else [value] * bool(value), _flag(key)
            if values and target not in _ONLY.get(key, (target,)):
                raise UsageError(f"{flag} is not for {target}", f"It is for {' and '.join(_ONLY[key])}.")
            if len(values) > limits.DEPLOY_VALUES:
                raise UsageError(f"{flag} is given more than {limits.DEPLOY_VALUES} times")
            # The value is not quoted, since it may be a secret that was given by mistake.
            if key in _FORMS and not all(re.fullmatch(_FORMS[key][0], each, re.ASCII) for each in values):
                raise UsageError(f"{flag} takes {_FORMS[key][1]}")

    def require(self, target: Target, **meanings: str) -> None:
        if missing := [f"{_flag(key)} ({meaning})" for key, meaning in meanings.items() if not getattr(self, key)]:
            raise UsageError(f"{target} needs {', '.join(missing)}", "See `remit docs deploy`.")

    @property
    def references(self) -> dict[str, str]:
        return {name: reference for name, _, reference in (each.partition("=") for each in self.secret)}

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, _, value in (each.partition("=") for each in self.env)}

    @property
    def published(self) -> tuple[ipaddress.IPv4Address, int]:
        host, _, port = (self.publish or "8080").rpartition(":")
        try:
            if 0 < int(port) < 65536:
                return ipaddress.IPv4Address(host or "127.0.0.1"), int(port)
        except ValueError:
            pass
        raise UsageError("--publish takes PORT, or ADDRESS:PORT")


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
