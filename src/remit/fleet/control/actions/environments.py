"""Environments, and the codes by which devices join them."""

import secrets
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from remit.automation.store import ConflictError
from remit.core import times
from remit.core.calls import digest_of
from remit.fleet import wire
from remit.fleet.control import tables
from remit.fleet.control.fields import Given, Name, Paging, page
from remit.fleet.control.plane import Act, Row, action
from remit.fleet.control.tables import assets, changes, codes, devices, environments, policies


class Mode(Given):
    """Where it is `observe`, only a policy in `audit_only` can be deployed."""

    mode: Literal["observe", "enforce"] = "observe"


class NewEnvironment(Mode):
    name: Name


class NewCode(Given):
    """`owner` is the subject of whoever will use the device, who then cannot approve its holds."""

    owner: Name | None = None
    minutes: Annotated[int, Field(ge=1, le=24 * 60)] = 15


@action("GET", "/overview", "read")
def overview(act: Act) -> Row:
    """How many there are of each thing, by state."""
    counted = {
        name: act.counts(getattr(tables, name), "state") for name in ("devices", "assets", "findings", "changes")
    }
    return counted | {
        "environments": act.count(environments),
        "silent": act.count(devices, is_silent=True),
        "severities": act.counts(tables.findings, "severity", state="open"),
        "holds": act.count(tables.holds, tables.holds.c.expires_at > times.now(), state="pending"),
        "reviews": act.count(changes, changes.c.review_due_at.is_not(None), reviewer=None),
    }


@action("GET", "/environments", "read")
def list_environments(act: Act, query: Paging) -> Row:
    found, sizes = page(act, environments, query), act.counts(devices, "environment", state="active")
    return found | {"items": [each | {"devices": sizes.get(each["id"], 0)} for each in found["items"]]}


@action("POST", "/environments", "environments")
def create_environment(act: Act, body: NewEnvironment) -> Row:
    if act.first(environments, name=body.name):
        raise ConflictError(f"There is already an environment {body.name}")
    made = act.add(environments, name=body.name, mode=body.mode)
    act.record("environment.created", made["id"], name=body.name, mode=body.mode)
    return made


@action("GET", "/environments/{environment}", "read")
def get_environment(act: Act, environment: Row) -> Row:
    """With how far its onboarding has got."""
    own = {"environment": environment["id"]}
    live = changes.c.id.in_(act.select(policies, **own).with_only_columns(policies.c.latest))
    steps = {
        "code": act.first(codes, **own),
        "joined": act.first(devices, state="active", **own),
        "discovered": act.first(devices, devices.c.scanned_at.is_not(None), **own),
        "confirmed": act.first(assets, assets.c.state.in_(("confirmed", "managed")), **own),
        "effective": act.first(changes, live, changes.c.content.is_not(None), state="effective"),
        "enforcing": environment["mode"] == "enforce",
    }
    return environment | {
        "devices": act.count(devices, state="active", **own),
        "onboarding": {name: bool(each) for name, each in steps.items()},
    }


@action("PUT", "/environments/{environment}", "environments")
def set_environment_mode(act: Act, environment: Row, body: Mode) -> Row:
    """What has been deployed stays as it is."""
    act.record("environment.changed", environment["id"], mode=body.mode)
    return act.set(environments, environment, mode=body.mode)


@action("POST", "/environments/{environment}/codes", "devices")
def create_code(act: Act, environment: Row, body: NewCode) -> Row:
    """It works once, and is shown only now."""
    code = f"{secrets.token_hex(16)}.{act.plane.signers[0].public_key[: wire.KEY_IN_CODE]}"
    expires = times.now() + timedelta(minutes=body.minutes)
    made = act.add(codes, environment=environment["id"], digest=digest_of(code), owner=body.owner, expires_at=expires)
    act.record("code.created", made["id"], environment=environment["id"], owner=body.owner, expires_at=expires)
    return {
        "id": made["id"],
        "code": code,
        "expires_at": expires,
        "command": f"remit fleet join {act.plane.settings.url} {code}",
    }
