"""Checks a release: a folder of files, their checksums, and an SSH signature over those."""

import hashlib
import os
import platform
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes, read_text

SUMS = "SHA256SUMS"
SIGNATURE = "SHA256SUMS.sig"
# What the same key signs for git or SSH cannot pass for a release.
NAMESPACE = "remit-release"

_SUM = re.compile(r"([0-9a-f]{64})  (\w[\w.+-]*)", re.ASCII)
_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-\S+[ \t]+[A-Za-z0-9+/=]+)(?:[ \t].*)?")
_REMEDY = "Do not install it. Get the release again."


def is_release(path: str) -> bool:
    return any(os.path.lexists(os.path.join(path, name)) for name in (SUMS, SIGNATURE))


def this_platform() -> str:
    """Name what an offline bundle's wheels are built for."""
    return f"{sys.implementation.cache_tag}-{sys.platform}-{platform.machine()}"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify(folder: Path, key: Path) -> dict[str, str]:
    """Return each file's checksum, raising `RemitError` unless the folder holds exactly what `key` signed."""
    found = {each.name: each for each in folder.iterdir()}
    for name in (name for name in (SUMS, SIGNATURE) if name not in found):
        raise RemitError(f"{folder} has no {name}", _REMEDY)
    for path in (path for path in found.values() if not stat.S_ISREG(path.lstat().st_mode)):
        raise RemitError(f"{path} is not a regular file, and so is no part of the release", _REMEDY)
    sums = read_bytes(folder / SUMS, limits.SETTINGS_BYTES)
    _check_signature(sums, folder / SIGNATURE, key)
    signed = {}
    for number, line in enumerate(sums.decode(errors="replace").splitlines(), 1):
        if not (parts := _SUM.fullmatch(line)):
            raise RemitError(f"{folder / SUMS}:{number}: this is not a checksum and a file's name", _REMEDY)
        signed[parts[2]] = parts[1]
    for name in sorted(signed.keys() - found.keys()):
        raise RemitError(f"{folder / name} is missing", _REMEDY)
    for name in sorted(found.keys() - signed.keys() - {SUMS, SIGNATURE}):
        raise RemitError(f"{folder / name} is no part of the signed release", "Move it away, and try again.")
    for name, expected in signed.items():
        _check_sum(folder / name, expected, folder / name)
    return signed


def unpack(folder: Path, key: Path, into: Path) -> tuple[Path, Path | None]:
    """Verify a release. Return a copy of its wheel, and its dependencies' folder if it has a bundle that fits here."""
    signed = verify(folder, key)

    def copy_of(ending: str) -> Path | None:
        for name in (name for name in signed if name.endswith(ending)):
            # The folder may have changed since, so what is installed is a copy that is checked again.
            _check_sum(shutil.copyfile(folder / name, into / name), signed[name], folder / name)
            return into / name
        return None

    if (wheel := copy_of(".whl")) is None:
        raise RemitError(f"{folder} has no wheel", _REMEDY)
    if (bundle := copy_of(f"-{this_platform()}.zip")) is None:
        return wheel, None
    with zipfile.ZipFile(bundle) as archive:
        archive.extractall(into)
    return wheel, into / bundle.stem / "wheels"


def ssh_keygen() -> str:
    if found := shutil.which("ssh-keygen"):
        return found
    raise RemitError("There is no ssh-keygen here", "Install OpenSSH 8.1 or later.")


def _check_sum(path: Path, expected: str, title: Path) -> None:
    if checksum(path) != expected:
        raise RemitError(f"{title} has been changed since it was signed", _REMEDY)


def _check_signature(sums: bytes, signature: Path, key: Path) -> None:
    lines = [line.strip() for line in read_text(key, limits.SETTINGS_BYTES).splitlines()]
    keys = [_PUBLIC_KEY.fullmatch(line) for line in lines if line and not line.startswith("#")]
    if not (keys and all(keys)):
        raise RemitError(f"{key} is not an SSH public key", "Give the .pub file of the key that signs releases.")
    with tempfile.NamedTemporaryFile("w") as signers:
        signers.writelines(f"remit {each[1]}\n" for each in keys if each)
        signers.flush()
        argv = [ssh_keygen(), "-Y", "verify", "-f", signers.name, "-I", "remit", "-n", NAMESPACE, "-s", str(signature)]
        done = subprocess.run(argv, input=sums, capture_output=True, check=False)
    if done.returncode:
        raise RemitError(f"The checksums in {signature.parent} were not signed by the key in {key}", _REMEDY)
