"""Signs and verifies a Skill's folder in SchemaPin's format, which Symbiont uses too."""

import base64
import hashlib
import json
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec import Struct

from remit.authority.folders import skill_entries
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes, read_text, write_atomically
from remit.mcp.schemapin import load_key

FILE = ".schemapin.sig"

_MAKE_KEY = "Make one with: openssl ecparam -name prime256v1 -genkey -noout -out KEY.pem"


class Signature(Struct, kw_only=True):
    schemapin_version: str = "1.3"
    skill_name: str
    skill_hash: str
    signature: str
    signed_at: str = ""
    domain: str
    signer_kid: str = ""
    file_manifest: dict[str, str]


def sign(folder: Path, name: str, key_file: Path, domain: str) -> Signature:
    try:
        key = serialization.load_pem_private_key(read_text(key_file, limits.SCHEMAPIN_BYTES).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise RemitError(f"{key_file} is not a private key in PEM, with no passphrase", _MAKE_KEY) from None
    if not (isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1)):
        raise RemitError(f"The key in {key_file} is not on the curve P-256", _MAKE_KEY)
    if key_file.resolve().is_relative_to(folder.resolve()):
        raise RemitError(f"{key_file} is inside the Skill, and would be published with it", "Move it elsewhere.")
    manifest = _manifest(folder)
    public = key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    signature = Signature(
        skill_name=name,
        skill_hash=f"sha256:{_root(manifest).hex()}",
        signature=base64.b64encode(key.sign(_root(manifest), ec.ECDSA(hashes.SHA256()))).decode(),
        signed_at=times.now().isoformat(),
        domain=domain,
        signer_kid=digest_of(public),
        file_manifest=manifest,
    )
    write_atomically(folder / FILE, json.dumps(msgspec.to_builtins(signature), indent=2).encode() + b"\n", 0o644)
    return signature


def verify(folder: Path, key_source: str) -> str:
    """Return the key's fingerprint, or raise `RemitError`. `key_source` is a file, an HTTPS address or a domain."""
    signature, key = check_manifest(folder), load_key(key_source)
    try:
        signed = base64.b64decode(signature.signature, validate=True)
        key.public.verify(signed, _root(signature.file_manifest), ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, ValueError):
        raise RemitError(f"The Skill was not signed by the key of {key_source}") from None
    return key.fingerprint


def check_manifest(folder: Path) -> Signature:
    """Check that the files are those that the signature lists. That alone says nothing about who signed."""
    try:
        signature = msgspec.json.decode(read_text(folder / FILE, limits.SETTINGS_BYTES), type=Signature)
    except FileNotFoundError:
        raise RemitError(f"The Skill has no {FILE}", "Its author can sign it with `remit skills sign`.") from None
    except (ValueError, RecursionError):
        raise RemitError(f"{FILE} is not a SchemaPin signature") from None
    now, then = _manifest(folder), signature.file_manifest
    if changed := sorted(name for name in now.keys() | then.keys() if now.get(name) != then.get(name)):
        raise RemitError(f"These are not as they were signed: {', '.join(changed[:10])}")
    return signature


def _manifest(folder: Path) -> dict[str, str]:
    found = {}
    for name, entry in sorted(skill_entries(str(folder)), key=lambda each: each[0]):
        if entry.is_symlink():
            raise RemitError(f"{name} is a link, which a signature cannot cover", "Replace it with the file itself.")
        if not entry.is_dir() and entry.name != FILE:
            found[name] = digest_of(name.encode(errors="replace") + read_bytes(Path(entry), limits.SKILL_FILE_BYTES))
    return found


def _root(manifest: dict[str, str]) -> bytes:
    return hashlib.sha256("".join(manifest[name].partition(":")[2] for name in sorted(manifest)).encode()).digest()
