"""The `[agentpin]` table of remit.toml."""

import re

from msgspec import Struct

# A pin's name holds the domain, and is at most 128 characters long.
_DOMAIN = re.compile(r"(?=.{1,119}$)[a-z0-9][a-z0-9-]{0,62}(?:\.[a-z0-9][a-z0-9-]{0,62})*")


class AgentPinSettings(Struct, frozen=True):
    """AgentPin is off while `domain` is empty. `directory` is from the project's root."""

    domain: str = ""
    directory: str = ".well-known"
    trusted: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in (self.domain, *self.trusted) if self.domain else self.trusted:
            if not is_domain(name):
                raise ValueError(f"{name!r} is not a domain in lower case, such as example.com")

    def accepts(self, domain: str) -> bool:
        return bool(domain) and domain in (self.domain, *self.trusted)


def is_domain(text: str) -> bool:
    return _DOMAIN.fullmatch(text) is not None
