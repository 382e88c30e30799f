"""Puts a folder in place, or takes it away, in one step that a crash cannot split."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.files import exchange, sync_folder


def clear_beside(folder: Path) -> Path:
    """Return a free path on the same disk, outside where a host looks for Skills. What a crash left there goes."""
    spare = folder.parent.parent / f".remit-{folder.parent.name}-staging"
    shutil.rmtree(spare, ignore_errors=True)
    return spare


def put(folder: Path, fill: Callable[[Path], None], keep_in: Path | None) -> None:
    """`fill` makes the new folder. What was there before is first copied to `keep_in`."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    spare = clear_beside(folder)
    try:
        fill(spare)
        if folder.exists():
            _keep(folder, keep_in)
            _exchange(spare, folder)
        else:
            spare.rename(folder)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(spare, ignore_errors=True)


def take(folder: Path, keep_in: Path | None) -> None:
    spare = clear_beside(folder)
    with contextlib.suppress(FileNotFoundError):
        _keep(folder, keep_in)
        folder.rename(spare)
    shutil.rmtree(spare, ignore_errors=True)


def _keep(folder: Path, keep_in: Path | None) -> None:
    if keep_in:
        keep_in.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copytree(folder, keep_in, symlinks=True)


def _exchange(first: Path, second: Path) -> None:
    try:
        exchange(first, second)
    except OSError as error:
        problem = f"{second} cannot be replaced in one step: {error.strerror}"
        raise RemitError(problem, "Run `remit skills remove`, and then `add`.") from None
