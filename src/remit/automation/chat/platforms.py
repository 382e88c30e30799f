"""Opens a platform by its name and settings."""

import re
from collections.abc import Callable, Mapping

import httpx2

from remit.automation.chat.mattermost import Mattermost
from remit.automation.chat.platform import Platform
from remit.automation.chat.slack import Slack
from remit.automation.chat.teams import PUBLIC_CLOUD, Teams
from remit.core.errors import RemitError

KEYS: dict[str, tuple[str, ...]] = {
    "slack": ("token", "signing_secret"),
    "teams": ("tenant_id", "client_id", "client_secret", "bot_id"),
    "mattermost": ("server_url", "token", "webhook_secret"),
}
OPTIONAL_KEYS: dict[str, tuple[str, ...]] = {"slack": ("api_url",), "teams": tuple(PUBLIC_CLOUD), "mattermost": ()}
SECRET_KEYS = frozenset({"token", "signing_secret", "client_secret", "webhook_secret"})

_CLASSES: dict[str, Callable[[Mapping[str, str], httpx2.AsyncClient], Platform]] = {
    "slack": Slack,
    "teams": Teams,
    "mattermost": Mattermost,
}


def open_platform(name: str, config: Mapping[str, str], client: httpx2.AsyncClient) -> Platform:
    """Nothing is sent until it is used. Keys that are not the platform's are left to the caller."""
    if name not in KEYS:
        raise RemitError(f"There is no chat platform {name!r}", f"Use one of: {', '.join(KEYS)}.")
    # A value read from a file often ends in a line break.
    values = {key: config.get(key, "").strip() for key in KEYS[name] + OPTIONAL_KEYS[name]}
    if missing := [f"`{key}`" for key in KEYS[name] if not values[key]]:
        raise RemitError(f"The settings for {name} lack {', '.join(missing)}", "See `remit docs chat-platforms`.")
    for key, value in values.items():
        if not re.fullmatch("[ -~]*", value):
            raise RemitError(f"`{key}` for {name} has a character that is not printable ASCII", "Copy it again.")
    return _CLASSES[name](values, client)
