import os
import sys
from pathlib import Path

import pytest


@pytest.fixture
def managed(protected):
    """A user whose service manager is the stand-in."""
    (programs := protected.home / "bin").mkdir()
    for name in ("systemctl", "launchctl"):
        (programs / name).write_text(
            f'#!/bin/sh\nexec {sys.executable} -I {Path(__file__).parents[1]}/support/service_manager.py {name} "$@"\n'
        )
        (programs / name).chmod(0o755)
    protected.environment["PATH"] = f"{programs}:{os.defpath}"
    return protected
