"""Contracts: what a tool does, which arguments steer it, and which fields of its result can vouch."""

import re
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from remit.core.documents import Document
from remit.core.effects import Kind, Place, Risk
from remit.core.errors import RemitError

# What a tool does with an argument, when remit can work out the effect from the value.
Role = Literal[
    "program", "shell", "terminal", "python", "folder", "variables", "process", "input", "line", "keys",
    "read", "write", "delete", "glob", "grep", "patch", "media",
    "fetch", "links", "post", "search", "prompt", "opaque",
]  # fmt: skip
# These run a command, so their tool's arguments are not a message.
COMMAND_ROLES = frozenset({"shell", "terminal", "python", "input", "line", "keys"})
Label = Literal["secret", "personal"]

_DECLARED_KINDS = (Kind.MESSAGE, Kind.SPEND, Kind.DATA_READ, Kind.DATA_WRITE, Kind.DATA_DELETE)
IN_ADDRESS_BOOK = "address-book"
TYPE_NAME = re.compile(r"[a-z][a-z0-9-]{0,39}")


class Voucher(Struct, frozen=True, forbid_unknown_fields=True):
    """A result field that vouches for values of one type, when the fields beside it have the values in `when`."""

    type: str
    when: dict[str, tuple[str, ...]] = {}


class Spending(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    amount: str
    budget: str = "default"


class Origin(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The manifest that a contract comes from. `resource` and `action` are its own names in Cedar."""

    version: str
    digest: str
    risk_tier: str = "low"
    resource: str = ""
    action: str = ""


class Contract(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """docs/contracts.md explains each field."""

    arguments: dict[str, Role] = {}
    optional: tuple[str, ...] = ()
    effects: tuple[Kind, ...] = ()
    steering: dict[str, str] = {}
    asked: tuple[str, ...] = ()
    spends: Spending | None = None
    result: Literal["own", "outside"] | None = None
    vouches: dict[str, str | Voucher] = {}
    labels: dict[str, Label] = {}
    place: Place | None = None
    risk: Risk | None = None
    when: dict[str, tuple[Any, ...]] = {}
    unless: dict[str, tuple[Any, ...]] = {}
    fixed: dict[str, Role] = {}
    approval: bool = False
    manifest: Origin | None = None

    def __post_init__(self) -> None:
        if stray := [kind for kind in self.effects if kind not in _DECLARED_KINDS]:
            raise ValueError(
                f"`{stray[0]}` comes from the role of an argument, such as arguments = {{ path = 'write' }}"
            )
        if (Kind.SPEND in self.effects) != (self.spends is not None):
            raise ValueError("The effect `money.spend` and the key `spends` go together")
        for name in (*self.steering.values(), *(voucher.type for voucher in self.vouchers().values())):
            if not TYPE_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a type: write one in lower case, like `email` or `file`")

    def vouchers(self) -> dict[str, Voucher]:
        return {path: Voucher(each) if isinstance(each, str) else each for path, each in self.vouches.items()}


@lru_cache(maxsize=256)
def parse_contracts(text: str, source: str) -> dict[str, Contract]:
    """Return the contract of each tool. A table's name may list several tools, with spaces between."""
    document = Document(text, source, "See `remit docs contracts`, or start from `remit contract draft`.")
    contracts: dict[str, Contract] = {}
    for names in document.names():
        if not isinstance(document.table[names], dict):
            raise document.error((names,), f"`{names}` stands outside any tool", "Put a [tool_name] line above it.")
        contract = document.read(Contract, names)
        for name in names.split():
            if contracts.setdefault(name, contract) is not contract:
                raise document.error((names,), f"{name} has two contracts", "Keep one.")
    if not contracts:
        raise RemitError(f"{source} has no contracts", "Start from `remit contract draft`.")
    return contracts


def contracts_text(contracts: dict[str, Contract]) -> str:
    """Write contracts as `parse_contracts` reads them."""
    import tomlkit  # Only commands need it, and the service stays smaller without.

    def inline(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        table = tomlkit.inline_table()
        table.update({key: inline(item) for key, item in value.items()})
        return table

    tables = {name: msgspec.to_builtins(contract) for name, contract in contracts.items()}
    return tomlkit.dumps({name: {key: inline(table[key]) for key in table} for name, table in tables.items()})
