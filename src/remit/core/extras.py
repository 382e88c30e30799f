"""The heavy parts, which are installed only on request."""

import json
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from remit.core.errors import RemitError

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_OF_EXTRA = re.compile(r"""(.*?) *; *extra == ['"]([\w-]+)['"]""")


def require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise missing(extra)


def missing(extra: str, what: str = "This") -> RemitError:
    return RemitError(f"{what} needs the extra `{extra}`", _how_to_install(extra))


def own_distribution() -> "Distribution | None":
    import importlib.metadata  # It is slow to import, and few commands need it.

    return next(iter(importlib.metadata.distributions(name="remit")), None)


def declared(own: "Distribution") -> dict[str, list[str]]:
    """Return the requirements of each extra, and under no name those of the base install."""
    found = dict[str, list[str]]()
    for line in own.requires or ():
        parts = _OF_EXTRA.fullmatch(line)
        found.setdefault(parts[2] if parts else "", []).append(parts[1] if parts else line)
    return found


def name_in(requirement: str) -> str:
    return re.sub(r"[_.]", "-", re.findall(r"[\w.-]+", requirement)[0].lower())


def installed() -> list[str]:
    """An installer does not record them, so an extra counts if all that it names is there."""
    if (own := own_distribution()) is None:
        return []
    needs = declared(own).items()
    return [extra for extra, lines in needs if extra and all(any(own.discover(name=name_in(each))) for each in lines)]


def _how_to_install(extra: str) -> str:
    """The line is for the installer of this environment. It never has the bare name, which on PyPI is another's."""
    if Path(sys.prefix, "uv-receipt.toml").exists():
        command = ["uv", "tool", "install", "--reinstall"]
    elif Path(sys.prefix, "pipx_metadata.json").exists():
        command = ["pipx", "install", "--force"]
    elif find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install"]
    else:
        command = ["uv", "pip", "install", "--python", sys.executable]
    # The first two take out any extra that is not named.
    names = f"[{','.join(sorted({extra, *installed()}))}]"
    own = own_distribution()
    origin = json.loads((own and own.read_text("direct_url.json")) or "{}")
    url, path = origin.get("url", ""), unquote(urlsplit(origin.get("url", "")).path)
    if vcs := origin.get("vcs_info"):
        # Debian 12's pip refuses a URL with no host here.
        url = f"{vcs['vcs']}+{url.replace('file:///', 'file://localhost/')}@{vcs['commit_id']}"
    if vcs or url.startswith("https:"):
        return f"Run: {shlex.join([*command, f'remit{names} @ {url}'])}"
    if url.startswith("file:") and Path(path).exists():
        editable = ["--editable"] * origin.get("dir_info", {}).get("editable", False)
        return f"Run: {shlex.join([*command, *editable, path + names])}"
    return f"In remit's source folder, run: {shlex.join([*command, f'.{names}'])}"
