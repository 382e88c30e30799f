"""What an OpenShell gateway refuses, what its proxy lets through, and certificates for the stand-in."""

import datetime
import ipaddress
import itertools
import re

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from openshell._proto import sandbox_pb2 as schema

_READING = {"GET", "HEAD", "OPTIONS"}


class RefusalError(Exception):
    pass


def require(condition, message, code=grpc.StatusCode.INVALID_ARGUMENT):
    if not condition:
        raise RefusalError(code, message)


def check_creation(request):
    require(request.HasField("spec"), "spec is required")
    require(len(request.name) <= 19 and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", request.name), "name is not a label")
    for text in (*request.labels, *request.labels.values()):
        require(re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", text), "invalid label")
    check_policy(request.spec.policy)


def check_policy(policy):
    require(policy.ByteSize() <= 262_144, "policy is too large")
    for name in (policy.process.run_as_user, policy.process.run_as_group):
        require(name in ("", "sandbox") or (name.isdecimal() and int(name)), "invalid process identity")
    paths = [*policy.filesystem.read_only, *policy.filesystem.read_write]
    require(len(paths) <= 256, "too many paths")
    require(all(path.startswith("/") and ".." not in path.split("/") for path in paths), "path is not absolute")
    require(all(path.strip("/") for path in policy.filesystem.read_write), "path is overly broad")
    require(not any(key.startswith("_provider_") for key in policy.network_policies), "reserved '_provider_' prefix")
    endpoints = [each for rule in policy.network_policies.values() for each in rule.endpoints]
    for each in endpoints:
        first, *rest = each.host.split(".")
        require(each.host.strip() or each.allowed_ips, "endpoint has no host")
        require(all(0 < port < 65536 for port in each.ports or [each.port]), "endpoint has no valid port")
        require(first not in ("*", "**") or len(rest) > 1, "wildcard for a top-level domain")
        require(first == "**" or "**" not in first, "invalid host wildcard")
        require(all(label == "*" or "*" not in label for label in rest), "invalid host wildcard")
        require(not (each.access and each.rules), "rules and access are mutually exclusive")
        require(each.protocol != "rest" or each.access or each.rules, "protocol requires rules or access")
    for one, other in itertools.combinations((each for each in endpoints if each.protocol), 2):
        is_shared = one.host == other.host and {*(one.ports or [one.port])} & {*(other.ports or [other.port])}
        agree = all(getattr(one, key) == getattr(other, key) for key in ("enforcement", "allow_encoded_slash", "tls"))
        require(agree or not is_shared, "network endpoint ambiguity", grpc.StatusCode.FAILED_PRECONDITION)


def check_static(created, policy):
    """Paths may be added, though a running sandbox never gets them."""
    before, after = created.filesystem, policy.filesystem
    is_kept = {*before.read_only} <= {*after.read_only} and {*before.read_write} <= {*after.read_write}
    require(is_kept and before.include_workdir == after.include_workdir, "filesystem cannot change on a live sandbox")
    require(created.landlock == policy.landlock, "landlock policy cannot be changed on a live sandbox")
    require(created.process == policy.process, "process policy cannot be changed on a live sandbox")


def check_command(request):
    require(0 < len(request.command) <= 1024, "command is required")
    require(all(len(word.encode()) <= 32_768 and "\0" not in word for word in request.command), "invalid argument")
    for name, value in request.environment.items():
        require(re.fullmatch(r"(?!OPENSHELL_)[A-Za-z_]\w*", name) and not re.search("[\0\r\n]", value), "environment")


def lets_through(policy, host, port, method, program="/usr/bin/curl"):
    """Whether the sandbox's proxy would pass this. With no `method`, it is not HTTP."""
    fitting = [
        endpoint
        for rule in policy.network_policies.values()
        if any(_fits(each.path, program, "/") for each in rule.binaries)
        for endpoint in rule.endpoints
        if port in (endpoint.ports or [endpoint.port]) and _fits(endpoint.host.lower() or "**", host.lower(), ".")
    ]
    inspecting = [each for each in fitting if each.enforcement == schema.NETWORK_ENFORCEMENT_MODE_ENFORCE]
    if not inspecting:
        return bool(fitting)
    is_full = any(each.access == schema.NETWORK_ACCESS_PRESET_FULL for each in inspecting)
    return method in _READING or (is_full and method is not None)


def _fits(pattern, text, separator):
    stars = {"**": ".*", "*": f"[^{separator}]*"}
    return re.fullmatch("".join(stars.get(each) or re.escape(each) for each in re.split(r"(\*\*?)", pattern)), text)


def issue_certificates(folder):
    """Write a client's ca.crt, tls.crt and tls.key, and return credentials for a server that demands them."""
    now, pem = datetime.datetime.now(datetime.UTC), serialization.Encoding.PEM
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("authority", "server", "client")}
    names = {name: x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]) for name in keys}
    here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])

    def certificate(name):
        hour, serial = datetime.timedelta(hours=1), x509.random_serial_number()
        builder = x509.CertificateBuilder(
            names["authority"], names[name], keys[name].public_key(), serial, now - hour, now + hour
        )
        builder = builder.add_extension(x509.BasicConstraints(name == "authority", None), critical=True)
        return builder.add_extension(here, critical=False).sign(keys["authority"], hashes.SHA256()).public_bytes(pem)

    def key(name):
        return keys[name].private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())

    folder.mkdir()
    authority = certificate("authority")
    for name, data in {"ca.crt": authority, "tls.crt": certificate("client"), "tls.key": key("client")}.items():
        (folder / name).write_bytes(data)
    return grpc.ssl_server_credentials([(key("server"), certificate("server"))], authority, require_client_auth=True)
