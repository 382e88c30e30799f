"""Where a result can be delivered. Their fields are Symbiont's."""

import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from remit.core import limits
from remit.core.errors import UsageError
from remit.core.text import shorten

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")
_RECIPIENT = re.compile(r"[\w.+'-]{1,64}@[\w.-]{1,253}", re.ASCII)
_FORMS = (
    "Use stdout, file:PATH, an https address, mailto:ADDRESS, or slack://, teams:// or mattermost:// and a channel."
)


class _Destination(Struct, frozen=True, tag_field="type", omit_defaults=True, forbid_unknown_fields=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Stdout(_Destination, frozen=True, tag="stdout"):
    @property
    def title(self) -> str:
        return "standard output"


class LogFile(_Destination, frozen=True, tag="log_file"):
    path: str

    def __post_init__(self) -> None:
        if not (0 < len(self.path) <= limits.PATH_CHARS and self.path.isprintable()):
            raise ValueError("`path` is not the path of a file")

    @property
    def title(self) -> str:
        return self.path


class Webhook(_Destination, frozen=True, tag="webhook"):
    url: str
    method: Literal["POST", "PUT", "PATCH"] = "POST"
    headers: dict[str, str] = {}
    retry_count: int = 3
    timeout_secs: int = 30

    def __post_init__(self) -> None:
        origin_of(self.url)
        if not (0 <= self.retry_count <= 10 and 1 <= self.timeout_secs <= 300):
            raise ValueError("`retry_count` is from 0 to 10, and `timeout_secs` from 1 to 300")
        if not all(each.isascii() and each.isprintable() for pair in self.headers.items() for each in pair):
            raise ValueError("A header is printable ASCII")

    @property
    def title(self) -> str:
        return origin_of(self.url)


class SlackWebhook(_Destination, frozen=True, tag="slack"):
    webhook_url: str
    channel: str | None = None

    def __post_init__(self) -> None:
        origin_of(self.webhook_url)

    @property
    def title(self) -> str:
        return origin_of(self.webhook_url)


class Email(_Destination, frozen=True, tag="email", rename={"sender": "from"}):
    """What it leaves out comes from `[mail]`. That login is used for that server alone."""

    to: tuple[str, ...]
    smtp_host: str = ""
    smtp_port: int = 587
    sender: str = ""
    subject_template: str = "{name}: {status}"

    def __post_init__(self) -> None:
        are_addresses = all(_RECIPIENT.fullmatch(each) and is_address(each) for each in self.to)
        if not (0 < len(self.to) <= 50 and are_addresses and 0 < self.smtp_port < 65_536):
            raise ValueError("`to` has 1 to 50 plain addresses, and `smtp_port` is a port")

    @property
    def title(self) -> str:
        return ", ".join(self.to)


class Chat(_Destination, frozen=True, tag="channel_adapter"):
    """`adapter_name` is the name of a connected channel, or its platform. Only the platform may give a `server`."""

    adapter_name: str
    channel_id: str
    thread_id: str | None = None
    server: str = ""

    @property
    def title(self) -> str:
        return f"{self.adapter_name}://{self.channel_id}"


Destination = Stdout | LogFile | Webhook | SlackWebhook | Email | Chat


class Delivery(Struct, frozen=True, forbid_unknown_fields=True):
    channels: tuple[Destination, ...] = ()
    fail_fast: bool = False

    def __post_init__(self) -> None:
        if len(self.channels) > limits.DESTINATIONS:
            raise ValueError(f"A result goes to {limits.DESTINATIONS} destinations at most")


def origin_of(url: str) -> str:
    """Return all of an address that may be shown. The rest is often a secret."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable() or parts.port == 0:
        raise ValueError("An address begins with https:// or http://")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def is_address(text: str) -> bool:
    # In a header, `=?` begins an encoded word, which would show as another address.
    return len(text) <= 254 and "=?" not in text and bool(_ADDRESS.fullmatch(text))


def parse_destination(text: str) -> Destination:
    scheme, _, rest = text.strip().partition(":")
    scheme, place = scheme.lower(), rest.removeprefix("//")
    try:
        if scheme == "stdout" and not place:
            return Stdout()
        if scheme == "file":
            return LogFile(place)
        if scheme in ("http", "https"):
            return Webhook(f"{scheme}:{rest}")
        if scheme in ("mailto", "email"):
            return Email(tuple(each.strip() for each in place.split(",")))
        if scheme in ("slack", "teams", "mattermost") and place:
            return Chat(scheme, place)
    except ValueError as error:
        raise UsageError(f"That {scheme} destination is not in form: {error}", _FORMS) from None
    raise UsageError(f"{shorten(scheme, 80)!r} is not a destination", _FORMS)
