"""Checks this bundle against its manifest, and then serves its agent. `--help` lists the options.

It needs Python 3.11 or later, and `pip install -r requirements.txt`.
"""

import hashlib
import json
import os
import sys
from pathlib import Path


def digest(path: Path) -> str | None:
    try:
        return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def problem_with(folder: Path) -> str | None:
    """Nothing of the bundle is imported until this has found none."""
    if os.environ.get("REMIT_BUNDLE") not in (None, "", digest(folder / "bundle.json")):
        return "This is not the bundle that REMIT_BUNDLE names"
    try:
        manifest = json.loads((folder / "bundle.json").read_bytes())
        if manifest["format"] != "remit-deployment/1":
            return "bundle.json is in a format that this entry point does not know"
        files = dict(manifest["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return "bundle.json is missing or damaged"
    for name in (name for name, wanted in files.items() if digest(folder / name) != wanted):
        return f"{name} is missing, or has changed since the bundle was made"
    for path in (*(folder / "lib").rglob("*"), *(folder / "project").rglob("*")):
        name = str(path.relative_to(folder))
        if not (path.is_dir() or name in files or path.parent.name == "__pycache__"):
            return f"{name} is not part of the bundle"
    return None


def main() -> None:
    folder = Path(__file__).resolve().parent
    if problem := problem_with(folder):
        sys.exit(f"remit: {problem}. Make it again with `remit deploy`.")
    sys.path.insert(0, str(folder / "lib"))
    try:
        from remit.deploy.starting import start
    except ModuleNotFoundError as error:
        sys.exit(f"remit: {error.name} is not installed. Run `pip install -r {folder / 'requirements.txt'}`.")
    start(folder, sys.argv[1:])


if __name__ == "__main__":
    main()
