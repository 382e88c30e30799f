"""A microVM's options, under Symbiont's names: those of `firecracker.toml`, and over them those that were given."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.documents import Document, check_ranges
from remit.core.errors import UsageError
from remit.core.files import read_text

_IDS = (1, 2**32 - 2)


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    kernel_image_path: str = ""
    kernel_sha256: str = ""
    rootfs_path: str = ""
    rootfs_sha256: str = ""
    rootfs_read_only: bool = True
    vcpus: int = 1
    mem_mib: int = 512
    firecracker_binary: str = "firecracker"
    jailer_binary: str = ""
    jailer_uid: int = 65534
    jailer_gid: int = 65534
    watchdog: bool = True

    def __post_init__(self) -> None:
        check_ranges(self, vcpus=(1, 32), mem_mib=(64, 1_048_576), jailer_uid=_IDS, jailer_gid=_IDS)
        if self.vcpus > 1 and self.vcpus % 2:
            raise ValueError("It must be 1 or an even number")
        for digest in filter(None, (self.kernel_sha256, self.rootfs_sha256)):
            if not re.fullmatch(r"(?:sha256:)?[0-9a-fA-F]{64}", digest):
                raise ValueError("It must be the 64 hex digits that `sha256sum` prints")


def load(file: Path, given: Mapping[str, str]) -> Settings:
    chosen = _saved(file)
    for name, value in given.items():
        if problem := _problem(name, value):
            raise UsageError(f"The option {name} cannot be {value!r}", f"{problem}.")
        chosen[name] = os.path.abspath(os.path.expanduser(value)) if _is_path(name, value) else value
    return msgspec.convert(chosen, Settings, strict=False)


def _saved(file: Path) -> dict[str, Any]:
    try:
        document = Document(read_text(file, limits.DOCUMENT_BYTES), str(file), "Correct that line.")
    except FileNotFoundError:
        return {}
    document.take_format(table := document.table)
    # A table pasted from symbiont.toml has its heading.
    for heading in ("sandbox", "firecracker"):
        table = table[heading] if isinstance(table.get(heading), dict) else table
        document.take_format(table)
    for name, value in table.items():
        if name not in Settings.__struct_fields__:
            known = ", ".join(Settings.__struct_fields__)
            raise document.error((name,), f"There is no key `{name}`", f"Use one of: {known}.")
        if problem := _problem(name, value):
            raise document.error((name,), f"`{name}` cannot be {value!r}", f"{problem}.")
        if _is_path(name, value):
            table[name] = os.path.join(file.parent, os.path.expanduser(value))
    return table


def _problem(name: str, value: object) -> str:
    try:
        msgspec.convert({name: value}, Settings, strict=False)
    except msgspec.ValidationError as error:
        return str(error).partition(" - at ")[0]
    return "It cannot hold a NUL" if isinstance(value, str) and "\0" in value else ""


def _is_path(name: str, value: Any) -> bool:
    return bool(value) and (name.endswith("_path") or (name.endswith("_binary") and "/" in value))
