"""This very remit, for a bundle. It is on no package index, so only its dependencies can be fetched."""

import contextlib
import importlib.metadata
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

import remit
from remit.core.errors import RemitError, UsageError

_PACKAGE = Path(remit.__file__).parent
_NAME = re.compile(r"[\w.-]+")
_EXTRA = re.compile(r"""(.*?) *; *extra == ['"]([\w-]+)['"]""")


def files() -> dict[str, bytes]:
    paths = (path.relative_to(_PACKAGE.parent) for path in sorted(_PACKAGE.rglob("*")) if path.is_file())
    wanted = (path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts))
    return {str(path): (_PACKAGE.parent / path).read_bytes() for path in wanted}


def requirements(extras: Sequence[str]) -> list[str]:
    declared = _declared()
    for extra in (each for each in extras if each not in declared):
        raise UsageError(f"remit has no extra {extra!r}", f"Use one of: {', '.join(filter(None, declared))}.")
    return sorted({line for extra in ("", *extras) for line in declared[extra]})


def pins(lines: Iterable[str]) -> list[str]:
    """Return the versions that are installed here, of these and of what they need."""
    waiting, found = list(lines), dict[str, str]()
    while waiting:
        name = re.sub(r"[_.]", "-", _NAME.findall(waiting.pop())[0].lower())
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
    try:
        lines = importlib.metadata.requires("remit") or ()
    except importlib.metadata.PackageNotFoundError:
        raise RemitError("This remit was not installed, so its dependencies are not known", "Install it.") from None
    declared = dict[str, list[str]]()
    for line in lines:
        found = _EXTRA.fullmatch(line)
        declared.setdefault(found[2] if found else "", []).append(found[1] if found else line)
    return declared
