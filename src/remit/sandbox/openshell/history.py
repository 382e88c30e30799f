"""The policies that `remit openshell apply` has replaced, so that each change can be rolled back, newest first."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home


class Step(Struct, frozen=True):
    """`snapshot` is the policy before the change. `after` is the digest of the rules that the change put there."""

    revision: int
    snapshot: str
    after: str


class _Saved(Struct):
    format: Literal["remit-openshell-history/1"]
    steps: list[Step]


def steps(home: Home, sandbox_id: str) -> list[Step]:
    path = _path(home, sandbox_id)
    try:
        most = 2 * limits.OPENSHELL_SNAPSHOTS * limits.OPENSHELL_REPLY_BYTES
        refuse_newer(data := read_bytes(path, most), path)
        return msgspec.json.decode(data, type=_Saved).steps
    except FileNotFoundError:
        return []
    except msgspec.DecodeError:
        raise RemitError(f"{path} is damaged", "Delete it. The changes in it can then not be rolled back.") from None


def keep(home: Home, sandbox_id: str, kept: list[Step]) -> None:
    (path := _path(home, sandbox_id)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    saved = _Saved("remit-openshell-history/1", kept[-limits.OPENSHELL_SNAPSHOTS :])
    write_atomically(path, msgspec.json.encode(saved))


def _path(home: Home, sandbox_id: str) -> Path:
    """By id and not by name, so that another sandbox of the same name has no history."""
    return home.openshell / "history" / f"{digest_of(sandbox_id)[7:39]}.json"
