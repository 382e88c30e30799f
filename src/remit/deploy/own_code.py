"""This very remit, for a bundle. It is on no package index, so only its dependencies can be fetched."""

import contextlib
import importlib.metadata
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

import remit
from remit.core.errors import RemitError, UsageError
from remit.core.extras import declared, name_in, own_distribution

_PACKAGE = Path(remit.__file__).parent


def files() -> dict[str, bytes]:
    paths = (path.relative_to(_PACKAGE.parent) for path in sorted(_PACKAGE.rglob("*")) if path.is_file())
    wanted = (path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts))
    return {str(path): (_PACKAGE.parent / path).read_bytes() for path in wanted}


def requirements(extras: Sequence[str]) -> list[str]:
    known = _declared()
    for extra in (each for each in extras if each not in known):
        raise UsageError(f"remit has no extra {extra!r}", f"Use one of: {', '.join(filter(None, known))}.")
    return sorted({line for extra in ("", *extras) for line in known[extra]})


def pins(lines: Iterable[str]) -> list[str]:
    """Return the versions that are installed here, of these and of what they need."""
    waiting, found = list(lines), dict[str, str]()
    while waiting:
        name = name_in(waiting.pop())
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            if name not in found:
                installed = importlib.metadata.distribution(name)
                found[name] = installed.version
                waiting += [each for each in installed.requires or () if "extra" not in each.partition(";")[2]]
    # No index has a local build.
    return [f"{name}=={version}" for name, version in sorted(found.items()) if "+" not in version]


def _declared() -> dict[str, list[str]]:
    """Return the requirements of each extra. A checkout's metadata is only as new as its last install."""
    with contextlib.suppress(OSError, KeyError, tomllib.TOMLDecodeError):
        table = tomllib.loads((_PACKAGE.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        if table["name"] == "remit":
            return {"": table["dependencies"], **table["optional-dependencies"]}
    if (own := own_distribution()) is None:
        raise RemitError("This remit was not installed, so its dependencies are not known", "Install it.")
    return declared(own)
