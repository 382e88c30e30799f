"""An OpenShell policy as lines to compare, as YAML to read, and as a snapshot to put back."""

import base64
import io
import re
from collections.abc import Iterable
from typing import Any

from ruamel.yaml import YAML

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.formats import refuse_newer
from remit.sandbox.openshell.stubs import json_format, message, schema, text_format

Policy = schema.SandboxPolicy

_SNAPSHOT = "remit-openshell-policy/1 "
_INSPECTED: dict[str, Any] = {
    "protocol": "rest",
    # The default only logs what it would refuse.
    "enforcement": schema.NETWORK_ENFORCEMENT_MODE_ENFORCE,
    # npm writes a scoped package's name so. No rule is about paths, so none can be got around with it.
    "allow_encoded_slash": True,
}
# What may pass over a connection to an endpoint.
TRAFFIC = {
    "any traffic": schema.NetworkEndpoint(),
    "any HTTP": schema.NetworkEndpoint(access=schema.NETWORK_ACCESS_PRESET_FULL, **_INSPECTED),
    "GET, HEAD and OPTIONS": schema.NetworkEndpoint(access=schema.NETWORK_ACCESS_PRESET_READ_ONLY, **_INSPECTED),
}


def described(policy: Policy) -> tuple[str, ...]:
    """One line for each host and port. Rules' names and order change nothing that is allowed, and are left out."""
    lines = set()
    for rule in policy.network_policies.values():
        programs = ", ".join(sorted({_plain(each.path) + _rest(each, "path") for each in rule.binaries})) or "no binary"
        more = _rest(rule, "name", "endpoints", "binaries")
        for endpoint in rule.endpoints:
            for port in endpoint.ports or [endpoint.port]:
                host = _plain(endpoint.host.lower()) if endpoint.host else "any host"
                lines.add(f"{host}:{port} for {programs}{more}: {_traffic(endpoint)}")
    return tuple(sorted(lines))


def digest_of_rules(rules: Iterable[str]) -> str:
    return digest_of("\n".join(("remit-openshell-rules/1", *rules)))


def difference(wanted: Iterable[str], found: Iterable[str]) -> str:
    """Say which rules are missing, and which are extra."""
    parts = {"missing": sorted({*wanted} - {*found}), "extra": sorted({*found} - {*wanted})}
    return "; ".join(
        f"{word}: {' | '.join(lines[:3])}" + f" and {len(lines) - 3:,} more" * (len(lines) > 3)
        for word, lines in parts.items()
        if lines
    )


def as_yaml(policy: Policy) -> str:
    """With the names that a policy file has."""
    table = _spelled(json_format.MessageToDict(policy, preserving_proto_field_name=True))
    table = {"filesystem_policy" if key == "filesystem" else key: value for key, value in table.items()}
    table["network_policies"] = dict(sorted(table.get("network_policies", {}).items()))
    writer, text = YAML(pure=True), io.StringIO()
    writer.indent(sequence=4, offset=2)
    writer.dump(table, text)
    return text.getvalue()


def snapshot_of(policy: Policy) -> str:
    """The message's own bytes, since a newer gateway's fields would be lost in any other form."""
    return _SNAPSHOT + base64.b64encode(policy.SerializeToString(deterministic=True)).decode()


def from_snapshot(snapshot: str) -> Policy:
    refuse_newer(snapshot[:64].encode(errors="replace"), "The snapshot of an OpenShell policy")
    try:
        if not snapshot.startswith(_SNAPSHOT) or not len(_SNAPSHOT) < len(snapshot) <= 2 * limits.OPENSHELL_REPLY_BYTES:
            raise ValueError
        return Policy.FromString(base64.b64decode(snapshot.removeprefix(_SNAPSHOT), validate=True))
    except (ValueError, message.DecodeError):
        raise RemitError("That is not a snapshot of an OpenShell policy", "Use one that remit has read.") from None


def static_changes(before: Policy, after: Policy) -> list[str]:
    """The gateway stores added paths, but a running sandbox never gets them. So they count as a change too."""
    return [name for name in ("filesystem", "landlock", "process") if getattr(before, name) != getattr(after, name)]


def _traffic(endpoint: schema.NetworkEndpoint) -> str:
    # The gateway sets the last itself.
    rest = _rest(endpoint, "host", "port", "ports", "provider_credentialed")
    return next((words for words, known in TRAFFIC.items() if _rest(known) == rest), rest.strip())


def _rest(whole: message.Message, *known: str) -> str:
    """All other fields, even those that these stubs do not have: any of them could widen a rule."""
    rest = type(whole)()
    rest.CopyFrom(whole)
    for name in known:
        rest.ClearField(name)
    text = text_format.MessageToString(rest, as_one_line=True, as_utf8=False, print_unknown_fields=True)
    return f" {{{text}}}" if text else ""


def _plain(text: str) -> str:
    """Quoted if it could be taken for a line's own punctuation."""
    return text if re.fullmatch(r"[\w.*/+@-]+", text, re.ASCII) else ascii(text)


def _spelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spelled(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_spelled, value))
    found = isinstance(value, str) and re.fullmatch(r"NETWORK_[A-Z]+_(?:MODE|PRESET)_(\w+)", value)
    return found[1].lower().replace("_", "-") if found else value
