"""Loading the data files that ship inside the package."""

import tomllib
from importlib.resources import files
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def shipped_text(package: str, name: str) -> str:
    return files(package).joinpath("data", name).read_text(encoding="utf-8")


def shipped_table(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads(shipped_text(package, name))


def shipped(package: str, name: str, shape: type[T]) -> T:
    return msgspec.convert(shipped_table(package, name), shape)
