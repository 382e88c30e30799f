"""Chat channels, their users, and their logs."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter
from msgspec.structs import replace
from pydantic import BaseModel, Field

from remit.automation.chat.channels import Channel, User, among
from remit.automation.chat.platforms import SECRET_KEYS, open_platform
from remit.automation.store import NotFoundError, Tx
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.redaction import MASK
from remit.service.http.access import Caller, Manager
from remit.service.http.jobs import Limit

router = APIRouter(prefix="/channels", tags=["channels"])

_Short = Annotated[str, Field(max_length=limits.NAME_CHARS)]
_Config = Annotated[dict[_Short, Annotated[str, Field(max_length=limits.PATH_CHARS)]], Field(max_length=32)]


class Registration(BaseModel):
    name: str
    platform: Literal["slack", "teams", "mattermost"]
    config: _Config = {}


class Update(BaseModel):
    """Keys that are left out, or masked, stay as they are."""

    config: _Config | None = None


class Summary(BaseModel):
    id: str
    name: str
    platform: str
    status: str


class Detail(Summary):
    config: dict[str, str]
    created_at: datetime
    updated_at: datetime


class Acted(BaseModel):
    id: str
    action: str
    status: str


class Deleted(BaseModel):
    id: str
    deleted: bool


class Health(BaseModel):
    id: str
    connected: bool
    platform: str
    workspace_name: str | None
    channels_active: int
    last_message_at: datetime | None
    uptime_secs: int


class NewMapping(BaseModel):
    platform_user_id: _Short
    symbiont_user_id: _Short
    display_name: _Short = ""
    roles: Annotated[list[_Short], Field(max_length=32)] = []
    email: _Short | None = None


class Mapping(NewMapping):
    platform: str
    verified: bool
    created_at: datetime


class Audit(BaseModel):
    channel_id: str
    entries: list[dict[str, Any]]


@router.get("")
async def list_channels(caller: Manager) -> list[Summary]:
    return [Summary(**_fields(each)) for each in caller.node.roster.channels]


@router.post("")
async def register_channel(caller: Manager, body: Registration) -> Summary:
    """It is stopped until it is started."""
    channels = caller.node.channels
    made = await _change(
        caller, "Added", lambda tx: channels.new(tx, body.name, body.platform, body.config, is_started=False)
    )
    return Summary(**_fields(made))


@router.get("/{channel}")
async def get_channel(caller: Manager, channel: str) -> Detail:
    return Detail(**_fields(_own(caller, channel)))


@router.put("/{channel}")
async def update_channel(caller: Manager, channel: str, body: Update) -> Detail:
    def update(tx: Tx) -> Channel:
        old, given = caller.node.channels.find(tx, channel), body.config or {}
        given = {key: value for key, value in given.items() if value != MASK}
        # A secret must not follow an address to somewhere new.
        is_moved = any(key.endswith("_url") and value != old.config.get(key) for key, value in given.items())
        kept = {key: value for key, value in old.config.items() if not (is_moved and key in SECRET_KEYS)}
        return replace(old, config=kept | given)

    return Detail(**_fields(await _change(caller, "Changed", update)))


@router.delete("/{channel}")
async def delete_channel(caller: Manager, channel: str) -> Deleted:
    gone = await _change(caller, "Removed", lambda tx: caller.node.channels.find(tx, channel))
    return Deleted(id=gone.id, deleted=True)


@router.get("/{channel}/health")
async def channel_health(caller: Manager, channel: str) -> Health:
    """It tries the credentials."""
    node, own, who = caller.node, _own(caller, channel), None
    with contextlib.suppress(RemitError):
        who = await node.lines.open(node.roster, own.id)[1].check()
    entries = (await asyncio.to_thread(channel_audit, caller, own.id, 200)).entries
    return Health(
        id=own.id,
        connected=who is not None,
        platform=own.platform,
        workspace_name=who,
        channels_active=len({each["channel_id"] for each in entries}),
        last_message_at=entries[0]["timestamp"] if entries else None,
        uptime_secs=int((times.now() - own.updated_at).total_seconds()) * own.is_started,
    )


@router.get("/{channel}/audit")
def channel_audit(caller: Manager, channel: str, limit: Limit = 50) -> Audit:
    own = _own(caller, channel)
    with caller.node.store.reading() as tx:
        return Audit(channel_id=own.id, entries=msgspec.to_builtins(caller.node.channels.log(own).newest(tx, limit)))


@router.get("/{channel}/mappings")
def list_mappings(caller: Manager, channel: str) -> list[Mapping]:
    own = _own(caller, channel)
    with caller.node.store.reading() as tx:
        return [_mapping(own, each) for each in caller.node.channels.users(own).newest(tx)]


@router.post("/{channel}/mappings")
def add_mapping(caller: Manager, channel: str, body: NewMapping) -> Mapping:
    own = _own(caller, channel)
    user = msgspec.convert(body.model_dump() | {"created_at": times.now()}, User)
    with caller.node.store.writing() as tx:
        caller.node.channels.add_user(tx, own, user)
        caller.record("channel", own.name, f"Mapped the user {user.platform_user_id} of {own.name}")
    return _mapping(own, user)


@router.delete("/{channel}/mappings/{user}", status_code=204)
def remove_mapping(caller: Manager, channel: str, user: str) -> None:
    own = _own(caller, channel)
    with caller.node.store.writing() as tx:
        if not caller.node.channels.users(own).remove(tx, user):
            raise NotFoundError("That user is not mapped")
        caller.record("channel", own.name, f"Unmapped the user {user} of {own.name}")


@router.post("/{channel}/{action}")
async def start_or_stop(caller: Manager, channel: str, action: Literal["start", "stop"]) -> Acted:
    find, is_started = caller.node.channels.find, action == "start"
    new = await _change(
        caller, "Started" if is_started else "Stopped", lambda tx: replace(find(tx, channel), is_started=is_started)
    )
    return Acted(id=new.id, action=action, status=new.status)


async def _change(caller: Caller, what: str, changed: Callable[[Tx], Channel]) -> Channel:
    node = caller.node

    def change() -> Channel:
        with node.store.writing() as tx:
            node.registry.revise(tx)
            channel = replace(changed(tx), updated_at=times.now())
            if what != "Removed" and channel.is_started:
                open_platform(channel.platform, channel.config, node.client)
            caller.record("channel", channel.name, f"{what} the {channel.platform} channel {channel.name}")
            (node.channels.remove if what == "Removed" else node.channels.save)(tx, channel)
        return channel

    channel = await asyncio.to_thread(change)
    await node.reload_or_say_why()
    return channel


def _own(caller: Caller, channel: str) -> Channel:
    return among(caller.node.roster.channels, channel)


def _fields(channel: Channel) -> dict[str, Any]:
    shown = ("agent", "tenant_id", "client_id", "bot_id", "server_url", "api_url")
    config = {key: value if key in shown else MASK for key, value in channel.config.items()}
    return msgspec.structs.asdict(channel) | {"config": config, "status": channel.status}


def _mapping(channel: Channel, user: User) -> Mapping:
    return Mapping(**msgspec.structs.asdict(user), platform=channel.platform, verified=True)
