"""The tables of a project's settings that are for `remit up`. docs/up.md explains each key."""

import re
from typing import Literal

from msgspec import Struct

from remit.core import limits
from remit.core.documents import check_ranges


class UpSettings(Struct, frozen=True):
    concurrency: int = 16
    queue_limit: int = 10_000
    requests_per_minute: int = 600
    retry_seconds: float = 5
    lease_seconds: float = 15
    keep_days: int = 30

    def __post_init__(self) -> None:
        check_ranges(self, concurrency=(1, 500), queue_limit=(1, 10**6), requests_per_minute=(1, 10**7))
        check_ranges(self, retry_seconds=(0, 3600), lease_seconds=(3, 3600), keep_days=(1, 3650))


class Route(Struct, frozen=True):
    """It fits a request if every condition that it has does."""

    agent: str
    path_prefix: str = ""
    header_equals: dict[str, str] = {}
    json_field_equals: dict[str, str] = {}


class Verifying(Struct, frozen=True):
    provider: Literal["github", "stripe", "slack", "custom"]
    secret: str


class HttpSettings(Struct, frozen=True):
    enabled: bool = True
    bind: str = "127.0.0.1"
    port: int = 8081
    path: str = "/webhook"
    agent: str = ""
    jwt_public_key: str = ""
    jwt_audience: str = "remit"
    jwt_issuer: str = ""
    webhook_verify: Verifying | None = None
    routing_rules: tuple[Route, ...] = ()
    cors_origins: tuple[str, ...] = ()
    max_body_bytes: int = limits.MIB
    concurrency: int = 10
    requests_per_second: int = 500
    wait_seconds: float = 120

    def __post_init__(self) -> None:
        check_ranges(self, port=(0, 65_535), max_body_bytes=(1, limits.RUN_INPUT_CHARS), concurrency=(1, 1000))
        check_ranges(self, requests_per_second=(1, 10**5), wait_seconds=(0, limits.WAIT_SECONDS))
        if not self.path.startswith("/"):
            raise ValueError("`path` begins with a slash")
        if "*" in self.cors_origins:
            raise ValueError("`cors_origins` lists each origin, and cannot be *")


class ApprovalChannel(Struct, frozen=True):
    platform: str
    channel_id: str
    approvers: tuple[str, ...] = ()


class Escalation(Struct, frozen=True):
    timeout_seconds: float = 3600
    approval_channels: tuple[ApprovalChannel, ...] = ()

    def __post_init__(self) -> None:
        check_ranges(self, timeout_seconds=(0, limits.PARKED_SECONDS))


class MailSettings(Struct, frozen=True):
    """`password` refers to a secret."""

    host: str = ""
    port: int = 587
    sender: str = ""
    username: str = ""
    password: str = ""

    def __post_init__(self) -> None:
        check_ranges(self, port=(1, 65_535))
        if self.password and not self.password.startswith(("vault://", "file://", "env:")):
            raise ValueError("`password` refers to a secret, like vault://smtp or env:SMTP_PASSWORD")


class Peer(Struct, frozen=True):
    """Another instance. It may write to our `accepts`, and our agents may write to its `agents` at `url`."""

    public_key: str
    url: str = ""
    agents: tuple[str, ...] = ()
    accepts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", self.public_key):
            raise ValueError("`public_key` is what `remit keys identity` prints on that instance")
        if self.agents and not re.match(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", self.url):
            raise ValueError("`url` is that instance's address: https, or http on loopback")
