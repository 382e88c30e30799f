"""What data/sandbox.toml says."""

from functools import cache

from msgspec import Struct

from remit.core.data import shipped


class Setting(Struct):
    key: str = ""
    files: list[str] = []


class Known(Struct):
    system: list[str]
    toolchains: list[str]
    mixed: list[str]
    variables: list[str]
    certificates: list[str]
    registries: list[str]
    unsearched: frozenset[str]
    planted: list[str]
    git_keys: frozenset[str]
    caches: dict[str, str]
    settings: dict[str, Setting]


@cache
def known() -> Known:
    return shipped("remit.sandbox", "sandbox.toml", Known)
