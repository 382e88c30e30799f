"""Everything that a person can ask of the control plane. Importing a module puts its actions in the table."""

import pkgutil
from importlib import import_module

from remit.fleet.control.plane import ACTIONS, Action


def every_action() -> list[Action]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return list(ACTIONS.values())
