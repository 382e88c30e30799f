"""remit checks every tool call of an AI agent before it runs.

This module is the whole public Python API, which docs/python.md describes. Everything below it is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from remit.api.guarding import guard
    from remit.api.refusals import Denied, Held
    from remit.api.session import Session
    from remit.api.values import Sourced
    from remit.core.errors import RemitError

__version__ = "0.1.0"
__all__ = ["Denied", "Held", "RemitError", "Session", "Sourced", "guard"]

# Each name is loaded on first use, so that a command which needs none of them starts quickly.
_MODULES = {
    "Denied": "api.refusals",
    "Held": "api.refusals",
    "RemitError": "core.errors",
    "Session": "api.session",
    "Sourced": "api.values",
    "guard": "api.guarding",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'remit' has no attribute {name!r}")
        return getattr(import_module(f"remit.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
