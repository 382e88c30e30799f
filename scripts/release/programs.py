"""Runs the programs that a release is made with."""

import subprocess
from pathlib import Path

from remit.core.errors import RemitError


def run(what: str, *argv: str | Path, folder: Path | None = None) -> str:
    """Return what it printed, or raise `RemitError` with the end of its complaint."""
    done = subprocess.run(argv, cwd=folder, capture_output=True, errors="replace", check=False)
    if done.returncode:
        last = (done.stderr or done.stdout).strip().splitlines()[-3:]
        raise RemitError(f"{what} failed: {' '.join(last).rstrip('.')}")
    return done.stdout
