"""What the reference filesystem server makes of a path.

It folds `..` before it follows links, and starts a relative path from one of its allowed folders. The proxy does the
same and sends the result on, so the path that is judged is the path that is opened.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from remit.core import limits
from remit.core.home import under_home
from remit.effects.scene import is_within, normalise


class Folders:
    def __init__(self, given: Sequence[str]) -> None:
        absolute = [normalise(os.path.abspath(_expanded(each))) for each in given]
        self.allowed = _existing(name for each in absolute for name in (each, os.path.realpath(each)))

    def take_roots(self, roots: Any) -> None:
        """A client's roots replace the folders on the command line, if any of them exists."""
        uris = (each.get("uri") for each in roots if isinstance(each, dict)) if isinstance(roots, list) else ()
        paths = (_root_path(uri) for uri in uris if isinstance(uri, str) and len(uri) <= limits.PATH_CHARS)
        self.allowed = [os.path.realpath(each) for each in _existing(paths)] or self.allowed

    def resolved(self, arguments: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
        return arguments | {name: self._resolve(arguments[name]) for name in names if name in arguments}

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._resolve(each) if isinstance(each, str) else each for each in value]
        if not isinstance(value, str):
            return value
        candidates = [normalise(os.path.join(folder, _expanded(value))) for folder in self.allowed or [os.getcwd()]]
        inside = (path for path in candidates if any(is_within(path, folder) for folder in self.allowed))
        return next(inside, candidates[0])


def _expanded(path: str) -> str:
    return under_home(path, os.path.expanduser("~"))


def _root_path(uri: str) -> str:
    return unquote(urlsplit("file:///" + uri[7:].partition("/")[2]).path) if uri[:7] == "file://" else _expanded(uri)


def _existing(paths: Iterable[str]) -> list[str]:
    return [path for path in dict.fromkeys(paths) if os.path.isdir(path)]
