"""Takes secrets out of a result before the model reads it."""

from collections.abc import Sequence
from typing import Any

from remit.core.redaction import MASK


def without_secrets(value: Any, secrets: Sequence[str]) -> Any:
    """The result keeps its shape, which a host may insist on. `secrets` come longest first."""
    match value:
        case dict():
            return {key: without_secrets(item, secrets) for key, item in value.items()}
        case list():
            return [without_secrets(item, secrets) for item in value]
        case str():
            for secret in secrets:
                value = value.replace(secret, MASK)
    return value
